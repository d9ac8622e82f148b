"""What `--robot` may name for navigation: a built-in robot, or a small YAML file."""

import math
from pathlib import Path

import numpy as np

from xnav.formats.yaml_keys import Keys
from xnav.robots.bodies import GROUND_CLEARANCE, ROBOTS, Body, Part, Robot
from xnav.settings import suggest
from xnav.types import InputError
from xnav.world.camera import Camera

_REQUIRED = ("footprint", "height", "max_speed", "max_turn", "image_size", "intrinsics", "mount")
_OPTIONAL = ("centre", "corner_radius", "lag", "margin", "mount_degrees", "depth_range")
_FLUSH = 0.02  # m. A lens this near the body's surface counts as on it.


def open_robot(name: str | Path) -> Robot:
  if name in ROBOTS:
    return ROBOTS[str(name)]
  if Path(name).suffix.lower() not in (".yaml", ".yml"):
    raise InputError(
      f"the robot {str(name)!r} is neither a .yaml file nor one of "
      f"{', '.join(ROBOTS)}{suggest(str(name), list(ROBOTS))}"
    )
  return _read_robot(Path(name).expanduser())


def _read_robot(path: Path) -> Robot:
  keys = Keys.read(path, _REQUIRED, _OPTIONAL)

  def optional(key: str, default: float, low: float, high: float) -> float:
    return keys.number(key, low, high) if key in keys else default

  length, width = keys.numbers("footprint", 2, 0.1, 2.0)
  centre = optional("centre", 0.0, -0.4 * length, 0.4 * length)
  rounding = optional("corner_radius", 0.0, 0, min(length, width) / 2)
  chassis = Part(centre, length, width, rounding, GROUND_CLEARANCE, keys.number("height", 0.08, 2))
  camera = _read_camera(keys)
  _check_mount(path, chassis, camera)
  limits = keys.number("max_speed", 0.05, 2), keys.number("max_turn", 0.05, 4)
  lag, margin = optional("lag", 0.1, 0.02, 1), optional("margin", 0.03, 0.01, 0.5)
  body = Body.build(chassis, camera, *limits, speed_lag=lag, turn_lag=lag, margin=margin)
  wheel_radius = min(0.08, chassis.top / 2)
  return Robot(path.stem, body, 60 * length * width, wheel_radius, 0.8 * width)


def _read_camera(keys: Keys) -> Camera:
  width, height = keys.numbers("image_size", 2, 8, 8192)
  if width % 1 or height % 1:
    raise InputError(f"{keys.path}: image_size must be whole numbers of pixels")
  fx, fy, cx, cy = keys.numbers("intrinsics", 4, 1, 1e5)
  x, y, z = keys.numbers("mount", 3, -2, 2)
  turns = keys.numbers("mount_degrees", 3, -180, 180) if "mount_degrees" in keys else [0, 0, 0]
  near, far = keys.numbers("depth_range", 2, 0.01, 8) if "depth_range" in keys else (0.1, 5.0)
  if far < near + 0.5:
    raise InputError(f"{keys.path}: depth_range must be [near, far], at least 0.5 m apart")
  roll, pitch, yaw = map(math.radians, turns)
  camera = Camera(int(width), int(height), fx, fy, cx, cy, (x, y, z), roll, pitch, yaw, near, far)
  if not camera.is_plausible:
    raise InputError(
      f"{keys.path}: intrinsics must be [fx, fy, cx, cy] in pixels of a {width:.0f} x {height:.0f} "
      "image that sees 20 to 150 degrees"
    )
  return camera


def _check_mount(path: Path, chassis: Part, camera: Camera) -> None:
  x, y, z = camera.position
  if z < 0.05:
    raise InputError(f"{path}: the camera is {z:g} m high; mount is measured up from the floor")
  outside = float(chassis.prism.distance(np.float64(x), np.float64(y)))
  if outside < -_FLUSH and z < chassis.top - _FLUSH:
    raise InputError(f"{path}: the camera at ({x:g}, {y:g}, {z:g}) is inside the body")
  if outside > 0.1:
    raise InputError(
      f"{path}: the camera is {outside:.2f} m outside the footprint, which must hold all the robot"
    )
  if abs(camera.yaw) > 0.8 * camera.half_view or abs(camera.pitch) > math.radians(60):
    raise InputError(f"{path}: the camera must see straight ahead; check mount_degrees")
