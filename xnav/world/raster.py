"""Turns triangles and grids into upright boxes."""

from collections.abc import Iterator

import numpy as np

VOXEL = 0.05  # m, across.
LAYER = 0.1  # m, up.
LAYERS = 22
FLOOR_BAND = 0.06  # m. What is no further than this from the floor is floor.
_STEP = VOXEL / 2  # Between the points sampled on a triangle.
_CHUNK = 2_000_000  # Points at a time.


def rectangles(mask: np.ndarray) -> tuple[np.ndarray, ...]:
  """Covers a grid's true cells. Returns first rows, row counts, first columns and column counts."""
  edges = np.diff(np.pad(mask, ((0, 0), (1, 1))).astype(np.int8), axis=1)
  row, begin = np.nonzero(edges == 1)
  end = np.nonzero(edges == -1)[1]
  return _stack_runs(row, begin, end, np.zeros_like(row))[:4]


def boxes(columns: np.ndarray) -> tuple[np.ndarray, ...]:
  """Covers a grid of `layers`: as `rectangles`, then each box's bottom and top in metres."""
  padded = np.pad(columns, ((0, 0), (1, 1)))
  changes = padded[:, 1:] != padded[:, :-1]
  row, begin = np.nonzero(changes & (padded[:, 1:] != 0))
  end = np.nonzero(changes & (padded[:, :-1] != 0))[1]
  *places, masks = _stack_runs(row, begin, end, columns[row, begin])
  edges = np.diff((masks[:, None] >> np.arange(LAYERS)) & 1, axis=1, prepend=0, append=0)
  owner, bottom = np.nonzero(edges == 1)
  return *(x[owner] for x in places), LAYER * bottom, LAYER * np.nonzero(edges == -1)[1]


def layers(triangles: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
  """For each cell, a bit for every layer that `[N, 3, 3]` triangles enter, and if it has floor."""
  z = triangles[..., 2]
  columns, floor = np.zeros(shape, np.int32), np.zeros(shape, bool)
  for points in _samples(triangles[(z.min(1) < LAYER * LAYERS) & (z.max(1) > -FLOOR_BAND)]):
    x, y = np.clip(points[:, :2] // VOXEL, 0, np.array(shape) - 1).astype(int).T
    height = points[:, 2]
    floor[x[abs(height) <= FLOOR_BAND], y[abs(height) <= FLOOR_BAND]] = True
    solid = (height > FLOOR_BAND) & (height < LAYER * LAYERS)
    np.bitwise_or.at(columns, (x[solid], y[solid]), 1 << (height[solid] // LAYER).astype(np.int32))
  return columns, floor


def _stack_runs(
  row: np.ndarray, begin: np.ndarray, end: np.ndarray, label: np.ndarray
) -> tuple[np.ndarray, ...]:
  """Joins runs of columns that are alike in successive rows."""
  order = np.lexsort((row, label, end, begin))
  row, begin, end, label = row[order], begin[order], end[order], label[order]
  alike = (np.diff(begin) == 0) & (np.diff(end) == 0) & (np.diff(label) == 0)
  first = np.flatnonzero(np.append(True, ~(alike & (np.diff(row) == 1)))[: len(row)])
  rows = np.diff(first, append=len(row))
  return row[first], rows, begin[first], (end - begin)[first], label[first]


def _samples(triangles: np.ndarray) -> Iterator[np.ndarray]:
  """Points all over the triangles, on lines along each one's longest side."""
  sides = np.linalg.norm(np.roll(triangles, -1, axis=1) - triangles, axis=2)
  order = (sides.argmax(1)[:, None] + np.arange(3)) % 3
  left, right, apex = np.take_along_axis(triangles, order[..., None], axis=1).transpose(1, 0, 2)
  height = np.linalg.norm(np.cross(right - left, apex - left), axis=1) / (sides.max(1) + 1e-12)
  owner, share = _spread(height)
  begins, ends = (x[owner] + share * (apex - x)[owner] for x in (left, right))
  lengths = np.linalg.norm(ends - begins, axis=1)
  chunk = np.cumsum(lengths / _STEP + 2) // _CHUNK
  for lines in np.split(np.arange(len(chunk)), np.flatnonzero(np.diff(chunk)) + 1):
    line, share = _spread(lengths[lines])
    yield begins[lines][line] + share * (ends[lines] - begins[lines])[line]


def _spread(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
  """Points from end to end of each length: whose each is, and its share `[N, 1]` of the way."""
  counts = np.ceil(lengths / _STEP).astype(int) + 1
  owner = np.repeat(np.arange(len(counts)), counts)
  index = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
  return owner, (index / np.maximum(counts - 1, 1)[owner])[:, None]
