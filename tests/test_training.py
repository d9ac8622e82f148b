"""The trainers' properties on the device, at a tiny size."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from xnav import settings
from xnav.navigation import expert, methods
from xnav.navigation.config import PRESETS
from xnav.navigation.courses import build_courses
from xnav.navigation.fleet import Squad
from xnav.navigation.legs import mover
from xnav.navigation.planner import Planner
from xnav.navigation.pretraining import Pretraining
from xnav.navigation.task import Task
from xnav.robots.bodies import DINGO, G1, GO2
from xnav.runs.placement import run_chunk
from xnav.world.generators import FURNISHED, GENERATORS, generate

TINY = {
  "policy.network.width": 16,
  "policy.network.layers": 1,
  "policy.network.hidden": 16,
  "policy.network.scene_tokens": 1,
  "policy.network.channels": 4,
  "policy.driving.image_width": 16,
  "posttraining.robots": 4,
  "posttraining.batch": 8,
  "posttraining.replay": 8,
  "posttraining.warmup_steps": 1,
  "posttraining.critic_only_updates": 2,
  "posttraining.updates": 2,
}
KEY = jax.random.key(0)


SMALL_EYES = {
  f"policy.network.eyes.{name}": size
  for name, size in {"frames": 2, "fusion_layers": 1, "fusion_hidden": 8}.items()
} | {
  f"policy.network.eyes.tower.{name}": size
  for name, size in {"size": 16, "patch": 8, "width": 24, "layers": 1, "hidden": 8}.items()
}


@functools.cache
def stages(engine="reduced", preset="quick", robots=(DINGO,), method="gqrm"):
  changes = TINY | SMALL_EYES | {"method": method, "physics": engine, "gradient.batch": 2}
  changes |= {"posttraining.warmup_steps": 3} if method == "dppo" else {}
  config = methods.settle(settings.override(PRESETS[preset], changes))
  planner = Planner(config.policy)
  tasks = tuple(Task(config.policy.driving, mover(robot, engine)) for robot in robots)
  post = methods.posttraining(config, planner, tasks)
  return Pretraining(config.pretraining, planner, tasks), post


@functools.cache
def courses_for(*robots):
  return build_courses(Squad(robots), [generate(kind, "train", 0, 0) for kind in FURNISHED], 8, 0)


@pytest.fixture
def courses():
  return courses_for(DINGO)


@pytest.mark.slow
def test_the_expert_brings_random_bodies_to_their_goals_without_touching():
  (task,) = stages()[0].tasks
  scenes = [generate(kind, "train", 0, number) for kind in GENERATORS for number in range(6)]
  courses = build_courses(Squad(), scenes, 30, 0)

  def follow(key):
    course, episode = courses.draw(task, key)

    def plan(episode, _):
      episode = task.sense(courses.atlas, key, episode)[0]
      return task.drive(courses.atlas, episode, expert.expert_path(courses, course, episode.pose))

    trace = jax.lax.scan(plan, episode, length=45)[1]
    return trace.arrived.any() & ~trace.touching.any()

  assert jax.jit(jax.vmap(follow))(jax.random.split(KEY, 60)).mean() > 0.7
  assert courses.body.max_speed.max() == 2 and len(np.unique(courses.body.height)) > 8


@pytest.mark.parametrize(
  "engine", ["reduced", *(pytest.param(x, marks=pytest.mark.slow) for x in ("mujoco", "mjx"))]
)
def test_two_seeds_under_vmap_equal_two_runs(courses, engine):
  (task,) = stages(engine)[0].tasks

  def run(seed):
    def robot(key):
      _, episode = courses.draw(task, key)
      commands = jax.random.uniform(key, (10, 2), maxval=0.3)
      return jax.lax.scan(functools.partial(task.move, courses.atlas), episode, commands)[1].pose

    return jax.vmap(robot)(jax.random.split(jax.random.key(seed), 3))

  together, alone = jax.jit(jax.vmap(run))(jnp.arange(2)), jax.jit(run)
  np.testing.assert_allclose(together, [alone(0), alone(1)], atol=2e-3)
  assert abs(together[0] - together[1]).max() > 0.1


def assert_lowers_without_callbacks(stage, data, weights):
  leaves, structure = jax.tree.flatten((data, jax.eval_shape(stage.init, data, KEY, weights)))

  def chunk(leaves):
    data, state = structure.unflatten(leaves)
    return jax.tree.leaves(run_chunk(stage, 2, data, jax.random.key(0), 0, state))

  exported = jax.export.export(jax.jit(chunk), platforms=["cuda", "tpu"])(leaves)
  assert exported.platforms == ("cuda", "tpu")
  assert not re.findall(r"custom_call @[\w.]*callback", exported.mlir_module())


def test_that_check_refuses_the_c_engine():
  stage = stages("mujoco")[0]
  weights = jax.eval_shape(stage.planner.init, KEY)
  with pytest.raises((NotImplementedError, ValueError), match="callback"):
    assert_lowers_without_callbacks(stage, [courses_for(DINGO)], weights)


@pytest.mark.parametrize(
  ("index", "preset", "robots"),
  [
    (1, "quick", (DINGO,)),
    pytest.param(0, "quick", (DINGO,), marks=pytest.mark.slow),
    pytest.param(1, "quick", (GO2, G1), marks=pytest.mark.slow),
    pytest.param(0, "vit", (DINGO,), marks=pytest.mark.slow),
  ],
)
def test_on_mjx_a_chunk_lowers_for_cuda_and_tpu(index, preset, robots):
  stage = stages("mjx", preset, robots)
  weights = jax.eval_shape(stage[0].planner.init, KEY)
  assert_lowers_without_callbacks(stage[index], [courses_for(robot) for robot in robots], weights)


@pytest.mark.slow
def test_the_published_recipe_trains_only_what_it_should_and_survives_a_nan(courses):
  pre, post = stages(preset="paper")
  weights = jax.jit(pre.planner.init)(KEY)
  state = jax.tree.map(jnp.copy, jax.jit(post.init)([courses], KEY, weights))
  (explorers,) = state.explorers
  body = explorers.episode.state
  episode = explorers.episode.replace(state=body.replace(qvel=body.qvel.at[1].set(jnp.nan)))
  state = state.replace(explorers=(explorers.replace(episode=episode),))
  state, metrics = run_chunk(post, 4, [courses], KEY, 0, state)
  assert metrics["non_finite_resets"].tolist() == [1, 0, 0, 0]
  assert (metrics["critic_loss"] > 0).tolist() == [False, True, True, True]
  assert (metrics["actor_loss"] > 0).tolist() == [False, False, True, True]
  assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))

  def same(a, b):
    return jax.tree.all(jax.tree.map(np.array_equal, a, b))

  after, base = post.weights(state), weights["base"]
  assert same(after["base"], base) and same(after["eyes"], weights["eyes"])
  assert not same(after["tuned"]["denoiser"], base["denoiser"])
  assert same(after["embodiment"], state.learning.critic.weights["embodiment"])
  assert after["embodiment"]["film"]["kernel"].any()
