"""Stops XLA from computing a value anew inside each loop that reads it."""

import jax
import jax.numpy as jnp

from xnav.types import Tree


def computed_once(tree: Tree) -> Tree:
  """The same floats, as arrays of their own."""
  # JAX 0.10 drops barriers before it fuses for a CPU, but it never repeats a division.
  one = jax.lax.optimization_barrier(jnp.float32(1))
  return jax.lax.optimization_barrier(jax.tree.map(lambda x: x / one, tree))
