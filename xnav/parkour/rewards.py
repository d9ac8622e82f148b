"""The fourteen published reward terms."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from xnav import geometry
from xnav.legged import body as bodies
from xnav.legged.rig import CONTROL_DT
from xnav.parkour.courses import FLAT, Course
from xnav.parkour.rig import RIG, Touch
from xnav.settings import setting

_ACTION_UNIT = 0.25  # rad. The published weight is for actions of this size.
_EDGE = 0.075  # m. How near to a drop along x a foot may be, and how high a drop counts.
_EDGES_FROM = 1 / 3  # Difficulty.


@dataclasses.dataclass(frozen=True)
class RewardWeights:
  """Rates per second. Terms that are costs are negative already."""

  tracking_goal_vel: float = setting(1.5, "Speed toward the waypoint, up to the command.")
  tracking_yaw: float = setting(0.5, "Facing the waypoint.")
  lin_vel_z: float = setting(1.0, "Vertical speed; half as much among obstacles.")
  ang_vel_xy: float = setting(0.05, "Rolling and pitching.")
  orientation: float = setting(1.0, "Leaning, on flat courses.")
  torques: float = setting(1e-5, "Torque.")
  delta_torques: float = setting(1e-7, "Change of torque.")
  action_rate: float = setting(0.1, "Change of the actions.")
  dof_acc: float = setting(2.5e-7, "Acceleration of the joints.")
  hip_pos: float = setting(0.5, "Hips off their home angles.")
  dof_error: float = setting(0.04, "Joints off their home angles.")
  collision: float = setting(10.0, "The trunk, a thigh or a calf touching something.")
  feet_stumble: float = setting(1.0, "A foot kicking a wall.")
  feet_edge: float = setting(1.0, "Feet on an edge, above difficulty 1/3.")


def feet_on_edges(course: Course, feet: jax.Array, contact: jax.Array) -> jax.Array:
  behind, ahead = course.blocks.height(feet[:, :2] + np.array([[[-_EDGE, 0]], [[_EDGE, 0]]]))
  return jnp.sum(contact & (abs(ahead - behind) > _EDGE))


def pit_ahead(course: Course, pose: jax.Array) -> jax.Array:
  """Whether there is a drop under the trunk, or up to 0.6 m before it."""
  points = pose[:2] + np.outer(np.linspace(-0.1, 0.6, 8), [1, 0])
  return (course.blocks.height(points) < course.ground - 0.15).any()


def terms(
  before: bodies.Body, body: bodies.Body, touch: Touch, course: Course, to_waypoint: jax.Array,
  bearing: jax.Array, command: jax.Array, pace: jax.Array, on_edges: jax.Array,
) -> dict[str, jax.Array]:  # fmt: skip
  """Speed beyond the `command` goes on paying, up to the `pace`."""
  angle, speed = bodies.read_encoders(RIG, body.physics)
  acceleration = (speed - bodies.read_encoders(RIG, before.physics)[1]) / CONTROL_DT
  bent, flat = (angle - np.array(RIG.robot.home)) ** 2, course.kind == FLAT
  toward = jnp.sum(body.physics.qvel[:2] * to_waypoint) / (geometry.safe_norm(to_waypoint) + 1e-5)
  kicks = geometry.safe_norm(touch.forces[:, :2]) > 4 * abs(touch.forces[:, 2])
  return {
    "tracking_goal_vel": jnp.minimum(toward, command) / command
    + jnp.clip(toward, command, pace)
    - command,
    "tracking_yaw": jnp.exp(-abs(bearing)),
    "lin_vel_z": -(body.velocity[2] ** 2) * jnp.where(flat, 1.0, 0.5),
    "ang_vel_xy": -jnp.sum(body.gyro[:2] ** 2),
    "orientation": -jnp.sum(body.gravity[:2] ** 2) * flat,
    "torques": -jnp.sum(body.torque**2),
    "delta_torques": -jnp.sum((body.torque - before.torque) ** 2),
    "action_rate": -geometry.safe_norm(body.targets[0] - body.targets[1]) / _ACTION_UNIT,
    "dof_acc": -jnp.sum(acceleration**2),
    "hip_pos": -bent[::3].sum(),
    "dof_error": -bent.sum(),
    "collision": -1.0 * touch.collisions,
    "feet_stumble": -1.0 * kicks.any(),
    "feet_edge": -1.0 * on_edges * (course.difficulty > _EDGES_FROM),
  }
