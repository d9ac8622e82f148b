"""ROS map_server maps: a YAML file and the image it names, read by Nav2's rules."""

import dataclasses
import difflib
import math
import warnings
from pathlib import Path

import numpy as np
import PIL.Image
import yaml

from xnav.types import InputError
from xnav.world.scene import FloorPlan, Scene, scene_from_plan

MAX_YAML_BYTES = 65_536
MAX_CELLS = 80_000_000
MAX_AREA = 250_000  # m^2.
MAX_BOXES = 1_000_000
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
  keys = _read_keys(path)

  def text(key: str) -> str:
    if not isinstance(keys[key], yaml.ScalarNode) or not keys[key].value.strip():
      raise InputError(f"{path}: {key} must be a single value")
    return str(keys[key].value).strip()

  def number(key: str, value: object, low: float, high: float) -> float:
    try:
      parsed = float(value) if isinstance(value, str) else math.nan
    except ValueError:
      parsed = math.nan
    if not low <= parsed <= high:
      raise InputError(
        f"{path}: {key} must be a number from {low:g} to {high:g}, not {value!r:.40}"
      )
    return parsed

  resolution = number("resolution", text("resolution"), 0.001, 10)
  occupied, free = (number(key, text(key), 0, 1) for key in ("occupied_thresh", "free_thresh"))
  if free > occupied:
    raise InputError(f"{path}: free_thresh {free:g} is above occupied_thresh {occupied:g}")
  if not isinstance(keys["origin"], yaml.SequenceNode) or len(keys["origin"].value) != 3:
    raise InputError(f"{path}: origin must be a list of three numbers, [x, y, yaw]")
  x, y, yaw = (number("origin", node.value, -1e9, 1e9) for node in keys["origin"].value)
  mode = text("mode").lower() if "mode" in keys else _MODES[0]
  if mode not in _MODES:
    raise InputError(f"{path}: mode must be one of {', '.join(_MODES)}, not {mode!r}")
  if text("negate").lower() not in _SWITCHES:
    raise InputError(f"{path}: negate must be 0 or 1, not {text('negate')!r}")

  levels, white, opaque = _read_image(path, path.parent / Path(text("image")).expanduser())
  if (area := levels.size * resolution**2) > MAX_AREA:
    raise InputError(
      f"{path}: it covers {area:,.0f} m², and the limit is {MAX_AREA:,}; check resolution"
    )
  table = _cell_values(
    np.arange(white + 1) / white, mode, _SWITCHES[text("negate").lower()], free, occupied
  )
  cells = np.where(opaque | (mode == "raw"), table[levels], np.int8(UNKNOWN))
  return OccupancyMap(np.ascontiguousarray(cells[::-1].T), resolution, (x, y, yaw))


def _read_keys(path: Path) -> dict[str, yaml.Node]:
  """The top-level entries, left as nodes so that nothing in the file is ever constructed."""
  try:
    with path.open("rb") as file:
      content = file.read(MAX_YAML_BYTES + 1)
    if len(content) > MAX_YAML_BYTES:
      raise InputError(f"{path}: a map's YAML file may have at most {MAX_YAML_BYTES:,} bytes")
    root = yaml.compose(content, yaml.BaseLoader)
  except OSError as error:
    raise InputError(f"cannot read the map {path}: {error.strerror}") from error
  except (yaml.YAMLError, RecursionError) as error:
    raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
  if not isinstance(root, yaml.MappingNode):
    raise InputError(f"{path} is not a map_server file: it needs the keys {', '.join(_REQUIRED)}")
  keys: dict[str, yaml.Node] = {}
  for key, value in root.value:
    name = key.value.lower() if isinstance(key, yaml.ScalarNode) else "?"
    if keys.setdefault(name, value) is not value:
      raise InputError(f"{path}: the key {name!r} is given twice")
  # Like Nav2 we pass over other keys, unless one looks like a slip for a key that is absent.
  others = [name for name in keys if name not in (*_REQUIRED, "mode")]
  for name in (*_REQUIRED, "mode"):
    if name not in keys and (slips := difflib.get_close_matches(name, others, 1, 0.75)):
      raise InputError(f"{path}: unknown key {slips[0]!r}; did you mean {name!r}?")
    if name not in keys and name in _REQUIRED:
      raise InputError(f"{path}: the key {name!r} is missing")
  return keys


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
