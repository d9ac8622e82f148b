"""X-NavDP's post-training: twin critics by temporal differences, and the actor by GQRM."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import optax
from flax import struct

from xnav import geometry, replicas
from xnav.navigation import diffusion, fleet, gqrm
from xnav.navigation.courses import Courses
from xnav.navigation.exploration import Exploration, Explorer, Group, Transition
from xnav.navigation.task import Task
from xnav.nets.linear import halved
from xnav.rl import learner as learners
from xnav.rl.learner import Learner
from xnav.rl.replay import Replay
from xnav.settings import setting
from xnav.types import Metrics, Tree

_RECENT = 8  # Plans of each robot whose candidates are kept for the actor.


@dataclasses.dataclass(frozen=True)
class PosttrainingConfig:
  steps: int = setting(3800, "Plans that each robot makes.")
  robots: int = setting(192, "Robots that explore side by side.", low=1, divided=True)
  replay: int = setting(300, "Plans of each robot that are kept.", low=2)
  warmup_steps: int = setting(8, "Plans before the first update.", low=1, traced=True)
  critic_only_updates: int = setting(150, "Updates before the actor starts to learn.", traced=True)
  updates: int = setting(8, "Updates after each plan.", low=1)
  actor_every: int = setting(2, "The actor learns on one in so many updates.", low=1)
  batch: int = setting(128, "States in an update.", low=2, divided=True)
  discount: float = setting(0.92, "Discount for each plan.", high=1)
  target_rate: float = setting(
    0.02, "Share by which the target critic follows in an update.", high=1
  )
  critic_rate: float = setting(1e-3, "The critic's learning rate at the start.")
  actor_rate: float = setting(5e-4, "The actor's learning rate at the start.")
  final_rate_share: float = setting(0.05, "Share of the learning rates left at the end.", high=1)
  noise_levels: int = setting(2, "Diffusion steps at which each kept candidate is fitted.", low=1)
  fresh_candidates: int = setting(
    0, "Candidates drawn anew for each state of an update; 0 reuses those of the rollout."
  )
  train_encoders: bool = setting(True, "The actor's and critic's encoders learn too.")
  mirror: bool = setting(True, "Mirror half of the states in an update.")


class Learning(struct.PyTreeNode):
  actor: Learner  # Both hold the embodiment, and both step it.
  critic: Learner
  target: Tree
  log_temperature: Learner
  updates: jax.Array


class PosttrainingState(struct.PyTreeNode):
  frozen: Tree  # The base, and any eyes.
  learning: Learning
  explorers: tuple[Explorer, ...]  # A batch for each squad.
  transitions: Replay
  groups: Replay

  @property
  def learned(self) -> Tree:
    return self.frozen, self.learning


@dataclasses.dataclass(frozen=True)
class Posttraining:
  config: PosttrainingConfig
  gqrm: gqrm.GqrmConfig
  exploration: Exploration
  tasks: tuple[Task, ...]  # One for each squad, like the courses.

  def init(self, courses: Sequence[Courses], key: jax.Array, weights: Tree) -> PosttrainingState:
    """Starts from pre-trained weights, or goes on from post-trained ones."""
    critic_key, robots_key = jax.random.split(key)
    weights = self.exploration.planner.branch(critic_key, weights)
    numbers = fleet.numbers(self.config.robots, len(self.tasks))
    (explorers,) = fleet.over_squads(
      lambda *row: (self.exploration.begin(weights, *row),),
      robots_key,
      numbers,
      self.tasks,
      courses,
    )
    actor, critic = (
      {role: weights[role], "embodiment": weights["embodiment"]} for role in ("tuned", "critic")
    )
    _, transition, group, _ = jax.eval_shape(self._explore, courses, weights, True, key, explorers)
    learning = Learning(
      actor=Learner.create(self._optimiser("actor"), actor),
      critic=Learner.create(self._optimiser("critic"), critic),
      target=critic,
      log_temperature=Learner.create(self._thermostat, jnp.log(jnp.float32(self.gqrm.temperature))),
      updates=jnp.int32(0),
    )
    replays = Replay.empty(transition, self.config.replay), Replay.empty(group, _RECENT)
    frozen = {name: weights[name] for name in ("base", "eyes") if name in weights}
    return PosttrainingState(frozen, learning, explorers, *replays)

  def update(
    self, courses: Sequence[Courses], key: jax.Array, state: PosttrainingState
  ) -> tuple[PosttrainingState, Metrics]:
    """One plan for every robot, then the updates."""
    config = self.config
    explore_key, learn_key = jax.random.split(key)
    warm = state.learning.updates >= config.critic_only_updates // 2
    explorers, transition, group, tally = self._explore(
      courses, halved(self.weights(state)), warm, explore_key, state.explorers
    )
    state = state.replace(
      explorers=explorers,
      transitions=state.transitions.add(transition),
      groups=state.groups.add(group),
    )

    def learn(index: jax.Array, carry: tuple[Learning, Metrics]) -> tuple[Learning, Metrics]:
      learning, metrics = self.learn(
        courses, state.replace(learning=carry[0]), jax.random.fold_in(learn_key, index)
      )
      return learning, jax.tree.map(lambda total, x: total + x / config.updates, carry[1], metrics)

    count = jnp.where(state.transitions.added > config.warmup_steps, config.updates, 0)
    nothing = dict.fromkeys(("critic_loss", "value", "actor_loss"), jnp.float32(0))
    learning, metrics = jax.lax.fori_loop(0, count, learn, (state.learning, nothing))
    metrics |= replicas.total({name: x.sum() for name, x in tally.items()})
    metrics |= {
      "reward": tally["reward"].mean(),
      "stopped": tally["stopped"].mean(),
      "temperature": jnp.exp(learning.log_temperature.weights),
    }
    return state.replace(learning=learning), metrics

  def weights(self, state: PosttrainingState) -> Tree:
    learning = state.learning
    return {**state.frozen, "critic": learning.target["critic"], **learning.actor.weights}

  def _explore(
    self,
    courses: Sequence[Courses],
    weights: Tree,
    warm: jax.Array,
    key: jax.Array,
    explorers: Tree,
  ) -> tuple[Tree, ...]:
    step = functools.partial(self.exploration.step, weights, jnp.asarray(warm))
    return fleet.over_squads(step, key, explorers, self.tasks, courses)

  def _optimiser(self, role: str) -> optax.GradientTransformation:
    config = self.config
    rate, every = (
      (config.actor_rate, config.actor_every) if role == "actor" else (config.critic_rate, 1)
    )
    count = config.steps * config.updates // every
    schedule = optax.linear_schedule(rate, rate * config.final_rate_share, count)
    return learners.adam(schedule, max_norm=5.0, epsilon=2e-5)

  @property
  def _thermostat(self) -> optax.GradientTransformation:
    return optax.adam(self.gqrm.temperature_rate)

  def learn(
    self, courses: Sequence[Courses], state: PosttrainingState, key: jax.Array
  ) -> tuple[Learning, Metrics]:
    """One update: the critic always; the actor and the temperature when their turn has come."""
    config, learning = self.config, state.learning
    critic_key, actor_key = jax.random.split(key)
    critic, metrics = self._fit_critic(state, critic_key)
    learning = learning.replace(actor=_share(critic, learning.actor))
    state = state.replace(learning=learning)
    beyond = learning.updates - config.critic_only_updates

    def loss(actor: Tree) -> tuple[jax.Array, Metrics]:
      value = self.actor_loss(courses, state, actor_key, self._for_loss(actor, "tuned"))
      return value, {"actor_loss": value}

    actor, actor_loss = jax.lax.cond(
      (beyond >= 0) & (beyond % config.actor_every == 0),
      lambda: learning.actor.descend(self._optimiser("actor"), loss),
      lambda: (learning.actor, {"actor_loss": jnp.float32(0)}),
    )
    critic = _share(actor, critic)
    cooled, _ = learning.log_temperature.descend(
      self._thermostat, lambda x: (gqrm.temperature_loss(x), {})
    )
    cooling = (beyond > 0) & (beyond % self.gqrm.temperature_every == 0)
    learning = Learning(
      actor=actor,
      critic=critic,
      target=optax.incremental_update(critic.weights, learning.target, config.target_rate),
      log_temperature=geometry.select(cooling, cooled, learning.log_temperature),
      updates=learning.updates + 1,
    )
    return learning, metrics | {"actor_loss": actor_loss["actor_loss"] * config.actor_every}

  def _fit_critic(self, state: PosttrainingState, key: jax.Array) -> tuple[Learner, Metrics]:
    config, planner = self.config, self.exploration.planner
    sample_key, mirror_key, next_key = jax.random.split(key, 3)
    now, later = (
      self._mirror_some(mirror_key, batch)
      for batch in state.transitions.sample(sample_key, config.batch, span=2)
    )
    next_action = later.greedy_action
    if config.fresh_candidates:
      next_action = self._propose(state, next_key, later, 1).actions[:, 0]

    def values(critic: Tree, step: Transition, action: jax.Array) -> jax.Array:
      twins = jax.vmap(planner.twin_values, (None, 0, 0))
      return twins(critic, step.observation, action[:, None].astype(jnp.float32))[..., 0]

    future = values(halved(state.learning.target), later, next_action).min(1)
    target = now.reward + config.discount * jnp.where(now.terminated, 0.0, future)

    def loss(critic: Tree) -> tuple[jax.Array, Metrics]:
      value = values(self._for_loss(critic, "critic"), now, now.action)
      error = jnp.mean(now.valid * jnp.sum((value - target[:, None]) ** 2, axis=1))
      return error, {"critic_loss": error, "value": value.mean()}

    return state.learning.critic.descend(self._optimiser("critic"), loss)

  def actor_loss(
    self, courses: Sequence[Courses], state: PosttrainingState, key: jax.Array, actor: Tree
  ) -> jax.Array:
    """GQRM's. The other methods put theirs in its place."""
    config, planner = self.config, self.exploration.planner
    group_key, fit_key = jax.random.split(key)
    groups = self._actor_groups(state, group_key)
    temperature = jnp.exp(state.learning.log_temperature.weights)
    kept, weights = gqrm.reweight(self.gqrm, groups.values, temperature)

    def fit(key: jax.Array, group: Group, kept: jax.Array) -> jax.Array:
      noise_key, step_key = jax.random.split(key)
      network = planner.tuned_network(actor, group.observation)
      actions = group.actions[kept].astype(jnp.float32)
      noise = jax.random.normal(noise_key, actions.shape)
      # Evenly spread over the tuned steps, so that as many levels as steps give each one once.
      spread = (
        jnp.arange(config.noise_levels) + jax.random.uniform(step_key)
      ) / config.noise_levels
      steps = (spread * planner.config.tuned_steps).astype(jnp.int32)
      at_step = functools.partial(
        diffusion.loss, network, planner.config.network.predicts, actions, noise
      )
      return jax.vmap(at_step)(steps).sum(0)

    return jnp.mean(weights * jax.vmap(fit)(jax.random.split(fit_key, config.batch), groups, kept))

  def _actor_groups(self, state: PosttrainingState, key: jax.Array) -> Group:
    config = self.config
    sample_key, mirror_key, propose_key = jax.random.split(key, 3)
    source = state.transitions if config.fresh_candidates else state.groups
    batch = self._mirror_some(mirror_key, source.sample(sample_key, config.batch)[0])
    if not config.fresh_candidates:
      return batch
    count = config.fresh_candidates
    groups = self._propose(state, propose_key, batch, count)
    return groups.replace(actions=groups.actions[:, count:], values=groups.values[:, count:])

  def _propose(
    self, state: PosttrainingState, key: jax.Array, batch: Transition, count: int
  ) -> Group:
    """For each state, `count` new samples and as many perturbed ones."""
    propose = functools.partial(
      self.exploration.propose, halved(self.weights(state)), counts=(count,) * 3
    )
    return jax.vmap(propose)(jax.random.split(key, self.config.batch), batch.observation)

  def _mirror_some(self, key: jax.Array, batch: Tree) -> Tree:
    if not self.config.mirror:
      return batch
    flips = jax.random.bernoulli(key, 0.5, (self.config.batch,))
    return jax.vmap(lambda flip, one: geometry.select(flip, one.mirrored(), one))(flips, batch)

  def _for_loss(self, weights: Tree, role: str) -> Tree:
    weights = halved(weights)
    if self.config.train_encoders or "encoder" not in weights[role]:
      return weights
    frozen = jax.lax.stop_gradient(weights[role]["encoder"])
    return {**weights, role: {**weights[role], "encoder": frozen}}


def _share(source: Learner, other: Learner) -> Learner:
  return other.replace(weights={**other.weights, "embodiment": source.weights["embodiment"]})
