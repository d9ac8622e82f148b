"""The calls that a Python program makes again and again."""

import itertools

import jax
import numpy as np

import xnav
from experiments.benchmarks.inputs import depth_frame
from experiments.benchmarks.measure import Race


def navigator(width: int) -> Race:
  """Ten steps, of which one plans."""
  driver, depth, clock = xnav.Navigator(), depth_frame(width), itertools.count(0, 0.1)
  yield lambda: [driver.step(depth, next(clock), (3, 1), (0, 0, 0)).command for _ in range(10)]


def scout(width: int) -> Race:
  """With the learning that falls due between frames."""
  watcher, depth, clock = xnav.Scout(), depth_frame(width), itertools.count(0, 0.2)
  rgb = np.random.default_rng(0).integers(256, size=(*depth.shape, 3), dtype=np.uint8)

  def frame() -> None:
    watcher.odometry(now := next(clock), (now / 2, 0, 0), 0.5, 0.5)
    watcher.frame(now, rgb, depth)

  yield frame


def tracking(count: int) -> Race:
  paths = np.random.default_rng(0).normal([0.1, 0], 0.02, (count, 24, 2)).cumsum(1)
  slopes = jax.jit(jax.vmap(jax.grad(lambda path: xnav.track(path).sum())))
  yield lambda: slopes(paths)
