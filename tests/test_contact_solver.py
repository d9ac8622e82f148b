"""The solver under `mjx`, against SciPy, finite differences and C MuJoCo."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize

from xnav.formats.legged_robots import open_robot
from xnav.legged import body as bodies
from xnav.legged.rig import Rig
from xnav.robots.contact_solver import Problem, solve


def problem(seed):
  """One equality, four rows of friction and fifteen contacts."""
  rng = np.random.default_rng(seed)
  root, friction = rng.normal(size=(8, 8)), np.append(np.inf, rng.uniform(0.1, 3, 4))
  rows = rng.normal(size=(20, 8)), 10 ** rng.uniform(-1, 2, 20), rng.normal(-0.5, 1, 20)
  return Problem(root @ root.T + np.eye(8), rng.normal(0, 5, 8), *rows, friction)


@jax.jit
def answer(given):
  return solve(given, jnp.zeros(8), 30, 0.0)


def test_it_finds_the_forces_that_scipy_finds_from_the_dual():
  for seed in range(20):
    mass, smooth, jacobian, stiffness, reference, friction = given = problem(seed)
    inverse = np.linalg.inv(mass)
    root = np.linalg.cholesky(jacobian @ inverse @ jacobian.T + np.diag(1 / stiffness))
    target = np.linalg.solve(root, reference - jacobian @ inverse @ smooth)
    bounds = np.append(-friction, np.zeros(15)), np.append(friction, np.full(15, np.inf))
    forces = scipy.optimize.lsq_linear(root.T, target, bounds, method="bvls").x
    np.testing.assert_allclose(answer(given), inverse @ (smooth + forces @ jacobian), atol=1e-4)


def test_its_gradient_is_that_of_finite_differences():
  with jax.enable_x64():
    given, change = problem(0), problem(1)._replace(friction=np.arange(5.0))

    def moved(x):
      return answer(jax.tree.map(lambda a, b: a + x * b, given, change)).sum()

    assert abs(given.sides(given.pulls(answer(given)))[1:5]).sum()  # Some joint slips.
    assert float(jax.grad(moved)(0.0)) == pytest.approx(float(moved(1e-7) - moved(-1e-7)) / 2e-7)


def test_with_servos_at_their_limits_mjx_steps_as_c_mujoco_does():
  rig, rng = Rig(open_robot("go2"), False, False), np.random.default_rng(0)
  body = bodies.spawn(rig, bodies.MakeUp.draw(rig, jax.random.key(0), 1.0, 0.0), jnp.zeros(12))
  step, saturated = jax.jit(bodies.step, static_argnums=(0, 1)), 0
  for target in np.float32(rig.robot.home + rng.normal(0, 0.5, (40, 12))):
    other, body = (step(rig, engine, body, target) for engine in ("mjx", "mujoco"))
    np.testing.assert_allclose(other.physics.qvel, body.physics.qvel, atol=2e-3)
    saturated += np.isclose(abs(body.torque), rig.robot.effort).any()
  assert saturated > 3
