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
_KEPT = np.sqrt((1 - _BEFORE) / (1 - ALPHA_BAR))
_DDPM = np.array([_FROM_CLEAN, _FROM_NOISY, _SIGMA])
_DDIM = np.array([np.sqrt(_BEFORE) - _KEPT * np.sqrt(ALPHA_BAR), _KEPT, 0 * _SIGMA])

Pull = Callable[[jax.Array], jax.Array]  # From predicted clean actions to a push on them.
Network = Callable[[jax.Array, jax.Array], jax.Array]  # Noisy actions and a step, to its output.


def loss(
  network: Network, predicts: str, clean: jax.Array, noise: jax.Array, step: jax.Array
) -> jax.Array:
  """Mean squared error `[C]` of the network on `[C, 24, 3]` actions noised to `step`."""
  signal, spread = _scales(step)
  target = noise if predicts == "noise" else clean
  return jnp.mean((network(signal * clean + spread * noise, step) - target) ** 2, axis=(1, 2))


def clean_estimate(network: Network, predicts: str, noisy: jax.Array, step: jax.Array) -> jax.Array:
  clean = network(noisy, step)
  if predicts == "noise":
    signal, spread = _scales(step)
    clean = (noisy - spread * clean) / signal
  return jnp.clip(clean, -1, 1)


def posterior(
  clean: jax.Array, noisy: jax.Array, step: jax.Array, ddim: bool = False
) -> tuple[jax.Array, jax.Array]:
  """The mean and deviation of the next, less noisy, sample. DDIM (Song et al. 2021) adds none."""
  from_clean, from_noisy, sigma = jnp.array(_DDIM if ddim else _DDPM, noisy.dtype)[:, step]
  return from_clean * clean + from_noisy * noisy, sigma


def denoise(
  network: Network,
  predicts: str,
  noise: jax.Array,
  noisy: jax.Array,
  first: int,
  last: int,
  pull: Pull | None = None,
  ddim: bool = False,
) -> jax.Array:
  """Runs steps `first` down to `last`, both included, with a row of `noise` for each step.

  A `pull` acts through the network.
  """

  def step_back(x: jax.Array, step: jax.Array) -> tuple[jax.Array, None]:
    clean, pull_back = jax.vjp(lambda x: clean_estimate(network, predicts, x, step), x)
    mean, sigma = posterior(clean, x, step, ddim)
    if pull is not None:
      mean += _scales(step)[0] * pull_back(pull(clean))[0]
    return mean + sigma * noise[step], None

  return jax.lax.scan(step_back, noisy, jnp.arange(first, last - 1, -1))[0]


def _scales(step: jax.Array) -> tuple[jax.Array, jax.Array]:
  return jnp.asarray(np.sqrt(ALPHA_BAR))[step], jnp.asarray(np.sqrt(1 - ALPHA_BAR))[step]
