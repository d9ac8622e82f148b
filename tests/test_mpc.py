import jax
import jax.numpy as jnp
import jax.test_util
import numpy as np
import pytest

from experiments.benchmarks import peers
from xnav.control import ilqr, reference
from xnav.navigation import paths
from xnav.navigation.pilot import DrivingConfig, Pilot
from xnav.robots.bodies import DINGO


@pytest.mark.parametrize("name", peers.TRACKERS)
def test_the_optimum_is_ipopts(name):
  tracker, timing = peers.TRACKERS[name]
  problems, ipopt = peers.tracking_problems(24, 0, timing), peers.ipopt_tracker(tracker)
  solved = jax.jit(jax.vmap(lambda goal: ilqr.solve(tracker, jnp.zeros(3), goal)))(problems)
  assert (solved.cost <= 1.01 * np.array([ipopt(problem) for problem in problems])).all()
  assert abs(solved.controls).max() <= 0.5
  weights = np.array([10, 10, tracker.heading_weight])
  cost = (weights * (solved.poses - problems) ** 2).sum((1, 2)) + 0.05 * (solved.controls**2).sum(
    (1, 2)
  )
  np.testing.assert_allclose(solved.cost, cost, rtol=1e-3)


def test_gradients_match_finite_differences():
  with jax.enable_x64():
    along = jnp.arange(1, 31) * 0.1
    goal = jnp.column_stack([0.6 * along, 0.08 * along**2, 0.2 * along])  # Faster than the limit.

    @jax.jit
    def controls(start, goal, weights):
      return ilqr.solve(ilqr.Tracker(*weights), start, goal).controls

    inputs = jnp.array([0.3, -0.03, 0.1]), goal, jnp.array([10.0, 0.5, 0.05, 0.07])
    assert 0 < (abs(controls(*inputs)) == 0.5).sum() < 55
    gradients = jax.jit(jax.grad(lambda *x: jnp.sin(controls(*x)).sum(), (0, 1, 2)))(*inputs)
    for index, gradient in enumerate(gradients):
      direction = np.random.default_rng(index).normal(size=gradient.shape)
      ends = [
        [x + sign * 1e-6 * direction if i == index else x for i, x in enumerate(inputs)]
        for sign in (1, -1)
      ]
      slope = (jnp.sin(controls(*ends[0])) - jnp.sin(controls(*ends[1]))).sum() / 2e-6
      assert abs(slope) > 1e-3 and (gradient * direction).sum() == pytest.approx(
        float(slope), rel=1e-3
      )


@pytest.mark.slow
def test_gradients_are_finite_at_rest():
  assert np.isfinite(
    jax.jit(jax.grad(lambda path: Pilot(DrivingConfig()).schedule(DINGO.body, path).sum()))(
      jnp.zeros((24, 2))
    )
  ).all()


def test_it_backs_up_a_short_way_and_turns_round_for_a_long_one():
  track = jax.jit(lambda path: Pilot(DrivingConfig()).schedule(DINGO.body, path)[:20])
  short, long = (track(paths.straight_path(jnp.array([-x, 0.05]))) for x in (1.0, 3.0))
  assert short[:, 0].mean() < -0.45 and abs(short[:, 1]).mean() < 0.1
  assert abs(long[:, 0]).max() < 0.02 and long[:, 1].mean() > 0.45


def test_published_speed_on_a_line_and_a_circle():
  angles = np.arange(1, 25) * 0.1
  circle = 0.5 * np.column_stack([np.sin(angles), 1 - np.cos(angles)])
  assert reference.published_speed(
    paths.straight_path(jnp.array([1.0, 0])), 0.5, 0.5
  ) == pytest.approx(0.25)
  assert reference.published_speed(circle, 0.5, 0.5) == pytest.approx(0.25, rel=0.05)
