"""ROS's tree of frames, as far as it holds a robot together."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation


def matrix(position: Any, orientation: Any) -> np.ndarray:
  """The `[4, 4]` transform of a message's two parts; NaN if they make none."""
  quaternion, result = [getattr(orientation, axis) for axis in "xyzw"], np.eye(4)
  if not 1e-6 < np.linalg.norm(quaternion) < np.inf:
    return np.full((4, 4), np.nan)
  result[:3, :3] = Rotation.from_quat(quaternion).as_matrix()
  result[:3, 3] = position.x, position.y, position.z
  return result


def plain(frame: str) -> str:
  return frame.lstrip("/")


class Frames:
  """Each frame's first transform to its parent."""

  def __init__(self, transforms: Iterable[Any]) -> None:
    self.parents: dict[str, tuple[str, np.ndarray]] = {}
    for one in transforms:
      link = plain(one.header.frame_id), matrix(one.transform.translation, one.transform.rotation)
      self.parents.setdefault(plain(one.child_frame_id), link)

  def between(self, frame: str, base: str) -> np.ndarray | None:
    """From one frame's coordinates to another's, if they are joined."""
    ours, theirs = self._ancestors(plain(frame)), self._ancestors(plain(base))
    common = next((name for name in ours if name in theirs), None)
    return None if common is None else np.linalg.inv(theirs[common]) @ ours[common]

  @property
  def names(self) -> list[str]:
    return sorted({*self.parents, *(parent for parent, _ in self.parents.values())})

  def _ancestors(self, frame: str) -> dict[str, np.ndarray]:
    found = {frame: np.eye(4)}
    while frame in self.parents and self.parents[frame][0] not in found:
      parent, step = self.parents[frame]
      found[parent], frame = step @ found[frame], parent
    return found
