"""GELU in plain terms. JAX 0.12's splits numbers by their bits, which is slow and not in ONNX."""

import math

import jax
import jax.numpy as jnp


@jax.custom_jvp
def _normal_share(x: jax.Array) -> jax.Array:
  return (1 + jax.lax.erf(x * 0.5**0.5)) / 2


_normal_share.defjvps(lambda change, _, x: change * jnp.exp(-x * x / 2) / math.sqrt(2 * math.pi))


def gelu(x: jax.Array) -> jax.Array:
  return x * _normal_share(x)
