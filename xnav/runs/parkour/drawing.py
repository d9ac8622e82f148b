"""An animation of attempts at courses: the side view, beside the depth image."""

import functools

import jax
import numpy as np
import PIL.Image

from xnav.legged.rig import CONTROL_DT
from xnav.parkour import eye
from xnav.parkour.courses import KINDS
from xnav.parkour.evaluation import Attempt
from xnav.parkour.observation import REFRESH
from xnav.parkour.rig import RIG
from xnav.runs import silhouettes
from xnav.runs.charts import to_gif
from xnav.world.blocks import Blocks

_SIZE, _SPAN = (400, 4 * eye.HEIGHT), 2.6
_heights = jax.jit(Blocks.height)


def animate(films: Attempt) -> bytes:
  """`films` are `[trials, images]`. They follow one another in real time."""
  frames = []
  for trial, kind in enumerate(films.runner.course.kind[:, 0]):
    film = jax.tree.map(lambda x, trial=trial: x[trial], films)
    course = jax.tree.map(lambda x: x[0], film.runner.course)
    qpos, ground = film.runner.body.physics.qpos, functools.partial(_heights, course.blocks)
    lift = float(qpos[0, 2])
    for index in range(len(np.unique(film.runner.steps))):
      lift += 0.15 * (qpos[index, 2] - lift)
      view = silhouettes.View(0, _SPAN, lift - 0.85, _SIZE)
      pictures = [silhouettes.draw(RIG, qpos[index], view, ground)]
      if film.depth.size:
        grey = np.uint8(255 * (0.5 - np.asarray(eye.encode(film.depth[index]))))
        pictures.append(PIL.Image.fromarray(grey.repeat(4, 0).repeat(4, 1)).convert("RGB"))
      caption = f"{KINDS[kind]}, {film.runner.reached[index]} waypoints"
      frames.append(silhouettes.side_by_side(pictures, caption))
  return to_gif(frames, REFRESH * CONTROL_DT)
