"""Scenes from triangle meshes, read by trimesh."""

import logging
from pathlib import Path

import numpy as np
import trimesh

from xnav.formats import solids
from xnav.formats.yaml_keys import Keys
from xnav.types import InputError
from xnav.world.scene import Scene

SUFFIXES = (".obj", ".stl", ".ply", ".glb", ".gltf", ".dae", ".off")
MAX_BYTES = 2**30
UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
_STATE_IT = "give --scene a .yaml file with the keys mesh, units and up"
_HEIGHTS = (0.3, 6.5)  # m, unless the units are stated. A room in feet is taller than this.
_LEAST_WALKABLE = 2.0  # m^2.


def load_described(path: Path) -> Scene:
  """A YAML file that names a mesh and states its units or its up axis."""
  keys = Keys.read(path, ("mesh",), ("units", "up"))
  units = keys.choice("units", tuple(UNITS)) if "units" in keys else None
  up = keys.choice("up", ("y", "z")) if "up" in keys else None
  return load_scene(path.parent / Path(keys.text("mesh")).expanduser(), units, up)


def load_scene(path: Path, units: str | None = None, up: str | None = None) -> Scene:
  triangles = read_triangles(path, units)
  if (up or _find_up(path, np.ptp(triangles, axis=(0, 1)))) == "y":
    triangles = triangles[..., [0, 2, 1]] * [1, -1, 1]
  size = np.ptp(triangles, axis=(0, 1))
  tallest = 100.0 if units else _HEIGHTS[1]
  if (
    not _HEIGHTS[0] <= size[2] <= tallest or size[:2].max() < 2 or size[:2].max() > solids.MAX_SIDE
  ):
    raise InputError(
      f"{path}: a scene of {size[0]:.3g} x {size[1]:.3g} m and {size[2]:.3g} m high is not "
      f"plausible; {_STATE_IT}"
    )
  level, area = _find_floor(triangles)
  corner = triangles[..., :2].min((0, 1))
  has_floor = bool(area > 0.25 * size[0] * size[1])
  obstacles = solids.cover(path, triangles - [*corner, level], needs_floor=has_floor)
  scene = solids.framed(path, obstacles, corner, border=0.0)
  if np.mean(scene.clearance(0.3) > 0.2) * np.prod(scene.size) < _LEAST_WALKABLE:
    raise InputError(f"{path}: it has no walkable space on its floor; {_STATE_IT}")
  return scene


def read_triangles(path: Path, units: str | None = None) -> np.ndarray:
  """`[N, 3, 3]` metres, by `units` or else by the file's own, or else as they stand."""
  logging.getLogger("trimesh").setLevel(logging.CRITICAL)
  try:
    if path.stat().st_size > MAX_BYTES:
      raise ValueError(f"it has more than the limit of {MAX_BYTES:,} bytes")
    scene = trimesh.load_scene(path, process=False, skip_materials=True)
    own = trimesh.units.unit_conversion(scene.units, "meters") if scene.units else 1.0
    triangles = np.asarray(scene.to_mesh().triangles) * (UNITS[units] if units else own)
  except Exception as error:  # Each of trimesh's readers fails in its own way.
    reason = getattr(error, "strerror", None) or error
    raise InputError(f"cannot read the mesh {path}: {reason!s:.200}") from error
  if not len(triangles) or not np.isfinite(triangles).all():
    raise InputError(f"{path} must hold triangles, all of them finite")
  return triangles


def _find_up(path: Path, size: np.ndarray) -> str:
  """A building is far wider than it is tall. Formats that fix an axis are often written wrongly."""
  flatter = "y" if size[1] < size[2] else "z"
  by_standard = flatter == "y" and path.suffix.lower() in (".glb", ".gltf")
  if not by_standard and size[1:].max() < 3 * size[1:].min():
    raise InputError(
      f"{path} is {size[1]:.3g} along y and {size[2]:.3g} along z, so either may be up; {_STATE_IT}"
    )
  return flatter


def _find_floor(triangles: np.ndarray) -> tuple[float, float]:
  """The height and area of the largest low level surface; of a slab's two, the upper."""
  normals = trimesh.triangles.cross(triangles)
  areas, heights = np.linalg.norm(normals, axis=1) / 2, triangles[..., 2].mean(1)
  lowest, span = triangles[..., 2].min(), np.ptp(triangles[..., 2])
  level = (abs(normals[:, 2]) > 1.9 * areas) & (heights <= lowest + min(0.4 * span, 1.5))
  if not level.any():
    return float(lowest), 0.0
  bins = np.rint((heights[level] - lowest) / 0.04).astype(int)
  totals = np.bincount(bins, areas[level])
  chosen = bins == np.flatnonzero(totals >= 0.7 * totals.max())[-1]
  return float(np.average(heights[level][chosen], weights=areas[level][chosen])), totals.max()
