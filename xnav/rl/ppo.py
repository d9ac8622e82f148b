"""The project's one PPO (Schulman et al. 2017), with a privileged critic and an adaptive rate."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from xnav import geometry, replicas
from xnav.nets import mlp
from xnav.rl.learner import Learner, adam
from xnav.settings import setting
from xnav.types import InputError, Metrics, Tree

ROLES = ("actor", "critic")


@dataclasses.dataclass(frozen=True)
class PpoConfig:
  steps: int = setting(1000, "Iterations, each a rollout and its updates.")
  robots: int = setting(256, "Robots that learn side by side.", low=1, divided=True)
  horizon: int = setting(24, "Control steps in a rollout.", low=1)
  epochs: int = setting(4, "Passes over each rollout.", low=1)
  minibatches: int = setting(4, "Gradient steps in a pass.", low=1)
  width: int = setting(256, "Width of the first hidden layer; each next is half as wide.", low=16)
  depth: int = setting(2, "Hidden layers.", low=1, high=4)
  discount: float = setting(0.97, "Discount for each control step.", high=1)
  trace_decay: float = setting(0.92, "Lambda of the advantage estimate.", high=1)
  clip: float = setting(0.2, "How far the probability ratio may move.")
  entropy: float = setting(0.003, "Weight of the entropy bonus at the start; it falls to zero.")
  noise: float = setting(0.4, "Deviation of the actions' exploration noise at the start.", low=1e-3)
  rate: float = setting(3e-3, "Highest learning rate at the start; the ceiling falls to a 30th.")
  target_kl: float = setting(0.03, "Divergence that the rate adapts to; 0 holds the rate fixed.")
  hinted_steps: int = setting(
    130, "Iterations over which imitating the task's hint fades out.", traced=True
  )
  mirror: bool = setting(True, "Make the networks mirror-symmetric, if the robot is.")

  def check(self, name: str) -> None:
    if self.minibatches > self.robots * self.horizon:
      raise InputError(f"{name}.minibatches is more than the robots x horizon steps of a rollout")


class Outcome(NamedTuple):
  reward: jax.Array
  terminated: jax.Array
  truncated: jax.Array  # Only time ran out, so what would have followed still counts.
  metrics: Metrics


class Environment(Protocol):
  """One robot's task. Observations are dicts with a flat vector for each of the `ROLES`.

  They may also hold a "hint", a rough action to imitate at first, and "hint_floor", the weight
  that each of its entries keeps afterwards.
  """

  @property
  def action_size(self) -> int: ...

  @property
  def mirrors(self) -> dict[str, np.ndarray] | None: ...  # For the `ROLES`, and for "action".

  def reset(self, key: jax.Array, previous: Any = None) -> Any:
    """A new episode. All it takes from the `previous` one is the curriculum."""

  def observe(self, key: jax.Array, state: Any) -> dict[str, jax.Array]: ...

  def step(self, key: jax.Array, state: Any, action: jax.Array) -> tuple[Any, Outcome]: ...


class Actor(Protocol):
  """The network that gives the mean action."""

  def init(self, key: jax.Array, sizes: Sequence[int], /) -> Tree:
    """`sizes` are those of the observation, the hidden layers and the action."""

  def apply(self, actor: Tree, statistics: Tree, observation: Tree, /) -> tuple[jax.Array, Any]:
    """The mean, and a loss of the network's own."""

  def symmetrised(self, actor: Tree, mirrors: dict[str, np.ndarray], /) -> Tree: ...


@dataclasses.dataclass(frozen=True)
class PlainActor:
  def init(self, key: jax.Array, sizes: Sequence[int]) -> Tree:
    return mlp.init(key, sizes, 0.01)

  def apply(self, actor: Tree, statistics: Tree, observation: Tree) -> tuple[jax.Array, float]:
    return mlp.apply(actor, statistics, observation["actor"]), 0.0

  def symmetrised(self, actor: Tree, mirrors: dict[str, np.ndarray]) -> Tree:
    return mlp.symmetrised(actor, mirrors["actor"], mirrors["action"])


class PpoState(struct.PyTreeNode):
  learner: Learner
  statistics: Tree
  rate: jax.Array
  iteration: jax.Array
  robots: Any
  observation: dict[str, jax.Array]


class _Sample(NamedTuple):
  observation: dict[str, jax.Array]
  mean: jax.Array
  action: jax.Array
  advantage: jax.Array
  target: jax.Array


def act(weights: Tree, observation: jax.Array) -> jax.Array:
  """The mean action of a trained `PlainActor`."""
  return mlp.apply(weights["actor"], weights["statistics"]["actor"], observation)


