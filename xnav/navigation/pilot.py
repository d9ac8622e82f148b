"""The robot's side of driving, round the planner: remember frames, follow a path, stay safe.

It is given depth and odometry and nothing else, in simulation and on a real robot alike.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from xnav import geometry
from xnav.control import ilqr, reference
from xnav.navigation import memory as memories
from xnav.navigation import paths, safety
from xnav.navigation.observation import Observation, observe
from xnav.robots import reduced
from xnav.robots.bodies import CONTROL_DT, Body
from xnav.settings import setting
from xnav.world.camera import Camera

Seconds = jax.Array | float
_OPEN_HORIZON, _CLOSED_HORIZON = 30, 8  # Control steps that the tracker looks ahead.
_ACCELERATION = 3.0  # m/s^2. A command speeds the robot up no faster.
_RECENT_FRAMES = 4
_LEAST_VALID = 0.02  # A frame with a smaller share of valid pixels is blind.
_STUCK_RADIUS, _STUCK_TURN, _STUCK_SECONDS = 0.25, 1.0, 4.0
_HELD_HASTE = 3.0  # Time held by the safety stop counts so many times more towards that.


@dataclasses.dataclass(frozen=True)
class TrackerWeights:
  """Of the MPC's squared errors and commands. X-NavDP has these, but for a heading of 0."""

  position: float = setting(10.0, "Of the distance from the reference.", low=1e-3)
  heading: float = setting(1.0, "Of the heading; it counts only with `limits` timing.")
  speed: float = setting(0.05, "Of the speed.")
  turn: float = setting(0.05, "Of the turning rate.")


@dataclasses.dataclass(frozen=True)
class DrivingConfig:
  plan_seconds: float = setting(2.0, "How long a plan is followed in training.", low=0.1, high=3.0)
  replan_seconds: float = setting(1.0, "The same in tests and on a robot.", low=0.1, high=3.0)
  replan_metres: float = setting(0.6, "A robot that can go further plans sooner.", low=0.2)
  frame_seconds: float = setting(1.0, "Longest time between depth frames.", low=0.1)
  image_width: int = setting(64, "Columns of the depth image that is used.", low=8, high=640)
  timing: str = setting(
    "limits",
    "Speed along a path: as fast as the limits allow, or the paper's one constant speed.",
    choices=("limits", "constant"),
  )
  reverse_cut: bool = setting(False, "Cut a sampled path where it stops backing up.")
  closed_loop: bool = setting(True, "Solve the MPC at every control step, not once for a plan.")
  memory: str = setting(
    "points",
    "Points kept by odometry, or only the last four frames.",
    choices=("points", "frames"),
  )
  seen_to_floor: bool = setting(True, "The encoder counts space as seen only where the floor was.")
  safety: bool = setting(True, "Slow and stop for what was seen, for unknown space and when blind.")
  tracker: TrackerWeights = TrackerWeights()

  @property
  def plan_steps(self) -> int:
    return round(self.plan_seconds / CONTROL_DT)

  def period(self, body: Body) -> Any:
    """Seconds between a body's plans, outside training."""
    xp = geometry.namespace(body)
    return xp.minimum(self.replan_seconds, self.replan_metres / body.max_speed)


class Mind(struct.PyTreeNode):
  """What the robot carries from one moment to the next. Places are in the odometry frame."""

  memory: memories.Memory
  start: jax.Array  # [2]
  blind: jax.Array  # The last frame showed nothing.
  path: jax.Array  # [24, 2] being followed, in the frame of
  origin: jax.Array  # this pose.
  reckoned: jax.Array  # [3] the pose that its commands should have led to,
  velocity: jax.Array  # and the (v, w).
  wanted: jax.Array  # [2] the tracker's commands summed over time, since the last plan.
  seconds: jax.Array  # Since the last plan.
  anchor: jax.Array  # [3] the pose from which it last got anywhere,
  anchored_for: jax.Array  # and the seconds since.

  @property
  def stuck(self) -> jax.Array:
    return self.anchored_for >= _STUCK_SECONDS


