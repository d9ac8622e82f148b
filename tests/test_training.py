"""The trainers' properties on the device, at a tiny size."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from xnav import settings
from xnav.navigation import expert
from xnav.navigation.config import PRESETS
from xnav.navigation.courses import build_courses
from xnav.navigation.exploration import Exploration
from xnav.navigation.planner import Planner
from xnav.navigation.posttraining import Posttraining
from xnav.navigation.pretraining import Pretraining
from xnav.navigation.task import Task
from xnav.robots.bodies import DINGO
from xnav.robots.physics import ENGINES
from xnav.runs.loop import run_chunk
from xnav.world.generators import GENERATORS, generate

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


@functools.cache
def stages(engine="reduced", preset="quick"):
  config = settings.override(PRESETS[preset], TINY)
  planner, task = Planner(config.policy, DINGO), Task(config.policy.driving, DINGO, engine)
  post = Posttraining(
    config.posttraining, config.gqrm, Exploration(config.exploration, planner, task)
  )
  return Pretraining(config.pretraining, planner, task), post


@pytest.fixture(scope="module")
def courses():
  return build_courses(
    stages()[0].task, [generate(kind, "train", 0, 0) for kind in GENERATORS], 8, 0
  )


def test_the_expert_arrives_without_touching(courses):
  task = stages()[0].task

  def follow(key):
    course, episode = courses.draw(task, key)

    def plan(episode, _):
      return task.drive(
        courses.atlas, episode, task.track(expert.expert_path(courses, course, episode.pose))
      )

    trace = jax.lax.scan(plan, episode, length=45)[1]
    return trace.arrived.any() & ~trace.touching.any()

  assert jax.jit(jax.vmap(follow))(jax.random.split(KEY, 100)).mean() > 0.9


@pytest.mark.parametrize("engine", ENGINES)
def test_two_seeds_under_vmap_equal_two_runs(courses, engine):
  task = stages(engine)[0].task

  def run(seed):
    def robot(key):
      _, episode = courses.draw(task, key)
      return task.drive(courses.atlas, episode, jax.random.uniform(key, (10, 2), maxval=0.3))[
        1
      ].poses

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
  calls = re.findall(r"custom_call @([\w.]+)", exported.mlir_module())
  assert exported.platforms == ("cuda", "tpu") and calls
  assert not [call for call in calls if "callback" in call]


@pytest.mark.parametrize("index", [0, 1], ids=["pre-training", "post-training"])
def test_on_mjx_a_chunk_lowers_for_cuda_and_tpu(courses, index):
  weights = jax.eval_shape(stages()[0].planner.init, KEY)
  assert_lowers_without_callbacks(stages("mjx")[index], courses, weights)


def test_the_published_recipe_trains_only_what_it_should_and_survives_a_nan(courses):
  pre, post = stages(preset="paper")
  weights = jax.jit(pre.planner.init)(KEY)
  state = jax.tree.map(jnp.copy, jax.jit(post.init)(courses, KEY, weights))
  body = state.explorers.episode.body
  episode = state.explorers.episode.replace(body=body.replace(qvel=body.qvel.at[1].set(jnp.nan)))
  state, metrics = run_chunk(
    post, 4, courses, KEY, 0, state.replace(explorers=state.explorers.replace(episode=episode))
  )
  assert metrics["non_finite_resets"].tolist() == [1, 0, 0, 0]
  assert (metrics["critic_loss"] > 0).tolist() == [False, True, True, True]
  assert (metrics["actor_loss"] > 0).tolist() == [False, False, True, True]
  assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))

  def same(a, b):
    return jax.tree.all(jax.tree.map(np.array_equal, a, b))

  after, base = post.weights(state), weights["base"]
  assert same(after["base"], base) and same(after["tuned"]["encoder"], base["encoder"])
  assert not same(after["tuned"]["denoiser"], base["denoiser"])
