"""One place to drive in, as NumPy arrays on the host."""

import dataclasses
import enum
import functools
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.ndimage

from xnav import geometry
from xnav.world import raster
from xnav.world.prisms import Prisms

CELL = 0.1  # m. Side of the cells in which clearance and geodesics are computed.
MAX_CLEARANCE = 1.0  # m. Clearance is not told apart beyond this.
MAX_BOXES = 1_000_000
FLAT = 0.01  # m. What is no higher is ground, which a robot drives over.


class Material(enum.IntEnum):
  FLOOR = 0
  PLASTER = 1
  WOOD = 2
  FABRIC = 3
  METAL = 4
  CARDBOARD = 5
  GRASS = 6  # Tall.
  BUSH = 7
  TRUNK = 8
  ROCK = 9
  MUD = 10
  ICE = 11
  PATH = 12


class Obstacles(NamedTuple):
  """Boxes and cylinders. Every field is `[N]`."""

  shape: Prisms
  material: Any
  friction: Any
  visible: Any
  solid: Any

  def take(self, index: Any) -> "Obstacles":
    return jax.tree.map(lambda field: field[index], self)


def make_obstacles(
  x: Any,
  y: Any,
  *,
  yaw: Any = 0.0,
  half_x: Any = 0.0,
  half_y: Any = 0.0,
  radius: Any = 0.0,
  bottom: Any = 0.0,
  top: Any = 2.2,
  material: Any = Material.PLASTER,
  friction: Any = 0.5,
  visible: Any = True,
  solid: Any = True,
) -> Obstacles:
  """Boxes (give half sizes) or cylinders (give a radius). Arguments broadcast to `[N]`."""
  fields = (x, y, np.cos(yaw), np.sin(yaw), half_x, half_y, radius, bottom, top)
  *shape, material, friction, visible, solid = np.broadcast_arrays(
    *map(np.atleast_1d, (*fields, material, friction, visible, solid))
  )
  return Obstacles(
    Prisms(*(field.astype(np.float32) for field in shape)),
    material.astype(np.int32),
    friction.astype(np.float32),
    visible.astype(bool),
    solid.astype(bool),
  )


def join(groups: list[Obstacles]) -> Obstacles:
  return jax.tree.map(lambda *fields: np.concatenate(fields), *groups)


@dataclasses.dataclass(frozen=True, eq=False)
class FloorPlan:
  """The raster a scene was made from."""

  free: np.ndarray  # [X, Y] bool.
  resolution: float  # m.

  @functools.cached_property
  def clearance(self) -> np.ndarray:
    return _plan_clearance(self)


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
  """Obstacles on a flat floor that spans (0, 0) to `size`.

  Everything is simulated in that local frame, so float32 is enough even where a map's own
  coordinates are huge. `origin` is the local frame's pose in the frame users see.
  """

  name: str
  obstacles: Obstacles
  size: tuple[float, float]
  origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
  plan: FloorPlan | None = None
  border: float = 0.0  # m of open floor all round, in which no episode is sampled.

  def to_local(self, poses: np.ndarray) -> np.ndarray:
    """Converts users' `[..., 2]` points or `[..., 3]` poses."""
    position = geometry.to_frame(np.array(self.origin), poses[..., :2].astype(float))
    return np.concatenate([position, poses[..., 2:] - self.origin[2]], axis=-1)

  def from_local(self, poses: np.ndarray) -> np.ndarray:
    position = geometry.from_frame(np.array(self.origin), poses[..., :2].astype(float))
    return np.concatenate([position, geometry.wrap(poses[..., 2:] + self.origin[2])], axis=-1)

  def is_free(self, point: np.ndarray, height: float) -> bool:
    """Whether nothing lower than `height` stands on a point within the scene."""
    if self.plan is not None:
      return bool(self.plan.free[tuple((point / self.plan.resolution).astype(int))])
    return bool((self._in_the_way(height).distance(*point) > 0).all())

  def _in_the_way(self, height: float) -> Prisms:
    shape = self.obstacles.shape
    return shape.take(self.obstacles.solid & (shape.bottom < height) & (shape.top > FLAT))

  def clearance(self, height: float) -> np.ndarray:
    """Distance `[X, Y]` from each `CELL`'s centre to whatever a body this tall would touch."""
    if self.plan is not None:
      return self.plan.clearance
    xs, ys = map(_cell_centres, self.size)
    clearance = np.full((len(xs), len(ys)), MAX_CLEARANCE, np.float32)
    shapes = self._in_the_way(height)
    reach_x, reach_y = (half + MAX_CLEARANCE for half in shapes.extent())
    rows = np.searchsorted(xs, [shapes.x - reach_x, shapes.x + reach_x]).T
    columns = np.searchsorted(ys, [shapes.y - reach_y, shapes.y + reach_y]).T
    for index, (row, column) in enumerate(zip(rows, columns, strict=True)):
      near = slice(*row), slice(*column)
      distance = shapes.take(index).distance(xs[near[0], None], ys[near[1]])
      np.minimum(clearance[near], distance, out=clearance[near])
    return clearance


def _cell_centres(side: float) -> np.ndarray:
  return (np.arange(np.ceil(side / CELL - 1e-6)) + 0.5) * CELL


def _plan_clearance(plan: FloorPlan) -> np.ndarray:
  """Distance to the square of the nearest blocked pixel. All beyond the image is blocked."""
  xs, ys = (_cell_centres(count * plan.resolution) for count in plan.free.shape)
  free = np.pad(plan.free, 1)
  nearest = scipy.ndimage.distance_transform_edt(free, return_distances=False, return_indices=True)
  pixel_x, pixel_y = xs[:, None] / plan.resolution + 1, ys[None, :] / plan.resolution + 1
  rows = np.minimum(pixel_x.astype(int), free.shape[0] - 1)
  columns = np.minimum(pixel_y.astype(int), free.shape[1] - 1)
  dx = abs(nearest[0][rows, columns] + 0.5 - pixel_x) - 0.5
  dy = abs(nearest[1][rows, columns] + 0.5 - pixel_y) - 0.5
  distance = np.hypot(dx.clip(0), dy.clip(0)) * plan.resolution
  return np.minimum(distance, MAX_CLEARANCE).astype(np.float32)


def scene_from_plan(name: str, plan: FloorPlan, origin: tuple[float, float, float]) -> Scene:
  """Raises a wall on every blocked pixel that borders a free one, merged into rectangles."""
  free = np.pad(plan.free, 1)
  shell = scipy.ndimage.binary_dilation(free) & ~free
  (row, rows, column, columns), metres = raster.rectangles(shell), plan.resolution
  obstacles = make_obstacles(
    (row - 1 + rows / 2) * metres,
    (column - 1 + columns / 2) * metres,
    half_x=rows / 2 * metres,
    half_y=columns / 2 * metres,
  )
  size = plan.free.shape[0] * metres, plan.free.shape[1] * metres
  return Scene(name, obstacles, size, origin, plan)
