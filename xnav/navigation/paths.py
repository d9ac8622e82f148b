"""Paths of 24 body-frame waypoints, the actions that encode them, and X-NavDP's operators."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import scipy.interpolate

from xnav import geometry
from xnav.control import reference
from xnav.robots.bodies import Form

WAYPOINTS = 24
SPACING = 0.16  # m between an expert's waypoints.
_SCALE = 4.0
_NEAR_END = 0.03  # m.
_CONTROL_POINTS = 9


def to_action(path: jax.Array, heading_scale: float) -> jax.Array:
  """`[24, 3]` increments of x and y times 4, and of heading, within the sampler's range.

  The heading always comes from the path itself, so no operator can leave it inconsistent.
  """
  steps = reference.segments(path)
  return jnp.clip(jnp.column_stack([_SCALE * steps, heading_scale * reference.turns(steps)]), -1, 1)


def from_action(action: jax.Array) -> jax.Array:
  return geometry.running_sum(action[:, :2]) / _SCALE


def mirror(action: jax.Array) -> jax.Array:
  return action * jnp.array([1, -1, -1], action.dtype)


def resampled(path: jax.Array, spacing: jax.Array) -> jax.Array:
  """Waypoints so far apart along a path, and at its end once that is reached."""
  steps = reference.segments(path)
  return geometry.travel(steps, geometry.safe_norm(steps), spacing * jnp.arange(1, WAYPOINTS + 1))


def nearest(path: jax.Array, point: jax.Array) -> tuple[jax.Array, jax.Array]:
  """How far along a path is its nearest place to a point, and how far that is from the point."""
  steps = reference.segments(path)
  lengths = geometry.safe_norm(steps)
  begins, offsets = geometry.running_sum(lengths) - lengths, point - (path - steps)
  shares = jnp.clip(jnp.sum(offsets * steps, 1) / jnp.maximum(lengths**2, 1e-9), 0, 1)
  apart = geometry.safe_norm(offsets - shares[:, None] * steps)
  # The slight preference for the start settles a path that doubles back on itself.
  segment = jnp.argmin(apart + 0.02 * begins)
  return (begins + shares * lengths)[segment], apart[segment]


def remainder(path: jax.Array, pose: jax.Array, skip: jax.Array) -> jax.Array:
  """What is left of a path for a robot now at `pose`, in that pose's frame.

  It begins `skip` metres past the nearest point. At the path's end, nothing is left.
  """
  steps, (passed, _) = reference.segments(path), nearest(path, pose[:2])
  lengths = geometry.safe_norm(steps)
  rest = jnp.maximum(lengths.sum() - passed - skip, 0) * jnp.linspace(0, 1, WAYPOINTS)
  left = geometry.to_frame(pose, geometry.travel(steps, lengths, passed + skip + rest))
  return left * (lengths.sum() - passed > _NEAR_END)


def smooth(path: jax.Array) -> jax.Array:
  """Evenly spaced points on a cubic B-spline that holds closest to the start of the path."""
  even = resampled(path, reference.length(path) / WAYPOINTS)
  return jnp.matmul(jnp.asarray(_smoother(), path.dtype), even, precision="highest")


@functools.cache
def _smoother() -> np.ndarray:
  """The weighted least-squares fit, through the origin, as a matrix. Fixed knots make it linear."""
  knots = np.r_[[0] * 3, np.linspace(0, 1, _CONTROL_POINTS - 2), [1] * 3]
  along = np.linspace(0, 1, WAYPOINTS + 1)[1:]
  basis = scipy.interpolate.BSpline.design_matrix(along, knots, 3).toarray()[:, 1:]
  weights = np.r_[[50] * 4, [5] * 4, [1] * (WAYPOINTS - 8)]
  return basis @ np.linalg.pinv(weights[:, None] * basis) * weights


def reverse_cut(path: jax.Array) -> jax.Array:
  """Where a path backs up and then goes forwards, replaces the rest by a slow drift backwards."""
  steps = reference.segments(path)
  backing = (geometry.running_sum((steps[:, 0] >= 0).astype(path.dtype)) == 0)[:, None]
  net = jnp.sum(steps * backing, axis=0)
  mean_length = jnp.sum(geometry.safe_norm(steps * backing)) / jnp.maximum(backing.sum(), 1)
  drift = 0.1 * mean_length * net / jnp.maximum(geometry.safe_norm(net), 1e-6)
  return jnp.where(backing[0], geometry.running_sum(jnp.where(backing, steps, drift)), path)


def cap_reverse(key: jax.Array, path: jax.Array) -> jax.Array:
  """Shrinks a long path that starts backwards to a random length that may be reversed along."""
  length = reference.length(path)
  shorter = jax.random.uniform(key, minval=0.1, maxval=reference.LONGEST_REVERSE)
  too_long = (path[0, 0] < 0) & (length > reference.LONGEST_REVERSE)
  return path * jnp.where(too_long, shorter / jnp.maximum(length, 1e-6), 1.0)


def turn_limit(form: Form, path: jax.Array) -> jax.Array:
  """Pushes points out of the two circles that the robot cannot turn into at the path's speed."""
  radius = 0.85 * reference.published_speed(path, form.max_speed, form.max_turn) / form.max_turn
  for side in (1, -1):
    centre = jnp.array([0, side * radius])
    distance = jnp.maximum(geometry.safe_norm(path - centre), 1e-6)[:, None]
    path = centre + (path - centre) * jnp.maximum(radius / distance, 1.0)
  return path


def straight_path(end: jax.Array) -> jax.Array:
  """Evenly spaced waypoints towards a `[2]` point, no longer than an expert's path."""
  share = jnp.minimum(WAYPOINTS * SPACING / jnp.maximum(geometry.safe_norm(end), 1e-6), 1.0)
  return jnp.outer(jnp.arange(1, WAYPOINTS + 1) / WAYPOINTS, share * end)


def random_path(key: jax.Array) -> jax.Array:
  """A smooth path of random length, direction and bend that owes nothing to a network."""
  length_key, shape_key = jax.random.split(key)
  along = jnp.linspace(0, 1, WAYPOINTS)
  heading = jax.random.normal(shape_key, (3,)) @ jnp.stack([0.8 * along**0, along, along**2])
  spacing = SPACING * jax.random.uniform(length_key, minval=0.05)
  return geometry.running_sum(spacing * jnp.stack([jnp.cos(heading), jnp.sin(heading)], axis=1))
