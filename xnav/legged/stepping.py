"""A scripted stepping motion with no balance in it. Rewards and first lessons are built on it."""

import jax
import jax.numpy as jnp
import numpy as np

from xnav.legged.rig import CONTROL_DT, TIMESTEP, Rig


def places(rig: Rig) -> np.ndarray:
  """Where the feet belong under the trunk, `[F, 2]`."""
  return rig.home_feet[:, :2] * np.array([1, rig.robot.gait.track])


def foot_offsets(rig: Rig, phase: jax.Array, twist: jax.Array, moving: jax.Array) -> jax.Array:
  """Each foot's x, y, height and yaw `[F, 4]` from its place: half-sines and Raibert's rule."""
  gait = rig.robot.gait
  angle = 2 * jnp.pi * (phase + np.array(gait.offsets))
  speeds = twist[:2] + twist[2] * places(rig)[:, ::-1] * np.array([-1, 1])
  seconds_ahead = -jnp.cos(angle) / (4 * gait.frequency)
  lifts = moving * gait.swing_height * jnp.maximum(jnp.sin(angle), 0.0)
  return jnp.column_stack([seconds_ahead[:, None] * speeds, lifts, seconds_ahead * twist[2]])


def scripted_action(rig: Rig, phase: jax.Array, twist: jax.Array, moving: jax.Array) -> jax.Array:
  """The action that would move the feet so in the air, sent early enough for the servos' lag."""
  robot = rig.robot
  delay = CONTROL_DT / 2 + TIMESTEP * np.mean(robot.delay)

  def angles(seconds: float) -> jax.Array:
    offsets = foot_offsets(rig, phase + robot.gait.frequency * (delay + seconds), twist, moving)
    return rig.inverse_jacobian @ offsets.ravel()

  speeds = (angles(2 * CONTROL_DT) - angles(-2 * CONTROL_DT)) / (4 * CONTROL_DT)
  return (angles(0.0) + np.divide(robot.damping, robot.stiffness) * speeds) / robot.action_scale
