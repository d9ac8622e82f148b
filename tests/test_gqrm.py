import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.interpolate

from xnav.control import reference
from xnav.navigation import gqrm, paths, rewards
from xnav.navigation.config import PRESETS
from xnav.navigation.perturbation import PerturbationConfig, perturb
from xnav.navigation.task import Trace
from xnav.rl.learner import Learner
from xnav.rl.replay import Replay
from xnav.robots.bodies import DINGO

OFF = PerturbationConfig(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, False)
AHEAD, LEFT = paths.straight_path(jnp.array([3.0, 1.0])), paths.straight_path(jnp.array([1.0, 2.0]))


def test_released_weights():
  values = np.random.default_rng(0).normal(size=(4, 9)) * [[0.1], [1], [1], [9]]
  kept, weights = gqrm.reweight(gqrm.GqrmConfig(top_k=5), values, 0.5)
  advantage = 2 * (np.sort(values)[:, :-6:-1] - values.mean(1, keepdims=True)) / values.std(ddof=1)
  np.testing.assert_array_equal(kept, np.argsort(-values)[:, :5])
  np.testing.assert_allclose(
    weights, np.exp(advantage.clip(-3, 3) / 0.5) * (advantage > 0), rtol=1e-4
  )


def test_paper_weights_are_the_same_in_easy_and_hard_states():
  group = np.random.default_rng(0).normal(size=16)
  _, weights = gqrm.reweight(
    gqrm.GqrmConfig(normaliser="paper"), np.stack([5 + 3 * group, 0.1 * group - 9]), 1.0
  )
  np.testing.assert_allclose(weights[0], weights[1], rtol=1e-3)
  assert weights[0, 2] == pytest.approx(
    np.exp(min(2 * (np.sort(group)[-3] - group.mean()) / group.std(), 3)), rel=1e-4
  )


@pytest.mark.parametrize("normaliser", ["paper", "released"])
def test_equal_values_give_finite_weights(normaliser):
  assert np.isfinite(
    gqrm.reweight(gqrm.GqrmConfig(normaliser=normaliser), jnp.ones((3, 8)), 1.0)[1]
  ).all()


def test_the_temperature_settles_at_the_published_value():
  slope = jax.grad(gqrm.temperature_loss)
  assert slope(np.log(0.326)) < 0 < slope(np.log(0.328))


def ends(config, path=AHEAD):
  keys = jax.random.split(jax.random.key(0), 2000)
  # Without `jit` every config shares the same small programs.
  return np.asarray(
    jax.vmap(lambda key: perturb(config, DINGO.body.form, key, path, LEFT)[-1])(keys)
  )


def share_at(points, place):
  return np.mean(np.hypot(*(points - place).T) < 1e-3)


def test_each_step_of_the_perturbation():
  def only(path=AHEAD, **changes):
    return ends(dataclasses.replace(OFF, **changes), path)

  assert share_at(only(), [3, 1]) == 1
  assert share_at(only(no_goal=0.15), [1, 2]) == pytest.approx(0.15, abs=0.03)
  assert share_at(only(-AHEAD, no_goal=1.0), [-1, 2]) == 1
  assert share_at(only(flip=0.25), [-3, 1]) == pytest.approx(0.25 * 0.75, abs=0.03)
  assert share_at(only(stretch=0.25, keep=0.2), [3, 1]) == pytest.approx(0.2, abs=0.03)
  np.testing.assert_allclose(np.ptp(only(stretch=0.25), axis=0), [1.5, 0.5], rtol=0.02)
  lines = only(straight=1.0)
  np.testing.assert_allclose([lines.min(0), lines.max(0)], [[1.5, 0], [3.5, 0]], atol=0.02)
  mixed = (only(mixing=0.5, subtracting=0.5) - [3, 1]) / [1, 2] / np.sqrt(2)
  np.testing.assert_allclose([mixed.min(0), mixed.max(0)], [[-0.5, -0.5], [0.5, 0.5]], atol=0.01)
  capped = np.hypot(*only(-AHEAD, reverse_cap=1.0).T)
  np.testing.assert_allclose([capped.min(), capped.max()], [0.1, 1.5], atol=0.01)
  assert np.isfinite(ends(PRESETS["paper"].exploration.perturbation, jnp.zeros((24, 2)))).all()


