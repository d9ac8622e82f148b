"""The paper's network beside stock PyTorch: python -m experiments.benchmarks.paper [--update]

It needs PyTorch. Weights are random, which changes no timing.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import torch
from absl import app, flags

import xnav
from experiments.benchmarks.release import Release
from xnav import settings
from xnav.navigation.config import PRESETS
from xnav.navigation.courses import build_courses
from xnav.navigation.exploration import Exploration
from xnav.navigation.fleet import Squad
from xnav.navigation.planner import Planner
from xnav.navigation.posttraining import Posttraining
from xnav.navigation.task import Task
from xnav.robots.bodies import DINGO
from xnav.robots.physics import Planar
from xnav.world.generators import generate

_UPDATE = flags.DEFINE_bool("update", False, "Time a post-training update, not a plan.")
_BATCH = flags.DEFINE_integer("batch", 2, "States in an update.")
_REPEATS = flags.DEFINE_integer("repeats", 3, "Timings, of which the median counts.")


def timed(name: str, call: Callable[[], object], warm_up: bool = True) -> float:
  seconds = []
  for _ in range(_REPEATS.value + warm_up):
    began = time.perf_counter()
    jax.block_until_ready(call())
    seconds.append(time.perf_counter() - began)
  median = statistics.median(seconds[warm_up:])
  print(f"{name}: {median:.2f} s (the first call took {seconds[0]:.1f} s)", flush=True)
  return median


def inputs(batch: int) -> list[torch.Tensor]:
  return [torch.rand(batch, *shape) for shape in ((8, 224, 224, 3), (224, 224, 1), (3,))]


def time_plans(release: Release) -> tuple[float, float]:
  theirs = timed("PyTorch", lambda: release.plan(*inputs(1)))
  added = ("_ft.", "_q.", "q_pool", "_heads", "embod")
  navdp = {k: x for k, x in release.state_dict().items() if not any(map(k.count, added))}
  with tempfile.TemporaryDirectory() as folder:
    torch.save(navdp, Path(folder, "navdp.ckpt"))
    xnav.convert(Path(folder, "navdp.ckpt"), Path(folder, "policy"))
    navigator = xnav.Navigator(policy=Path(folder, "policy"), candidates=16)
  rng, clock = np.random.default_rng(0), iter(range(1000))
  depth, rgb = rng.uniform(3, 4, (360, 640)), rng.integers(256, size=(360, 640, 3), dtype=np.uint8)
  return theirs, timed("xnav", lambda: navigator.step(depth, next(clock), (3, 1), rgb=rgb))


def time_updates(release: Release, batch: int) -> tuple[float, float]:
  optimisers = release.optimisers()
  theirs = timed("PyTorch", lambda: release.update(*optimisers, *inputs(batch)), warm_up=False)
  sizes = {"batch": batch, "robots": 1, "replay": 2, "critic_only_updates": 0}
  config = settings.override(PRESETS["paper"], {f"posttraining.{k}": n for k, n in sizes.items()})
  planner, key = Planner(config.policy), jax.random.key(0)
  tasks = (Task(config.policy.driving, Planar()),)
  stage = Posttraining(
    config.posttraining, config.gqrm, Exploration(config.exploration, planner), tasks
  )
  courses = [build_courses(Squad([DINGO]), [generate("home", "train", 0, 0)], 1, 0)]
  shapes, rng = (
    jax.eval_shape(stage.init, courses, key, jax.eval_shape(planner.init, key)),
    np.random.default_rng(0),
  )

  def fill(like: jax.ShapeDtypeStruct) -> np.ndarray:
    return (0.01 * rng.random(like.shape, np.float32)).astype(like.dtype)

  state = jax.device_put(jax.tree.map(fill, shapes))
  state = state.replace(transitions=state.transitions.replace(added=2))
  learn = jax.jit(stage.learn)  # Update 0 steps both the critic and the actor.
  return theirs, timed("xnav", lambda: learn(courses, state, key))


def main(_: list[str]) -> None:
  xnav.keep_compiled()
  release = Release().eval()
  theirs, ours = time_updates(release, _BATCH.value) if _UPDATE.value else time_plans(release)
  print(f"xnav is {theirs / ours:.1f}x as fast.")


if __name__ == "__main__":
  app.run(main)
