"""Reference clips on the humanoid, and all of them as one table that jitted code can index."""

import hashlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial.transform import Rotation

from xnav import geometry
from xnav.formats import bvh
from xnav.formats.yaml_keys import Keys
from xnav.skills import landmarks, observation, retarget
from xnav.skills.humanoid import RATE, Humanoid
from xnav.types import InputError

MAX_CLIPS = 500
LEAST_FRAMES = 5  # The encoder's longest window.
_WORDS = {  # In a clip's name. The first that occurs decides.
  "punch": "punch|jab|uppercut|hook",
  "side": "side|strafe",
  "backward": "back",
  "run": "run|jog|sprint",
  "walk": "walk",
}
GROUPS = (*_WORDS, "other")


def displacement(poses: np.ndarray) -> float:
  start, end = poses[[0, -1], :2]
  return float(np.linalg.norm(end - start))


class Clip(NamedTuple):
  name: str
  states: np.ndarray  # [frames, S]
  poses: np.ndarray  # [frames, 3]
  misfit: float = 0.0  # As `retarget.Fit`'s.

  @property
  def group(self) -> str:
    return next((x for x, words in _WORDS.items() if re.search(words, self.name.lower())), "other")

  @property
  def distance(self) -> float:
    return displacement(self.poses)

  @property
  def turn(self) -> float:
    return float(self.poses[-1, 2] - self.poses[0, 2])

  @property
  def loop(self) -> tuple[int, int]:
    """A late frame, and the early one that it best leads back to. For episodes past the end."""
    count = len(self.states)
    late, early = np.arange(3 * count // 4, count), np.arange(count // 4 + 1)
    scaled = self.states / tolerances(self.states.shape[1])
    apart = np.array([np.sum((scaled[frame] - scaled[early]) ** 2, axis=1) for frame in late])
    end, begin = np.unravel_index(apart.argmin(), apart.shape)
    return int(late[end]), int(early[begin])

  @property
  def travel(self) -> np.ndarray:
    """Mean forward and leftward speed within the loop."""
    end, begin = self.loop
    return observation.parts(self.states[begin : end + 1]).velocity[:, :2].mean(0)


class Library(NamedTuple):
  states: Any  # [all frames, S]
  poses: Any
  positions: Any  # [all frames, 24, 3]
  first: Any  # [clips], like the rest.
  frames: Any
  loop_end: Any
  loop_begin: Any

  @classmethod
  def of(cls, humanoid: Humanoid, clips: Sequence[Clip]) -> "Library":
    states, poses = np.vstack([x.states for x in clips]), np.vstack([x.poses for x in clips])
    frames = np.array([len(clip.states) for clip in clips], np.int32)
    loops = np.array([clip.loop for clip in clips], np.int32).T
    first = np.cumsum(frames, dtype=np.int32) - frames
    return cls(states, poses, observation.positions(humanoid, states, poses), first, frames, *loops)

  @property
  def owners(self) -> jax.Array:
    """The clip of each row."""
    return jnp.searchsorted(self.first, jnp.arange(len(self.states)), side="right") - 1

  def row(self, clip: jax.Array, frame: jax.Array) -> jax.Array:
    return self.first[clip] + jnp.clip(frame, 0, self.frames[clip] - 1)

  def phase(self, clip: jax.Array, frame: jax.Array | int) -> jax.Array:
    return frame / (self.frames[clip] - 1)

  def window(self, clip: jax.Array, frame: jax.Array, size: int) -> tuple[jax.Array, jax.Array]:
    """The states and phases of the frames up to this one. The first state is repeated before it."""
    frames = frame + np.arange(1 - size, 1)
    return self.states[self.row(clip, frames)], self.phase(clip, frames)

  def draw(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A uniform clip, and a uniform frame of it."""
    which, when = jax.random.uniform(key, (2,))
    clip = (which * len(self.frames)).astype(jnp.int32)
    return clip, (when * self.frames[clip]).astype(jnp.int32)


def tolerances(size: int) -> np.ndarray:
  """How far each entry of a state, or of a group of joints at once, may be off and look alike."""
  joints = (size - observation.ROOT) // 2
  root = [0.08, 0.25, 0.25, 0.45, 0.45, 0.9, 5.0, 5.0, 5.0]
  return np.hstack([root, np.repeat([0.22, 5.0], joints) * joints**0.5]).astype(np.float32)


def from_motion(humanoid: Humanoid, name: str, motion: bvh.Motion, names: dict[str, str]) -> Clip:
  points = landmarks.find(motion, names)
  if len(points) < LEAST_FRAMES:
    raise ValueError(
      f"its {len(points)} frames at {RATE} Hz are fewer than the encoder's longest window, "
      f"{LEAST_FRAMES}"
    )
  root, angles, misfit = retarget.fit(humanoid, points)
  yaw = angles[:, 0] - angles[0, 0]
  root[:, :2] = geometry.rotate(root[:, :2], -angles[0, 0])
  velocity = RATE * np.gradient(root, axis=0)
  velocity[:, :2] = geometry.rotate(velocity[:, :2], -yaw)
  turns = Rotation.from_euler("ZYX", angles[:, :3])
  steps = np.pad((turns[:-1].inv() * turns[1:]).as_rotvec(), [(1, 1), (0, 0)], "edge")
  spin, speeds = RATE * (steps[1:] + steps[:-1]) / 2, RATE * np.gradient(angles[:, 3:], axis=0)
  states = np.hstack([root[:, 2:], angles[:, 1:3], velocity, spin, angles[:, 3:], speeds])
  poses = np.column_stack([root[:, :2], yaw])
  return Clip(name, states.astype(np.float32), poses.astype(np.float32), misfit)


def read(
  humanoid: Humanoid, folder: Path, advance: Callable[[], None] = lambda: None
) -> list[Clip]:
  """Every BVH file in a folder, in the order of their names."""
  if not folder.is_dir():
    raise InputError(f"the motions {str(folder)!r} are not a folder of .bvh files")
  paths = sorted(x for x in folder.iterdir() if x.suffix.lower() == ".bvh" and x.name[0] != ".")
  if not 2 <= len(paths) <= MAX_CLIPS:
    raise InputError(
      f"{folder} holds {len(paths)} .bvh files; telling skills apart takes 2 to {MAX_CLIPS} clips"
    )
  names, clips = dict[str, str](), dict[bytes, Clip]()
  if (folder / landmarks.MAPPING).exists():
    keys = Keys.read(folder / landmarks.MAPPING, (), landmarks.ROLES)
    names = {role: keys.text(role) for role in landmarks.ROLES if role in keys}
  for path in paths:
    motion = bvh.read(path)
    try:
      clip = from_motion(humanoid, path.stem, motion, names)
    except ValueError as error:
      raise InputError(f"{path}: {error}") from error
    if (twin := clips.setdefault(clip.states.tobytes(), clip)) is not clip:
      raise InputError(f"{path} is the same motion as {twin.name}; remove one of them")
    advance()
  return list(clips.values())


def digest(clips: Sequence[Clip]) -> str:
  """Of the names, lengths and paths, rounded so that another machine's arithmetic agrees."""
  facts = [(x.name, len(x.states), round(x.distance, 2), round(x.turn, 2)) for x in clips]
  return hashlib.sha256(repr(facts).encode()).hexdigest()
