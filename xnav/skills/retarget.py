"""From landmarks to the humanoid's joint angles, by pointing its bones as the performer's point.

Only positions are read, so the source's rest pose and rotation conventions do not matter.
"""

from typing import NamedTuple

import numpy as np
import scipy.ndimage

from xnav.skills import humanoid as humanoids
from xnav.skills.humanoid import BODIES, OFFSETS, RATE, SIDES, Humanoid
from xnav.skills.landmarks import (
  ANKLE,
  ELBOW,
  HIP,
  KNEE,
  SHOULDER,
  TOE,
  WRIST,
  direction,
)

_ITERATIONS = 25
_TO_HOME = 0.04  # Weight of keeping each joint at zero, which settles the twist of a straight limb.
_DAMPING = 0.02


class Fit(NamedTuple):
  root: np.ndarray  # [frames, 3]
  angles: np.ndarray  # [frames, 3 + J] as `Humanoid.skeleton` takes them.
  misfit: float  # Mean angle between the humanoid's bones and the performer's.


class _Aim(NamedTuple):
  body: int
  axis: int
  weight: float
  target: np.ndarray  # [frames, 3]


def fit(humanoid: Humanoid, points: np.ndarray) -> Fit:
  """Gauss-Newton on all frames at once. The floor is taken to be level."""
  bodies, axes, weights, targets = (np.array(x) for x in zip(*_aims(points), strict=True))
  targets, weights = targets.swapaxes(0, 1), weights[:, None]
  (low, high), moves = humanoid.limits.T, humanoid.moves[bodies, :, None]
  hips = points[:, 0, HIP] - points[:, 1, HIP]
  angles = np.zeros((len(points), 3 + len(low)))
  angles[:, 0] = np.unwrap(np.arctan2(-hips[:, 0], hips[:, 1]))
  # A slight bend tells a knee or an elbow which way to fold.
  angles[:, 3:] = 0.2 * (low + high) / 2
  pull = np.append(np.zeros(3), np.full(len(low), _TO_HOME**2))
  for _ in range(_ITERATIONS):
    skeleton = humanoid.skeleton(angles)
    bones = skeleton.frames[:, bodies, axes]
    swings = np.cross(skeleton.axes[:, None], (weights * bones)[:, :, None]) * moves
    jacobian = swings.swapaxes(1, 2).reshape(*angles.shape, -1)
    errors = (weights * (targets - bones)).reshape(len(angles), -1, 1)
    normal = jacobian @ jacobian.swapaxes(1, 2) + np.diag(pull + _DAMPING)
    step = np.linalg.solve(normal, jacobian @ errors - (pull * angles)[..., None])[..., 0]
    angles += np.clip(step, -0.4, 0.4)
    angles[:, 3:] = np.clip(angles[:, 3:], low, high)
  skeleton = humanoid.skeleton(angles)
  root = points[:, :, HIP].mean(1) - OFFSETS["left_hip"][2] * skeleton.frames[:, 0, 2]
  root[:, 2] -= _floor(root[:, 2] + humanoids.clearance(skeleton))
  root[:, :2] -= root[0, :2]
  cosines = np.sum(skeleton.frames[:, bodies, axes] * targets, axis=-1)
  return Fit(root, angles, float(np.arccos(np.clip(cosines, -1, 1)).mean()))


def _aims(points: np.ndarray) -> list[_Aim]:
  def across(part: int) -> np.ndarray:
    return direction(points[:, 0, part] - points[:, 1, part])

  spine = direction((points[:, :, SHOULDER] - points[:, :, HIP]).mean(1))
  pelvis, chest = BODIES["pelvis"], BODIES["chest"]
  aims = [_Aim(pelvis, 1, 1.0, across(HIP)), _Aim(pelvis, 2, 0.3, spine)]
  aims += [_Aim(chest, 1, 0.7, across(SHOULDER)), _Aim(chest, 2, 1.0, spine)]
  bones = {"hip": (HIP, KNEE, 1.5), "knee": (KNEE, ANKLE, 1.5)}
  bones |= {"shoulder": (SHOULDER, ELBOW, 0.7), "elbow": (ELBOW, WRIST, 0.7)}
  for side, limb in zip(SIDES, points.swapaxes(0, 1), strict=True):
    for name, (upper, lower, weight) in bones.items():
      aims += [
        _Aim(BODIES[f"{side}_{name}"], 2, weight, direction(limb[:, upper] - limb[:, lower]))
      ]
    ahead, left = _foot(limb)
    aims += [_Aim(BODIES[f"{side}_ankle"], axis, 0.5, x) for axis, x in enumerate((ahead, left))]
  return aims


def _foot(limb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
  """Its forward and its left axis. The sole is flat when the ankle is at its lowest."""
  knees, ankles, toes = limb[:, KNEE], limb[:, ANKLE], limb[:, TOE]
  shin, toe = knees - ankles, direction(toes - ankles)
  left = direction(np.cross(shin, toe) * [1, 1, 0])
  speeds = np.linalg.norm(np.gradient(toes, axis=0), axis=1)
  unrest = ankles[:, 2] + 2 * speeds
  planted = unrest <= np.quantile(unrest, 0.15)
  slope = np.median(np.arcsin(-toe[planted, 2]))
  return direction(np.cos(slope) * toe + np.sin(slope) * np.cross(toe, left)), left


def _floor(lowest: np.ndarray) -> np.ndarray:
  """Follows the soles, but bridges flights of up to 0.3 s. No sole ends up below it."""
  standing = scipy.ndimage.grey_opening(lowest, round(0.3 * RATE), mode="nearest")
  floor = scipy.ndimage.gaussian_filter1d(standing, 2.0, mode="nearest")
  return np.minimum(floor, lowest + 0.005)
