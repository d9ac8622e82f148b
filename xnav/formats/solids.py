"""Makes a scene of the shapes that a world file lists, whatever its format."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh

from xnav.types import InputError
from xnav.world import raster
from xnav.world.scene import MAX_BOXES, Obstacles, Scene, join, make_obstacles

MAX_SIDE = 300.0  # m.
MAX_SURFACE = 200_000.0  # m^2 of triangles.
BORDER = 5.0  # m of open floor round a world.


class Solid(NamedTuple):
  name: str
  kind: str  # box, cylinder, capsule, ellipsoid, plane or mesh.
  size: np.ndarray  # [3] half sizes, z along the axis; for a mesh, its [N, 3, 3] triangles.
  pose: np.ndarray  # [4, 4]
  collides: bool = True


def scene_from_solids(path: Path, solids: list[Solid]) -> Scene:
  """Upright boxes and cylinders stay exact. Any other shape is covered with small boxes."""
  for solid in solids:
    if not (np.isfinite(solid.size).all() and np.isfinite(solid.pose).all()):
      raise InputError(f"{path}: {solid.name} has a size or pose that is not finite")
    if solid.kind not in ("mesh", "plane") and not (solid.size > 0).all():
      raise InputError(f"{path}: {solid.name} has a size that is not positive")
  floors = [solid for solid in solids if solid.kind == "plane" and solid.pose[2, 2] > 0.9999]
  ground = max((solid.pose[2, 3] for solid in floors), default=0.0)
  rows, rough = [], {True: [], False: []}  # type: ignore[var-annotated]
  for solid in solids:
    if any(solid is floor for floor in floors):
      continue
    if solid.kind == "plane" and not (solid.size[:2] > 0).all():
      raise InputError(f"{path}: {solid.name} is an endless plane that is not a floor")
    if (row := _upright(solid)) is None:
      rough[solid.collides].append(_triangles(solid) - [0, 0, ground])
    elif row[-1] - ground > raster.FLOOR_BAND:
      rows.append((*row[:-2], row[-2] - ground, row[-1] - ground, solid.collides))
  # Places stay in double precision until they are relative to the scene's corner.
  spots = [np.array(rows).reshape(-1, 9)[:, :2]]
  spots += [t[..., :2].reshape(-1, 2) for group in rough.values() for t in group]
  near = np.vstack(spots)[:1].sum(0)
  groups = [
    cover(path, np.concatenate(group) - [*near, 0], collides=collides)
    for collides, group in rough.items()
    if group
  ]
  names = ("x", "y", "yaw", "half_x", "half_y", "radius", "bottom", "top", "solid")
  exact = np.array(rows).reshape(-1, 9) - [*near, 0, 0, 0, 0, 0, 0, 0]
  groups.append(make_obstacles(**dict(zip(names, exact.T, strict=True))))
  return framed(path, join(groups), near, BORDER)


def cover(
  path: Path, triangles: np.ndarray, *, collides: bool = True, needs_floor: bool = False
) -> Obstacles:
  """Boxes over `[N, 3, 3]` triangles. With `needs_floor`, where there is none is a wall too."""
  # The odd offset keeps surfaces at round coordinates off the cells' edges.
  low = triangles[..., :2].min((0, 1)) - 1.5 * raster.VOXEL
  size = triangles[..., :2].max((0, 1)) + 1.5 * raster.VOXEL - low
  _check_size(path, size)
  if (surface := trimesh.triangles.area(triangles).sum()) > MAX_SURFACE:
    raise InputError(f"{path}: its surface is {surface:,.0f} m², over {MAX_SURFACE:,.0f}")
  cells = np.ceil(size / raster.VOXEL).astype(int)
  columns, floor = raster.layers(triangles - [*low, 0], (cells[0], cells[1]))
  if needs_floor:
    columns[~floor] = 2**raster.LAYERS - 1
  row, rows, column, count, bottom, top = raster.boxes(columns)
  x, y = low[:, None] + raster.VOXEL * np.array([row + rows / 2, column + count / 2])
  half_x, half_y = raster.VOXEL * rows / 2, raster.VOXEL * count / 2
  return make_obstacles(x, y, half_x=half_x, half_y=half_y, bottom=bottom, top=top, solid=collides)


def framed(path: Path, obstacles: Obstacles, offset: np.ndarray, border: float) -> Scene:
  """The scene of obstacles whose places are relative to `offset` in the file's own frame."""
  shape = obstacles.shape
  if not obstacles.solid.any():
    raise InputError(f"{path}: nothing in it stands on or above the floor")
  if len(shape.x) > MAX_BOXES:
    raise InputError(f"{path}: it needs {len(shape.x):,} boxes, and the limit is {MAX_BOXES:,}")
  centres, halves = np.array([shape.x, shape.y]), np.array(shape.extent())
  low, high = (centres - halves).min(1) - border, (centres + halves).max(1) + border
  _check_size(path, high - low - 2 * border)
  moved = obstacles._replace(shape=shape._replace(x=shape.x - low[0], y=shape.y - low[1]))
  (x, y), (width, depth) = (offset + low).tolist(), (high - low).tolist()
  return Scene(str(path), moved, (width, depth), (x, y, 0.0), border=border)


def _check_size(path: Path, size: np.ndarray) -> None:
  if size.max() > MAX_SIDE:
    raise InputError(f"{path}: it is {size.max():,.0f} m across, and the limit is {MAX_SIDE:g}")


def _upright(solid: Solid) -> tuple[float, ...] | None:
  """x, y, yaw, half sizes, radius, bottom and top, if that says all there is."""
  turn, (x, y, z), size = solid.pose[:3, :3], solid.pose[:3, 3], solid.size
  up = int(abs(turn[2]).argmax())
  if abs(turn[2, up]) < 1 - 1e-5:
    return None
  if solid.kind == "box":
    along, across = (axis for axis in range(3) if axis != up)
    yaw = np.arctan2(turn[1, along], turn[0, along])
    return x, y, yaw, size[along], size[across], 0.0, z - size[up], z + size[up]
  if solid.kind == "cylinder" and up == 2 and size[0] == size[1]:
    return x, y, 0.0, 0.0, 0.0, size[0], z - size[2], z + size[2]
  return None


def _triangles(solid: Solid) -> np.ndarray:
  size, make = solid.size, trimesh.creation
  if solid.kind == "mesh":
    local = size
  elif solid.kind == "capsule":
    local = make.capsule(height=2 * size[2], radius=size[0]).triangles
  elif solid.kind == "cylinder":
    local = make.cylinder(radius=1, height=2, sections=64).triangles * size
  elif solid.kind == "ellipsoid":
    local = make.icosphere().triangles * size
  else:
    local = make.box((2, 2, 2)).triangles * size * [1, 1, solid.kind == "box"]
  return np.asarray(local @ solid.pose[:3, :3].T + solid.pose[:3, 3])
