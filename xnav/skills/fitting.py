"""Supervised stages: a network is fitted to the clips, with no simulation."""

import dataclasses

import jax
import jax.numpy as jnp
import optax

from xnav.rl.learner import Learner, adam
from xnav.settings import setting
from xnav.types import Metrics, Tree

ROUND = 50  # Gradient steps in one of a stage's steps.


@dataclasses.dataclass(frozen=True)
class FittingConfig:
  steps: int = setting(200, f"Rounds of {ROUND} gradient steps.")
  batch: int = setting(128, "Frames in a batch.", low=2, divided=True)
  rate: float = setting(3e-3, "Highest learning rate.")
  last_rate: float = setting(1e-5, "Learning rate at the end.")


@dataclasses.dataclass(frozen=True)
class Fitting:
  """Weights hold the `layers` that learn, and `statistics` that stay."""

  config: FittingConfig

  def loss(self, data: Tree, key: jax.Array, weights: Tree, /) -> tuple[jax.Array, Metrics]:
    raise NotImplementedError

  def init(self, data: Tree, key: jax.Array, weights: Tree) -> Learner:
    return Learner.create(self._optimiser, weights)

  def weights(self, learner: Learner) -> Tree:
    return learner.weights

  def update(self, data: Tree, key: jax.Array, learner: Learner) -> tuple[Learner, Metrics]:
    def descend(learner: Learner, key: jax.Array) -> tuple[Learner, Metrics]:
      fixed = {"statistics": learner.weights["statistics"]}
      return learner.descend(self._optimiser, lambda x: self.loss(data, key, x | fixed))

    learner, metrics = jax.lax.scan(descend, learner, jax.random.split(key, ROUND))
    return learner, jax.tree.map(jnp.mean, metrics)

  @property
  def _optimiser(self) -> optax.GradientTransformation:
    config = self.config

    def rate(step: jax.Array) -> jax.Array:
      falling = (1 + jnp.cos(jnp.pi * step / (ROUND * max(config.steps, 1)))) / 2
      return config.last_rate + (config.rate - config.last_rate) * falling

    return adam(rate, 1.0, 1e-8)