def advantages(
  config: PpoConfig, outcome: Outcome, value: jax.Array, next_value: jax.Array
) -> jax.Array:
  """Generalised advantages over the first axis. `next_value` is that from before any reset."""
  errors = outcome.reward + config.discount * jnp.where(outcome.terminated, 0.0, next_value) - value
  carries = config.discount * config.trace_decay * ~(outcome.terminated | outcome.truncated)

  def back(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
    now = step[0] + step[1] * later
    return now, now

  return jax.lax.scan(back, jnp.zeros_like(errors[0]), (errors, carries), reverse=True)[1]


def standardised(advantage: jax.Array) -> jax.Array:
  centred = advantage - replicas.mean(advantage.mean())
  return centred / (jnp.sqrt(replicas.mean(jnp.mean(centred**2))) + 1e-8)


def clipped_surrogate(log_ratio: jax.Array, advantage: jax.Array, clip: float) -> jax.Array:
  ratio = jnp.exp(jnp.minimum(log_ratio, 10.0))
  return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage).mean()


@dataclasses.dataclass(frozen=True)
class Ppo:
  config: PpoConfig
  environment: Environment
  actor: Actor = PlainActor()

  def fresh_weights(self, key: jax.Array) -> Tree:
    config, environment = self.config, self.environment
    shapes = jax.eval_shape(lambda: environment.observe(key, environment.reset(key)))
    hidden = [config.width // 2**layer for layer in range(config.depth)]
    actor_key, critic_key = jax.random.split(key)
    return {
      "actor": self.actor.init(actor_key, [shapes["actor"].size, *hidden, environment.action_size]),
      "critic": mlp.init(critic_key, [shapes["critic"].size, *hidden, 1], 0.1),
      "log_noise": jnp.full(environment.action_size, jnp.log(config.noise), jnp.float32),
      "statistics": {role: mlp.init_statistics(shapes[role].size) for role in ROLES},
    }

  def init(self, data: None, key: jax.Array, weights: Tree) -> PpoState:
    reset_keys, observe_keys = jax.random.split(key, (2, self.config.robots))
    robots = jax.vmap(self.environment.reset)(reset_keys)
    trained = self._symmetrised({name: x for name, x in weights.items() if name != "statistics"})
    return PpoState(
      learner=Learner.create(_optimiser(0.0), trained),
      statistics=weights["statistics"],
      rate=jnp.float32(self.config.rate / jnp.where(self.config.target_kl > 0, 3, 1)),
      iteration=jnp.int32(0),
      robots=robots,
      observation=jax.vmap(self.environment.observe)(observe_keys, robots),
    )

  def weights(self, state: PpoState) -> Tree:
    return {**self._symmetrised(state.learner.weights), "statistics": state.statistics}

  def update(self, data: None, key: jax.Array, state: PpoState) -> tuple[PpoState, Metrics]:
    state, _, metrics = self.iterate(key, state)
    return state, metrics

  def iterate(self, key: jax.Array, state: PpoState) -> tuple[PpoState, Tree, Metrics]:
    """One rollout and its updates. Also returns the rollout's observations."""
    rollout_key, order_key = jax.random.split(key)
    state, samples, metrics = self._roll_out(rollout_key, state)
    state, losses = self._learn(order_key, state, samples)
    mirrors = self._mirrors or dict.fromkeys(ROLES)
    statistics = {
      role: mlp.update_statistics(state.statistics[role], samples.observation[role], mirrors[role])
      for role in ROLES
    }
    noise = jnp.mean(jnp.exp(state.learner.weights["log_noise"]))
    metrics |= losses | {"noise": noise, "rate": state.rate}
    state = state.replace(statistics=statistics, iteration=state.iteration + 1)
    return state, samples.observation, metrics

  @property
  def _mirrors(self) -> dict[str, np.ndarray] | None:
    return self.environment.mirrors if self.config.mirror else None

  def _symmetrised(self, weights: Tree) -> Tree:
    if (mirrors := self._mirrors) is None:
      return weights
    return {
      "actor": self.actor.symmetrised(weights["actor"], mirrors),
      "critic": mlp.symmetrised(weights["critic"], mirrors["critic"], np.eye(1)),
      "log_noise": (weights["log_noise"] + weights["log_noise"] @ abs(mirrors["action"])) / 2,
    }

  def _roll_out(self, key: jax.Array, state: PpoState) -> tuple[PpoState, _Sample, Metrics]:
    config, environment, weights = self.config, self.environment, self.weights(state)

    def step_one(key: jax.Array, robot: Any, observation: Tree) -> tuple[Tree, Tree]:
      noise_key, step_key, reset_key, observe_key = jax.random.split(key, 4)
      mean, _ = self.actor.apply(weights["actor"], state.statistics["actor"], observation)
      action = mean + jnp.exp(weights["log_noise"]) * jax.random.normal(noise_key, mean.shape)
      robot, outcome = environment.step(step_key, robot, action)
      last = environment.observe(observe_key, robot)["critic"]
      over = outcome.terminated | outcome.truncated
      robot = geometry.select(over, environment.reset(reset_key, robot), robot)
      return (robot, environment.observe(observe_key, robot)), (
        observation,
        mean,
        action,
        outcome,
        last,
      )

    def step(carry: Tree, keys: jax.Array) -> tuple[Tree, Tree]:
      return jax.vmap(step_one)(keys, *carry)

    keys = jax.random.split(key, (config.horizon, config.robots))
    (robots, latest), (observation, mean, action, outcome, last) = jax.lax.scan(
      step, (state.robots, state.observation), keys
    )
    value, next_value = (
      mlp.apply(weights["critic"], state.statistics["critic"], x)[..., 0]
      for x in (observation["critic"], last)
    )
    advantage = advantages(config, outcome, value, next_value)
    samples = _Sample(observation, mean, action, standardised(advantage), advantage + value)
    samples = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), samples)
    metrics = jax.tree.map(jnp.mean, {"reward": outcome.reward, **outcome.metrics})
    return state.replace(robots=robots, observation=latest), samples, metrics

  def _learn(self, key: jax.Array, state: PpoState, samples: _Sample) -> tuple[PpoState, Metrics]:
    config, old_log_noise = self.config, self.weights(state)["log_noise"]
    left, statistics = 1 - state.iteration / config.steps, state.statistics

    def loss(weights: Tree, batch: _Sample) -> tuple[jax.Array, Metrics]:
      weights = self._symmetrised(weights)
      mean, penalty = self.actor.apply(weights["actor"], statistics["actor"], batch.observation)
      value = mlp.apply(weights["critic"], statistics["critic"], batch.observation["critic"])
      log_noise = weights["log_noise"]
      old = _log_density(batch.action, batch.mean, old_log_noise)
      change = _log_density(batch.action, mean, log_noise) - old
      surrogate = clipped_surrogate(change, batch.advantage, config.clip)
      value_loss = jnp.mean((value[:, 0] - batch.target) ** 2)
      spread = (jnp.exp(2 * old_log_noise) + (mean - batch.mean) ** 2) * jnp.exp(-2 * log_noise)
      kl = jnp.sum(log_noise - old_log_noise + (spread - 1) / 2, axis=1).mean()
      total = surrogate + value_loss + penalty - config.entropy * left * log_noise.sum()
      if "hint" in batch.observation:
        fading = jnp.maximum(config.hinted_steps - state.iteration, 0) / (
          config.hinted_steps + 1e-6
        )
        heed = jnp.maximum(fading**2, batch.observation["hint_floor"])
        total += jnp.mean(heed * (mean - batch.observation["hint"]) ** 2) / config.noise**2
      return total, {"value_loss": value_loss, "kl": kl}

    def descend(learner: Learner, chosen: jax.Array) -> tuple[Learner, Metrics]:
      batch = jax.tree.map(lambda x: x[chosen], samples)
      return learner.descend(_optimiser(state.rate), lambda weights: loss(weights, batch))

    batches = shuffled_batches(key, len(samples.action), config.epochs, config.minibatches)
    learner, metrics = jax.lax.scan(descend, state.learner, batches)
    kl, target = replicas.mean(metrics["kl"][-1]), config.target_kl
    change = jnp.select([kl > 1.5 * target, kl < target / 1.5], [1 / 1.2, 1.2], 1.0)
    adapted = jnp.clip(state.rate * change, 1e-5, config.rate * jnp.maximum(left**2, 1 / 30))
    rate = jnp.where(target > 0, adapted, state.rate)
    return state.replace(learner=learner, rate=rate), {
      "value_loss": metrics["value_loss"].mean(),
      "kl": kl,
    }


def shuffled_batches(key: jax.Array, count: int, epochs: int, minibatches: int) -> jax.Array:
  """Indices `[epochs * minibatches, size]` into `count` samples."""
  orders = jax.vmap(lambda k: jax.random.permutation(k, count))(jax.random.split(key, epochs))
  return orders[:, : count - count % minibatches].reshape(epochs * minibatches, -1)


def _optimiser(rate: jax.Array | float) -> optax.GradientTransformation:
  return adam(rate, max_norm=1.0, epsilon=1e-8)


def _log_density(action: jax.Array, mean: jax.Array, log_noise: jax.Array) -> jax.Array:
  return -jnp.sum(0.5 * ((action - mean) * jnp.exp(-log_noise)) ** 2 + log_noise, axis=-1)
