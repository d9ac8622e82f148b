"""Real-time chunking (Black et al. 2025): pulls new samples towards the rest of the last plan."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from xnav import geometry
from xnav.control import reference
from xnav.navigation import paths
from xnav.navigation.pilot import Mind

_STRONG, _WEAK = 0.5, 0.05  # Every fourth candidate is barely guided, so the route can change.


class Guide(NamedTuple):
  target: jax.Array  # [24, 3] as an action.
  weights: jax.Array  # [24, 3]
  stuck: jax.Array


def guide(mind: Mind, pose: jax.Array) -> Guide:
  """From the path being followed. A stuck robot gets no guidance, and nor does a first plan."""
  here = geometry.between(mind.origin, pose)
  spacing = reference.length(mind.path) / paths.WAYPOINTS
  rest = paths.remainder(mind.path, here, spacing)
  left = jnp.round(reference.length(rest) / jnp.maximum(spacing, 1e-3)).clip(0, paths.WAYPOINTS)
  target = paths.to_action(paths.resampled(rest, spacing), 0.0)
  return Guide(target, jnp.outer(weights(left) * ~mind.stuck, jnp.array([1, 1, 0])), mind.stuck)


def weights(left: jax.Array) -> jax.Array:
  """One over the first third of the `left` waypoints that remain, then falling to zero."""
  share = (left - jnp.arange(paths.WAYPOINTS)) / jnp.maximum(left - left // 3, 1)
  share = jnp.clip(share, 0, 1)
  return share * jnp.expm1(share) / (jnp.e - 1)


def strengths(count: int) -> jax.Array:
  return jnp.where(jnp.arange(count) % 4 == 3, _WEAK, _STRONG)
