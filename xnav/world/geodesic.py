"""Shortest paths over a grid of cells, by Dijkstra's algorithm with long moves."""

import functools
import math

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph


class Geodesics:
  """Distances, in cells, through the passable part of a grid.

  Args:
    passable: `[X, Y]` bool.
    cost: `[X, Y]` price of a unit of length in each cell; 1 if omitted.
    reach: the longest move along either axis. 1 gives the 8-connected grid; 2 and 3 come within
      2.8% and 1.4% of the straight line. No move cuts the corner of a blocked cell.
  """

  def __init__(self, passable: np.ndarray, cost: np.ndarray | None = None, reach: int = 3) -> None:
    self._passable = passable
    padded = np.pad(passable, reach)
    stride, open_cell = padded.shape[1], padded.ravel()
    cells = np.flatnonzero(open_cell)
    node = np.zeros(padded.size, np.int32)
    node[cells] = np.arange(len(cells))
    self._node = node.reshape(padded.shape)[reach:-reach, reach:-reach]
    price = np.ones(len(cells)) if cost is None else cost[passable]

    @functools.cache
    def is_open(dx: int, dy: int) -> np.ndarray:
      return open_cell[cells + dx * stride + dy]

    moves = _moves(reach)
    targets = np.empty((len(moves), len(cells)), np.int32)
    allowed = np.empty(targets.shape, bool)
    for index, (dx, dy) in enumerate(moves):
      targets[index] = node[cells + dx * stride + dy]
      allowed[index] = np.all([is_open(*cell) for cell in _crossed(dx, dy)], axis=0)
    lengths = np.hypot(*np.transpose(moves))[:, None] * (price + price[targets]) / 2
    offsets = np.append(0, np.cumsum(allowed.sum(0))).astype(np.int32)
    self._graph = scipy.sparse.csr_array(
      (lengths.T[allowed.T], targets.T[allowed.T], offsets), shape=(len(cells), len(cells))
    )

  def field(self, goal: tuple[int, int], limit: float = math.inf) -> np.ndarray:
    """Distance `[X, Y]` of every cell from `goal`; infinite if unreachable or beyond `limit`."""
    field = np.full(self._passable.shape, np.inf)
    if self._passable[goal]:
      field[self._passable] = scipy.sparse.csgraph.dijkstra(
        self._graph, indices=self._node[goal], limit=limit
      )
    return field


def _moves(reach: int) -> list[tuple[int, int]]:
  span = range(-reach, reach + 1)
  return [(dx, dy) for dx in span for dy in span if math.gcd(dx, dy) == 1]


@functools.cache
def _crossed(dx: int, dy: int) -> list[tuple[int, int]]:
  """The cells that a move from the centre of cell (0, 0) enters or grazes."""
  return [
    (x, y)
    for x in range(min(dx, 0), max(dx, 0) + 1)
    for y in range(min(dy, 0), max(dy, 0) + 1)
    if 2 * abs(x * dy - y * dx) <= abs(dx) + abs(dy)
  ]
