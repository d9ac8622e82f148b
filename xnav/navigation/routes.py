"""Where a robot can go in one scene: clearances, shortest routes, and starts and goals."""

import dataclasses
import functools

import numpy as np

from xnav.robots.bodies import Robot
from xnav.types import InputError
from xnav.world.geodesic import Geodesics
from xnav.world.scene import CELL, Scene

_ELBOW_ROOM = 0.1  # m beyond the turning radius, round sampled starts and goals.
Window = tuple[slice, slice]


@dataclasses.dataclass(frozen=True, eq=False)
class Routes:
  """Positions are in the scene's local frame; cells are index pairs into `clearance`."""

  scene: Scene
  robot: Robot

  @functools.cached_property
  def clearance(self) -> np.ndarray:
    return self.scene.clearance(self.robot.body.height)

  @functools.cached_property
  def roomy(self) -> np.ndarray:
    """Cells where an episode may start or end."""
    roomy = self.clearance > self.robot.body.turning_radius + _ELBOW_ROOM
    if not roomy.any():
      raise InputError(f"{self.scene.name} has no free space large enough for {self.robot.name}")
    edge, inner = round(self.scene.border / CELL), np.zeros_like(roomy)
    inner[edge : len(roomy) - edge, edge : roomy.shape[1] - edge] = True
    return roomy & inner if (roomy & inner).any() else roomy

  @functools.cached_property
  def _roomy_cells(self) -> np.ndarray:
    return np.argwhere(self.roomy)

  def random_cell(self, rng: np.random.Generator) -> np.ndarray:
    return self._roomy_cells[rng.integers(len(self._roomy_cells))]

  def window(self, cell: np.ndarray, side: int) -> Window:
    """Up to `side` cells each way, as nearly centred on `cell` as the scene allows."""
    x, y = np.clip(cell - side // 2, 0, np.maximum(np.array(self.clearance.shape) - side, 0))
    return slice(x, x + side), slice(y, y + side)

  def is_blocked(self, starts: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Whether the straight line from each of `[N, 2]` cells to a goal cell meets an obstacle."""
    shares = np.linspace(0, 1, 2 * abs(starts - goal).max() + 2)[:, None, None]
    line = np.rint(starts + shares * (goal - starts)).astype(int)
    return self.clearance[line[..., 0], line[..., 1]].min(0) < CELL / 2

  def shortest_length(self, start: np.ndarray, goal: np.ndarray) -> float:
    """Length of the shortest route as wide as the robot between two points; inf if none."""
    start_cell, goal_cell = self._nearest_passable(start), self._nearest_passable(goal)
    if start_cell is None or goal_cell is None:
      return np.inf
    limit = 2 * np.hypot(*(start_cell - goal_cell)) + 100
    while True:
      # A route of up to `limit` cells cannot leave this window.
      window = self.window((start_cell + goal_cell) // 2, int(limit) + 8)
      passable = self.clearance[window] >= self._tightest
      whole = passable.shape == self.clearance.shape
      graph = self._whole_graph if whole else Geodesics(passable)
      field = graph.field(tuple(goal_cell - corner(window)), np.inf if whole else limit)
      length = field[tuple(start_cell - corner(window))] * CELL
      if whole or np.isfinite(length):
        ends = np.hypot(*(start - goal)) - CELL * np.hypot(*(start_cell - goal_cell))
        return float(length + ends)
      limit *= 3

  def sample(
    self,
    rng: np.random.Generator,
    count: int,
    shortest: float,
    longest: float,
    anchor: np.ndarray | None = None,
  ) -> np.ndarray:
    """Hard episodes `[count, 5]`: start x and y, goal x and y, start yaw.

    In each, the robot has room to turn all along some route whose length is in range, and an
    obstacle lies across the straight line. A scene too small or too bare for that gives the best
    of what it has. With an `anchor`, every goal is the roomy cell nearest to that point.
    """
    found: list[tuple[tuple[bool, bool, float], np.ndarray]] = []
    hard = 0
    for _ in range(10 * count + 20):
      goal = self.random_cell(rng) if anchor is None else self._nearest_roomy(anchor)
      found.append(self._propose(rng, goal, shortest, longest))
      hard += found[-1][0][1]
      if hard == count:
        break
    found.sort(key=lambda entry: entry[0], reverse=True)
    return np.array([row for _, row in found[:count]])

  def in_view(self, rng: np.random.Generator, count: int) -> np.ndarray:
    """As `sample`, but each goal is 2 to 4 m off by a clear line, and in the camera's view."""
    rows: list[list[float]] = []
    for _ in range(2000 * count):
      start, angle = centre(self.random_cell(rng)), rng.uniform(-np.pi, np.pi)
      goal = start + rng.uniform(2, 4) * np.array([np.cos(angle), np.sin(angle)])
      line = tuple((np.linspace(start, goal, 80) / CELL).astype(int).T)
      if ((goal > 0) & (goal < self.scene.size)).all() and self.roomy[line].all():
        rows.append(
          [*start, *goal, angle + 0.7 * rng.uniform(-1, 1) * self.robot.body.camera.half_view]
        )
      if len(rows) == count:
        return np.array(rows)
    raise InputError(f"{self.scene.name} has no clear line of 2 m for {self.robot.name}")

  def _propose(
    self, rng: np.random.Generator, goal: np.ndarray, shortest: float, longest: float
  ) -> tuple[tuple[bool, bool, float], np.ndarray]:
    """One episode, and its merits: in range, blocked, and else how long it is."""
    window = self.window(goal, int(2 * longest / CELL) + 2)
    passable = self.clearance[window] >= self.robot.body.turning_radius
    graph = (
      self._roomy_graph if passable.shape == self.clearance.shape else Geodesics(passable, reach=2)
    )
    lengths = graph.field(tuple(goal - corner(window)), longest / CELL) * CELL
    lengths[~self.roomy[window] | np.isinf(lengths)] = -1
    cells = np.argwhere(lengths >= min(shortest, lengths.max())) + corner(window)
    starts = cells[rng.integers(len(cells), size=16)]
    blocked = self.is_blocked(starts, goal)
    start, length = starts[blocked.argmax()], lengths.max()
    row = np.concatenate([centre(start), centre(goal), [rng.uniform(-np.pi, np.pi)]])
    # A narrower way may be shorter, and that is the length the episode is known by.
    in_range = length >= shortest and self.shortest_length(row[:2], row[2:4]) >= shortest
    return (bool(in_range), bool(in_range and blocked.any()), 0.0 if in_range else length), row

  @property
  def _tightest(self) -> float:
    """The least clearance on a route. Cell centres miss a passage's middle by a quarter cell."""
    return self.robot.body.half_width - CELL / 4

  @functools.cached_property
  def _whole_graph(self) -> Geodesics:
    return Geodesics(self.clearance >= self._tightest)

  @functools.cached_property
  def _roomy_graph(self) -> Geodesics:
    return Geodesics(self.clearance >= self.robot.body.turning_radius, reach=2)

  def _nearest_roomy(self, point: np.ndarray) -> np.ndarray:
    return self._roomy_cells[np.hypot(*(centre(self._roomy_cells) - point).T).argmin()]

  def _nearest_passable(self, point: np.ndarray) -> np.ndarray | None:
    """The nearest cell that the robot fits in, if one is within three cells."""
    window = self.window((point / CELL).astype(int), 7)
    cells = np.argwhere(self.clearance[window] >= self._tightest) + corner(window)
    return cells[np.hypot(*(centre(cells) - point).T).argmin()] if len(cells) else None


def centre(cells: np.ndarray) -> np.ndarray:
  return (cells + 0.5) * CELL


def corner(window: Window) -> np.ndarray:
  return np.array([window[0].start, window[1].start])
