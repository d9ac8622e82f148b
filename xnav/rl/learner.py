"""Weights with their optimiser, and a gradient step that non-finite numbers cannot pass."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from flax import struct

from xnav import geometry, replicas
from xnav.types import Metrics, Tree


class Learner(struct.PyTreeNode):
  weights: Tree
  optimiser_state: Tree

  @classmethod
  def create(cls, optimiser: optax.GradientTransformation, weights: Tree) -> "Learner":
    return cls(weights, optimiser.init(weights))

  def descend(
    self, optimiser: optax.GradientTransformation, loss: Callable[[Tree], tuple[jax.Array, Metrics]]
  ) -> tuple["Learner", Metrics]:
    gradient, metrics = jax.grad(loss, has_aux=True)(self.weights)
    gradient = replicas.mean(gradient)
    finite = jnp.isfinite(optax.tree.norm(gradient))
    gradient = geometry.select(finite, gradient, optax.tree.zeros_like(gradient))
    change, state = optimiser.update(gradient, self.optimiser_state, self.weights)
    return Learner(optax.apply_updates(self.weights, change), state), metrics


def adam(
  rate: optax.ScalarOrSchedule, max_norm: float, epsilon: float
) -> optax.GradientTransformation:
  return optax.chain(optax.clip_by_global_norm(max_norm), optax.adam(rate, eps=epsilon))
