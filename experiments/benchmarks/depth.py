"""The depth camera beside MuJoCo's rays: python -m experiments.benchmarks.depth"""

import concurrent.futures
import os

import jax
import mujoco
import numpy as np
from absl import app, flags

from experiments.benchmarks import peers
from xnav.formats.scenes import open_scenes
from xnav.navigation.routes import Routes, centre
from xnav.robots.bodies import DINGO
from xnav.robots.mjx_engine import mjx
from xnav.world.atlas import build_atlas
from xnav.world.camera import render_depth
from xnav.world.generators import GENERATORS

_SCENES = flags.DEFINE_multi_string("scene", list(GENERATORS), "Generators or map files.")
_WIDTH = flags.DEFINE_integer("width", 64, "Columns of the image.")
_FRAMES = flags.DEFINE_integer("frames", 32, "Frames in a batch.")


def compare(source: str) -> None:
  (scene,) = open_scenes(source, "test", 7, 1)
  camera = DINGO.body.camera.resized(_WIDTH.value, _WIDTH.value * 9 // 16)
  routes, rng = Routes(scene, DINGO), np.random.default_rng(7)
  poses = np.array(
    [[*centre(routes.random_cell(rng)), rng.uniform(0, 6.28)] for _ in range(_FRAMES.value)]
  )
  views = [peers.world_rays(camera, pose) for pose in poses]
  atlas, (model, data) = build_atlas([scene], camera.reach), peers.static_scene(scene.obstacles)
  ours = jax.jit(
    jax.vmap(lambda atlas, at: render_depth(camera, atlas.in_sight(0, at[:2]), at), (None, 0))
  )

  cores = os.cpu_count() or 1
  datas = [mujoco.MjData(model) for _ in range(cores)]
  for each in datas:
    mujoco.mj_forward(model, each)

  def share(core: int) -> list[np.ndarray]:
    return [peers.multi_ray(model, datas[core], *view, camera.reach) for view in views[core::cores]]

  device = mjx.put_model(model), mjx.put_data(model, data)
  cast = jax.jit(jax.vmap(lambda *args: mjx.ray(*args)[0], (None, None, None, 0)))
  with concurrent.futures.ThreadPoolExecutor(cores) as pool:
    rates = [
      len(poses) * camera.width * camera.height / peers.seconds_per_call(call, 1.0) / 1e6
      for call in (
        lambda: ours(atlas, poses),
        lambda: list(pool.map(share, range(cores))),
        lambda: [cast(*device, *view) for view in views],
      )
    ]
  print(
    f"{source} ({model.ngeom - 1} obstacles), million rays/s: xnav {rates[0]:.1f}, "
    f"mj_multiRay {rates[1]:.2f}, mjx.ray {rates[2]:.2f} ({rates[0] / max(rates[1:]):.0f}x)"
  )


def main(_: list[str]) -> None:
  for source in _SCENES.value:
    compare(source)


if __name__ == "__main__":
  app.run(main)
