"""The requests and replies of the NavDP and X-NavDP servers."""

import json
from typing import IO, Any

import numpy as np
import PIL.Image
from scipy.spatial.transform import Rotation

from xnav.serving.seat import Step
from xnav.types import InputError

DEPTH_UNIT = 1e-4  # m.
MAX_BATCH = 64
MAX_PIXELS = 40_000_000  # In one image, all robots' frames together.
MAX_BYTES = 64 * 2**20


class TooLargeError(InputError):
  pass


def read_json(text: str | bytes | None, name: str) -> dict[str, Any]:
  try:
    value = json.loads(text or "")
  except (ValueError, RecursionError):
    value = None
  if not isinstance(value, dict):
    raise InputError(f"{name} must be a JSON object")
  return value


def read_numbers(fields: dict[str, Any], name: str, *shape: int) -> np.ndarray:
  try:
    values = np.array(fields.get(name), float)
  except (TypeError, ValueError, OverflowError) as error:
    raise InputError(f"{name} must be numbers of shape {shape}") from error
  if values.size != np.prod(shape) or name not in fields:
    raise InputError(f"{name} must be numbers of shape {shape}")
  if not np.isfinite(values).all():
    raise InputError(f"{name} is not finite")
  return values.reshape(shape)


def read_index(fields: dict[str, Any], name: str, low: int, high: int) -> int:
  value = float(read_numbers(fields, name))
  if value % 1 or not low <= value <= high:
    raise InputError(f"{name} must be a whole number from {low} to {high}, not {value:g}")
  return int(value)


def read_state(text: str, batch: int) -> tuple[np.ndarray, np.ndarray]:
  """Poses `[B, 3]`, and rolls and pitches `[B, 2]`."""
  fields = read_json(text, "state_data")
  places = read_numbers(fields, "robot_pos", batch, 3)
  turns = read_numbers(fields, "robot_quat", batch, 4)
  if (abs(np.linalg.norm(turns, axis=1) - 1) > 0.1).any():
    raise InputError("robot_quat must be unit quaternions: x, y, z, w")
  angles = Rotation.from_quat(turns).as_euler("xyz", suppress_warnings=True)
  return np.column_stack([places[:, :2], angles[:, 2]]), angles[:, :2]


def read_frames(
  file: IO[bytes] | None, name: str, batch: int, wanted: bool = True
) -> tuple[np.ndarray, tuple[int, int]]:
  """The robots' frames, which come stacked in one image, and the width and height of each.

  Colour that is not `wanted` is decoded at an eighth of its size, only to see that it is whole.
  """
  if file is None:
    raise InputError(f"the file {name} is missing")
  try:
    with PIL.Image.open(file, formats=("JPEG", "PNG")) as image:
      width, height = image.size
      if width * height > MAX_PIXELS:
        raise TooLargeError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels")
      if height % batch or min(width, height // batch) < 8:
        raise InputError(f"{name} is {width} x {height}, which is not {batch} frames stacked")
      if image.mode.startswith("I") != (name == "depth"):
        raise InputError(f"{name} must be {'16-bit grey' if name == 'depth' else '8-bit colour'}")
      if not wanted:
        image.draft("L", (1, 1))
        return np.asarray(image)[:0], (width, height // batch)
      # The clients hand RGB to an encoder that expects BGR.
      pixels = np.asarray(image) if name == "depth" else np.asarray(image.convert("RGB"))[..., ::-1]
  except InputError:
    raise
  except PIL.Image.DecompressionBombError as error:
    raise TooLargeError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels") from error
  except (OSError, ValueError, SyntaxError) as error:
    raise InputError(f"{name} is not a whole JPEG or PNG image") from error
  return pixels.reshape(batch, height // batch, *pixels.shape[1:]), (width, height // batch)


def write_step(step: Step) -> dict[str, Any]:
  def listed(values: np.ndarray) -> Any:
    return values.astype(float).round(4).tolist()

  return {
    "trajectory": listed(_with_headings(step.waypoints)),
    "all_trajectory": listed(_with_headings(step.candidates)),
    "all_values": listed(step.values),
    "command": listed(step.command),
    "arrived": step.arrived.tolist(),
    "blind": step.blind.tolist(),
  }


def _with_headings(points: np.ndarray) -> np.ndarray:
  x, y = np.moveaxis(np.diff(points, axis=-2, prepend=0), -1, 0)
  return np.concatenate([points, np.arctan2(y, x)[..., None]], axis=-1)
