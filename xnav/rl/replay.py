"""A ring of the last steps of a batch of environments."""

import jax
import jax.numpy as jnp
from flax import struct

from xnav.types import Tree


class Replay(struct.PyTreeNode):
  rows: Tree  # Leaves are [length, environments, ...].
  added: jax.Array

  @classmethod
  def empty(cls, row: Tree, length: int) -> "Replay":
    """Room for `length` rows shaped like `row`, whose leaves are `[environments, ...]`."""
    return cls(jax.tree.map(lambda x: jnp.zeros((length, *x.shape), x.dtype), row), jnp.int32(0))

  @property
  def _shape(self) -> tuple[int, ...]:
    return jax.tree.leaves(self.rows)[0].shape[:2]

  def add(self, row: Tree) -> "Replay":
    slot = self.added % self._shape[0]
    return Replay(
      jax.tree.map(lambda rows, x: rows.at[slot].set(x), self.rows, row), self.added + 1
    )

  def sample(self, key: jax.Array, count: int, span: int = 1) -> list[Tree]:
    """`count` uniform draws of `span` successive steps of one environment, as `span` batches.

    At least `span` rows must have been added.
    """
    length, environments = self._shape
    row_key, environment_key = jax.random.split(key)
    oldest = jnp.maximum(self.added - length, 0)
    first = jax.random.randint(row_key, (count,), oldest, self.added - span + 1)
    environment = jax.random.randint(environment_key, (count,), 0, environments)

    def step(offset: int) -> Tree:
      return jax.tree.map(lambda rows: rows[(first + offset) % length, environment], self.rows)

    return [step(offset) for offset in range(span)]
