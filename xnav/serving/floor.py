"""Finds the floor in a depth frame, for a camera whose mount nobody wrote down."""

import numpy as np

from xnav.world.camera import Camera

_TRIES = 600
_TOLERANCE = 0.02  # m, and a hundredth of the depth more.
_LEAST_SHARE = 0.04  # Of the valid pixels.


def levelled(camera: Camera, depth: np.ndarray) -> Camera | None:
  """The camera at the height, roll and pitch of the largest plane below all else, by RANSAC."""
  points = (camera.replace(roll=0.0, pitch=0.0, yaw=0.0).rays * depth[..., None])[depth > 0]
  if len(points) < 100:
    return None
  rng = np.random.default_rng(0)
  points = rng.permutation(points)[:3000]
  low = points[points[:, 2] <= np.median(points[:, 2])]
  first, second, third = low[rng.integers(len(low), size=(3, _TRIES))]
  normals = np.cross(second - first, third - first)
  normals *= np.sign(normals[:, 2:]) / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12)
  heights = -np.sum(normals * first, axis=1)
  above = (normals @ points.T + heights[:, None]) / (_TOLERANCE + points[:, 0] / 100)
  on = abs(above) < 1
  # A table top is level too, but the floor shows beyond it.
  lowest = np.mean(above < -4, axis=1) < 0.02
  support = on.mean(1) * (lowest & (normals[:, 2] > 0.6) & (heights > 0.1) & (heights < 2))
  if support.max() < _LEAST_SHARE:
    return None
  floor = points[on[support.argmax()]]
  normal = np.linalg.svd(floor - floor.mean(0), full_matrices=False)[2][2]
  x, y, z = normal = normal * np.sign(normal[2])
  position = *camera.position[:2], float(-normal @ floor.mean(0))
  return camera.replace(position=position, roll=float(np.arctan2(y, z)), pitch=float(-np.arcsin(x)))
