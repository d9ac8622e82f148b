import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from xnav.nets import mlp
from xnav.rl import ppo
from xnav.runs.placement import run_chunk


def test_advantages_bootstrap_at_a_time_limit_but_not_at_a_fall():
  config = ppo.PpoConfig(discount=0.5, trace_decay=1.0)
  outcome = ppo.Outcome(
    jnp.ones(4), jnp.array([0, 1, 0, 0], bool), jnp.array([0, 0, 1, 0], bool), {}
  )
  found = ppo.advantages(config, outcome, jnp.full(4, 2.0), jnp.array([2.0, 9.0, 8.0, 6.0]))
  np.testing.assert_allclose(found + 2, [1 + 0.5 * 1, 1, 1 + 0.5 * 8, 1 + 0.5 * 6])


def test_running_statistics_are_those_of_all_the_data_and_its_mirror_image():
  data, mirror = (
    np.random.default_rng(0).normal([1, 5, -2], [1, 3, 2], (900, 3)),
    np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]]),
  )
  statistics = mlp.init_statistics(3)
  for batch in np.split(data, [100, 150]):
    statistics = mlp.update_statistics(statistics, batch, mirror)
  both = np.vstack([data, data @ mirror])
  np.testing.assert_allclose(
    [statistics["mean"], statistics["variance"]], [both.mean(0), both.var(0)], atol=1e-3
  )


@dataclasses.dataclass(frozen=True)
class Copying:
  """The best action is the observation."""

  action_size = 1

  @property
  def mirrors(self):
    return dict.fromkeys(("actor", "critic", "action"), -np.eye(1))

  def reset(self, key, previous=None):
    return jax.random.uniform(key, (1,), minval=-1, maxval=1)

  def observe(self, key, state):
    return {"actor": state, "critic": state}

  def step(self, key, state, action):
    return state, ppo.Outcome(
      -jnp.sum((action - state) ** 2), jnp.array(True), jnp.array(False), {}
    )


def test_it_finds_a_known_optimum_with_an_exactly_symmetric_policy():
  stage, key = (
    ppo.Ppo(ppo.PpoConfig(steps=60, robots=64, horizon=8, width=32), Copying()),
    jax.random.key(0),
  )
  state = jax.tree.map(jnp.copy, stage.init(None, key, stage.fresh_weights(key)))
  state, metrics = run_chunk(stage, 60, None, key, 0, state)
  inputs = np.linspace(-0.9, 0.9, 7)[:, None]
  actions = ppo.act(stage.weights(state), inputs)
  np.testing.assert_allclose(actions, inputs, atol=0.06)
  np.testing.assert_allclose(actions, -actions[::-1], atol=1e-5)
  assert metrics["noise"][-1] < 0.3 and np.median(metrics["kl"]) == pytest.approx(0.02, abs=0.025)
