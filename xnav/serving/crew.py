"""A batch of real robots of one kind. It checks their input and keeps their state."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from xnav import geometry
from xnav.navigation.eyes import Glimpse
from xnav.navigation.planner import Planner
from xnav.navigation.vision import SLOTS
from xnav.robots.bodies import Body, Robot
from xnav.serving.seat import Frame, Routine, Seat, Step
from xnav.traversability.terrain import Terrain
from xnav.types import InputError, Tree
from xnav.world.camera import Camera

GRID = 160, 90  # Every depth image is sampled at so many pixels, so one program serves them all.
MAX_GOAL = 1e4  # m.
_PLAUSIBLE = (
  0.02,
  40.0,
)  # m. A frame's largest depth is above the first; its median, below the second.


@dataclasses.dataclass(frozen=True)
class Inputs:
  """One step of every robot. Arrays have the batch first."""

  depth: np.ndarray  # [B, H, W] of any number type.
  depth_unit: float  # m.
  timestamp: float  # s.
  camera: Camera  # For images of this size.
  task: str  # A key of `SLOTS`.
  goal: np.ndarray | None = None  # [B, 2] a point, or a pixel's column and row.
  pose: np.ndarray | None = None  # [B, 3]
  tilt: np.ndarray | None = None  # [B, 2]
  rgb: np.ndarray | None = None  # [B, H, W, 3] uint8, like
  goal_image: np.ndarray | None = None
  terrain: Terrain | None = None


class Crew:
  """A step that is refused changes nothing."""

  def __init__(
    self, planner: Planner, weights: Tree, robot: Robot, size: int, candidates: int, seed: int = 0
  ) -> None:
    self.size, self.least_value = size, -np.inf
    self._routine, self._weights, self._robot = Routine(planner, candidates), weights, robot
    self._seed, self._plans, self._task, self._time = seed, 0, "", np.nan
    self._blank = self.seats = _begin(self._routine, size, weights)
    # Poses are kept relative to the first, because a map's own can be too large for float32.
    self._origins = np.full((size, 2), np.nan)

  def warm_up(self) -> None:
    """Compiles every step that may be asked for."""
    camera, vision = self._robot.body.camera.resized(*GRID), self._routine.planner.vision
    depth, goal = np.ones((self.size, *GRID[::-1]), np.float32), np.ones((self.size, 2))
    rgb = np.zeros((*depth.shape, 3), np.uint8)
    for task in SLOTS if vision else ("point", "none"):
      self.step(Inputs(depth, 1.0, 0.0, camera, task, goal, rgb=rgb, goal_image=rgb))
    self.reset(0)
    self.reset()

  def reset(self, index: int | None = None) -> None:
    """Starts an episode for one robot, or for all."""
    if index is None:
      self.seats, self._origins[:], self._plans, self._time = self._blank, np.nan, 0, np.nan
    else:
      self.seats = _choose(np.arange(self.size) == index, self._blank, self.seats)
      self._origins[index] = np.nan

  def step(self, inputs: Inputs) -> Step:
    routine, task = self._routine, inputs.task
    self._check(inputs)
    body = self._robot.body.replace(camera=inputs.camera.resized(*GRID))
    body = jax.tree.map(np.float32, body)
    frames, origins = self._frames(inputs)
    seats, due = _look(routine, body, self.seats, frames)
    due = np.asarray(due) | (task != self._task)
    if due.any():
      seen = self._glimpses(inputs)
      planned, observations = _perceive(
        routine, task, self._weights, body, seats, seen, inputs.terrain
      )
      kind = task if task in ("point", "none") else "image"  # The rest share one program.
      draw = np.array([self._seed, self._plans], np.uint32), np.float32(self.least_value)
      planned = _plan(routine, kind, self._weights, *draw, planned, observations, inputs.terrain)
      seats, self._plans = _choose(due, planned, seats), self._plans + 1
    self.seats, step = _steer(routine, body, seats, frames.seconds)
    self._origins, self._task, self._time = origins, task, inputs.timestamp
    return jax.device_get(step)

  def _check(self, inputs: Inputs) -> None:
    planner = self._routine.planner
    planner.require_goal(inputs.task)
    if planner.vision and inputs.rgb is None:
      raise InputError("a `vit` policy needs a colour image")
    if planner.vision and inputs.rgb is not None and inputs.rgb.shape[:3] != inputs.depth.shape:
      raise InputError("the colour image and the depth image differ in size")
    if inputs.terrain is not None and planner.config.driving.memory != "points":
      raise InputError("only a policy that remembers points can steer by terrain")
    for name in ("goal", "pose", "tilt", "timestamp"):
      if (value := getattr(inputs, name)) is not None and not np.isfinite(value).all():
        raise InputError(f"the {name} is not finite")
    if inputs.goal is not None and abs(inputs.goal).max() > MAX_GOAL:
      raise InputError(f"the goal is beyond the limit of {MAX_GOAL:g}; it is in the robot's frame")

  def _frames(self, inputs: Inputs) -> tuple[Frame, np.ndarray]:
    origins, pose = self._origins, np.full((self.size, 3), np.nan)
    if inputs.pose is not None:
      origins = np.where(np.isnan(origins), inputs.pose[:, :2], origins)
      offsets = np.clip(inputs.pose[:, :2] - origins, -1e6, 1e6)
      pose = np.column_stack([offsets, geometry.wrap(inputs.pose[:, 2])])
    has_point = "point" in SLOTS[inputs.task] and inputs.goal is not None
    frame = Frame(
      depth=sample_depth(inputs.depth, inputs.depth_unit, inputs.camera),
      seconds=np.full(self.size, np.clip(np.nan_to_num(inputs.timestamp - self._time), 0, 60)),
      pose=pose,
      tilt=np.zeros((self.size, 2)) if inputs.tilt is None else inputs.tilt,
      goal=inputs.goal if has_point else np.full((self.size, 2), np.nan),
    )
    return jax.tree.map(np.float32, frame)._replace(terrain=inputs.terrain), origins

  def _glimpses(self, inputs: Inputs) -> Glimpse | None:
    if (vision := self._routine.planner.vision) is None or inputs.rgb is None:
      return None

    def fitted(images: np.ndarray) -> np.ndarray:
      return np.stack([vision.fit(image) for image in images])

    rgb, depth = fitted(inputs.rgb), fitted(_metres(inputs.depth, inputs.depth_unit))
    there = rgb if inputs.goal_image is None else fitted(inputs.goal_image)
    mask = np.zeros(depth.shape, bool)
    if inputs.task == "pixel" and inputs.goal is not None:
      mask = np.stack([vision.mask(inputs.camera, *pixel) for pixel in inputs.goal])
    unused: Any = None
    return Glimpse(unused, rgb, depth, unused, there, mask, unused)


def sample_depth(depth: np.ndarray, unit: float, camera: Camera) -> np.ndarray:
  """`[B, H, W]` depth as metres on the `GRID`, with 0 wherever there is no reading in range."""
  rows, columns = (
    ((np.arange(count) + 0.5) * size / count).astype(int)
    for count, size in zip(GRID[::-1], depth.shape[1:], strict=True)
  )
  metres = _metres(depth[:, rows[:, None], columns], unit)
  valid = metres[metres > 0]
  if len(valid) > 0.05 * metres.size:
    # Some sensors mark "too far" with their largest number.
    in_range = valid[valid < valid.max()]
    if valid.max() < _PLAUSIBLE[0] or (len(in_range) and np.mean(in_range > _PLAUSIBLE[1]) > 0.5):
      raise InputError(
        f"a depth unit of {unit:g} m is not plausible: the median depth would be "
        f"{np.median(valid):.3g} m"
      )
  return np.where((metres >= camera.near) & (metres <= camera.far), metres, 0)


def _metres(depth: np.ndarray, unit: float) -> np.ndarray:
  with np.errstate(over="ignore"):
    return np.nan_to_num(depth.astype(np.float32) * np.float32(unit), posinf=0, neginf=0)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _begin(routine: Routine, size: int, weights: Tree) -> Seat:
  return jax.vmap(lambda: routine.begin(weights), axis_size=size)()


@jax.jit
def _choose(flags: jax.Array, chosen: Seat, others: Seat) -> Seat:
  return jax.vmap(geometry.select)(flags, chosen, others)


@functools.partial(jax.jit, static_argnums=0)
def _look(routine: Routine, body: Body, seats: Seat, frames: Frame) -> tuple[Seat, jax.Array]:
  return jax.vmap(functools.partial(routine.look, body))(seats, frames)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _perceive(routine: Routine, task: str, weights: Tree, body: Body, *robots: Tree) -> Tree:
  return jax.vmap(functools.partial(routine.perceive, weights, task, body))(*robots)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _plan(
  routine: Routine, task: str, weights: Tree, draw: jax.Array, least: jax.Array, *robots: Tree
) -> Seat:
  keys = jax.random.split(jax.random.fold_in(jax.random.key(draw[0]), draw[1]), len(robots[0].pose))
  return jax.vmap(functools.partial(routine.plan, weights, task, least))(keys, *robots)


@functools.partial(jax.jit, static_argnums=0)
def _steer(routine: Routine, body: Body, seats: Seat, periods: jax.Array) -> tuple[Seat, Step]:
  return jax.vmap(functools.partial(routine.steer, body))(seats, periods)
