"""Random outdoor scenes, in which looks and height say nothing of what can be driven through."""

import dataclasses
import itertools

import numpy as np

from xnav.world.generators import SPLITS
from xnav.world.looks import Looks
from xnav.world.scene import Material, Scene, make_obstacles

KINDS = ("outdoor", "trail")
SOFT = (Material.GRASS, Material.BUSH)
PASSABLE = (Material.FLOOR, Material.PATH, *SOFT)
TRAIL_WIDTH = 1.6  # m.
_WET, _SOLID = (Material.MUD, Material.ICE), (Material.TRUNK, Material.ROCK)
_SHAPES = {  # The least and the greatest radius, then top. Soft things stay below Dingo's camera.
  Material.GRASS: ((0.55, 0.9), (0.35, 0.6)),
  Material.BUSH: ((0.4, 0.65), (0.4, 0.65)),
  Material.TRUNK: ((0.12, 0.3), (4.0, 6.0)),
  Material.ROCK: ((0.25, 0.55), (0.3, 0.65)),
  Material.MUD: ((0.7, 1.2), (0.005, 0.005)),
  Material.ICE: ((0.7, 1.2), (0.004, 0.004)),
  Material.PATH: ((TRAIL_WIDTH / 2,) * 2, (0.002, 0.002)),
}
_ROUTES = 4


@dataclasses.dataclass(frozen=True, eq=False)
class Landscape:
  scene: Scene
  looks: Looks
  tour: np.ndarray  # [N, 2] 0.1 m apart: where an operator would drive to teach the robot.
  tries: list[int]  # Points of it at which the operator tries the mud or ice that lies ahead.
  routes: np.ndarray  # [R, 5] a start pose and a goal, away from the tour.


class _Field:
  def __init__(self, rng: np.random.Generator, size: tuple[float, float]) -> None:
    self.rng, self.size, self.rows = rng, size, list[tuple[float, ...]]()
    self.tries: list[int] = []

  def put(self, kind: Material, place: np.ndarray, radius: float = 0.0) -> None:
    radii, tops = _SHAPES[kind]
    self.rows.append((*place, radius or self.rng.uniform(*radii), self.rng.uniform(*tops), kind))

  def scatter(self, kind: Material, count: int, clear: np.ndarray, gap: float) -> None:
    """Away from the `clear` points, and from every other thing but a footpath."""
    for place in self.rng.uniform(0.8, np.subtract(self.size, 0.8), (30 * count, 2)):
      radius = self.rng.uniform(*_SHAPES[kind][0])
      others = np.array([row for row in self.rows if row[4] != Material.PATH]).reshape(-1, 5)
      apart = np.hypot(*(others[:, :2] - place).T) - others[:, 2]
      # A robot can pass between any two things that would stop it.
      room = np.where(np.isin(others[:, 4], PASSABLE) | (kind in PASSABLE), 0.5, 1.1)
      free = np.hypot(*(clear - place).T).min() > radius + gap and (apart > radius + room).all()
      if count and free:
        self.put(kind, place, radius)
        count -= 1

  def scene(self, name: str) -> Scene:
    x, y, radius, top, kind = np.transpose(self.rows)
    (width, depth), walls = self.size, np.zeros(4)
    obstacles = make_obstacles(
      np.r_[x, 0, width, width / 2, width / 2],
      np.r_[y, depth / 2, depth / 2, 0, depth],
      half_x=np.r_[0 * x, 0.15, 0.15, width / 2, width / 2],
      half_y=np.r_[0 * x, depth / 2, depth / 2, 0.15, 0.15],
      radius=np.r_[radius, walls],
      bottom=-0.01,
      top=np.r_[top, walls + 0.9],
      material=np.r_[kind, walls + Material.ROCK],
      friction=np.r_[np.where(kind == Material.ICE, 0.03, 1.0), walls + 1],
      solid=np.r_[~np.isin(kind, SOFT), walls + 1],
    )
    return Scene(name, obstacles, self.size)


def generate(kind: str, split: str, seed: int, number: int) -> Landscape:
  rng = np.random.default_rng([100 + KINDS.index(kind), SPLITS.index(split), seed, number])
  field, tour, routes = (_meadow if kind == "outdoor" else _trail)(rng)
  scene = field.scene(f"{kind}-{split}-{seed}-{number}")
  return Landscape(scene, Looks.draw(rng), tour, field.tries, routes)


def _meadow(rng: np.random.Generator) -> tuple[_Field, np.ndarray, np.ndarray]:
  """The tour lies in the west. Each route crosses a belt of tall grass, then meets a mire."""
  field, plan = _Field(rng, (24, 12)), [[1.5, 2], [7.5, 2], [7.5, 6], [2, 6], [2, 10], [9, 10]]
  corners = np.array(plan) + rng.uniform(-0.4, 0.4, (6, 2))
  tour, met = _polyline(corners), [*rng.permutation(SOFT), Material.PATH, *rng.permutation(SOFT)]
  for kind, at in zip(met, (25, 80, 115, 140, 175), strict=True):
    field.put(Material(kind), tour[at])
    for offset in itertools.product((-0.6, 0.6), repeat=2) if kind == Material.GRASS else ():
      field.put(Material.GRASS, tour[at] + offset)
  for kind, before, corner in zip(rng.permutation(_WET), corners, corners[1:], strict=False):
    onward = (corner - before) / np.hypot(*corner - before)
    field.put(Material(kind), corner + 1.15 * onward, 0.9)
    field.tries.append(int(np.hypot(*(tour - corner).T).argmin()))
  for x, y in itertools.product((13.0, 13.9), np.arange(0, 12.5, 0.8)):
    field.put(Material.GRASS, np.array([x + rng.uniform(-0.3, 0.3), y]))
  bog = rng.uniform(4.5, 7.5)
  for y in bog + np.array([-0.9, 0, 0.9]):
    field.put(Material.MUD, np.array([18 + rng.uniform(-0.4, 0.4), y]), 1.1)
  low, high = [10, bog - 1.5, -0.7, 21.5, bog - 1], [11, bog + 1.5, 0.7, 22.5, bog + 1]
  routes = rng.uniform(low, high, (_ROUTES, 5))
  clear = np.vstack([tour, routes[:, :2], routes[:, 3:]])
  for kind, count in {
    Material.MUD: 2,
    Material.ICE: 3,
    Material.GRASS: 4,
    Material.BUSH: 8,
  }.items():
    field.scatter(kind, count, clear, 0.5)
  field.scatter(Material.PATH, 3, clear, 0.5)
  for kind in _SOLID:
    field.scatter(kind, 8, clear, 0.7)
  return field, tour, routes


def _trail(rng: np.random.Generator) -> tuple[_Field, np.ndarray, np.ndarray]:
  """A footpath that winds over open ground, all along the tour."""
  field, x = _Field(rng, (44, 10)), np.arange(1.5, 43, 0.5)
  phases, waves = rng.uniform(0, 2 * np.pi, 2), rng.uniform([0.25, 0.5], [0.4, 0.7])
  tour = _polyline(np.column_stack([x, 5 + np.sin(np.outer(x, waves) + phases) @ [2.0, 0.6]]))
  for place in tour[::6]:
    field.put(Material.PATH, place)
  for kind in (*_SOLID, *SOFT):
    field.scatter(kind, 8, tour, 1.2)
  return field, tour, np.zeros((0, 5))


def _polyline(corners: np.ndarray) -> np.ndarray:
  along = np.append(0, np.cumsum(np.hypot(*np.diff(corners, axis=0).T)))
  return np.column_stack([np.interp(np.arange(0, along[-1], 0.1), along, x) for x in corners.T])
