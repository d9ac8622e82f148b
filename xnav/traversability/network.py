"""The two-headed MLP. It scores features, and what it cannot reconstruct it does not trust."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct

from xnav import geometry
from xnav.rl.learner import Learner
from xnav.settings import setting
from xnav.traversability.features import GRID, dense
from xnav.traversability.mission import UNKNOWN, Nodes
from xnav.types import Metrics, Tree

_LEAST_NODES = 5  # Labelled frames before learning starts.
_WARINESS = 0.125  # The power of the confidence that multiplies a score.
_LEAST_SPREAD = 0.01  # Of the error. On featureless ground it would vanish.
_FOLLOWING = 0.05  # Share by which the threshold follows a batch's.


@dataclasses.dataclass(frozen=True)
class LearningConfig:
  rate: float = setting(4e-4, "Adam's learning rate.")
  batch: int = setting(8, "Frames in a step.", low=1, high=1024)
  score_weight: float = setting(0.03, "Weight of the score's loss.")
  reconstruction_weight: float = setting(0.5, "Weight of the reconstruction's.")
  balanced: bool = setting(
    True,
    "Good, bad and unlabelled segments each have a mean loss, and only good ones are familiar.",
  )
  confidence: bool = setting(True, "Only unfamiliar unlabelled segments are taught to score 0.")
  tolerance: float = setting(3.0, "Deviations of error at which confidence is 0.6.", low=0.01)
  false_positives: float = setting(
    0.15, "Share of unfamiliar segments above the threshold.", high=1
  )
  least_threshold: float = setting(0.68, "The threshold goes no lower.", low=0.01, high=0.95)


class Network(nn.Module):
  width: int

  def setup(self) -> None:
    self.first, self.second = nn.Dense(256), nn.Dense(32)
    self.score, self.reconstruction = nn.Dense(1), nn.Dense(self.width)

  def __call__(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each feature's score, and the error of its reconstruction."""
    return self._heads(self.first(features), features)

  def over_cells(self, tokens: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The same for `dense(tokens)`. The first layer is linear, so it runs before the spreading."""
    return self._heads(dense(self.first(tokens)), dense(tokens))

  def _heads(self, first: jax.Array, features: jax.Array) -> tuple[jax.Array, jax.Array]:
    code = nn.relu(self.second(nn.relu(first)))
    error = jnp.mean((self.reconstruction(code) - features) ** 2, -1)
    return nn.sigmoid(self.score(code))[..., 0], error


class Model(struct.PyTreeNode):
  learner: Learner
  usual: jax.Array  # [2] the mean and deviation of the error on driven ground.
  threshold: jax.Array
  steps: jax.Array


def init(key: jax.Array, config: LearningConfig, width: int) -> Model:
  weights = Network(width).init(key, jnp.zeros(width))["params"]
  learner = Learner.create(optax.adam(config.rate), weights)
  return Model(learner, jnp.zeros(2), jnp.float32(0.5), jnp.int32(0))


def confidence(config: LearningConfig, usual: jax.Array, error: jax.Array) -> jax.Array:
  excess = jnp.maximum(error - usual[0], 0) / (config.tolerance * usual[1] + _LEAST_SPREAD)
  return jnp.exp(-(excess**2) / 2)


def predict(config: LearningConfig, model: Model, tokens: jax.Array) -> jax.Array:
  """The score and the confidence, `[2, GRID, GRID]`.

  Scores are stretched so that the threshold lies at a half, and sink for what is very unfamiliar.
  Before any learning they are all 0.
  """
  network, weights = Network(tokens.shape[-1]), {"params": model.learner.weights}
  score, error = network.apply(weights, tokens, method="over_cells")
  score = jnp.interp(score, jnp.array([0, model.threshold, 1]), jnp.array([0, 0.5, 1]))
  trust = confidence(config, model.usual, jnp.asarray(error))
  both = jnp.stack([score * trust ** (_WARINESS * config.confidence), trust])
  return both.reshape(2, GRID, GRID) * (model.steps > 0)


def learn(config: LearningConfig, model: Model, nodes: Nodes, key: jax.Array) -> Model:
  """One step, unless too few frames are labelled."""
  holds = jnp.stack([nodes.labelled, (nodes.targets < 0.5).any(1) & config.balanced])
  chances = jnp.sum(holds / holds.sum(1, keepdims=True).clip(1) * jnp.array([[2], [1]]), 0)
  chosen = jax.random.categorical(key, jnp.log(chances + 1e-30), shape=(config.batch,))
  features, sizes, targets = (x[chosen].reshape(-1, *x.shape[2:]) for x in nodes)
  driven, network = targets < UNKNOWN, Network(features.shape[-1])
  low, others = targets < 0.5, (sizes > 0) & ~driven
  familiar = driven & ~(low & config.balanced)
  groups = jnp.stack([driven & ~low, low, others])

  def loss(weights: Tree) -> tuple[jax.Array, Metrics]:
    score, error = network.apply({"params": weights}, features.astype(jnp.float32))
    held, count = jax.lax.stop_gradient(jnp.asarray(error)), familiar.sum().clip(1)
    mean = jnp.sum(familiar * held) / count
    usual = jnp.array([mean, jnp.sqrt(jnp.sum(familiar * (held - mean) ** 2) / count)])
    doubt = 1 - confidence(config, usual, held) * config.confidence
    sums = groups @ jnp.where(driven, (score - targets) ** 2, doubt * score**2)
    balanced = (sums / groups.sum(1).clip(1)).sum()
    total = config.score_weight * (balanced if config.balanced else sums.sum() / groups.sum())
    total += config.reconstruction_weight * jnp.sum(familiar * jnp.asarray(error)) / count
    bad = jnp.where((others & (doubt > 0.5)) | low, score, jnp.nan)
    return total, {"usual": usual, "level": jnp.nanquantile(bad, 1 - config.false_positives)}

  learner, found = model.learner.descend(optax.adam(config.rate), loss)
  level = jnp.clip(jnp.nan_to_num(found["level"]), config.least_threshold, 0.95)
  threshold = model.threshold + _FOLLOWING * (level - model.threshold)
  learned = Model(learner, found["usual"], threshold, model.steps + 1)
  return geometry.select(nodes.labelled.sum() > _LEAST_NODES, learned, model)
