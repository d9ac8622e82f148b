"""The decoder: from a latent and a phase, the state that the clips suggest.

It is the policy's feed-forward term, so that reinforcement learning has only balance left to find.
No reward reads it.
"""

import dataclasses

import jax
import jax.numpy as jnp

from xnav.nets import mlp
from xnav.settings import setting
from xnav.skills import observation
from xnav.skills.clips import Library, tolerances
from xnav.skills.fitting import Fitting, FittingConfig
from xnav.skills.vmf import unit
from xnav.types import Metrics, Tree

_WAVES = len(observation.HARMONICS)
_SHARPNESS = 30.0  # Latents blend two clips only where their cosines differ by less than about 0.1.


@dataclasses.dataclass(frozen=True)
class DecodingConfig(FittingConfig):
  width: int = setting(256, "Width of the decoder's hidden layers.", low=16)


def decode(weights: Tree, latent: jax.Array, phase: jax.Array) -> tuple[jax.Array, jax.Array]:
  """The state, and the part of the latent that no clip explains.

  The latent is first drawn to the nearest clips, so that a small change in it moves no joint.
  """
  statistics, known = weights["statistics"], weights["statistics"]["directions"]
  direction = unit(jax.nn.softmax(_SHARPNESS * known @ latent) @ known)
  given = jnp.append(len(latent) ** 0.5 * direction, observation.waves(phase, _WAVES))
  change = mlp.forward(weights["layers"], given) / mlp.inverse_deviation(statistics)
  return statistics["mean"] + change, latent - jnp.sum(latent * direction) * direction


@dataclasses.dataclass(frozen=True)
class Decoding(Fitting):
  config: DecodingConfig

  def fresh_weights(self, key: jax.Array, library: Library, directions: jax.Array) -> Tree:
    size, hidden = library.states.shape[1], [self.config.width] * 3
    statistics = mlp.update_statistics(mlp.init_statistics(size), library.states, None)
    return {
      "layers": mlp.init(key, [directions.shape[1] + 2 * _WAVES, *hidden, size], 0.1),
      "statistics": statistics | {"directions": directions},
    }

  def loss(self, library: Library, key: jax.Array, weights: Tree) -> tuple[jax.Array, Metrics]:
    def squared_error(row: jax.Array, clip: jax.Array) -> jax.Array:
      latent, frame = weights["statistics"]["directions"][clip], row - library.first[clip]
      error = decode(weights, latent, library.phase(clip, frame))[0] - library.states[row]
      return jnp.sum((error / tolerances(len(error))) ** 2)

    rows = jax.random.randint(key, (self.config.batch,), 0, len(library.states))
    loss = jax.vmap(squared_error)(rows, library.owners[rows]).mean()
    return loss, {"decoding_error": jnp.sqrt(loss)}
