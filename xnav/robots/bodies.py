"""What a navigating robot is: its shape, camera and limits, and what moves it."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
from flax import struct

from xnav import geometry
from xnav.world.camera import Camera
from xnav.world.prisms import Prisms

CONTROL_DT = 0.1  # s between velocity commands.
KINDS = ("wheeled", "humanoid", "quadruped")  # The rows of X-NavDP's embodiment table.
GROUND_CLEARANCE = 0.02  # m.
_MAST = 0.06  # m across.


class Part(NamedTuple):
  """A piece of the body's outline: a rounded rectangle on the x axis, between two heights."""

  x: Any
  length: Any
  width: Any
  rounding: Any
  bottom: Any
  top: Any

  @property
  def prism(self) -> Prisms:
    halves = self.length / 2 - self.rounding, self.width / 2 - self.rounding
    return Prisms(self.x, 0.0, 1.0, 0.0, *halves, self.rounding, self.bottom, self.top)


class Form(NamedTuple):
  """What a policy is told of the body that it drives."""

  footprint: Part  # From the floor to the robot's very top.
  max_speed: Any
  max_turn: Any
  lag: Any
  blind_range: Any
  half_view: Any
  kind: Any


class Body(struct.PyTreeNode):
  """All numbers, so that one batch can hold any mix of bodies. Metres, seconds and radians."""

  chassis: Part
  mast: Part  # Carries the camera. Its top is the robot's.
  camera: Camera
  max_speed: Any
  max_turn: Any
  # Time constants of the velocity's response to a command, fitted to the rigid body.
  speed_lag: Any = 0.06
  turn_lag: Any = 0.06
  margin: Any = 0.025  # The gap that the safety stop keeps.
  kind: Any = 0.0  # Its place in `KINDS`.

  @classmethod
  def build(cls, chassis: Part, camera: Camera, *limits: float, **more: float) -> "Body":
    """Raises a mast to the camera if that is above the chassis."""
    reach = (chassis.length - _MAST) / 2 - 0.015
    x = float(np.clip(camera.position[0], chassis.x - reach, chassis.x + reach))
    top = camera.position[2] + 0.035 if camera.position[2] > chassis.top else chassis.top
    return cls(chassis, Part(x, _MAST, _MAST, _MAST / 2, chassis.top, top), camera, *limits, **more)

  def with_camera(self, camera: Camera) -> "Body":
    return self.replace(camera=camera, mast=Body.build(self.chassis, camera, 0, 0).mast)

  @property
  def height(self) -> Any:
    return self.mast.top

  @property
  def half_width(self) -> Any:
    """No passage narrower than twice this lets the robot through, facing along it."""
    return self.chassis.width / 2

  @property
  def turning_radius(self) -> Any:
    """The clearance it needs to turn on the spot."""
    shape = self.chassis.prism
    return ((abs(shape.x) + shape.half_x) ** 2 + shape.half_y**2) ** 0.5 + shape.radius

  @property
  def touch_range(self) -> float:
    """How far from its centre it may touch something within one control step."""
    return float(self.turning_radius + self.max_speed * CONTROL_DT + 0.1)

  @property
  def outline(self) -> Prisms:
    """The chassis and the mast in the body frame."""
    xp = geometry.namespace(self)
    return Prisms(*xp.array([self.chassis.prism, self.mast.prism], xp.float32).T)

  @property
  def form(self) -> Form:
    footprint = self.chassis._replace(top=self.height)
    limits = self.max_speed, self.max_turn, self.speed_lag
    return Form(footprint, *limits, self.camera.blind_range, self.camera.half_view, self.kind)


@dataclasses.dataclass(frozen=True)
class Robot:
  """A body, and what the rigid engines need to move it: two wheels, or a shipped gait."""

  name: str
  body: Body
  mass: float = 0.0  # kg.
  wheel_radius: float = 0.0
  track: float = 0.0  # Between the wheels.
  legged: bool = False
  payload: float = 0.0  # kg that the motors were not sized for.


def realsense(x: float, height: float, pitch_degrees: float) -> Camera:
  """The D455 as X-NavDP models it."""
  mount, pitch = (x, 0.0, height), math.radians(pitch_degrees)
  return Camera(640, 360, 326.4, 326.4, 319.5, 179.5, mount, pitch=pitch)


def _chassis(length: float, width: float, top: float, rounding: float, x: float = 0.0) -> Part:
  return Part(x, length, width, rounding, GROUND_CLEARANCE, top)


# Clearpath's Dingo-D with the wheels, limits and camera mount of the X-NavDP release.
DINGO = Robot(
  "dingo",
  Body.build(_chassis(0.55, 0.52, 0.13, 0.055), realsense(0.286, 0.725, 10), 0.5, 0.5),
  mass=9.1,
  wheel_radius=0.06125,
  track=0.22616,
)
# Clearpath's Jackal with the footprint and limits of the BARN benchmark, on two driven wheels.
JACKAL = Robot(
  "jackal",
  Body.build(
    _chassis(0.42, 0.33, 0.25, 0.0),
    realsense(0.12, 0.3, 5),
    2.0,
    1.57,
    speed_lag=0.08,
    turn_lag=0.1,
  ),
  mass=17.0,
  wheel_radius=0.098,
  track=0.33,
)
# The outlines hold the walking robots, swinging limbs and all. `experiments/fit_reduced.py`
# measures them and the lags. The limits are X-NavDP's.
GO2 = Robot(
  "go2",
  Body.build(
    _chassis(0.74, 0.42, 0.41, 0.06, x=-0.03), realsense(0.32, 0.52, 10), 0.5, 0.5,
    speed_lag=0.12, turn_lag=0.03, margin=0.04, kind=2.0,
  ),
  legged=True,
)  # fmt: skip
G1 = Robot(
  "g1",
  Body.build(
    _chassis(0.44, 0.54, 1.32, 0.12, x=0.015), realsense(0.09, 1.25, 21), 0.5, 0.5,
    speed_lag=0.2, turn_lag=0.03, margin=0.04, kind=1.0,
  ),
  legged=True,
)  # fmt: skip
ROBOTS = {robot.name: robot for robot in (DINGO, JACKAL, GO2, G1)}
