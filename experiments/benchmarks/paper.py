"""The paper's network beside stock PyTorch."""

import itertools

import jax
import numpy as np

import xnav
from experiments.benchmarks.inputs import depth_frame
from experiments.benchmarks.measure import Race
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


def _stock(batch: int) -> tuple:
  """The network and its inputs. PyTorch loads only now, so that it is not counted as ours."""
  import torch

  from experiments.benchmarks.release import Release

  shapes = (8, 224, 224, 3), (224, 224, 1), (3,)
  return Release().eval(), [torch.rand(batch, *shape) for shape in shapes]


def plan(policy: str) -> Race:
  navigator, depth, clock = xnav.Navigator(policy=policy), depth_frame(640), itertools.count()
  rgb = np.random.default_rng(0).integers(256, size=(*depth.shape, 3), dtype=np.uint8)
  yield lambda: navigator.step(depth, next(clock), (3, 1), rgb=rgb)
  release, inputs = _stock(1)
  yield "Stock PyTorch", lambda: release.plan(*inputs)


def update(batch: int) -> Race:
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
  yield lambda: learn(courses, state, key)
  release, inputs = _stock(batch)
  optimisers = release.optimisers()
  yield "Stock PyTorch", lambda: release.update(*optimisers, *inputs)
