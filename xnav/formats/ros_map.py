"""ROS map_server maps: a YAML file and the image it names, read by Nav2's rules."""

import dataclasses
import os
import warnings
from pathlib import Path

import numpy as np
import PIL.Image

from xnav.formats.yaml_keys import Keys
from xnav.types import InputError
from xnav.world.scene import MAX_BOXES, FloorPlan, Scene, scene_from_plan

MAX_CELLS = 80_000_000
MAX_AREA = 250_000  # m^2.
FREE, OCCUPIED, UNKNOWN = 0, 100, -1
_REQUIRED = ("image", "resolution", "origin", "negate", "occupied_thresh", "free_thresh")
_MODES = ("trinary", "scale", "raw")
_FORMATS = ("PPM", "PNG", "BMP", "JPEG", "TIFF", "GIF")  # Not EPS, which Pillow would run.
_SWITCHES = {"0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


@dataclasses.dataclass(frozen=True, eq=False)
class OccupancyMap:
  cells: np.ndarray  # [X, Y] int8 as in nav_msgs/OccupancyGrid: 0 to 100, or -1.
  resolution: float
  origin: tuple[float, float, float]


def load_scene(path: Path) -> Scene:
  """The map as walls. Every cell that is not free is an obstacle."""
  grid = read_map(path)
  free = grid.cells == FREE
  if not free.any():
    raise InputError(f"{path}: no cell is free; check negate and free_thresh")
  scene = scene_from_plan(str(path), FloorPlan(free, grid.resolution), grid.origin)
  if (boxes := len(scene.obstacles.solid)) > MAX_BOXES:
    raise InputError(f"{path}: its walls need {boxes:,} boxes, and the limit is {MAX_BOXES:,}")
  return scene


def read_map(path: Path) -> OccupancyMap:
  keys = Keys.read(path, _REQUIRED, ("mode",))
  resolution, (x, y, yaw) = (
    keys.number("resolution", 0.001, 10),
    keys.numbers("origin", 3, -1e9, 1e9),
  )
  occupied, free = keys.number("occupied_thresh", 0, 1), keys.number("free_thresh", 0, 1)
  if free > occupied:
    raise InputError(f"{path}: free_thresh {free:g} is above occupied_thresh {occupied:g}")
  mode = keys.choice("mode", _MODES) if "mode" in keys else _MODES[0]
  negate = _SWITCHES[keys.choice("negate", tuple(_SWITCHES))]
  levels, white, opaque = _read_image(path, path.parent / os.path.expanduser(keys.text("image")))
  if (area := levels.size * resolution**2) > MAX_AREA:
    raise InputError(
      f"{path}: it covers {area:,.0f} m², and the limit is {MAX_AREA:,}; check resolution"
    )
  table = _cell_values(np.arange(white + 1) / white, mode, negate, free, occupied)
  cells = np.where(opaque | (mode == "raw"), table[levels], np.int8(UNKNOWN))
  return OccupancyMap(np.ascontiguousarray(cells[::-1].T), resolution, (x, y, yaw))


def _read_image(map_path: Path, path: Path) -> tuple[np.ndarray, int, np.ndarray]:
  """Each pixel's brightness as an integer, the value of white, and which pixels are opaque."""
  try:
    with warnings.catch_warnings(action="ignore"), PIL.Image.open(path, formats=_FORMATS) as image:
      if image.width * image.height > MAX_CELLS:
        raise ValueError(f"it has more than the limit of {MAX_CELLS:,} cells")
      if image.mode.startswith("I"):
        return np.asarray(image).clip(0, 65535), 65535, np.array(True)
      pixels = np.asarray(image.convert("RGBA"))
  except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
    reason = getattr(error, "strerror", None) or error
    raise InputError(f"{map_path}: cannot read its image {path}: {reason}") from error
  return (
    pixels[..., 0].astype(np.uint16) + pixels[..., 1] + pixels[..., 2],
    765,
    pixels[..., 3] == 255,
  )


def _cell_values(
  shade: np.ndarray, mode: str, negate: bool, free: float, occupied: float
) -> np.ndarray:
  if mode == "raw":
    value = np.rint(255 * shade)
    return np.where(value <= OCCUPIED, value, UNKNOWN).astype(np.int8)
  darkness = shade if negate else 1 - shade
  between = (
    np.rint(100 * (darkness - free) / max(occupied - free, 1e-9)) if mode == "scale" else UNKNOWN
  )
  return np.select([darkness > occupied, darkness < free], [OCCUPIED, FREE], between).astype(
    np.int8
  )
