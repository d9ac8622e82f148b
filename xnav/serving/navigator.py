"""`xnav.Navigator`: from a real robot's depth frames to velocity commands."""

import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from xnav.formats.bodies import open_robot
from xnav.formats.frames import check_colour
from xnav.navigation import policy as policies
from xnav.robots.bodies import Robot
from xnav.serving.crew import Crew, Inputs
from xnav.serving.seat import Step
from xnav.traversability.terrain import Terrain
from xnav.types import MAX_SEED, InputError
from xnav.world.camera import Camera

_UNITS = 1e-5, 1.0  # m.


class Navigator:
  """Drives one robot. Call `step` with each frame, ten times a second or more if you can.

  Args:
    robot: `dingo`, `jackal`, `go2`, `g1`, or your robot's file.
    policy: a shipped policy's name, a policy folder or a run's folder.
    depth_unit: metres in one unit of depth. Whole-number images need it; for floats it is 1.
    intrinsics: fx, fy, cx and cy in pixels of the frames you will give. By default they are the
      robot's own, scaled to each frame.
    candidates: paths that the critic chooses among.
    seed: of the policy's samples.
  """

  def __init__(
    self,
    robot: str | os.PathLike[str] | Robot = "dingo",
    policy: str | os.PathLike[str] = "navigation",
    *,
    depth_unit: float | None = None,
    intrinsics: Sequence[float] | None = None,
    candidates: int = 16,
    seed: int = 0,
  ) -> None:
    _check_unit(depth_unit)
    if not (1 <= candidates <= 1024 and 0 <= seed <= MAX_SEED):
      raise InputError(f"candidates must be from 1 to 1024, and seed from 0 to {MAX_SEED}")
    self.robot = robot if isinstance(robot, Robot) else open_robot(os.fspath(robot))
    self._unit, self._intrinsics = depth_unit, numbers("intrinsics", intrinsics, 4)
    loaded = policies.load(os.fspath(policy))
    loaded.require(self.robot.name)
    self.crew = Crew(loaded.planner, loaded.on_device(), self.robot, 1, candidates, seed)
    self._last = -np.inf

  def warm_up(self) -> None:
    """Compiles now what the first steps would. It also resets."""
    self.crew.warm_up()
    self.reset()

  def reset(self) -> None:
    """Forgets all that was seen. A new goal needs no reset."""
    self.crew.reset()
    self._last = -np.inf

  def step(
    self,
    depth: Any,
    timestamp: float,
    goal: Sequence[float] | None = None,
    pose: Sequence[float] | None = None,
    *,
    tilt: Sequence[float] | None = None,
    rgb: Any = None,
    goal_image: Any = None,
    goal_pixel: Sequence[float] | None = None,
    terrain: Terrain | None = None,
  ) -> Step:
    """Takes a frame, and says what to do until the next.

    Args:
      depth: `[H, W]` along the optical axis. Zero, NaN and infinity are no reading.
      timestamp: of the frame, in seconds.
      goal: x forward and y left of the robot, in metres. With no goal of any kind, it roams.
      pose: x, y and yaw by odometry, in any fixed frame.
      tilt: the trunk's roll and pitch in radians, for a robot that leans.
      rgb: `[H, W, 3]` uint8, which only a `vit` policy reads, like the next two.
      goal_image: a picture taken at the goal; it may come with a `goal`.
      goal_pixel: the goal's column and row in this frame.
      terrain: a `Scout`'s. The robot then drives through what that is sure is passable, which the
        safety stop no longer sees, and goes round bad ground.
    """
    depth, unit = check_depth(depth, self._unit)
    if goal_pixel is not None and not (goal is None and goal_image is None):
      raise InputError("give a goal_pixel alone, with no other goal")
    if timestamp < self._last:
      raise InputError(f"the timestamp {timestamp} is before the last, {self._last}; call reset()")
    task = (("none", "point"), ("image", "mixed"))[goal_image is not None][goal is not None]
    arrays = {
      "goal": numbers("goal", goal if goal_pixel is None else goal_pixel, 2),
      "pose": numbers("pose", pose, 3),
      "tilt": numbers("tilt", tilt, 2),
      "rgb": None if rgb is None else check_colour(rgb),
      "goal_image": None if goal_image is None else check_colour(goal_image, "goal_image"),
    }
    batched: dict[str, Any] = {k: x[None] for k, x in arrays.items() if x is not None}
    batched["terrain"] = jax.tree.map(lambda x: np.asarray(x)[None], terrain)
    camera = camera_for(self.robot, depth.shape, self._intrinsics)
    given = depth[None], unit, timestamp, camera, "pixel" if goal_pixel is not None else task
    step = self.crew.step(Inputs(*given, **batched))
    self._last = timestamp
    return jax.tree.map(lambda batch: batch[0], step)


def check_depth(depth: Any, unit: float | None) -> tuple[np.ndarray, float]:
  """An `[H, W]` image, and its unit."""
  depth = np.asarray(depth)
  depth = depth[..., 0] if depth.ndim == 3 and depth.shape[2] == 1 else depth
  if depth.ndim != 2 or min(depth.shape) < 8 or depth.dtype.kind not in "uif":
    raise InputError(f"depth must be an [H, W] image, not {depth.dtype} of shape {depth.shape}")
  if unit is None and depth.dtype.kind != "f":
    raise InputError(f"{depth.dtype} depth needs a depth_unit, such as 0.001 for millimetres")
  _check_unit(unit)
  return depth, unit or 1.0


def _check_unit(unit: float | None) -> None:
  if unit is not None and not _UNITS[0] <= unit <= _UNITS[1]:
    raise InputError(f"depth_unit is in metres, such as 0.001 for millimetres, not {unit}")


def camera_for(robot: Robot, shape: tuple[int, ...], intrinsics: np.ndarray | None) -> Camera:
  """The robot's camera for frames of a shape, with `[fx, fy, cx, cy]` in place of its own."""
  own, (height, width) = robot.body.camera, shape
  if intrinsics is None:
    if abs(height - width * own.height / own.width) > 1:
      raise InputError(
        f"a {width} x {height} frame has not the shape of {robot.name}'s {own.width} x "
        f"{own.height} camera; give its intrinsics"
      )
    return own.resized(width, height)
  fx, fy, cx, cy = intrinsics
  camera = own.replace(width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy)
  if not camera.is_plausible:
    raise InputError(
      f"the intrinsics fx {fx:g}, fy {fy:g}, cx {cx:g}, cy {cy:g} do not suit a frame of "
      f"{width} x {height}"
    )
  return camera


def numbers(name: str, values: Any, count: int) -> np.ndarray | None:
  if values is None:
    return None
  try:
    return np.array(values, float).reshape(count)
  except (TypeError, ValueError) as error:
    raise InputError(f"{name} must be {count} numbers, not {values!r:.80}") from error
