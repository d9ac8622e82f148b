"""The published observation, by named parts, and its mirror image."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from xnav.parkour.rig import RIG

PROPRIO = {
  "gyro": 3, "tilt": 2, "unused": 1, "bearings": 2, "clock": 2, "command": 1, "mode": 2,
  "position": 12, "speed": 12, "action": 12, "contact": 4,
}  # fmt: skip
FRAMES = 10
SCAN = np.stack(np.meshgrid(np.arange(-3, 9), np.arange(-5, 6), indexing="ij"), -1) * 0.15
PARTS = {"proprio": 53, "scan": 132, "explicit": 9, "privileged": 29, "history": 53 * FRAMES}
BEARINGS = slice(6, 8)  # In `proprio`.
REFRESH = 5  # Control steps between scans, bearings and depth images.


def with_bearings(proprio: jax.Array, bearings: jax.Array | float) -> jax.Array:
  before, after = proprio[..., : BEARINGS.start], proprio[..., BEARINGS.stop :]
  return jnp.concatenate([before, bearings * jnp.ones((*proprio.shape[:-1], 2)), after], axis=-1)


def remember(history: jax.Array, proprio: jax.Array) -> jax.Array:
  """`[FRAMES, 53]`, oldest first, after one more frame."""
  return jnp.vstack([history[1:], with_bearings(proprio, 0.0)])


@functools.cache
def mirrors() -> dict[str, np.ndarray]:
  assert RIG.mirrors is not None
  (joints, feet), vector = RIG.mirrors, np.diag([1, -1, 1])
  proprio = {
    "gyro": -vector,
    "tilt": np.diag([-1, 1]),
    "contact": feet,
    **dict.fromkeys(("bearings", "clock"), -np.eye(2)),
    **dict.fromkeys(("position", "speed", "action"), joints),
  }
  join = scipy.linalg.block_diag
  proprio_mirror = join(*(proprio.get(name, np.eye(size)) for name, size in PROPRIO.items()))
  return {
    "proprio": proprio_mirror,
    "scan": np.kron(np.eye(SCAN.shape[0]), np.eye(SCAN.shape[1])[::-1]),
    "explicit": join(vector, np.eye(6)),
    "privileged": join(1, vector, 1, abs(joints), abs(joints)),
    "history": np.kron(np.eye(FRAMES), proprio_mirror),
    "standing": join(np.eye(4), feet),
    "action": joints,
  }