@dataclasses.dataclass(frozen=True)
class Pilot:
  config: DrivingConfig

  def camera(self, body: Body) -> Camera:
    full, width = body.camera, self.config.image_width
    return full.resized(width, max(round(width * full.height / full.width), 1))

  def begin(self, pose: jax.Array) -> Mind:
    size = memories.KEYFRAMES if self.config.memory == "points" else _RECENT_FRAMES
    rest, zero, path = jnp.zeros(2), jnp.float32(0), jnp.zeros((paths.WAYPOINTS, 2))
    blind = jnp.array(True)
    return Mind(
      memories.blank(size), pose[:2], blind, path, pose, pose, rest, rest, zero, pose, zero
    )

  def look(self, body: Body, mind: Mind, camera: Camera, depth: jax.Array, pose: jax.Array) -> Mind:
    """Takes in a depth image, in metres and with 0 for no reading."""
    memory = mind.memory
    if self.config.memory == "points":
      memory = memories.forget(memory, camera, depth, pose)
    else:  # With no odometry to join them, the frames lie side by side, a quarter turn apart.
      pose = jnp.array([0, 0, memory.head * jnp.pi / 2])
    memory = memories.remember(memory, camera, body.height, depth, pose)
    return mind.replace(memory=memory, blind=(depth > 0).mean() < _LEAST_VALID)

  def observe(self, body: Body, mind: Mind, pose: jax.Array, goal: jax.Array) -> Observation:
    """`goal` is in the body frame."""
    moved = geometry.between(mind.origin, pose)
    driven = jnp.array([geometry.rotate(moved[:2], -moved[2] / 2)[0], moved[2]])
    motion = jnp.concatenate([mind.wanted, driven]) / jnp.maximum(mind.seconds, CONTROL_DT)
    if self.config.memory == "frames":
      pose, motion = mind.memory.poses[mind.memory.head - 1] % 1e3, 0 * motion
    memory = mind.memory if self.config.seen_to_floor else memories.trusted(mind.memory, 0.0)
    return observe(memory, body.form, pose, goal, motion)

  def adopt(self, mind: Mind, path: jax.Array, pose: jax.Array) -> Mind:
    """Starts on a path given in the frame of `pose`."""
    return mind.replace(path=path, origin=pose, wanted=jnp.zeros(2), seconds=jnp.float32(0))

  def steer(
    self, body: Body, mind: Mind, pose: jax.Array, period: Seconds = CONTROL_DT
  ) -> jax.Array:
    """The tracker's (v, w) for the rest of the path, to be held for `period`."""
    # Under a first-order lag, the pose that the robot would coast to follows commands exactly.
    coasting = mind.velocity * jnp.array([body.speed_lag, body.turn_lag])
    settled = jnp.stack(ilqr.advance(geometry.between(mind.origin, pose), coasting, 1.0))
    ahead = paths.remainder(mind.path, settled, 0.12 + 0.12 * abs(mind.velocity[0]))
    shares = jnp.clip(period / CONTROL_DT - jnp.arange(_CLOSED_HORIZON), 0, 1)[:, None]
    command = jnp.sum(shares * self._track(body, ahead, _CLOSED_HORIZON), 0) / shares.sum()
    most = jnp.maximum(mind.velocity[0] * jnp.sign(command[0]), 0)
    most += _ACCELERATION * (CONTROL_DT + body.speed_lag / 2)
    return command.at[0].set(jnp.clip(command[0], -most, most))

  def schedule(self, body: Body, path: jax.Array) -> jax.Array:
    """Commands `[30, 2]` to play open loop along a body-frame path."""
    return self._track(body, path, _OPEN_HORIZON)

  def _track(self, body: Body, path: jax.Array, horizon: int) -> jax.Array:
    by_limits, weights = self.config.timing == "limits", self.config.tracker
    timing = reference.timed if by_limits else reference.constant
    tracker = ilqr.Tracker(
      position_weight=weights.position,
      heading_weight=weights.heading if by_limits else 0.0,
      speed_weight=weights.speed,
      turn_weight=weights.turn,
      max_speed=body.max_speed,
      max_turn=body.max_turn,
      dt=CONTROL_DT,
      iterations=2 if self.config.closed_loop else 3,  # More gain under 1%.
    )
    poses = timing(path, CONTROL_DT * jnp.arange(1, horizon + 1), body.max_speed, body.max_turn)
    return ilqr.solve(tracker, jnp.zeros(3), poses).controls

  def guard(
    self,
    body: Body,
    mind: Mind,
    points: jax.Array,
    pose: jax.Array,
    wanted: jax.Array,
    period: Seconds = CONTROL_DT,
  ) -> safety.Verdict:
    """The command that is safe to send. `points` are from `safety.nearby`."""
    if not self.config.safety:
      return safety.Verdict(wanted, jnp.array(False))
    verdict = safety.restrain(body, mind.memory, points, mind.start, pose, wanted, period)
    return verdict._replace(command=jnp.where(mind.blind, 0.0, verdict.command))

  def wait(
    self,
    body: Body,
    mind: Mind,
    pose: jax.Array,
    wanted: jax.Array,
    sent: jax.Array,
    seconds: Seconds,
  ) -> Mind:
    """Lets time pass, from `pose`, under the command that was `sent`."""
    mean, velocity = reduced.respond(body, mind.velocity, sent, seconds)
    moved = geometry.between(mind.anchor, pose)
    away = (geometry.safe_norm(moved[:2]) > _STUCK_RADIUS) | (abs(moved[2]) > _STUCK_TURN)
    held = abs(sent).sum() < 0.05 * abs(wanted).sum()
    return mind.replace(
      reckoned=jnp.stack(ilqr.advance(mind.reckoned, mean, seconds)),
      velocity=velocity,
      wanted=mind.wanted + wanted * seconds,
      seconds=mind.seconds + seconds,
      anchor=jnp.where(away, pose, mind.anchor),
      anchored_for=jnp.where(away, 0.0, mind.anchored_for) + seconds * (1 + _HELD_HASTE * held),
    )
