"""Group Q-score reweighted matching: which candidates the denoiser imitates, and how strongly."""

import dataclasses

import jax
import jax.numpy as jnp

from xnav.settings import setting

TARGET_ENTROPY = -48.0


@dataclasses.dataclass(frozen=True)
class GqrmConfig:
  normaliser: str = setting(
    "released",
    "Values are centred and scaled by state (paper), centred by state and scaled by the batch "
    "(released), or both by the batch.",
    choices=("paper", "released", "batch"),
  )
  gain: float = setting(2.0, "Factor on the normalised values.")
  clip: float = setting(3.0, "Largest size of a normalised value.")
  top_k: int = setting(3, "Candidates of each state that are imitated.", low=1)
  temperature: float = setting(1.0, "Starting temperature of the weights.", low=1e-2)
  temperature_rate: float = setting(2e-3, "Adam's learning rate for the log temperature.")
  temperature_every: int = setting(
    100, "Updates between steps of the temperature.", low=1, traced=True
  )


def reweight(
  config: GqrmConfig, values: jax.Array, temperature: jax.Array
) -> tuple[jax.Array, jax.Array]:
  """From `[states, candidates]` values, the best candidates and their weights, `[states, k]`."""
  batch_deviation = jnp.std(values, ddof=1)

  def reweight_group(group: jax.Array) -> tuple[jax.Array, jax.Array]:
    deviation = jnp.std(group) if config.normaliser == "paper" else batch_deviation
    best, kept = jax.lax.top_k(group, config.top_k)
    centre = values.mean() if config.normaliser == "batch" else group.mean()
    advantage = config.gain * (best - centre) / (deviation + 1e-6)
    weight = jnp.exp(jnp.clip(advantage, -config.clip, config.clip) / temperature)
    return kept, jnp.where(
      advantage > 0, weight, 0.0
    ) if config.normaliser == "released" else weight

  return jax.vmap(reweight_group)(values)


def temperature_loss(log_temperature: jax.Array) -> jax.Array:
  """The published objective. It uses no data, and anneals the temperature towards 0.327."""
  entropy = 12 * jnp.log(2 * jnp.pi * jnp.e * (0.1 * jnp.exp(log_temperature)) ** 2)
  return log_temperature * jax.lax.stop_gradient(entropy - TARGET_ENTROPY)
