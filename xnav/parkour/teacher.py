"""Stage 1: PPO on privileged inputs, while an estimator and a history encoder learn to stand in."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from flax import struct

from xnav import geometry
from xnav.parkour import networks, observation
from xnav.parkour.networks import ACTOR_PARTS, EncoderConfig, TeacherActor
from xnav.parkour.task import Parkour, Runner
from xnav.rl.learner import Learner, adam
from xnav.rl.ppo import Outcome, Ppo, PpoConfig, PpoState, shuffled_batches
from xnav.settings import setting
from xnav.types import Metrics, Tree

_HELPERS = ("estimator", "history")


@dataclasses.dataclass(frozen=True)
class AdaptationConfig:
  regulariser: float = setting(0.1, "Last weight of pulling the privileged code to the history's.")
  ramp_from: float = setting(0.13, "Share of the run at which that weight starts to rise.", high=1)
  ramp_over: float = setting(0.2, "Share of the run over which it rises.", low=1e-6, high=1)
  every: int = setting(
    10, "Every so many iterations act on the history's code, and train it.", low=1, traced=True
  )
  estimator_rate: float = setting(1e-3, "Learning rate of the estimator.")
  history_rate: float = setting(2e-3, "Learning rate of the history encoder.")


class TeacherState(struct.PyTreeNode):
  ppo: PpoState
  estimator: Learner
  history: Learner


@dataclasses.dataclass(frozen=True)
class _Informed:
  """The task as PPO sees it. Its updates read the very estimates that its rollouts did."""

  task: Parkour
  encoders: EncoderConfig
  helpers: Tree
  uses_history: jax.Array | bool

  action_size = 12

  @property
  def _critic_parts(self) -> tuple[str, ...]:
    return (*ACTOR_PARTS, "standing", *("history",) * self.encoders.critic_history)

  @property
  def mirrors(self) -> dict[str, np.ndarray]:
    parts, layouts = observation.mirrors(), {"actor": ACTOR_PARTS, "critic": self._critic_parts}
    return {"action": parts["action"]} | {
      role: scipy.linalg.block_diag(*(parts[name] for name in names))
      for role, names in layouts.items()
    }

  def reset(self, key: jax.Array, previous: Runner | None = None) -> Runner:
    return self.task.reset(key, previous)

  def step(self, key: jax.Array, runner: Runner, action: jax.Array) -> tuple[Runner, Outcome]:
    return self.task.step(key, runner, action)

  def observe(self, key: jax.Array, runner: Runner) -> dict[str, jax.Array]:
    parts = self.task.parts(runner) | {"standing": self.task.standing(runner)}
    estimated, code = jnp.zeros(9), jnp.zeros(networks.ADAPTATION_CODE)
    if self.helpers is not None:
      estimated, code = networks.adapt(self.helpers, runner.proprio, runner.history)
    return {
      "actor": jnp.concatenate([(parts | {"explicit": estimated})[name] for name in ACTOR_PARTS]),
      "critic": jnp.concatenate([parts[name] for name in self._critic_parts]),
      "history_code": code,
      "uses_history": jnp.asarray(self.uses_history),
      "hint": self.task.hint(runner),
      "hint_floor": jnp.zeros(1),
      **{name: parts[name] for name in ("proprio", "explicit", "privileged")},
      "history": runner.history,
    }


@dataclasses.dataclass(frozen=True)
class Teacher:
  config: PpoConfig
  adaptation: AdaptationConfig
  encoders: EncoderConfig
  task: Parkour

  def fresh_weights(self, key: jax.Array) -> Tree:
    ppo_key, helpers_key = jax.random.split(key)
    helpers = networks.fresh_helpers(self.encoders, helpers_key)
    return self._ppo(None, 0).fresh_weights(ppo_key) | helpers

  def init(self, data: None, key: jax.Array, weights: Tree) -> TeacherState:
    own = {name: x for name, x in weights.items() if name not in _HELPERS}
    helpers = (Learner.create(adam(0.0, 1.0, 1e-8), weights[name]) for name in _HELPERS)
    return TeacherState(self._ppo(weights, 0).init(None, key, own), *helpers)

  def weights(self, state: TeacherState) -> Tree:
    helpers = {name: getattr(state, name).weights for name in _HELPERS}
    return self._ppo(None, 0).weights(state.ppo) | helpers

  def update(self, data: None, key: jax.Array, state: TeacherState) -> tuple[TeacherState, Metrics]:
    (ppo_key, order_key), config = jax.random.split(key), self.config
    ppo = self._ppo(self.weights(state), state.ppo.iteration)
    learned, seen, metrics = ppo.iterate(ppo_key, state.ppo)
    actor, statistics = ppo.weights(learned)["actor"], learned.statistics["actor"]
    batches = shuffled_batches(order_key, len(seen["actor"]), config.epochs, config.minibatches)

    def estimate(layers: Tree, chosen: jax.Array) -> jax.Array:
      guess = networks.estimate(layers, statistics, seen["proprio"][chosen])
      return jnp.mean((guess - seen["explicit"][chosen]) ** 2)

    def recall(layers: Tree, chosen: jax.Array) -> jax.Array:
      known = networks.privileged_code(actor, statistics, seen["privileged"][chosen])
      guess = networks.history_code(layers, statistics, seen["history"][chosen])
      return geometry.safe_norm(guess - known).mean()

    rates = self.adaptation
    estimator, estimator_loss = _fit(
      state.estimator, rates.estimator_rate, estimate, batches[: config.minibatches]
    )
    history, history_loss = jax.lax.cond(
      ppo.environment.uses_history,  # type: ignore[attr-defined]
      lambda: _fit(state.history, rates.history_rate, recall, batches),
      lambda: (state.history, recall(state.history.weights, batches[0, :64])),
    )
    losses = {"estimator_loss": estimator_loss, "history_loss": history_loss}
    return TeacherState(learned, estimator, history), metrics | losses

  def _ppo(self, helpers: Tree, iteration: jax.Array | int) -> Ppo:
    rule, share = self.adaptation, iteration / max(self.config.steps, 1)
    pull = rule.regulariser * jnp.clip((share - rule.ramp_from) / rule.ramp_over, 0, 1)
    informed = _Informed(self.task, self.encoders, helpers, iteration % rule.every == 0)
    return Ppo(self.config, informed, TeacherActor(self.encoders, pull))


def _fit(
  learner: Learner, rate: float, loss: Tree, batches: jax.Array
) -> tuple[Learner, jax.Array]:
  def descend(learner: Learner, chosen: jax.Array) -> tuple[Learner, Metrics]:
    return learner.descend(adam(rate, 1.0, 1e-8), lambda w: (x := loss(w, chosen), {"loss": x}))

  learner, losses = jax.lax.scan(descend, learner, batches)
  return learner, losses["loss"].mean()


def act(
  weights: Tree, parts: dict[str, jax.Array], adapted: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
  """A trained teacher's action, given what `networks.adapt` gave, and its terrain code."""
  actor, statistics = weights["actor"], weights["statistics"]["actor"]
  terrain = networks.terrain_code(actor, statistics, parts["scan"])
  return networks.action(actor["trunk"], statistics, parts["proprio"], terrain, *adapted), terrain
