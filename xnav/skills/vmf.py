"""The von Mises-Fisher distribution on the unit sphere."""

import math
from typing import Any

import distrax
import jax
import jax.numpy as jnp
import numpy as np

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(128)


def unit(x: jax.Array) -> jax.Array:
  return x * jax.lax.rsqrt(jnp.sum(x * x, axis=-1, keepdims=True) + 1e-20)


class VonMisesFisher(distrax.Distribution):
  """The density is proportional to exp(concentration x mean_direction . x), and uniform at 0.

  Bessel functions overflow in float32, so the normaliser is a quadrature over the angle from the
  mean, and everything is written in terms of 1 - cosine, which keeps its digits near the mean.
  """

  def __init__(self, mean_direction: jax.Array, concentration: jax.Array | float) -> None:
    """`mean_direction` is `[..., d]`, of unit length, and broadcasts with `concentration`."""
    super().__init__()
    self.mean_direction = jnp.asarray(mean_direction)
    self.concentration = jnp.asarray(concentration, self.mean_direction.dtype)

  @property
  def event_shape(self) -> tuple[int]:
    return (self.mean_direction.shape[-1],)

  @property
  def batch_shape(self) -> tuple[int, ...]:
    return jnp.broadcast_shapes(self.mean_direction.shape[:-1], self.concentration.shape)

  def log_prob(self, value: jax.Array) -> jax.Array:
    return self._moments()[0] - self.concentration * _versine(value, self.mean_direction)

  def mean(self) -> jax.Array:
    return (1 - self._moments()[1])[..., None] * self.mean_direction

  def entropy(self) -> jax.Array:
    peak, spread = self._moments()
    return jnp.broadcast_to(self.concentration * spread - peak, self.batch_shape)

  def kl_divergence(self, other_dist: "VonMisesFisher", **unused: Any) -> jax.Array:
    (peak, spread), other_peak = self._moments(), other_dist._moments()[0]
    apart = (1 - spread) * _versine(self.mean_direction, other_dist.mean_direction)
    sharper = other_dist.concentration - self.concentration
    return peak - other_peak + sharper * spread + other_dist.concentration * apart

  def _moments(self) -> tuple[jax.Array, jax.Array]:
    """The log-density at the mean, and the expected 1 - cosine."""
    (size,), kappa = self.event_shape, self.concentration[..., None]
    widest = jnp.minimum(jnp.pi, 1.6 * (size**0.5 + 6) * jax.lax.rsqrt(kappa + 1e-6))
    half = jax.lax.stop_gradient(widest) / 2
    angle = half * (_NODES + 1)
    versine = 2 * jnp.sin(angle / 2) ** 2
    terms = (size - 2) * jnp.log(jnp.sin(angle)) - kappa * versine + jnp.log(half * _WEIGHTS)
    equator = math.log(2) + (size - 1) / 2 * math.log(math.pi) - math.lgamma((size - 1) / 2)
    return -equator - jax.nn.logsumexp(terms, -1), jnp.sum(jax.nn.softmax(terms) * versine, -1)

  def _sample_n(self, key: jax.Array, n: int) -> jax.Array:
    """Wood's rejection method (1994)."""
    (size,), shape, kappa = self.event_shape, (n, *self.batch_shape), self.concentration
    dtype, ring = kappa.dtype, size - 1
    b = ring / (2 * kappa + jnp.sqrt(4 * kappa**2 + ring**2))
    mode = 2 * b / (1 + b)

    def propose(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
      key, beta_key, test_key = jax.random.split(carry[0], 3)
      # One coordinate of a uniform direction has the beta distribution that is needed.
      beta = (1 + unit(jax.random.normal(beta_key, (*shape, size), dtype))[..., 0]) / 2
      t = 2 * b * beta / (1 - beta + b * beta)
      ratio = kappa * (mode - t) + ring * jnp.log((mode + t - mode * t) / (mode * (2 - mode)))
      accepted = ratio >= jnp.log(jax.random.uniform(test_key, shape, dtype))
      return key, jnp.where((carry[1] < 0) & (accepted | jnp.isnan(t)), t, carry[1])

    angle_key, side_key = jax.random.split(key)
    start = angle_key, jnp.full(shape, -1.0, dtype)
    versine = jax.lax.while_loop(lambda carry: (carry[1] < 0).any(), propose, start)[1][..., None]
    mean, side = self.mean_direction, jax.random.normal(side_key, (*shape, size), dtype)
    side = unit(side - jnp.sum(side * mean, -1, keepdims=True) * mean)
    return unit((1 - versine) * mean + jnp.sqrt(jnp.maximum(versine * (2 - versine), 0)) * side)


def _versine(a: jax.Array, b: jax.Array) -> jax.Array:
  """1 - cosine of unit vectors."""
  return jnp.sum((a - b) ** 2, axis=-1) / 2
