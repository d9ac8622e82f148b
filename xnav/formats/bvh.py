"""Motion capture in BVH, read as the positions of its joints.

Ours, because pybvh refuses position channels below the root, which Blender and most suits write.
"""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from xnav.types import InputError

MAX_BYTES, MAX_JOINTS = 100_000_000, 1000
_WORDS = re.compile(
  r"\b(?:root|joint)[ \t]+(?P<name>[^\n{]*[^\s{])|\b(?P<end>end\s+site)|(?P<close>\})"
  r"|\boffset(?P<offset>(?:\s+[^\s}]+){3})"
  r"|\bchannels\s+(?P<count>\d{1,2})(?P<channels>(?:\s+[xyz](?:position|rotation|scale))*)",
  re.IGNORECASE,
)
_HEADER = re.compile(r"\bframes\s*:\s*(\d{1,9})\s+frame\s+time\s*:\s*(\S+)", re.IGNORECASE)


class Motion(NamedTuple):
  """In the file's own unit and axes. An end site is named after its joint, with ` end`."""

  names: tuple[str, ...]
  parents: tuple[int, ...]  # -1 for the root.
  positions: np.ndarray  # [frames, joints, 3]
  rate: float  # Hz.


class _Joint(NamedTuple):
  name: str
  parent: int
  offset: list[float]
  channels: list[str]


def read(path: Path) -> Motion:
  if path.stat().st_size > MAX_BYTES:
    raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
  text = path.read_text("utf-8-sig", "replace")
  if not (header := _HEADER.search(text)):
    raise InputError(f"{path} has no `Frames:` and `Frame Time:`; it is cut short or not UTF-8 BVH")
  try:
    joints = _hierarchy(text[: header.start()])
    seconds, frames = float(_points(header[2])), int(header[1])
    if not 1e-4 <= seconds <= 0.2:
      raise ValueError(f"its frame time of {seconds} s is not between 0.0001 and 0.2")
    values = _rows(text[header.end() :], frames, sum(len(joint.channels) for joint in joints))
  except ValueError as error:
    raise InputError(f"{path}: {error}") from error
  names, parents = zip(*((joint.name, joint.parent) for joint in joints), strict=True)
  return Motion(names, parents, _positions(joints, values), 1 / seconds)


def _points(numbers: str) -> str:
  """Exporters that follow the locale write decimal commas."""
  return numbers.replace(",", ".")


def _hierarchy(text: str) -> list[_Joint]:
  joints: list[_Joint] = []
  opened: list[int] = []
  for word in _WORDS.finditer(text):
    if not opened and (joints or not word["name"]):
      raise ValueError("its hierarchy is not one skeleton with matching braces")
    if word["name"] or word["end"]:
      name = word["name"] or f"{joints[opened[-1]].name} end"
      joints.append(_Joint(name, opened[-1] if opened else -1, [], []))
      opened.append(len(joints) - 1)
    elif word["close"]:
      opened.pop()
    elif word["offset"]:
      joints[opened[-1]].offset[:] = map(float, _points(word["offset"]).split())
    else:
      joint = joints[opened[-1]]
      joint.channels[:] = word["channels"].lower().split()
      if len(joint.channels) != int(word["count"]):
        raise ValueError(f"{joint.name} does not list its {word['count']} channels")
    if len(joints) > MAX_JOINTS:
      raise ValueError(f"it has more than {MAX_JOINTS} joints")
  if opened or not joints:
    raise ValueError("its hierarchy is incomplete")
  for joint in joints:
    if not joint.offset or not np.isfinite(joint.offset).all():
      raise ValueError(f"{joint.name} has no finite OFFSET")
  return joints


def _rows(text: str, frames: int, channels: int) -> np.ndarray:
  rows = [row for row in _points(text).splitlines() if row.strip()]
  if len(rows) != frames or not frames:
    raise ValueError(f"it declares {frames} frames but holds {len(rows)}")
  for number, row in enumerate(rows):
    if (found := len(row.split())) != channels:
      raise ValueError(f"frame {number + 1} has {found} values for {channels} channels")
  values = np.loadtxt(rows, ndmin=2, comments=None)
  if not (abs(values) < 1e9).all():
    raise ValueError("some of its values are not finite")
  return values


def _positions(joints: list[_Joint], values: np.ndarray) -> np.ndarray:
  """Position channels replace the offset. Rotations apply in the order in which they are listed."""
  columns, still = iter(values.T), np.tile(np.eye(3), (len(values), 1, 1))
  places, turns = {-1: np.zeros((len(values), 3))}, {-1: still}
  for index, joint in enumerate(joints):
    shift, turn = np.tile(joint.offset, (len(values), 1)), turns[joint.parent]
    for channel, column in zip(joint.channels, columns, strict=False):
      axis = "xyz".index(channel[0])
      if channel.endswith("position"):
        shift[:, axis] = column
      elif channel.endswith("rotation"):
        turn = turn @ Rotation.from_rotvec(np.outer(column, np.eye(3)[axis]), True).as_matrix()
    places[index] = places[joint.parent] + np.einsum("tij,tj->ti", turns[joint.parent], shift)
    turns[index] = turn
  return np.stack([places[index] for index in range(len(joints))], axis=1)
