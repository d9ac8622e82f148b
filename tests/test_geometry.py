import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from experiments.benchmarks import peers
from xnav import geometry
from xnav.world import prisms
from xnav.world.scene import make_obstacles


def test_bearing_is_arctan2():
  x, y = np.random.default_rng(0).normal(size=(2, 5000))
  np.testing.assert_allclose(geometry.bearing(x, y), np.arctan2(y, x), atol=2e-5)


def test_gradients_are_finite_at_the_origin():
  assert np.isfinite(jax.grad(geometry.safe_norm)(jnp.zeros(2))).all()
  assert np.isfinite(jax.grad(lambda p: geometry.bearing(*p))(jnp.zeros(2))).all()


def test_frames():
  pose, point = np.array([1.0, 2.0, np.pi / 2]), np.array([3.0, 1.0])
  np.testing.assert_allclose(geometry.from_frame(pose, point), [0, 5], atol=1e-12)
  np.testing.assert_allclose(geometry.to_frame(pose, np.array([0.0, 5.0])), point)


def test_travel_is_linear_interpolation():
  rng = np.random.default_rng(1)
  steps, spans, at = rng.normal(size=(9, 1)), rng.uniform(0.1, 1, 9), np.linspace(0, 8, 50)
  expected = np.interp(at, np.r_[0, spans.cumsum()], np.r_[0, steps.cumsum()])
  np.testing.assert_allclose(geometry.travel(steps, spans, at)[:, 0], expected, atol=1e-5)


def test_gaps_are_mujocos_distances():
  rng, count = np.random.default_rng(2), 24
  is_round = rng.random(count) < 0.3
  half_x, half_y = rng.uniform(0.1, 0.8, (2, count)) * ~is_round
  obstacles = make_obstacles(
    *rng.uniform(0, 4, (2, count)), yaw=rng.uniform(0, 6, count), half_x=half_x, half_y=half_y,
    radius=0.4 * is_round, top=9.0,
  )  # fmt: skip
  model, data = peers.static_scene(obstacles)
  ours = prisms.gaps(obstacles.shape, obstacles.shape)
  for a, b in zip(*np.triu_indices(count, 1), strict=True):
    assert abs(ours[a, b] - mujoco.mj_geomDistance(model, data, a + 1, b + 1, 10.0, None)) < 2e-3
  assert (ours[np.triu_indices(count, 1)] < 0).sum() > 10


def test_a_shape_overhead_is_not_touched():
  low, high = make_obstacles(0, 0, radius=1, top=0.5), make_obstacles(0, 0, radius=1, bottom=0.6)
  assert prisms.gaps(low.shape, high.shape) == prisms.FAR
