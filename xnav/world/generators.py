"""Random indoor scenes. The furnished ones hold low obstacles, and overhangs at several heights."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xnav import geometry
from xnav.world.scene import Material, Scene, make_obstacles

SPLITS = ("train", "test")
_THICKET_SIZE = 48  # Most obstacles in one. The fullest view sets the pace of a whole batch.


class _Builder:
  """Collects the obstacles of one walled scene."""

  def __init__(self, rng: np.random.Generator, smallest: float, largest: float) -> None:
    self.rng = rng
    self.width, self.depth = rng.uniform(smallest, largest, 2)
    self.rows: list[tuple[float, ...]] = []
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * [self.width, self.depth]
    self.walls(corners, thickness=0.2)

  def spot(self, margin: float = 0.5) -> np.ndarray:
    """A random pose."""
    return self.rng.uniform([margin, margin, 0], [self.width - margin, self.depth - margin, 6.283])

  def box(
    self, pose: np.ndarray, size: np.ndarray, top: float, material: Material, bottom: float = 0.0
  ) -> None:
    self.rows.append((*pose, *(size / 2), 0.0, bottom, top, material))

  def cylinder(self, position: np.ndarray, radius: float, top: float, bottom: float = 0.0) -> None:
    self.rows.append((*position[:2], 0.0, 0.0, 0.0, radius, bottom, top, Material.METAL))

  def walls(self, corners: np.ndarray, thickness: float = 0.12, bottom: float = 0.0) -> None:
    for begin, end in itertools.pairwise(corners):
      pose = np.append((begin + end) / 2, np.arctan2(*(end - begin)[::-1]))
      size = np.array([np.hypot(*(end - begin)) + thickness, thickness])
      self.box(pose, size, 2.4, Material.PLASTER, bottom)

  def furniture(self, pose: np.ndarray, largest: float = 1.6) -> None:
    """One random piece: tall, low, round, on legs or hanging."""
    rng = self.rng
    size = rng.uniform([0.4, 0.35], [largest, 0.6 * largest + 0.1])
    kind = rng.choice(7, p=[0.3, 0.17, 0.15, 0.12, 0.1, 0.1, 0.06])
    if kind == 0:
      self.box(pose, size, rng.uniform(0.5, 2.0), Material.FABRIC)
    elif kind == 1:
      self.box(pose, size * 0.8, rng.uniform(0.14, 0.35), Material.CARDBOARD)
    elif kind == 2:
      self.cylinder(pose, size[1] / 2, rng.uniform(0.2, 1.8))
    elif kind == 3:
      self.cylinder(pose, rng.uniform(0.04, 0.1), rng.uniform(0.9, 2.2))
    elif kind == 4:  # A table or a worktop, which short robots pass under.
      underside = float(rng.choice([rng.uniform(0.3, 0.55), rng.uniform(0.85, 1.1)]))
      self.box(pose, size, underside + 0.12, Material.WOOD, underside)
      for corner in ([1, 1], [1, -1], [-1, 1], [-1, -1]):
        leg = geometry.from_frame(pose, (size / 2 - 0.05) * corner)
        self.box(np.append(leg, pose[2]), np.full(2, 0.08), underside, Material.WOOD)
    elif kind == 5:
      underside = rng.uniform(0.3, 1.3)
      self.box(pose, size, underside + rng.uniform(0.3, 0.7), Material.WOOD, underside)
    else:  # A round table on a pedestal.
      underside = rng.uniform(0.35, 0.55)
      self.cylinder(pose, 0.06, underside)
      self.cylinder(pose, size[1] / 2 + 0.1, underside + 0.12, underside)

  def scatter(self, per_square_metre: float, largest: float = 1.6) -> None:
    for _ in range(round(per_square_metre * self.width * self.depth)):
      self.furniture(self.spot(), largest)

  def scene(self, name: str) -> Scene:
    names = ("x", "y", "yaw", "half_x", "half_y", "radius", "bottom", "top", "material")
    obstacles = make_obstacles(**dict(zip(names, np.transpose(self.rows), strict=True)))
    return Scene(name, obstacles, (self.width, self.depth))


def _clutter(rng: np.random.Generator) -> _Builder:
  scene = _Builder(rng, 11, 16)
  scene.scatter(rng.uniform(0.15, 0.32), largest=rng.uniform(1.0, 2.2))
  for _ in range(rng.integers(1, 6)):
    scene.walls(geometry.from_frame(scene.spot(), np.array([[0, 0], [rng.uniform(1.5, 4), 0]])))
  return scene


class _Wall(NamedTuple):
  axis: int  # The wall runs across this axis.
  at: float
  begin: float
  end: float

  def points(self, *along: float) -> np.ndarray:
    return np.array([np.roll([self.at, position], self.axis) for position in along])


def _home(rng: np.random.Generator) -> _Builder:
  scene = _Builder(rng, 10, 18)
  walls: list[_Wall] = []
  rooms = _divide(rng, np.array([[0, 0], [scene.width, scene.depth]]), rng.uniform(5, 8), walls)
  openness = rng.uniform(0.45, 0.85)
  doors = [door for wall in walls for door in _build_wall(scene, wall, walls, openness)]
  crowding = rng.uniform(0.04, 0.25)
  for low, high in rooms:
    for _ in range(rng.poisson(crowding * np.prod(high - low))):
      position, axis = rng.uniform(low + 0.5, high - 0.5), rng.integers(2)
      yaw = rng.uniform(0, np.pi)
      if rng.random() < 0.7:  # Most furniture stands along a wall.
        position[axis] = rng.choice([low[axis] + 0.35, high[axis] - 0.35])
        yaw = (1 - axis) * np.pi / 2
      if all(np.hypot(*(position - door)) > 1.4 for door in doors):
        scene.furniture(np.append(position, yaw))
  return scene


def _divide(
  rng: np.random.Generator, room: np.ndarray, largest: float, walls: list[_Wall]
) -> list[np.ndarray]:
  """Splits a room, given by two corners, until none is longer than `largest`. Adds to `walls`."""
  low, high = room
  axis = int(np.argmax(high - low))
  length = high[axis] - low[axis]
  if length < largest:
    return [room]
  corridor = rng.uniform(1.2, 2.4) if length > 8 and rng.random() < 0.5 else 0.0
  near = low[axis] + rng.uniform(2.2, length - 2.2 - corridor)
  walls += [
    _Wall(axis, at, low[1 - axis], high[1 - axis]) for at in sorted({near, near + corridor})
  ]
  first, second = room.copy(), room.copy()
  first[1, axis], second[0, axis] = near, near + corridor
  return _divide(rng, first, largest, walls) + _divide(rng, second, largest, walls)


def _build_wall(
  scene: _Builder, wall: _Wall, walls: list[_Wall], openness: float
) -> list[np.ndarray]:
  """Builds a wall with at least one door, never where another wall meets it. Returns the doors."""
  rng, thickness = scene.rng, scene.rng.uniform(0.1, 0.3)
  meeting = [
    other.at
    for other in walls
    if other.axis != wall.axis
    and wall.at in (other.begin, other.end)
    and wall.begin < other.at < wall.end
  ]
  edges = np.sort([wall.begin, *meeting, wall.end])
  bays = np.diff(edges)
  has_door = (rng.random(len(bays)) < openness) & (bays > 1.2) | (bays == bays.max())
  doors, begin = [], wall.begin
  for low, high in zip(edges[:-1][has_door], edges[1:][has_door], strict=True):
    opening = rng.uniform(0.8, 1.2) if rng.random() < 0.7 else rng.uniform(1.2, 2.2)
    half = min(opening + thickness, high - low - 0.01) / 2
    centre = rng.uniform(low + half, high - half)
    scene.walls(wall.points(begin, centre - half), thickness)
    scene.walls(wall.points(centre - half, centre + half), thickness, bottom=2.0)
    doors.append(wall.points(centre)[0])
    begin = centre + half
  scene.walls(wall.points(begin, wall.end), thickness)
  return doors


def _commercial(rng: np.random.Generator) -> _Builder:
  scene = _Builder(rng, 13, 19)
  y = rng.uniform(1.3, 3.0)
  while y < scene.depth - 2.2:
    depth = rng.uniform(0.5, 1.4)
    x = 0.0 if rng.random() < 0.25 else rng.uniform(1.3, 3.0)
    while x < scene.width - 3:
      length = min(rng.uniform(3, 10), scene.width - x - rng.choice([0, 1.4], p=[0.2, 0.8]))
      pose, size = np.array([x + length / 2, y + depth / 2, 0]), np.array([length, depth])
      if rng.random() < 0.25:  # A rack whose lowest shelf is off the floor.
        scene.box(pose, size, 2.0, Material.METAL, bottom=rng.uniform(0.25, 0.55))
        for side in (-1, 1):
          post = pose + np.array([side * (length / 2 - 0.04), 0, 0])
          scene.box(post, np.array([0.08, depth]), 2.0, Material.METAL)
      else:
        scene.box(pose, size, rng.uniform(0.9, 2.2), Material.METAL)
      x += length + rng.uniform(1.1, 2.5)
    y += depth + rng.uniform(1.1, 2.8)
  scene.scatter(rng.uniform(0.02, 0.07), largest=1.1)
  return scene


def _traps(rng: np.random.Generator) -> _Builder:
  scene = _Builder(rng, 13, 18)
  centres: list[np.ndarray] = []
  for _ in range(30):
    pose = scene.spot(margin=2.0)
    if any(np.hypot(*(pose[:2] - centre)) < 4.2 for centre in centres):
      continue
    centres.append(pose[:2])
    kind = rng.integers(4)
    sizes = ([1.0, 0.8], [2.2, 1.6]), ([0.6, 1.5], [0.9, 2.5]), ([2.5, 0], [4.5, 0])
    x, y = rng.uniform(*sizes[kind % 3])  # A U, a dead end, a long wall; the fourth is an L.
    corners = np.array([[-x, y], [-x, -y], [x, -y], [x, y]])
    kept = (slice(4), slice(4), slice(1, 3), slice(3))[kind]
    scene.walls(geometry.from_frame(pose, corners[kept]))
  scene.scatter(rng.uniform(0.02, 0.05), largest=1.1)
  return scene


def _thicket(rng: np.random.Generator) -> _Builder:
  """Posts and small crates, so close together that only a narrow robot gets through."""
  scene = _Builder(rng, 4.5, 8.5)
  gap, largest, height = rng.uniform(0.3, 0.7), rng.uniform(0.3, 1.0), rng.uniform(0.4, 1.5)
  placed = np.empty((0, 3))
  for _ in range(min(round(2.5 * scene.width * scene.depth), 130)):
    pose, size = scene.spot(margin=0.1), rng.uniform(0.12, largest * rng.uniform(0.5, 1), 2)
    radius = size.mean() / 2
    apart = np.hypot(*(placed[:, :2] - pose[:2]).T) - placed[:, 2] - radius
    # A few may crowd their neighbours, which closes gaps and makes pockets.
    if len(placed) >= _THICKET_SIZE or ((apart < gap).any() and rng.random() < 0.85):
      continue
    placed = np.vstack([placed, [*pose[:2], radius]])
    if rng.random() < 0.5:
      scene.cylinder(pose, size.min() / 2, height)
    else:
      scene.box(pose, size, height, Material.CARDBOARD)
  return scene


GENERATORS: dict[str, Callable[[np.random.Generator], _Builder]] = {
  "clutter": _clutter,
  "home": _home,
  "commercial": _commercial,
  "traps": _traps,
  "thicket": _thicket,
}
FURNISHED = ("clutter", "home", "commercial", "traps")  # Those that every built-in robot fits.


def generate(kind: str, split: str, seed: int, number: int) -> Scene:
  """Scene `number` of a kind. No seed gives the same scene in both of the `SPLITS`."""
  rng = np.random.default_rng([SPLITS.index(split), list(GENERATORS).index(kind), seed, number])
  return GENERATORS[kind](rng).scene(f"{kind}-{split}-{seed}-{number}")
