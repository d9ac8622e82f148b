"""A linear layer that multiplies in the precision of its kernel, and always sums in float32."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from numpy._core._multiarray_umath import __cpu_features__

from xnav.types import Tree

_LARGE = 2**17  # Values in a kernel. Below this, converting the input costs more than it saves.


class Linear(nn.Module):
  features: int

  @nn.compact
  def __call__(self, x: jax.Array) -> jax.Array:
    kernel = self.param("kernel", nn.initializers.lecun_normal(), (x.shape[-1], self.features))
    bias = self.param("bias", nn.initializers.zeros, (self.features,))
    if kernel.dtype != jnp.bfloat16:
      return x @ kernel + bias
    return jnp.matmul(x.astype(kernel.dtype), kernel, preferred_element_type=jnp.float32) + bias


def multiplies_bfloat16() -> bool:
  """A CPU without the instructions emulates them, at nearly twice the time of float32."""
  return jax.default_backend() != "cpu" or __cpu_features__.get("AVX512BF16", False)


def halved(weights: Tree) -> Tree:
  """With the large kernels in bfloat16, if that is faster. Norms, tables and heads stay float32."""
  if not multiplies_bfloat16():
    return weights

  def halve(path: Tree, x: jax.Array) -> jax.Array:
    return x.astype(jnp.bfloat16) if path[-1].key == "kernel" and x.size >= _LARGE else x

  return jax.tree.map_with_path(halve, weights)
