"""The humanoid's state apart from where it stands and faces, and what the networks make of it.

References and simulated bodies go through the same functions, so nothing but motion tells them
apart. A state is the pelvis's height, pitch, roll, velocity (turned by its yaw) and spin (in its
own frame), then the joints' angles, then their speeds. A pose is its x, y and yaw.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from xnav import geometry
from xnav.skills.humanoid import Humanoid

ROOT = 9
HARMONICS = np.array([1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 18, 22, 26, 32, 40], np.float32)


class Parts(NamedTuple):
  height: Any
  tilt: Any
  velocity: Any
  spin: Any
  angles: Any
  speeds: Any


def parts(state: Any) -> Parts:
  cuts = [1, 3, 6, ROOT, (state.shape[-1] + ROOT) // 2]
  return Parts(*geometry.namespace(state).split(state, cuts, axis=-1))


def state_size(humanoid: Humanoid) -> int:
  return ROOT + 2 * len(humanoid.joints)


def mirror(humanoid: Humanoid) -> np.ndarray:
  root = np.diag([1, 1, -1, 1, -1, 1, -1, 1, -1])
  return scipy.linalg.block_diag(root, humanoid.mirror, humanoid.mirror)


def angles(state: Any, yaw: Any) -> Any:
  """As `Humanoid.skeleton` takes them."""
  split = parts(state)
  return geometry.namespace(state).concatenate([yaw[..., None], split.tilt, split.angles], -1)


def turn_rate(state: Any) -> Any:
  """Of the yaw."""
  xp, split = geometry.namespace(state), parts(state)
  pitch, roll = split.tilt[..., 0], split.tilt[..., 1]
  turning = split.spin[..., 1] * xp.sin(roll) + split.spin[..., 2] * xp.cos(roll)
  return turning / xp.maximum(xp.cos(pitch), 0.3)


def from_physics(qpos: jax.Array, qvel: jax.Array) -> tuple[jax.Array, jax.Array]:
  """The state and the pose."""
  w, x, y, z = qpos[3:7]
  yaw = geometry.bearing(0.5 - y * y - z * z, x * y + w * z)
  roll = geometry.bearing(0.5 - x * x - y * y, y * z + w * x)
  pitch = jnp.arcsin(jnp.clip(2 * (w * y - x * z), -1, 1))
  velocity = geometry.rotate(qvel[:2], -yaw)
  state = jnp.hstack([qpos[2], pitch, roll, velocity, qvel[2:6], qpos[7:], qvel[6:]])
  return state, jnp.append(qpos[:2], yaw)


def to_physics(state: Any, pose: Any) -> tuple[Any, Any]:
  """`qpos` and `qvel`."""
  xp, split = geometry.namespace(state), parts(state)
  halves = xp.moveaxis(angles(state, pose[..., 2])[..., :3], -1, 0) / 2
  (cy, cp, cr), (sy, sp, sr) = xp.cos(halves), xp.sin(halves)
  w, x = cr * cp * cy + sr * sp * sy, sr * cp * cy - cr * sp * sy
  y, z = cr * sp * cy + sr * cp * sy, cr * cp * sy - sr * sp * cy
  ground_speed = geometry.rotate(split.velocity[..., :2], pose[..., 2])
  qpos = [pose[..., :2], split.height, xp.stack([w, x, y, z], -1), split.angles]
  qvel = [ground_speed, split.velocity[..., 2:], split.spin, split.speeds]
  return xp.concatenate(qpos, -1), xp.concatenate(qvel, -1)


def positions(humanoid: Humanoid, state: Any, pose: Any) -> Any:
  """`[..., 24, 3]` in the world."""
  root = geometry.namespace(state).concatenate([pose[..., :2], state[..., :1]], -1)
  return root[..., None, :] + humanoid.skeleton(angles(state, pose[..., 2])).positions


def frame(humanoid: Humanoid, state: jax.Array, phase: jax.Array) -> jax.Array:
  """What is observed at one instant: for the full humanoid, the paper's 359 numbers."""
  if humanoid.name == "light":
    return jnp.append(phase, state)
  split, pose = parts(state), angles(state, jnp.zeros(()))
  pitch, roll = split.tilt
  yaw_rate = turn_rate(state)
  pitch_rate = split.spin[1] * jnp.cos(roll) - split.spin[2] * jnp.sin(roll)
  rates = jnp.hstack(
    [yaw_rate, pitch_rate, split.spin[0] + yaw_rate * jnp.sin(pitch), split.speeds]
  )
  skeleton, moving = jax.jvp(humanoid.skeleton, (pose,), (rates,))
  spins = jnp.cross(skeleton.frames, moving.frames).sum(1) / 2
  bodies = skeleton.positions[1:], skeleton.frames[:, ::2], split.velocity + moving.positions, spins
  return jnp.hstack([phase, split.height, *(x.ravel() for x in bodies)])


def waves(phase: jax.Array, count: int) -> jax.Array:
  """Sines and cosines of the phase, from which a small network can tell one step from the next."""
  turns = jnp.pi * HARMONICS[:count] * phase[..., None]
  return jnp.concatenate([jnp.sin(turns), jnp.cos(turns)], axis=-1)
