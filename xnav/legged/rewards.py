"""Named reward terms for legged tasks. Lengths and speeds are scaled to the robot's size."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from xnav.legged import body as bodies
from xnav.legged import stepping
from xnav.legged.rig import Rig
from xnav.settings import setting

_TOUCHING = 0.2  # A foot lower than this share of the swing height counts as on the ground.


@dataclasses.dataclass(frozen=True)
class RewardWeights:
  """Rates per second. Terms that are costs are negative already."""

  velocity: float = setting(2.5, "Tracking the commanded velocity, broadly.")
  velocity_fine: float = setting(2.0, "The same, narrowly, so that slow commands pay to follow.")
  turn: float = setting(1.2, "Tracking the commanded turn rate, both broadly and narrowly.")
  gait: float = setting(3.5, "Lifting the feet in turn while moving; keeping them down at rest.")
  stride: float = setting(1.0, "Swinging the feet as far, and when, the command and the clock ask.")
  head: float = setting(1.5, "Following the head command.")
  rising: float = setting(1.5, "Being upright and high, where a fall does not end the episode.")
  tilt: float = setting(5.0, "Leaning.")
  wobble: float = setting(0.03, "Rolling and pitching.")
  bounce: float = setting(0.5, "Vertical speed.")
  height: float = setting(15.0, "The trunk's height, off its home height.")
  stance: float = setting(3.0, "Feet sideways of their home places.")
  pose: float = setting(0.15, "Joints off their home angles; five times as much at rest.")
  slip: float = setting(0.3, "Feet sliding on the ground.")
  action_rate: float = setting(0.06, "Change of the actions.")
  torque: float = setting(0.2, "Torque as a share of the limit.")
  joint_limits: float = setting(5.0, "Joints in the last twentieth of their range.")


def airborne(rig: Rig, lifts: jax.Array) -> jax.Array:
  return lifts > _TOUCHING * rig.robot.gait.swing_height


def tracking(rig: Rig, achieved: jax.Array, twist: jax.Array) -> dict[str, jax.Array]:
  error = jnp.sum((achieved[:2] - twist[:2]) ** 2) / rig.robot.forward_range[1] ** 2
  turn_error = (achieved[2] - twist[2]) ** 2
  return {
    "velocity": jnp.exp(-error / 0.5**2),
    "velocity_fine": jnp.exp(-jnp.sqrt(error + 1e-5) / 0.15),
    "turn": (jnp.exp(-turn_error / 0.7**2) + jnp.exp(-turn_error / 0.2**2)) / 2,
  }


def clocked(rig: Rig, body: bodies.Body, offsets: jax.Array) -> dict[str, jax.Array]:
  """How near the feet are to `stepping.foot_offsets`, in height and seen from above."""
  gait = rig.robot.gait
  on_ground = (bodies.heights(rig, body)[1] - offsets[:, 2]) / gait.swing_height
  miss = _footholds(body) - stepping.places(rig) - offsets[:, :2]
  longest = rig.robot.forward_range[1] / (4 * gait.frequency)
  return {
    "gait": jnp.exp(-abs(on_ground).mean() / 0.3),
    "stride": jnp.exp(-jnp.mean(miss**2) / (0.5 * longest) ** 2),
  }


def free_gait(rig: Rig, lifts: jax.Array, spells: jax.Array, moving: jax.Array) -> jax.Array:
  """For a biped with no clock: pays for single support in spells of up to half a stride.

  Args:
    rig: the robot.
    lifts: `[2]` heights of the feet.
    spells: `[2]` seconds for which each foot has been in the air, or on the ground.
    moving: whether it is told to move.
  """
  gait = rig.robot.gait
  raised, share = lifts / gait.swing_height, spells * 2 * gait.frequency
  in_air = airborne(rig, lifts)
  stepping = (in_air.sum() == 1) & (jnp.sum(share * in_air) < 1.0) & (share.max() < 1.8)
  quality = jnp.minimum(2.5 * share.min(), 1.0) * (1 + jnp.minimum(raised.max(), 1.0)) / 2
  return jnp.where(moving, stepping * quality, ~in_air.any())


def composure(rig: Rig, body: bodies.Body, moving: jax.Array) -> dict[str, jax.Array]:
  """Costs that keep a gait upright, smooth and within the hardware's means."""
  robot, size = rig.robot, rig.height
  trunk, lifts = bodies.heights(rig, body)
  angle, _ = bodies.read_encoders(rig, body.physics)
  legs = ~np.isin(np.arange(len(angle)), robot.head)
  low, high = np.where(
    rig.model.jnt_limited[rig.joints], rig.model.jnt_range[rig.joints].T, [[-9], [9]]
  )
  beyond = abs(angle - (low + high) / 2) - 0.45 * (high - low)
  sliding = ~airborne(rig, lifts)[:, None] * body.foot_velocity[:, :2]
  pace = 9.81 * size / 3  # A squared speed that suits a leg of this length.
  return {
    "tilt": -jnp.sum(body.gravity[:2] ** 2),
    "wobble": -jnp.sum(body.gyro[:2] ** 2) * size / 0.3,
    "bounce": -(body.velocity[2] ** 2) / pace,
    "height": -((trunk / size - 0.97) ** 2),
    "stance": -jnp.sum((_footholds(body) - stepping.places(rig))[:, 1] ** 2) / size**2,
    "pose": -jnp.sum(legs * (angle - np.array(robot.home)) ** 2) * jnp.where(moving, 1.0, 5.0),
    "slip": -jnp.sum(sliding**2) / pace,
    "action_rate": -jnp.sum((body.targets[0] - body.targets[1]) ** 2) / robot.action_scale**2,
    "torque": -jnp.sum((body.torque / np.array(robot.effort)) ** 2),
    "joint_limits": -jnp.maximum(beyond, 0.0).sum(),
  }


def _footholds(body: bodies.Body) -> jax.Array:
  """Each foot's x and y `[F, 2]` in the trunk's frame."""
  return jnp.sum((body.feet - body.physics.qpos[:3])[:, :, None] * body.rotation[:, :2], axis=1)
