"""Steps through HTTP, with 640 x 360 frames. One in ten plans."""

import contextlib
import itertools
from collections.abc import Callable, Iterator

import jax
import numpy as np
import requests

from experiments.benchmarks import client
from experiments.benchmarks.measure import Race
from xnav import geometry
from xnav.robots.bodies import DINGO
from xnav.world import camera as cameras
from xnav.world.generators import generate


@contextlib.contextmanager
def session(batch: int) -> Iterator[tuple[Callable[[], object], int]]:
  """Yields a call that takes one step, and the server's process number."""
  camera, rng, clock = DINGO.body.camera, np.random.default_rng(0), itertools.count()
  obstacles, frames = jax.device_put(generate("clutter", "test", 7, 0).obstacles), []
  poses = np.array([[6.0, 6.0, yaw] for yaw in np.arange(0, 6.28, 0.2)])
  for number, pose in enumerate(poses):
    rgb, depth = jax.jit(cameras.render)(camera, obstacles, pose)
    depth = cameras.corrupt(camera, jax.random.key(number), depth)
    rgb = np.clip(255 * np.asarray(rgb) + rng.normal(0, 3, rgb.shape), 0, 255).astype(np.uint8)
    images = client.encode_colour([rgb] * batch), client.encode_depth([np.asarray(depth)] * batch)
    frames.append(dict(zip(("image", "depth"), images, strict=True)))

  def step() -> object:
    view = (number := next(clock)) % len(poses)
    goal = geometry.to_frame(poses[view], np.array([9.0, 7.0]))  # One that moved would force plans.
    fields = client.step_fields([goal] * batch, number / 10, poses[[view] * batch])
    return requests.post(f"{address}/pointgoal_step", fields, files=frames[view]).json()["command"]

  with client.running_server() as (address, process):
    requests.post(f"{address}/navigator_reset", json=client.reset_body(camera, batch))
    yield step, process.pid


def steps(batch: int) -> Race:
  with session(batch) as (step, _):
    yield step
