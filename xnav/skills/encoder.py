"""The encoder, from a window of frames to a direction on the latent sphere, and stage 1."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from xnav import geometry
from xnav.nets import mlp
from xnav.settings import setting
from xnav.skills import observation
from xnav.skills.clips import Library, tolerances
from xnav.skills.fitting import Fitting, FittingConfig
from xnav.skills.humanoid import Humanoid
from xnav.skills.vmf import unit
from xnav.types import Metrics, Tree

_BLIND = 0.3  # Tolerances within which a state still counts as the clip's.
_SPOILINGS = 3  # Spoiled windows for each clean pair.


@dataclasses.dataclass(frozen=True)
class EncoderConfig:
  window: int = setting(2, "Frames that the encoder sees: 1, 2 or 5.", low=1, high=5)
  latent: int = setting(16, "Size of a latent.", low=3, high=128)
  width: int = setting(256, "Width of its hidden layers; the last is half as wide.", low=16)
  depth: int = setting(3, "Hidden layers.", low=1, high=8)
  harmonics: int = setting(16, "Sine and cosine pairs of the phase that networks see.", high=16)
  concentration: float = setting(10.0, "Kappa of its von Mises-Fisher density.", low=0.01)


@dataclasses.dataclass(frozen=True)
class GroundingConfig(FittingConfig):
  spoiled: bool = setting(True, "Also turn spoiled states away from their clip's direction.")


@dataclasses.dataclass(frozen=True)
class Encoder:
  config: EncoderConfig
  humanoid: Humanoid

  def fresh_weights(self, key: jax.Array, library: Library) -> Tree:
    config, owners = self.config, library.owners
    phases = library.phase(owners, np.arange(len(owners)) - library.first[owners])
    seen = jax.vmap(self.sight)(library.states, phases)
    hidden = [config.width] * (config.depth - 1) + [config.width // 2]
    return {
      "layers": mlp.init(key, [config.window * seen.shape[1], *hidden, config.latent], 1.0),
      "statistics": mlp.update_statistics(mlp.init_statistics(seen.shape[1]), seen, None),
    }

  def sight(self, state: jax.Array, phase: jax.Array) -> jax.Array:
    waves = observation.waves(phase, self.config.harmonics)
    return jnp.append(observation.frame(self.humanoid, state, phase), waves)

  def features(self, weights: Tree, states: jax.Array, phases: jax.Array) -> jax.Array:
    """The network's output for one window, or for the end of a longer one."""
    size = self.config.window
    seen = jax.vmap(self.sight)(states[-size:], phases[-size:])
    return mlp.forward(weights["layers"], mlp.normalised(weights["statistics"], seen).ravel())

  def encode(self, weights: Tree, states: jax.Array, phases: jax.Array) -> jax.Array:
    return unit(self.features(weights, states, phases))

  def embed(self, weights: Tree, library: Library) -> tuple[jax.Array, jax.Array]:
    """Each clip's direction `[clips, latent]`, and each frame's cosine with its own clip's."""
    owners = library.owners
    window = functools.partial(library.window, size=self.config.window)
    windows = jax.vmap(window)(owners, np.arange(len(owners)) - library.first[owners])
    each = jax.vmap(functools.partial(self.encode, weights))(*windows)
    directions = unit(jax.ops.segment_sum(each, owners, len(library.first)))
    return directions, jnp.sum(each * directions[owners], axis=1)


@dataclasses.dataclass(frozen=True)
class Grounding(Fitting):
  """InfoNCE gives each clip one direction.

  An encoder that has seen only references gives a stumble or a frozen pose full marks. So spoiled
  states are turned away from their clip, the further the more they are spoiled.
  """

  config: GroundingConfig
  encoder: Encoder

  def loss(self, library: Library, key: jax.Array, weights: Tree) -> tuple[jax.Array, Metrics]:
    config, count = self.config, len(library.first)
    size, encode = self.encoder.config.window, functools.partial(self.encoder.encode, weights)
    keys = jax.random.split(key, (3, config.batch))
    clips, frames = jax.vmap(library.draw)(keys[0])
    others = (jax.vmap(jax.random.uniform)(keys[1]) * library.frames[clips]).astype(jnp.int32)
    anchors, positives = (
      jax.vmap(lambda clip, at: encode(*library.window(clip, at, size)))(clips, x)
      for x in (frames, others)
    )
    logits = self.encoder.config.concentration * anchors @ positives.T
    rivals = (clips[:, None] != clips) | np.eye(config.batch, dtype=bool)
    contrast = jnp.mean(jax.nn.logsumexp(logits, 1, where=rivals) - jnp.diag(logits))
    metrics = {"contrast": contrast, "pair_cosine": jnp.sum(anchors * positives, 1).mean()}
    if not config.spoiled:
      return contrast, metrics
    centres = unit(jax.ops.segment_sum(jax.lax.stop_gradient(anchors + positives), clips, count))

    def misjudged(key: jax.Array, clip: jax.Array, frame: jax.Array) -> jax.Array:
      states, phases = library.window(clip, frame, size)
      spoiled = spoil(key, library, clip, frame, size)
      distance = geometry.safe_norm((spoiled - states)[-1] / tolerances(states.shape[1]))
      wanted = 2**0.5 * jnp.tanh(jnp.maximum(distance - _BLIND, 0) / 2)
      return (geometry.safe_norm(encode(spoiled, phases) - centres[clip]) - wanted) ** 2

    many = jax.random.split(keys[2, 0], _SPOILINGS * config.batch)
    error = jax.vmap(misjudged)(many, jnp.tile(clips, _SPOILINGS), jnp.tile(others, _SPOILINGS))
    spread = jnp.sum((anchors - positives) ** 2, axis=1).mean()
    return 0.1 * contrast + error.mean() + 2 * spread, metrics | {"misjudged": error.mean()}


def spoil(
  key: jax.Array, library: Library, clip: jax.Array, frame: jax.Array, size: int
) -> jax.Array:
  """A clip's window as a poor imitator might move: late, slow, like another clip, or just off."""
  draw_key, other_key, noise_key = jax.random.split(key, 3)
  u, states = jax.random.uniform(draw_key, (12,)), library.window(clip, frame, size)[0]
  noise = jax.random.normal(noise_key, (1 + states.shape[1],))
  late = library.window(clip, frame + jnp.round(6 * u[0] * noise[0]).astype(int), size)[0]
  other = library.window(*library.draw(other_key), size)[0]
  standing = np.eye(states.shape[1])[0] * states
  ways = late - states, u[2] * (other - states), u[2] * (standing - states)
  toward = jax.lax.select_n((3 * u[1]).astype(int), *ways)
  sizes = np.array([part.size for part in observation.parts(np.ones(states.shape[1]))])
  levels = jnp.repeat(1.5 * u[3:9] ** 2 / sizes**0.5, sizes)
  return states + u[9] * toward + u[10] ** 0.5 * levels * tolerances(sizes.sum()) * noise[1:]
