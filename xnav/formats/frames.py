"""One real RGB-D frame, from image files or from a ROS bag."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image

from xnav.types import InputError

MAX_PIXELS = 40_000_000
_FORMATS = ("PNG", "TIFF", "PPM", "JPEG", "BMP")


class RealFrame(NamedTuple):
  depth: np.ndarray  # [H, W]
  unit: float | None = None  # m, if the file says.
  intrinsics: list[float] | None = None  # fx, fy, cx, cy.
  rgb: np.ndarray | None = None


def read_depth(path: Path) -> RealFrame:
  suffix = path.suffix.lower()
  if path.is_dir() or suffix in (".bag", ".mcap", ".db3"):
    from xnav.formats import bags

    return RealFrame(*bags.first_frame(path))
  if suffix != ".npy":
    return RealFrame(_read_image(path, colour=False))
  try:
    return RealFrame(np.load(path, mmap_mode="r"))
  except (OSError, ValueError, EOFError) as error:
    raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def read_colour(path: Path) -> np.ndarray:
  return _read_image(path, colour=True)


def check_colour(rgb: object, name: str = "rgb") -> np.ndarray:
  image = np.asarray(rgb)
  if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
    raise InputError(f"{name} must be [H, W, 3] uint8, not {image.dtype} of shape {image.shape}")
  return image


def read_intrinsics(path: Path) -> list[float]:
  """fx, fy, cx and cy from JSON with a matrix of nine numbers, by rows or by columns."""
  try:
    fields = json.loads(path.read_bytes())
    name = next(name for name in ("intrinsic_matrix", "K", "k") if name in fields)
    matrix = np.array(fields[name], float).reshape(3, 3)
  except (OSError, ValueError, TypeError, StopIteration, RecursionError) as error:
    cause = str(error) or "it has neither"
    raise InputError(f"{path} must be JSON with a 3 x 3 intrinsic_matrix or K: {cause}") from error
  return [matrix[0, 0], matrix[1, 1], *np.maximum(matrix[:2, 2], matrix[2, :2])]


def _read_image(path: Path, colour: bool) -> np.ndarray:
  try:
    with PIL.Image.open(path, formats=_FORMATS) as image:
      if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"it has more than the limit of {MAX_PIXELS:,} pixels")
      if not colour and image.mode[0] not in "IF":
        raise ValueError("it has 8 bits a channel, so it is a picture and not depth")
      return np.asarray(image.convert("RGB") if colour else image)
  except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
    raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
