"""From any performer's skeleton to fourteen landmarks: upright, at our size and at our rate."""

import itertools
import re
from collections.abc import Mapping

import numpy as np
import scipy.interpolate
import scipy.ndimage

from xnav.formats.bvh import Motion
from xnav.skills.humanoid import OFFSETS, RATE, SIDES

_ALIASES = {  # In order of preference: to Mixamo a shoulder is the collar bone, to SMPL it is not.
  "hip": ("upleg", "upperleg", "thigh", "thighbend", "femur", "hip", "leg"),
  "knee": ("knee", "lowerleg", "lowleg", "calf", "shin", "tibia", "leg"),
  "ankle": ("ankle", "foot"),
  "toe": ("toebase", "ball", "toes", "toe", "toe0"),
  "shoulder": ("upperarm", "uparm", "humerus", "shldr", "shldrbend", "arm", "shoulder"),
  "elbow": ("elbow", "forearm", "forearmbend", "lowerarm", "lowarm", "radius"),
  "wrist": ("wrist", "hand"),
}
HIP, KNEE, ANKLE, TOE, SHOULDER, ELBOW, WRIST = range(len(_ALIASES))
ROLES = tuple(f"{side}_{part}" for side in SIDES for part in _ALIASES)
MAPPING = "joints.yaml"
LEG = -float(OFFSETS["left_knee"][2] + OFFSETS["left_ankle"][2])
LONGEST = 60.0  # s.
_RIG_PREFIX = re.compile(r"^(.*[:|]|(mixamorig|bip|character|genesis)\d*|def-|cc_base_)")


def direction(vectors: np.ndarray) -> np.ndarray:
  return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def find(motion: Motion, mapping: Mapping[str, str]) -> np.ndarray:
  """`[frames, side, part, 3]` in metres with z up. Raises `ValueError` if any of it is in doubt."""
  points = motion.positions[:, _joints(motion, mapping)].reshape(-1, 2, len(_ALIASES), 3)
  if len(points) / motion.rate > LONGEST:
    raise ValueError(f"it lasts more than {LONGEST:.0f} s; cut it into clips of one skill each")
  points = _resampled(_upright(_scaled(_without_t_pose(points))), motion.rate)
  _check_footing(points)
  return points


def _joints(motion: Motion, mapping: Mapping[str, str]) -> list[int]:
  plain = [re.sub(r"[^a-z0-9]", "", _RIG_PREFIX.sub("", name.lower())) for name in motion.names]
  folded, found = [name.lower() for name in motion.names], dict[str, int]()
  for side, (part, aliases) in itertools.product(SIDES, _ALIASES.items()):
    role, marks = f"{side}_{part}", (side, side[0])
    spellings = [x for alias in aliases for mark in marks for x in (mark + alias, alias + mark)]
    choices = [plain.index(x) for x in spellings if x in plain]
    if mapping.get(role, "").lower() in folded:
      choices = [folded.index(mapping[role].lower())]
    elif role in mapping and not choices:
      raise ValueError(f"it has no joint {mapping[role]!r}, which {MAPPING} gives for {role}")
    if part == "toe":  # Failing a name, whatever follows the ankle.
      choices += [i for i, x in enumerate(motion.parents) if x == found.get(f"{side}_ankle")]
    if unused := [index for index in choices if index not in found.values()]:
      found[role] = unused[0]
  if missing := [role for role in ROLES if role not in found]:
    raise ValueError(
      f"cannot tell which joints are {', '.join(missing)}; name them in {MAPPING} beside it, "
      f"as `{missing[0]}: NAME`"
    )
  for upper, lower in itertools.pairwise(ROLES):
    joint = found[lower]
    while joint not in (found[upper], -1):
      joint = motion.parents[joint]
    if joint == -1 and not lower.endswith(("hip", "shoulder")):
      raise ValueError(
        f"its {lower}, {motion.names[found[lower]]!r}, does not hang from its {upper}, "
        f"{motion.names[found[upper]]!r}; name them in {MAPPING}"
      )
  return [found[role] for role in ROLES]


def _without_t_pose(points: np.ndarray) -> np.ndarray:
  """Some converters put the rest pose before the motion."""
  jumps = np.linalg.norm(np.diff(points, axis=0), axis=-1).mean((1, 2))
  return points[1:] if len(jumps) > 1 and jumps[0] > 5 * jumps[1:].max() else points


def _scaled(points: np.ndarray) -> np.ndarray:
  """The unit never matters: the performer's legs are made as long as ours."""
  lengths = np.linalg.norm(np.diff(points, axis=2), axis=-1)
  thigh, shin, upper, fore = np.median(lengths, axis=(0, 1))[[HIP, KNEE, SHOULDER, ELBOW]]
  if not (0.5 * shin < thigh < 2 * shin and 0.5 * fore < upper < 2 * fore):
    raise ValueError(
      f"its thigh, shin, upper arm and forearm are {thigh:.3g}, {shin:.3g}, {upper:.3g} and "
      f"{fore:.3g} long, which is no person; name the right joints in {MAPPING}"
    )
  return points * LEG / (thigh + shin)


def _upright(points: np.ndarray) -> np.ndarray:
  """Up is the file's axis that lies nearest to the line from the ankles to the shoulders."""
  body = direction((points[:, :, SHOULDER] - points[:, :, ANKLE]).mean(1)).mean(0)
  axis = int(abs(body).argmax())
  if abs(body[axis]) < 0.85:
    raise ValueError("the performer is not mostly upright along any axis, so up cannot be told")
  sign = np.sign(body[axis])
  points = np.roll(points, 2 - axis, axis=-1) * [1, sign, sign]
  ahead = np.cross(points[:, 0, HIP] - points[:, 1, HIP], [0, 0, 1])
  if np.sum(ahead * (points[:, :, TOE] - points[:, :, ANKLE]).sum(1)) <= 0:
    raise ValueError("its toes point backwards: left and right are swapped, or an axis is mirrored")
  return points


def _resampled(points: np.ndarray, rate: float) -> np.ndarray:
  """Smoothed first, over about 20 ms, since velocities will be differences."""
  if len(points) < 2:
    return points
  edge, count = int(0.1 * rate) + 1, int((len(points) - 1) * RATE / rate + 1.01)
  padded = np.pad(points, [(edge, edge), (0, 0), (0, 0), (0, 0)], "reflect", reflect_type="odd")
  smooth = scipy.ndimage.gaussian_filter1d(padded, 0.02 * rate, axis=0)[edge:-edge]
  times = np.arange(len(points)) / rate
  return scipy.interpolate.CubicSpline(times, smooth)(np.arange(count) / RATE)


def _check_footing(points: np.ndarray) -> None:
  """A root that moves in another unit than the bones, or not at all, makes the feet slide."""
  if len(points) < RATE // 2:
    return
  speeds = RATE * np.linalg.norm(np.diff(points, axis=0), axis=-1)
  planted = np.quantile(speeds[:, :, [ANKLE, TOE]].min((1, 2)), 0.2)
  if planted > 0.15 + 0.15 * np.median(speeds[:, :, HIP]):
    raise ValueError(
      f"its planted feet slide at {planted:.1f} m/s: the root's positions are missing, or are not "
      "in the unit of the offsets"
    )
