"""Planar frames, polylines, and maths whose gradients stay finite.

A pose is `[3]`: x and y in metres, then yaw in radians, counter-clockwise.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def namespace(tree: Any) -> Any:
  """`jax.numpy` if any leaf is a JAX array, else NumPy, whose results are constants under `jit`."""
  return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(tree)) else np


def safe_norm(x: jax.Array) -> jax.Array:
  """Length over the last axis, with gradient zero at the origin."""
  squared = jnp.sum(x * x, axis=-1)
  nonzero = squared > 0
  return jnp.where(nonzero, jnp.sqrt(jnp.where(nonzero, squared, 1.0)), 0.0)


def bearing(x: jax.Array, y: jax.Array) -> jax.Array:
  """`arctan2(y, x)` within 2e-5 rad, and zero with finite gradient at the origin.

  XLA calls a scalar routine for `arctan2` on CPUs, whereas this polynomial (Abramowitz and
  Stegun 4.4.47) vectorises.
  """
  across, along = jnp.abs(y), jnp.abs(x)
  steep = across > along
  ratio = jnp.where(steep, along, across) / jnp.maximum(jnp.where(steep, across, along), 1e-9)
  square = ratio * ratio
  series = 0.1801410 + square * (-0.0851330 + square * 0.0208351)
  angle = ratio * (0.9998660 + square * (-0.3302995 + square * series))
  angle = jnp.where(steep, jnp.pi / 2 - angle, angle)
  angle = jnp.where(x < 0, jnp.pi - angle, angle)
  return jnp.where(y < 0, -angle, angle)


def wrap(angle: Any) -> Any:
  """The same angle in [-pi, pi)."""
  return (angle + jnp.pi) % (2 * jnp.pi) - jnp.pi


def rotate(points: Any, yaw: Any) -> Any:
  """Turns `[..., 2]` points about the origin. NumPy arrays stay NumPy, and keep their precision."""
  xp = points.__array_namespace__()
  cos, sin = xp.cos(yaw), xp.sin(yaw)
  x, y = points[..., 0], points[..., 1]
  return xp.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)


def from_frame(pose: Any, points: Any) -> Any:
  """Expresses `[..., 2]` points, given in the frame of `pose`, in the frame that holds `pose`."""
  return rotate(points, pose[..., 2]) + pose[..., :2]


def to_frame(pose: Any, points: Any) -> Any:
  """The inverse of `from_frame`."""
  return rotate(points - pose[..., :2], -pose[..., 2])


def compose(pose: Any, move: Any) -> Any:
  """The pose reached by a `[..., 3]` move given in the frame of `pose`."""
  xp = namespace((pose, move))
  return xp.concatenate([from_frame(pose, move[..., :2]), pose[..., 2:] + move[..., 2:]], axis=-1)


def between(pose: Any, later: Any) -> Any:
  """The inverse of `compose`: the move that leads from one pose to another."""
  xp = namespace((pose, later))
  turn = wrap(later[..., 2:] - pose[..., 2:])
  return xp.concatenate([to_frame(pose, later[..., :2]), turn], axis=-1)


def rotation(roll: Any, pitch: Any, yaw: Any) -> Any:
  """The `[3, 3]` matrix that rolls about x, then pitches about y, then yaws about z."""
  xp = namespace((roll, pitch, yaw))
  (cr, sr), (cp, sp), (cy, sy) = ((xp.cos(a), xp.sin(a)) for a in (roll, pitch, yaw))
  return xp.array(
    [
      [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
      [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
      [-sp, cp * sr, cp * cr],
    ]
  )


def angles(matrix: Any) -> tuple[Any, Any, Any]:
  """The roll, pitch and yaw of a `rotation`."""
  xp = namespace(matrix)
  pitch = -xp.arcsin(xp.clip(matrix[2, 0], -1, 1))
  return xp.arctan2(matrix[2, 1], matrix[2, 2]), pitch, xp.arctan2(matrix[1, 0], matrix[0, 0])


def running_sum(values: jax.Array) -> jax.Array:
  """`cumsum` along a short first axis, as a product that is much faster under `vmap`."""
  return jnp.matmul(jnp.tri(len(values), dtype=values.dtype), values, precision="highest")


def travel(steps: jax.Array, spans: jax.Array, at: jax.Array) -> jax.Array:
  """Positions `[Q, D]` on a polyline from the origin, held at its end.

  Args:
    steps: `[N, D]` displacement of each segment.
    spans: `[N]` how much of the parameter (time or length) each segment takes.
    at: `[Q]` parameter values.
  """
  begins = running_sum(spans) - spans
  share = jnp.clip((at[:, None] - begins) / jnp.maximum(spans, 1e-6), 0.0, 1.0)
  return jnp.matmul(share, steps, precision="highest")


def select(condition: jax.Array, if_true: Any, if_false: Any) -> Any:
  """`where` over two pytrees, for a scalar condition."""
  return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
