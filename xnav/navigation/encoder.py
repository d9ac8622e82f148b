"""The `geometric` encoder: circular convolutions over the sectors round the body."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange

from xnav import geometry
from xnav.navigation.observation import RINGS, SECTORS, Observation, centres

GOAL_SLOTS = 3


class Encoded(NamedTuple):
  goal: jax.Array  # [GOAL_SLOTS, width]
  scene: jax.Array  # [tokens, width]; knows nothing of the goal.
  sectors: jax.Array  # [SECTORS, channels]; knows the goal.


def describe_goal(x: jax.Array, y: jax.Array) -> list[jax.Array]:
  """Bounded features of a goal's offset: its direction, then its distance on two scales."""
  distance = jnp.sqrt(x * x + y * y + 1e-4)
  return [x / distance, y / distance, 2 * jnp.exp(-distance), jnp.minimum(distance, 15.0) / 6 - 1]


class GeometricEncoder(nn.Module):
  width: int
  scene_tokens: int
  channels: int

  @nn.compact
  def __call__(self, observation: Observation) -> Encoded:
    ranges = observation.ranges.astype(jnp.float32)
    ranges = rearrange(ranges, "band (sector bin) -> sector (band bin)", sector=SECTORS)
    grid = observation.grid.reshape(SECTORS, -1) / 128.0
    angles = centres(SECTORS)
    heading = jnp.stack([jnp.cos(angles), jnp.sin(angles)], axis=1)
    features = [2 * ranges / RINGS[-1] - 1, 1 / jnp.maximum(ranges, 0.25), grid, heading]
    sectors = nn.relu(nn.Dense(self.channels)(jnp.concatenate(features, axis=1)))
    sectors += nn.relu(self._convolve(sectors, 1))
    scene = self._tokens(sectors, 2 * observation.motion, self.scene_tokens, self.width)

    # The goal's offset along and across each sector, and how far it lies beyond what is in it.
    goal = observation.goal
    beyond = jnp.tanh(geometry.safe_norm(goal) - ranges.min(1))
    aims = jnp.stack([*describe_goal(*geometry.rotate(goal, -angles).T), beyond], axis=1)
    sectors += nn.Dense(self.channels)(aims)
    for spacing in (1, 3):
      sectors += nn.relu(self._convolve(sectors, spacing))
    summary = jnp.concatenate(
      [jnp.stack(describe_goal(*goal)), jnp.tanh(goal / 2), observation.motion]
    )
    return Encoded(self._tokens(sectors, 2 * summary, GOAL_SLOTS, 2 * self.width), scene, sectors)

  def _convolve(self, sectors: jax.Array, spacing: int) -> jax.Array:
    # A product with shifted copies: XLA's CPU convolution has a very slow gradient.
    window = [jnp.roll(sectors, shift, axis=0) for shift in (-spacing, 0, spacing)]
    return nn.Dense(self.channels)(jnp.concatenate(window, axis=1))

  def _tokens(self, sectors: jax.Array, extra: jax.Array, count: int, hidden: int) -> jax.Array:
    flat = nn.Dense(hidden // 16)(sectors).ravel()
    mixed = nn.relu(nn.Dense(hidden)(flat) + nn.Dense(hidden)(extra))
    return nn.Dense(count * self.width)(mixed).reshape(count, self.width)
