"""NavDP's denoiser, its safety critic, and X-NavDP's Q network: three heads on one decoder."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from xnav.navigation.diffusion import STEPS
from xnav.navigation.embodiment import Conditioning
from xnav.navigation.encoder import GOAL_SLOTS
from xnav.navigation.eyes import EyesConfig
from xnav.navigation.paths import WAYPOINTS
from xnav.nets.activations import gelu
from xnav.nets.decoder import DecoderLayer, Memory, layer_norm
from xnav.settings import setting


@dataclasses.dataclass(frozen=True)
class NetworkConfig:
  encoder: str = setting(
    "geometric", "Remembered depth points, or RGB-D by ViTs.", choices=("geometric", "vit")
  )
  width: int = setting(128, "Width of every token.", low=16)
  layers: int = setting(2, "Decoder layers.", low=1)
  heads: int = setting(2, "Attention heads.", low=1)
  hidden: int = setting(256, "Width of the feed-forward blocks.", low=1)
  waypoints_per_token: int = setting(24, "Waypoints in one action token.", low=1, high=WAYPOINTS)
  scene_tokens: int = setting(1, "Tokens of scene memory.", low=1)
  channels: int = setting(32, "Channels for each sector in the encoder.", low=1)
  predicts: str = setting("action", "What the denoiser outputs.", choices=("action", "noise"))
  heading_scale: float = setting(1.0, "Factor on the heading increments of an action.")
  probes: bool = setting(True, "Critics also read what the robot would meet along a path.")
  shared_trunk: bool = setting(False, "The twin critics are two heads on one trunk.")
  embodiment: str = setting(
    "film",
    "How the body conditions the networks: FiLM and a token offset, a soft prompt, both or not.",
    choices=("film", "concat", "both", "none"),
  )
  body_code: str = setting(
    "vector", "The body as numbers, or as one of the paper's three.", choices=("vector", "table")
  )
  eyes: EyesConfig = EyesConfig()


class Context(NamedTuple):
  """Keys and values for each layer, shared by all candidates and steps of one state."""

  steps: list[Memory]  # A row for each diffusion step.
  tokens: list[Memory]  # The goal slots, then the scene, then any soft prompt.
  conditioning: Conditioning


class Trunk(nn.Module):
  """Embeds actions and runs the decoder over them. Memory is [step, goal x 3, scene]."""

  config: NetworkConfig

  def setup(self) -> None:
    config, table = self.config, nn.initializers.normal(0.1)
    tokens, slots = WAYPOINTS // config.waypoints_per_token, 1 + GOAL_SLOTS + config.scene_tokens
    self.embed = nn.Dense(config.width)
    self.action_position = self.param("action_position", table, (tokens, config.width))
    self.memory_position = self.param("memory_position", table, (slots, config.width))
    self.layers = [
      DecoderLayer(config.width, config.heads, config.hidden) for _ in range(config.layers)
    ]
    self.norm = layer_norm()

  def remember(self, goal: jax.Array, scene: jax.Array, conditioning: Conditioning) -> Context:
    half = self.config.width // 2
    phases = jnp.arange(STEPS)[:, None] * 10_000.0 ** (-jnp.arange(half) / (half - 1))
    steps = jnp.hstack([jnp.sin(phases), jnp.cos(phases)]) + self.memory_position[0]
    tokens = jnp.vstack([goal, scene]) + self.memory_position[1:]
    if conditioning.token is not None:
      tokens = jnp.vstack([tokens, conditioning.token])
    memories = ([layer.remember(x) for layer in self.layers] for x in (steps, tokens))
    return Context(next(memories), next(memories), conditioning)

  def __call__(
    self, memories: list[Memory], actions: jax.Array, conditioning: Conditioning, causal: bool
  ) -> jax.Array:
    """Features `[C, tokens, width]` of `[C, 24, 3]` actions."""
    x = self.embed(actions.reshape(len(actions), len(self.action_position), -1))
    x += self.action_position + conditioning.offset
    for layer, memory in zip(self.layers, memories, strict=True):
      x = layer(x, memory, causal)
    return (1 + conditioning.scale) * self.norm(x) + conditioning.shift


class Denoiser(nn.Module):
  config: NetworkConfig

  def setup(self) -> None:
    self.trunk = Trunk(self.config)
    small = nn.initializers.normal(0.01)
    self.action_head = nn.Dense(3 * self.config.waypoints_per_token, kernel_init=small)
    self.safety_head = nn.Dense(1, kernel_init=small)

  def remember(
    self, goal: jax.Array, scene: jax.Array, conditioning: Conditioning = Conditioning()
  ) -> Context:
    """Give zeros as `goal` for the no-goal branch."""
    return self.trunk.remember(goal, scene, conditioning)

  def __call__(self, context: Context, noisy: jax.Array, step: jax.Array) -> jax.Array:
    """The predicted noise or action, `[C, 24, 3]` like `noisy`, at one diffusion step."""
    memories = jax.tree.map(lambda steps, rest: jnp.vstack([steps[step], rest]), *context[:2])
    features = self.trunk(memories, noisy, context.conditioning, causal=True)
    return self.action_head(features).reshape(noisy.shape)

  def safety(
    self, context: Context, actions: jax.Array, offset: jax.Array | float = 0.0
  ) -> jax.Array:
    """The pre-trained critic's score `[C]`. It does not see the goal."""
    scene = jax.tree.map(lambda tokens: tokens[GOAL_SLOTS:], context.tokens)
    features = self.trunk(scene, actions, Conditioning(offset), causal=False)
    return self.safety_head(features.mean(1))[:, 0]


class QNetwork(nn.Module):
  config: NetworkConfig

  @nn.compact
  def __call__(
    self,
    goal: jax.Array,
    scene: jax.Array,
    conditioning: Conditioning,
    actions: jax.Array,
    probes: jax.Array | None,
  ) -> jax.Array:
    """Each head's values `[heads, C]` of `[C, 24, 3]` actions."""
    trunk, width = Trunk(self.config, name="trunk"), self.config.width
    offset = 0.0 if probes is None else nn.Dense(width)(nn.relu(nn.Dense(width)(probes)))[:, None]
    memories = trunk.remember(goal, scene, conditioning).tokens
    conditioning = conditioning._replace(offset=conditioning.offset + offset)
    features = trunk(memories, actions, conditioning, causal=False)
    pooled = gelu(nn.Dense(width)(features.reshape(len(actions), -1)))
    return nn.Dense(1 + self.config.shared_trunk, kernel_init=nn.initializers.normal(0.01))(
      pooled
    ).T
