"""DDPM with ten steps and the cosine schedule (Ho et al. 2020; Nichol and Dhariwal 2021)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

STEPS = 10
_COSINE = np.cos((np.arange(STEPS + 1) / STEPS + 0.008) / 1.008 * np.pi / 2) ** 2
BETA = np.minimum(1 - _COSINE[1:] / _COSINE[:-1], 0.999)
ALPHA_BAR = np.cumprod(1 - BETA)
_BEFORE = np.append(1.0, ALPHA_BAR[:-1])
_FROM_CLEAN = np.sqrt(_BEFORE) * BETA / (1 - ALPHA_BAR)
_FROM_NOISY = np.sqrt(1 - BETA) * (1 - _BEFORE) / (1 - ALPHA_BAR)
_SIGMA = np.sqrt(BETA * (1 - _BEFORE) / (1 - ALPHA_BAR))

Network = Callable[[jax.Array, jax.Array], jax.Array]  # Noisy actions and a step, to its output.


def loss(
  network: Network, predicts: str, clean: jax.Array, noise: jax.Array, step: jax.Array
) -> jax.Array:
  """Mean squared error `[C]` of the network on `[C, 24, 3]` actions noised to `step`."""
  signal, spread = _scales(step)
  target = noise if predicts == "noise" else clean
  return jnp.mean((network(signal * clean + spread * noise, step) - target) ** 2, axis=(1, 2))


def denoise(
  network: Network, predicts: str, key: jax.Array, noisy: jax.Array, first: int, last: int
) -> jax.Array:
  """Runs steps `first` down to `last`, both included."""

  def step_back(x: jax.Array, step: jax.Array) -> tuple[jax.Array, None]:
    clean = network(x, step)
    if predicts == "noise":
      signal, spread = _scales(step)
      clean = (x - spread * clean) / signal
    from_clean, from_noisy, sigma = jnp.array([_FROM_CLEAN, _FROM_NOISY, _SIGMA], x.dtype)[:, step]
    noise = jax.random.normal(jax.random.fold_in(key, step), x.shape, x.dtype)
    return from_clean * jnp.clip(clean, -1, 1) + from_noisy * x + sigma * noise, None

  return jax.lax.scan(step_back, noisy, jnp.arange(first, last - 1, -1))[0]


def _scales(step: jax.Array) -> tuple[jax.Array, jax.Array]:
  return jnp.asarray(np.sqrt(ALPHA_BAR))[step], jnp.asarray(np.sqrt(1 - ALPHA_BAR))[step]
