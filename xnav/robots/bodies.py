"""What a robot is: its shape, camera, limits and wheels."""

import dataclasses
import math

import numpy as np

from xnav.types import InputError
from xnav.world.camera import Camera
from xnav.world.prisms import Prisms

CONTROL_DT = 0.1  # s between velocity commands.


@dataclasses.dataclass(frozen=True)
class Part:
  """A piece of the body's outline: a rounded rectangle on the x axis, between two heights."""

  x: float
  length: float
  width: float
  rounding: float
  bottom: float
  top: float


@dataclasses.dataclass(frozen=True)
class Robot:
  """A differential-drive robot. Metres, kilograms, seconds and radians."""

  name: str
  chassis: Part
  mast: Part
  camera: Camera
  mass: float
  wheel_radius: float
  track: float  # Between the wheels.
  max_speed: float
  max_turn: float
  # Time constants of the `reduced` engine's velocity response, fitted to the rigid body.
  speed_lag: float
  turn_lag: float

  @property
  def height(self) -> float:
    return self.mast.top

  @property
  def half_width(self) -> float:
    """No passage narrower than twice this lets the robot through."""
    return self.chassis.width / 2

  @property
  def turning_radius(self) -> float:
    """The clearance it needs to turn on the spot."""
    part = self.chassis
    return (
      math.hypot(part.length / 2 - part.rounding, part.width / 2 - part.rounding) + part.rounding
    )

  @property
  def outline(self) -> Prisms:
    """The chassis and the mast in the body frame."""
    rows = [
      (
        p.x,
        0,
        1,
        0,
        p.length / 2 - p.rounding,
        p.width / 2 - p.rounding,
        p.rounding,
        p.bottom,
        p.top,
      )
      for p in (self.chassis, self.mast)
    ]
    return Prisms(*np.array(rows, np.float32).T)


# Clearpath's Dingo-D with the wheels, limits and RealSense D455 mount of the X-NavDP release.
DINGO = Robot(
  name="dingo",
  chassis=Part(x=0.0, length=0.55, width=0.52, rounding=0.055, bottom=0.02, top=0.13),
  mast=Part(x=0.23, length=0.06, width=0.06, rounding=0.03, bottom=0.13, top=0.76),
  camera=Camera(640, 360, 326.4, 326.4, 319.5, 179.5, (0.286, 0.0, 0.725), pitch=math.radians(10)),
  mass=9.1,
  wheel_radius=0.06125,
  track=0.22616,
  max_speed=0.5,
  max_turn=0.5,
  speed_lag=0.06,
  turn_lag=0.06,
)
ROBOTS = {robot.name: robot for robot in (DINGO,)}


def find_robot(name: str) -> Robot:
  if name not in ROBOTS:
    raise InputError(f"unknown robot {name!r}; choose from {', '.join(ROBOTS)}")
  return ROBOTS[name]
