"""Rough ground: an endless floor of square blocks of random heights, with true vertical edges."""

import jax
import jax.numpy as jnp
import numpy as np

_PERIOD = 64
_HEIGHTS = np.random.default_rng(0).random((_PERIOD, _PERIOD)).astype(np.float32)
_AROUND = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
BLOCKS_PER_FOOT = len(_AROUND)


def height(side: float, relief: jax.Array, layout: jax.Array, points: jax.Array) -> jax.Array:
  """The ground's height under `[..., 2]` points. An integer `[2]` `layout` picks the pattern."""
  x, y = jnp.moveaxis((jnp.floor(points / side).astype(jnp.int32) + layout) % _PERIOD, -1, 0)
  return relief * jnp.asarray(_HEIGHTS)[x, y]


def nearest_blocks(side: float, relief: jax.Array, layout: jax.Array, feet: jax.Array) -> jax.Array:
  """Centres `[F * 4, 3]` of the cubes whose tops are the blocks round each of `[F, 2]` feet."""
  centres = ((jnp.floor(feet / side - 0.5)[:, None] + _AROUND + 0.5) * side).reshape(-1, 2)
  return jnp.column_stack([centres, height(side, relief, layout, centres) - side / 2])
