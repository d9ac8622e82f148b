"""The actor and the critic: an encoder joined to a denoiser, or to twin Q networks."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from xnav.navigation import probes
from xnav.navigation.denoiser import Context, Denoiser, NetworkConfig, QNetwork
from xnav.navigation.embodiment import Conditioning
from xnav.navigation.encoder import Encoded, GeometricEncoder
from xnav.navigation.eyes import Tokens
from xnav.navigation.observation import Observation

Input = Observation | Tokens


def _encoder(config: NetworkConfig) -> Callable[[Any], Encoded]:
  if config.encoder == "geometric":
    return GeometricEncoder(config.width, config.scene_tokens, config.channels)
  return lambda tokens: Encoded(tokens.slots, tokens.scene.astype(jnp.float32), jnp.zeros(0))


class Actor(nn.Module):
  config: NetworkConfig

  def setup(self) -> None:
    self.encoder = _encoder(self.config)
    self.denoiser = Denoiser(self.config)
    self.probe_embed = nn.Dense(self.config.width)

  def contexts(
    self, observation: Input, conditioning: Conditioning = Conditioning()
  ) -> tuple[Context, Context]:
    """For the goal branch, and for the no-goal branch."""
    goal, scene, _ = self.encoder(observation)
    remember = self.denoiser.remember
    return remember(goal, scene, conditioning), remember(jnp.zeros_like(goal), scene)

  def denoise(self, context: Context, noisy: jax.Array, step: jax.Array) -> jax.Array:
    return self.denoiser(context, noisy, step)

  def safety(self, context: Context, observation: Input, actions: jax.Array) -> jax.Array:
    if not self.config.probes or isinstance(observation, Tokens):
      return self.denoiser.safety(context, actions)
    poses = jax.vmap(lambda action: probes.follow(observation.form, action))(actions)
    gaps = jax.vmap(lambda along: probes.clearances(observation, along))(poses)
    return self.denoiser.safety(context, actions, self.probe_embed(gaps)[:, None])

  def __call__(self, observation: Input, actions: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Uses every weight, for `init`."""
    context, _ = self.contexts(observation)
    return self.denoise(context, actions, jnp.int32(0)), self.safety(context, observation, actions)


class Critic(nn.Module):
  config: NetworkConfig

  def setup(self) -> None:
    self.encoder = _encoder(self.config)
    self.twins = [QNetwork(self.config) for _ in range(2 - self.config.shared_trunk)]

  def __call__(
    self, observation: Input, conditioning: Conditioning, actions: jax.Array
  ) -> jax.Array:
    """Both twins' values `[2, C]` of `[C, 24, 3]` actions."""
    goal, scene, sectors = self.encoder(observation)

    def probe(action: jax.Array) -> jax.Array:
      poses = probes.follow(observation.form, action)
      progress = probes.progress(observation.goal, poses)
      if isinstance(observation, Tokens):
        gaps = probes.clearances(observation.remembered, poses)
        return jnp.concatenate([gaps, progress, 2 * observation.remembered.motion])
      gaps = probes.clearances(observation, poses)
      return jnp.concatenate([gaps, progress, probes.outlook(sectors, poses)])

    read = jax.vmap(probe)(actions) if self.config.probes else None
    return jnp.vstack([twin(goal, scene, conditioning, actions, read) for twin in self.twins])
