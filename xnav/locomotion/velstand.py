"""Velstand: one network that walks, stands and gets up, by PPO and cloning from two teachers."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from xnav import geometry
from xnav.locomotion import evaluation, getup, getup_trials, recover
from xnav.locomotion.walk import Walk
from xnav.rl.learner import Learner, adam
from xnav.rl.ppo import Ppo, PpoConfig, PpoState, act, shuffled_batches
from xnav.settings import compiled_in, setting
from xnav.types import Metrics, Tree

_CHECKED_SPEEDS = np.array([-0.4, -0.2, 0, 0.1, 0.15, 0.2, 0.3, 0.4], np.float32)
_DEAD_ZONE = 0.04, 0.18  # m/s. Under a faster command the walker sets off by itself.
_STALL_WEIGHT = 4.0  # Stalls are brief, so unweighted they would count for too little.
_SLACK = 0.15  # Share by which a checkpoint may miss one of those speeds at no cost.


@dataclasses.dataclass(frozen=True)
class CloningConfig:
  rate: float = setting(1e-3, "Adam's learning rate for cloning at the start; it falls to a 20th.")
  epochs: int = setting(3, "Passes over each rollout.", low=1)
  dead_zone_fix: bool = setting(
    True, "Give the walking teacher the command that makes it reach ours, and a first step."
  )
  check_every: int = setting(
    40, "Iterations between evaluations of the checkpoint.", low=1, traced=True
  )
  check_trials: int = setting(20, "Get-up trials of each kind in one of those.", low=1)


class Teachers(NamedTuple):
  walker: Tree
  getter: Tree
  commanded: jax.Array  # Forward speeds given to the walker, and
  achieved: jax.Array  # those it then reaches; both rise.


def measure_teachers(walk: Walk, walker: Tree, getter: Tree, seed: int) -> Teachers:
  commanded = np.unique(np.append(np.linspace(*walk.rig.robot.forward_range, 17).round(4), 0))
  twists = np.outer(np.repeat(commanded, 4), [1, 0, 0]).astype(np.float32)
  episodes = evaluation.run(walk, 0, 0, 6.0, walker, jax.random.key(seed), twists)[0]
  achieved = np.asarray(episodes.achieved)[:, 0].reshape(-1, 4).mean(1) * (commanded != 0)
  # Each side of zero is made to rise away from it, so that the table can be inverted.
  forwards = np.maximum.accumulate(achieved * (commanded > 0))
  backwards = np.minimum.accumulate((achieved * (commanded < 0))[::-1])[::-1]
  return Teachers(walker, getter, *jnp.array([commanded, forwards + backwards + 1e-3 * commanded]))


class VelstandState(struct.PyTreeNode):
  ppo: PpoState
  cloning: Tree  # The state of its own optimiser.
  best: Tree
  best_shortfall: jax.Array


@dataclasses.dataclass(frozen=True)
class Velstand:
  cloning: CloningConfig
  ppo: Ppo
  walk: Walk = compiled_in()  # For checking checkpoints; a fall ends its episodes.

  @property
  def config(self) -> PpoConfig:
    return self.ppo.config

  def init(self, teachers: Teachers, key: jax.Array, weights: Tree) -> VelstandState:
    """`weights` are the walker's. Its statistics are made young again, to take in lying down."""
    youth = jnp.full(1, 10.0 * self.config.robots * self.config.horizon)
    statistics = {role: {**held, "count": youth} for role, held in weights["statistics"].items()}
    # The walker's noise would shake the robot into walking, and hide a dead zone from training.
    quiet = jnp.full_like(weights["log_noise"], jnp.log(self.config.noise))
    state = self.ppo.init(None, key, {**weights, "statistics": statistics, "log_noise": quiet})
    cloning = self._optimiser.init(weights["actor"])
    return VelstandState(state, cloning, self.ppo.weights(state), jnp.float32(1e6))

  def update(
    self, teachers: Teachers, key: jax.Array, state: VelstandState
  ) -> tuple[VelstandState, Metrics]:
    ppo_key, clone_key = jax.random.split(key)
    learned, observations, metrics = self.ppo.iterate(ppo_key, state.ppo)
    state, losses = self._clone(teachers, clone_key, state.replace(ppo=learned), observations)
    due = (learned.iteration % self.cloning.check_every == 0) | (
      learned.iteration == self.config.steps
    )
    latest = self.ppo.weights(state.ppo)
    shortfall = jax.lax.cond(due, self._shortfall, lambda _: jnp.float32(jnp.inf), latest)
    best, least = geometry.select(
      shortfall <= state.best_shortfall, (latest, shortfall), (state.best, state.best_shortfall)
    )
    return state.replace(best=best, best_shortfall=least), metrics | losses | {
      "best_shortfall": jnp.minimum(least, 1)
    }

  def weights(self, state: VelstandState) -> Tree:
    return state.best

  def lessons(self, teachers: Teachers, observations: Tree) -> tuple[jax.Array, jax.Array]:
    """The action that a teacher would take in each state, and its weight: 0 between the gates."""
    place, seen, known = self.walk.place, observations["actor"], observations["critic"]
    posture = -known[:, place("gravity")][:, 2], known[:, place("trunk_height")][:, 0]
    up = recover.is_up(*posture)
    walking, stalled = act(teachers.walker, seen), jnp.zeros_like(up)
    if self.cloning.dead_zone_fix:
      gait, twist = self.walk.rig.robot.gait, seen[:, place("twist")]
      still = known[:, place("spells")].min(1) > 0.5 / gait.frequency
      pace = geometry.safe_norm(twist)
      stalled = up & still & (pace > _DEAD_ZONE[0]) & (pace < _DEAD_ZONE[1])
      walking = self._walk_on(teachers, seen, stalled)
    rising = act(teachers.getter, getup.blinkered(self.walk, seen))
    rising = jnp.clip(rising, -getup.LARGEST_ACTION, getup.LARGEST_ACTION)
    weight = (up | recover.is_down(*posture)) * jnp.where(stalled, _STALL_WEIGHT, 1.0)
    return jnp.where(up[:, None], walking, rising), weight

  def _walk_on(self, teachers: Teachers, seen: jax.Array, stalled: jax.Array) -> jax.Array:
    """The walker's actions under the commands that make it reach ours.

    A slow command keeps a symmetric walker walking, but gives it no reason to start. So one that
    has stalled is told to hurry, and lifts a foot.
    """
    rig, slot = self.walk.rig, self.walk.place("twist").start
    wanted = seen[:, slot]
    forward = jnp.interp(wanted, teachers.achieved, teachers.commanded) * (wanted != 0)
    forward = jnp.where(stalled, jnp.clip(3 * wanted, -0.3, 0.3), forward)
    lift = rig.inverse_jacobian[:, 2] * rig.robot.gait.swing_height / rig.robot.action_scale
    return act(teachers.walker, seen.at[:, slot].set(forward)) + stalled[:, None] * lift

  @property
  def _optimiser(self) -> optax.GradientTransformation:
    count = self.config.steps * self.cloning.epochs * self.config.minibatches
    return adam(optax.linear_schedule(self.cloning.rate, self.cloning.rate / 20, count), 1.0, 1e-8)

  def _clone(
    self, teachers: Teachers, key: jax.Array, state: VelstandState, observations: Tree
  ) -> tuple[VelstandState, Metrics]:
    targets, weight = self.lessons(teachers, observations)
    held = state.ppo.learner

    def descend(learner: Learner, chosen: jax.Array) -> tuple[Learner, Metrics]:
      def loss(actor: Tree) -> tuple[jax.Array, Metrics]:
        weights = self.ppo.weights(
          state.ppo.replace(learner=held.replace(weights={**held.weights, "actor": actor}))
        )
        error = act(weights, observations["actor"][chosen]) - targets[chosen]
        mean = jnp.mean(weight[chosen, None] * error**2)
        return mean, {"cloning_loss": mean}

      return learner.descend(self._optimiser, loss)

    batches = shuffled_batches(key, len(targets), self.cloning.epochs, self.config.minibatches)
    learner, losses = jax.lax.scan(descend, Learner(held.weights["actor"], state.cloning), batches)
    held = held.replace(weights={**held.weights, "actor": learner.weights})
    state = state.replace(ppo=state.ppo.replace(learner=held), cloning=learner.optimiser_state)
    return state, jax.tree.map(jnp.mean, losses)

  def _shortfall(self, weights: Tree) -> jax.Array:
    """How far a checkpoint is from doing everything, on trials that no evaluation uses."""
    trials = getup_trials.run(self.walk, weights, self.cloning.check_trials, (1, 0))
    twists = np.outer(np.repeat(_CHECKED_SPEEDS, 6), [1, 0, 0]).astype(np.float32)
    others = jax.vmap(self.walk.draw_twist)(jax.random.split(jax.random.key(0), len(twists)))
    walks = evaluation.run(
      self.walk, len(others), 0, 8.0, weights, jax.random.key(0), jnp.vstack([others, twists])
    )[0]
    straight = walks.achieved[len(others) :]
    missed = abs(straight[:, 0] - twists[:, 0]) / np.maximum(abs(twists[:, 0]), 0.1)
    slowness = jnp.maximum(missed - _SLACK, 0).mean()
    turning = straight[:, 2].reshape(len(_CHECKED_SPEEDS), -1).mean(1)
    veering = jnp.maximum(abs(turning).max() - 0.03, 0)
    finer = 0.01 * trials.seconds_down.mean() + 0.1 * walks.velocity_error.mean()
    return 5 * (trials.failed.mean() + walks.fallen.mean()) + slowness + veering + finer