def test_smoothing_is_close_to_fitpack():
  rng = np.random.default_rng(0)
  for key in jax.random.split(jax.random.key(0), 8):
    path = np.asarray(paths.random_path(key))
    path = path * 3.5 / reference.length(path) + rng.normal(0, 0.005, (24, 2))
    weights = np.r_[100, [50] * 4, [5] * 4, [1] * 16]
    spline, _ = scipy.interpolate.splprep(np.vstack([[0, 0], path]).T, weights, s=0.2)
    theirs = np.transpose(scipy.interpolate.splev(np.linspace(0, 1, 25)[1:], spline))
    assert abs(paths.smooth(path) - theirs)[:8].max() < 0.03


def test_reverse_cut_and_turn_limit():
  steps = np.array([[-0.1, 0.0]] * 4 + [[0.2, 0.1]] * 20)
  np.testing.assert_allclose(
    paths.reverse_cut(steps.cumsum(0))[-1], [-0.4 - 20 * 0.01, 0], atol=1e-5
  )
  np.testing.assert_array_equal(paths.reverse_cut(AHEAD), AHEAD)
  radius = 0.85 * reference.published_speed(LEFT, 0.5, 0.5) / 0.5
  assert np.hypot(*(LEFT - np.array([0, radius])).T).min() < 0.9 * radius
  assert (
    np.hypot(*(paths.turn_limit(DINGO.body.form, LEFT) - np.array([0, radius])).T).min()
    > 0.999 * radius
  )


def test_actions_encode_paths_and_their_headings():
  path = paths.smooth(jnp.cumsum(0.1 * jnp.stack([jnp.ones(24), jnp.linspace(0, 1, 24)], 1), 0))
  action = paths.to_action(path, 4)
  np.testing.assert_allclose(paths.from_action(action), path, atol=1e-5)
  assert action[:, 2].sum() / 4 == pytest.approx(np.pi / 4, abs=0.05)
  np.testing.assert_allclose(
    paths.to_action(path * np.array([1, -1]), 4), paths.mirror(action), atol=1e-5
  )


def settle(kind, speed=0.0, turn=0.0, progress=0.0, touching=(), arrived=False, ledger=None):
  times = np.arange(1, 31) * 0.1
  poses = np.column_stack([speed * times, 0 * times, turn * times])
  trace = Trace(
    poses,
    np.tile([speed, turn], (30, 1)),
    np.isin(np.arange(30), touching),
    np.full(30, arrived),
    *np.zeros((2, 30), bool),
  )
  ledger = ledger or rewards.Ledger.opened(jnp.zeros(2))
  return rewards.settle(
    rewards.RewardConfig(kind), ledger, jnp.zeros(3), jnp.array([0.1, 0]), trace, progress
  )


def test_published_rewards_have_their_published_sizes():
  def reward(**plan):
    return float(settle("published", **plan)[1].reward)

  assert reward(speed=0.5, progress=1.5) == pytest.approx(0.105, abs=1e-4)
  assert reward() == pytest.approx(-0.0525, abs=1e-4)
  assert reward(turn=0.5) == reward(speed=-0.5, progress=1.5) == pytest.approx(-0.0075, abs=1e-4)
  assert reward(touching=[7]) - reward() == pytest.approx(-0.02, abs=1e-4)
  assert 1.2 < reward(arrived=True) < 1.8


def test_arrival_terminates_and_being_stuck_only_truncates():
  assert settle("geodesic", arrived=True)[1][1:] == (True, False)
  ledger, endings = None, []
  for _ in range(7):
    ledger, outcome = settle("geodesic", ledger=ledger)
    endings.append((bool(outcome.terminated), bool(outcome.truncated)))
  assert endings[4] == (False, False) and endings[6] == (False, True)


@pytest.mark.parametrize("added", [2, 5, 13])
def test_replay_pairs_never_cross_the_write_head(added):
  replay = Replay.empty(jnp.zeros(3), 5)
  for step in range(added):
    replay = replay.add(step + 100.0 * jnp.arange(3))
  now, later = replay.sample(jax.random.key(0), 500, span=2)
  assert (later == now + 1).all() and set(np.asarray(now) % 100) == set(
    range(max(added - 5, 0), added - 1)
  )


def test_a_non_finite_gradient_never_reaches_the_weights():
  optimiser = optax.adam(0.1)
  learner, _ = Learner.create(optimiser, jnp.ones(2)).descend(
    optimiser, lambda w: (jnp.nan * w.sum(), {})
  )
  assert (
    all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(learner))
    and (learner.weights == 1).all()
  )
