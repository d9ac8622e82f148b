"""Gives a path its timing, which makes it a reference for the tracker.

A path is `[N, 2]` waypoints in the body frame, without the origin.
"""

import jax
import jax.numpy as jnp

from xnav import geometry

LONGEST_REVERSE = 1.5  # m. The camera faces forwards, so the robot turns round for longer paths.
_SHORT = 2e-3  # m. A segment much shorter than this has no direction to speak of.


def segments(path: jax.Array) -> jax.Array:
  return jnp.diff(path, axis=0, prepend=jnp.zeros_like(path[:1]))


def length(path: jax.Array) -> jax.Array:
  return geometry.safe_norm(segments(path)).sum()


def turns(steps: jax.Array, facing: jax.Array | float = 1.0) -> jax.Array:
  """The turn `[N]` before each of `[N, 2]` segments, from a heading along `facing` times x."""
  x, y = steps.T
  last_x, last_y = jnp.append(facing * 0.1, x[:-1]), jnp.append(0.0, y[:-1])
  return geometry.bearing(last_x * x + last_y * y + _SHORT**2, last_x * y - last_y * x)


def timed(path: jax.Array, times: jax.Array, max_speed: float, max_turn: float) -> jax.Array:
  """Poses `[Q, 3]` of a robot that follows the path as fast as both of its limits allow.

  It turns on the spot towards a path that starts off to one side, slows only in the bends, and
  backs along a short path that starts behind it.
  """
  steps = segments(path)
  lengths = geometry.safe_norm(steps)
  backing = (steps[0, 0] < -0.5 * lengths[0]) & (lengths.sum() <= LONGEST_REVERSE)
  turn = turns(steps, jnp.where(backing, -1.0, 1.0))
  # A small first turn is made while moving; the rest of it comes first, standing.
  rolling = jnp.clip(turn[0], -0.25, 0.25)
  spin, turn = turn[0] - rolling, turn.at[0].set(rolling)
  moves = jnp.vstack([jnp.array([0.0, 0.0, spin]), jnp.column_stack([steps, turn])])
  seconds = jnp.maximum(jnp.append(0.0, lengths) / max_speed, abs(moves[:, 2]) / max_turn)
  return geometry.travel(moves, seconds, times)


def published_speed(path: jax.Array, max_speed: float, max_turn: float) -> jax.Array:
  """X-NavDP's one speed for a whole path, set by its length and its sharpest early bend."""
  x, y = jnp.vstack([jnp.zeros(2), path]).T
  dx, dy = jnp.asarray(jnp.gradient(x)), jnp.asarray(jnp.gradient(y)).at[0].set(0.0)
  bend = abs(dx * jnp.asarray(jnp.gradient(dy)) - dy * jnp.asarray(jnp.gradient(dx)))
  curvature = bend / jnp.maximum((dx**2 + dy**2) ** 1.5, 1e-6)
  sharpest = (jnp.convolve(curvature, jnp.ones(3), mode="same") / 3)[:12].max()
  speed = jnp.minimum(max_speed * length(path) / 2.0, max_turn / jnp.maximum(sharpest, 1e-6))
  return jnp.clip(speed, 0.05, max_speed)


def constant(path: jax.Array, times: jax.Array, max_speed: float, max_turn: float) -> jax.Array:
  """Poses `[Q, 3]` along the path at `published_speed`. Headings are zero: give them no cost."""
  steps = segments(path)
  distances = times * published_speed(path, max_speed, max_turn)
  return jnp.pad(geometry.travel(steps, geometry.safe_norm(steps), distances), ((0, 0), (0, 1)))
