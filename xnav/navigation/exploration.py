"""Post-training's rollouts: propose a group of candidates, drive one, and record the result."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import struct

from xnav import geometry
from xnav.navigation import paths, rewards, senses
from xnav.navigation.courses import Courses
from xnav.navigation.networks import Input
from xnav.navigation.observation import Observation
from xnav.navigation.perturbation import PerturbationConfig, perturb
from xnav.navigation.planner import Planner
from xnav.navigation.task import Episode, Task
from xnav.settings import setting
from xnav.types import Metrics, Tree


@dataclasses.dataclass(frozen=True)
class ExplorationConfig:
  samples: int = setting(4, "Goal samples drawn for each plan.", low=1)
  no_goal_samples: int = setting(2, "No-goal samples drawn for each plan.", low=1)
  perturbed: int = setting(12, "Perturbed candidates made from them.", low=1)
  random_choice: float = setting(0.2, "Chance of driving a random perturbed candidate.", high=1)
  best_of_all: bool = setting(True, "Unperturbed candidates compete with the perturbed ones.")
  greedy_every: int = setting(
    3, "One in so many episodes drives the best unperturbed path.", low=1, traced=True
  )
  perturbation: PerturbationConfig = PerturbationConfig()
  reward: rewards.RewardConfig = rewards.RewardConfig()


class Group(struct.PyTreeNode):
  """One state's candidates, the unperturbed ones first."""

  observation: Input
  actions: jax.Array  # [C, 24, 3] float16.
  values: jax.Array  # [C]
  notes: Tree = None  # What else a method's actor update needs.

  def mirrored(self) -> "Group":
    assert isinstance(self.observation, Observation)
    return self.replace(observation=self.observation.mirrored(), actions=paths.mirror(self.actions))


class Transition(struct.PyTreeNode):
  observation: Input
  action: jax.Array  # [24, 3] as driven.
  greedy_action: jax.Array  # What the policy itself would have driven.
  reward: jax.Array
  terminated: jax.Array
  valid: jax.Array  # False if the next step does not continue this one, though nothing ended it.

  def mirrored(self) -> "Transition":
    assert isinstance(self.observation, Observation)
    return self.replace(
      observation=self.observation.mirrored(),
      action=paths.mirror(self.action),
      greedy_action=paths.mirror(self.greedy_action),
    )


class Explorer(struct.PyTreeNode):
  course: jax.Array
  episode: Episode
  ledger: rewards.Ledger
  number: jax.Array  # Of the episode.


@dataclasses.dataclass(frozen=True)
class Exploration:
  config: ExplorationConfig
  planner: Planner

  def begin(
    self, weights: Tree, task: Task, courses: Courses, key: jax.Array, number: jax.Array
  ) -> Explorer:
    course, episode = courses.draw(task, key)
    episode = senses.equip(self.planner, weights, episode)
    return Explorer(course, episode, rewards.Ledger.opened(episode.pose[:2]), number)

  def propose(
    self, weights: Tree, key: jax.Array, observation: Input, counts: tuple[int, int, int]
  ) -> Group:
    """Scored candidates. `counts` are the goal samples, no-goal samples and perturbed paths."""
    goal_key, no_goal_key, perturb_key = jax.random.split(key, 3)
    sampled = self.planner.sample(weights, goal_key, observation, counts[0])
    no_goal = self.planner.sample(weights, no_goal_key, observation, counts[1], goal=False)
    order = jnp.arange(counts[2])
    perturbed = jax.vmap(lambda *args: perturb(self.config.perturbation, observation.form, *args))(
      jax.random.split(perturb_key, counts[2]),
      sampled[order % counts[0]],
      no_goal[order * counts[1] // counts[2]],
    )
    return self.scored(weights, observation, jnp.concatenate([sampled, perturbed]))

  def scored(self, weights: Tree, observation: Input, candidates: jax.Array) -> Group:
    actions = self.planner.actions(candidates).astype(jnp.float16)
    return Group(observation, actions, self.planner.score(weights, observation, candidates))

  def step(
    self,
    weights: Tree,
    warm: jax.Array,
    task: Task,
    courses: Courses,
    key: jax.Array,
    explorer: Explorer,
  ) -> tuple[Explorer, Transition, Group, Metrics]:
    """One plan. Until the critic is `warm`, its values choose nothing."""
    config = self.config
    sense_key, propose_key, choice_key, reset_key = jax.random.split(key, 4)
    episode, observation, _ = senses.perceive(
      self.planner, task, weights, courses.atlas, sense_key, explorer.episode
    )
    counts = config.samples, config.no_goal_samples, config.perturbed
    group = self.propose(weights, propose_key, observation, counts)
    is_greedy = explorer.number % config.greedy_every == 0
    greedy, exploring = self.choose(choice_key, group.values, warm)
    action = group.actions[jnp.where(is_greedy, greedy, exploring)]

    start, path = episode.pose, paths.from_action(action.astype(jnp.float32))
    episode, trace = task.drive(courses.atlas, episode, path)
    before, after = (courses.cost_to_go(explorer.course, at[:2]) for at in (start, episode.pose))
    # Squeezing through a gap that the field counts as closed would otherwise pay for a detour.
    most = 3 * episode.body.max_speed * task.config.plan_seconds
    progress = jnp.clip(before - after, -most, most)
    # A fast body seldom reaches its limit; this keeps the values of all bodies about equally large.
    progress *= jnp.sqrt(0.5 / episode.body.max_speed)
    ledger, outcome = rewards.settle(
      config.reward, explorer.ledger, start, episode.goal, trace, progress
    )

    failed = trace.failed[-1] | ~jnp.isfinite(outcome.reward)
    reward = jnp.where(failed, 0.0, outcome.reward)
    transition = Transition(
      observation,
      action,
      group.actions[greedy],
      reward,
      outcome.terminated,
      ~(failed | outcome.truncated),
    )
    group = group.replace(notes=self.note(group, explorer, transition))
    over = outcome.terminated | outcome.truncated | failed
    fresh = self.begin(weights, task, courses, reset_key, explorer.number + 1)
    explorer = geometry.select(over, fresh, explorer.replace(episode=episode, ledger=ledger))
    counted = over & is_greedy
    tally = {
      "reward": reward,
      "non_finite_resets": failed,
      "stopped": trace.stopped.mean(),
      "episodes": counted,
      "success": counted & outcome.terminated,
      "contact_free_success": counted & outcome.terminated & ~ledger.touched,
    }
    return explorer, transition, group, tally

  def note(self, group: Group, before: Explorer, step: Transition) -> Tree:
    """The group's `notes`, once its plan has been driven."""
    return None

  def choose(
    self, key: jax.Array, values: jax.Array, warm: jax.Array
  ) -> tuple[jax.Array, jax.Array]:
    """The policy's own choice of candidate, and the exploring one."""
    config = self.config
    coin_key, pick_key = jax.random.split(key)
    greedy = jnp.where(warm, jnp.argmax(values[: config.samples]), 0)
    first = 0 if config.best_of_all else config.samples
    anyone = jax.random.randint(pick_key, (), config.samples, len(values))
    at_random = ~warm | jax.random.bernoulli(coin_key, config.random_choice)
    return greedy, jnp.where(at_random, anyone, first + jnp.argmax(values[first:]))
