"""One simulated robot outdoors, as a real one would report itself, and the ways to drive it."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xnav import geometry
from xnav.navigation.legs import mover
from xnav.robots import footing
from xnav.robots.bodies import CONTROL_DT, Body, Robot
from xnav.robots.physics import Mover
from xnav.serving.crew import GRID
from xnav.traversability.scout import Scout
from xnav.types import InputError, Tree
from xnav.world import camera as cameras
from xnav.world import looks
from xnav.world.atlas import Atlas, build_atlas
from xnav.world.outdoor import Landscape

SIZE = 224  # Pixels each way in a colour frame.
_SIGHT = 20.0  # m that colour reaches. Depth reaches as far as the robot's camera says.
_LOOK_AHEAD = 8  # Points of the tour.
_TRY_STEPS = 35


class Photograph(NamedTuple):
  rgb: np.ndarray
  depth: np.ndarray  # With the sensor's noise and holes.
  material: np.ndarray  # The truth, for scoring; -1 beyond the depth's range.


class Moment(NamedTuple):
  seconds: float
  pose: np.ndarray
  velocity: np.ndarray  # [2] forward and turning, under the
  command: np.ndarray
  touching: bool
  mired: bool  # On mud or ice.


class Outing:
  def __init__(self, landscape: Landscape, robot: Robot, engine: str) -> None:
    if robot.legged and engine != "reduced":
      raise InputError(f"mud slows only wheels on {engine}; give {robot.name} --physics reduced")
    self.landscape, self.robot, self._mover = landscape, robot, mover(robot, engine)
    self._atlas = build_atlas([landscape.scene], 2 * _SIGHT, robot.body.touch_range)
    self._body, self._draws = jax.device_put(jax.tree.map(np.float32, robot.body)), 0
    self.now = Moment(0.0, np.zeros(3), np.zeros(2), np.zeros(2), False, False)
    tour, self._operator = landscape.tour, self._operate()
    self.place(np.append(tour[0], np.arctan2(*(tour[_LOOK_AHEAD] - tour[0])[::-1])))

  def place(self, pose: np.ndarray) -> None:
    """Carries the robot there, which takes a while."""
    self._state = _spawn(self._mover, np.float32(pose))
    self.now = Moment(self.now.seconds + 10, pose, np.zeros(2), np.zeros(2), False, False)

  def move(self, command: np.ndarray) -> Moment:
    self._state, *read = _move(
      self._mover, self._body, self._atlas, self._state, np.float32(command)
    )
    reading, drag = jax.device_get(read)
    felt = bool(reading.touching), bool(drag > 0)
    self.now = Moment(self.now.seconds + CONTROL_DT, reading.pose, reading.velocity, command, *felt)
    return self.now

  def photograph(self, pose: np.ndarray | None = None) -> Photograph:
    self._draws, at = self._draws + 1, np.float32(self.now.pose if pose is None else pose)
    given = self._body.camera, self._atlas, self.landscape.looks, at, self._draws
    return Photograph(*jax.device_get(_photograph(*given)))

  def depth(self) -> np.ndarray:
    self._draws += 1
    return np.asarray(
      _depth(self._body.camera, self._atlas, np.float32(self.now.pose), self._draws)
    )

  def tour(self, seconds: float) -> Iterator[Moment]:
    """So much more of an operator's drive along the landscape's tour."""
    return itertools.islice(self._operator, round(seconds / CONTROL_DT))

  def _operate(self) -> Iterator[Moment]:
    tour, body, tries = self.landscape.tour, self.robot.body, list(self.landscape.tries)
    speed = min(body.max_speed, 0.5)
    while True:
      passed = np.hypot(*(tour - self.now.pose[:2]).T).argmin()
      if passed + _LOOK_AHEAD >= len(tour):
        return
      if tries and passed + _LOOK_AHEAD >= tries[0]:
        tries.pop(0)
        yield from self._try_ahead(speed)
      ahead, left = geometry.to_frame(self.now.pose, tour[passed + _LOOK_AHEAD])
      bearing = np.arctan2(left, ahead)
      turn = np.clip(2 * bearing, -body.max_turn, body.max_turn)
      yield self.move(np.array([speed * np.clip(1.5 - 1.5 * abs(bearing), 0.3, 1), turn]))

  def _try_ahead(self, speed: float) -> Iterator[Moment]:
    """Straight on until mired for a while, and then back out."""
    mired = 0
    for _ in range(3 * _TRY_STEPS):
      yield self.move(np.array([speed, 0.0]))
      if (mired := mired + self.now.mired) >= _TRY_STEPS:
        break
    while self.now.mired:
      yield self.move(np.array([-speed, 0.0]))
    for _ in range(_TRY_STEPS // 2):
      yield self.move(np.array([-speed, 0.0]))


def reporter(outing: Outing, scouts: list[Scout], every: int) -> Callable[[Moment], None]:
  """Gives scouts each moment's odometry, and a frame at every so many."""

  def report(now: Moment) -> None:
    for scout in scouts:
      scout.odometry(now.seconds, now.pose, now.velocity[0], now.command[0])
    if scouts and round(now.seconds / CONTROL_DT) % every == 0:
      rgb, depth, _ = outing.photograph()
      for scout in scouts:
        scout.frame(now.seconds, rgb, depth)

  return report


@functools.partial(jax.jit, static_argnums=0)
def _spawn(moving: Mover, pose: jax.Array) -> Tree:
  return moving.spawn(jax.random.key(0), pose)


@functools.partial(jax.jit, static_argnums=0)
def _move(moving: Mover, body: Body, atlas: Atlas, state: Tree, command: jax.Array) -> Tree:
  position = moving.read(state).pose[:2]
  near = atlas.in_touch(jnp.int32(0), position)
  state = moving.step(body, near, state, command)
  return state, moving.read(state), footing.under(near, position)[1]


@jax.jit
def _photograph(
  camera: cameras.Camera, atlas: Atlas, look: Tree, pose: jax.Array, draw: int
) -> Tree:
  camera, near = camera.resized(SIZE, SIZE), atlas.in_sight(jnp.int32(0), pose[:2])
  seen = cameras.surfaces(camera.replace(near=0.01, far=_SIGHT), near, pose)
  rgb = jnp.round(255 * looks.paint(look, camera, seen)).astype(jnp.uint8)
  in_range = (seen.depth >= camera.near) & (seen.depth <= camera.far)
  depth = cameras.corrupt(camera, jax.random.key(draw), seen.depth * in_range)
  return rgb, depth, jnp.where(in_range, seen.material, -1)


@jax.jit
def _depth(camera: cameras.Camera, atlas: Atlas, pose: jax.Array, draw: int) -> jax.Array:
  camera = camera.resized(GRID[0], round(GRID[0] * camera.height / camera.width))
  depth = cameras.render_depth(camera, atlas.in_sight(jnp.int32(0), pose[:2]), pose)
  return cameras.corrupt(camera, jax.random.key(draw), depth)
