"""The depth camera beside MuJoCo's rays."""

import concurrent.futures
import copy
import os

import jax
import numpy as np

from experiments.benchmarks import peers
from experiments.benchmarks.measure import Race
from xnav.formats.scenes import open_scenes
from xnav.navigation.routes import Routes, centre
from xnav.robots.bodies import DINGO
from xnav.robots.mjx_engine import mjx
from xnav.world.atlas import build_atlas
from xnav.world.camera import render_depth

_FRAMES = 32


def camera(source: str, width: int) -> Race:
  (scene,) = open_scenes(source, "test", 7, 1)
  lens = DINGO.body.camera.resized(width, width * 9 // 16)
  routes, rng = Routes(scene, DINGO), np.random.default_rng(7)
  poses = np.array(
    [[*centre(routes.random_cell(rng)), rng.uniform(0, 6.28)] for _ in range(_FRAMES)]
  )
  atlas = build_atlas([scene], lens.reach)
  ours = jax.jit(
    jax.vmap(lambda atlas, at: render_depth(lens, atlas.in_sight(0, at[:2]), at), (None, 0))
  )
  yield lambda: ours(atlas, poses)

  views, cores = [peers.world_rays(lens, pose) for pose in poses], os.cpu_count() or 1
  model, data = peers.static_scene(scene.obstacles)
  datas = [copy.copy(data) for _ in range(cores)]

  def share(core: int) -> list[np.ndarray]:
    return [peers.multi_ray(model, datas[core], *view, lens.reach) for view in views[core::cores]]

  with concurrent.futures.ThreadPoolExecutor(cores) as pool:
    yield "`mj_multiRay`", lambda: list(pool.map(share, range(cores)))
  device = mjx.put_model(model), mjx.put_data(model, data)
  cast = jax.jit(jax.vmap(lambda *args: mjx.ray(*args)[0], (None, None, None, 0)))
  yield "`mjx.ray`", lambda: [cast(*device, *view) for view in views]
