"""An animation of a gait."""

import functools
from typing import Any

import numpy as np

from xnav.legged import body as bodies
from xnav.legged.rig import CONTROL_DT, Rig
from xnav.runs import silhouettes
from xnav.runs.charts import to_gif

_STRIDE = 2  # Control steps for each frame.


def animate(rig: Rig, make_up: bodies.MakeUp, film: np.ndarray) -> bytes:
  """A GIF, in real time, of `[steps, nq]` poses from the right side and from the front."""
  ground: Any = functools.partial(bodies.ground_height, rig, make_up)
  views = [silhouettes.View(axis, 3 * rig.height, -0.3 * rig.height) for axis in (0, 1)]
  frames = [
    silhouettes.side_by_side(
      [silhouettes.draw(rig, film[step], view, ground) for view in views],
      f"{step * CONTROL_DT:.2f} s",
    )
    for step in range(0, len(film), _STRIDE)
  ]
  return to_gif(frames, _STRIDE * CONTROL_DT)
