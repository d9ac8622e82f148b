"""NavDP's pre-training: imitate the expert with and without the goal, and learn what is safe."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import optax
from flax import struct

from xnav import geometry, replicas
from xnav.control import reference
from xnav.navigation import diffusion, expert, fleet, paths, senses
from xnav.navigation.courses import Courses
from xnav.navigation.eyes import GOALS, Glimpse, Tokens
from xnav.navigation.networks import Input
from xnav.navigation.observation import Observation
from xnav.navigation.planner import Planner
from xnav.navigation.task import Episode, Task
from xnav.nets.linear import halved
from xnav.rl import learner as learners
from xnav.rl.replay import Replay
from xnav.settings import setting
from xnav.types import Metrics, Tree

_LONGEST_EPISODE = 60.0  # s.


@dataclasses.dataclass(frozen=True)
class PretrainingConfig:
  steps: int = setting(700, "Plans that each robot makes.")
  robots: int = setting(160, "Robots that gather demonstrations side by side.", low=1, divided=True)
  updates: int = setting(8, "Gradient steps after each plan.", low=1)
  batch: int = setting(128, "States in a gradient step.", low=1, divided=True)
  replay: int = setting(128, "Plans of each robot that are kept.", low=1)
  rate: float = setting(2e-3, "Adam's learning rate at the start.")
  final_rate: float = setting(5e-5, "Adam's learning rate at the end.")
  wander: float = setting(0.15, "Scale in radians by which the driven path leaves the expert's.")
  safety_weight: float = setting(0.02, "Weight of the safety critic's loss.")
  visual_goals: float = setting(
    0.5, "vit: share of lessons with a near goal, seen as well.", high=1
  )
  placing_weight: float = setting(0.05, "vit: weight of telling that goal's place from its tokens.")
  rgb_weights: str = setting("", "vit: DINOv2's name or folder, for a frozen colour tower.")


class Demonstration(struct.PyTreeNode):
  observation: Observation | Glimpse
  actions: jax.Array  # [2, 24, 3] the expert's, then a turned copy for contrast.
  safety: jax.Array  # [2]
  valid: jax.Array
  slots: jax.Array | None = None  # [3] which kind of goal fills each slot of a `vit` policy.

  def mirrored(self) -> "Demonstration":
    return self.replace(observation=self.observation.mirrored(), actions=paths.mirror(self.actions))


class Pupil(struct.PyTreeNode):
  course: jax.Array
  episode: Episode
  plans: jax.Array


class PretrainingState(struct.PyTreeNode):
  learner: learners.Learner
  pupils: tuple[Pupil, ...]  # A batch for each squad.
  replay: Replay

  @property
  def learned(self) -> Tree:
    return self.learner


@dataclasses.dataclass(frozen=True)
class Pretraining:
  config: PretrainingConfig
  planner: Planner
  tasks: tuple[Task, ...]  # One for each squad, like the courses.

  def init(self, courses: Sequence[Courses], key: jax.Array, weights: Tree) -> PretrainingState:
    numbers = fleet.numbers(self.config.robots, len(self.tasks))
    (pupils,) = fleet.over_squads(
      lambda *row: (self._begin(*row[:3]),), key, numbers, self.tasks, courses
    )
    _, row, _ = jax.eval_shape(self._demonstrate_all, courses, key, pupils)
    learner = learners.Learner.create(self._optimiser, weights)
    return PretrainingState(learner, pupils, Replay.empty(row, self.config.replay))

  def update(
    self, courses: Sequence[Courses], key: jax.Array, state: PretrainingState
  ) -> tuple[PretrainingState, Metrics]:
    """One plan for every robot, then the gradient steps."""
    drive_key, learn_key = jax.random.split(key)
    pupils, row, failed = self._demonstrate_all(courses, drive_key, state.pupils)
    replay = state.replay.add(row)

    def learn(learner: learners.Learner, key: jax.Array) -> tuple[learners.Learner, Metrics]:
      sample_key, loss_key = jax.random.split(key)
      (batch,) = replay.sample(sample_key, self.config.batch)
      keys = jax.random.split(loss_key, self.config.batch)

      def loss(weights: Tree) -> tuple[jax.Array, Metrics]:
        losses = jax.vmap(self._loss, (None, 0, 0))(halved(weights), keys, batch)
        return jax.tree.map(lambda x: jnp.mean(x * batch.valid), losses)

      return learner.descend(self._optimiser, loss)

    keys = jax.random.split(learn_key, self.config.updates)
    learner, losses = jax.lax.scan(learn, state.learner, keys)
    metrics = {**jax.tree.map(jnp.mean, losses), "non_finite_resets": replicas.total(failed.sum())}
    return PretrainingState(learner, pupils, replay), metrics

  def weights(self, state: PretrainingState) -> Tree:
    return state.learner.weights

  @property
  def _optimiser(self) -> optax.GradientTransformation:
    config = self.config
    rate = optax.linear_schedule(config.rate, config.final_rate, config.steps * config.updates)
    return learners.adam(rate, max_norm=1.0, epsilon=1e-8)

  def _demonstrate_all(self, courses: Sequence[Courses], key: jax.Array, pupils: Tree) -> Tree:
    return fleet.over_squads(self._demonstrate, key, pupils, self.tasks, courses)

  def _begin(self, task: Task, courses: Courses, key: jax.Array) -> Pupil:
    course, episode = courses.draw(task, key)
    return Pupil(course, senses.equip(self.planner, None, episode), jnp.int32(0))

  def _demonstrate(
    self, task: Task, courses: Courses, key: jax.Array, pupil: Pupil
  ) -> tuple[Pupil, Demonstration, jax.Array]:
    sense_key, look_key, contrast_key, wander_key, reset_key = jax.random.split(key, 5)
    episode, observation, _ = task.sense(courses.atlas, sense_key, pupil.episode)
    path = expert.expert_path(courses, pupil.course, episode.pose)
    seen: Observation | Glimpse = observation
    lesson, slots = path, None
    if self.planner.vision is not None:
      episode, seen, lesson, slots = self._look(task, courses, look_key, episode, path)
    angle = jax.random.uniform(contrast_key, minval=-jnp.pi / 3, maxval=jnp.pi / 3)
    pair = jnp.stack([lesson, geometry.rotate(lesson, angle)])
    safety = jax.vmap(lambda p: expert.safety_label(courses.atlas, episode, p))(pair)
    valid = ~task.mover.read(episode.state).failed
    shown = Demonstration(seen, self.planner.actions(pair), safety, valid, slots)

    # Driving a little off the expert's path shows the pupil how to come back to it.
    driven = geometry.rotate(path, self.config.wander * jax.random.normal(wander_key))
    episode, trace = task.drive(courses.atlas, episode, driven)
    late = (pupil.plans + 1) * task.config.plan_seconds > _LONGEST_EPISODE
    held = (trace.touching | trace.stopped).all()
    over = trace.arrived.any() | held | late | trace.failed[-1]
    onward = Pupil(pupil.course, episode, pupil.plans + 1)
    return (
      geometry.select(over, self._begin(task, courses, reset_key), onward),
      shown,
      trace.failed[-1],
    )

  def _look(
    self, task: Task, courses: Courses, key: jax.Array, episode: Episode, path: jax.Array
  ) -> tuple[Episode, Glimpse, jax.Array, jax.Array]:
    """A `vit` lesson. A goal that is to be seen is taken, in hindsight, from along the path."""
    vision = self.planner.vision
    assert vision is not None
    draw_key, kind_key, noise_key = jax.random.split(key, 3)
    near, share, mixing = jax.random.uniform(draw_key, (3,))
    near = near < self.config.visual_goals
    part = paths.resampled(path, share * reference.length(path) / paths.WAYPOINTS)
    end = geometry.compose(
      episode.pose, jnp.append(part[-1], geometry.bearing(*part[-1] + 0.2 * jnp.eye(2)[0]))
    )
    goal = jnp.where(near, end, jnp.append(episode.goal, 0.0))
    seen = senses.glimpse(vision, courses.atlas, noise_key, episode, goal)
    kinds = near * jax.random.choice(kind_key, len(GOALS), (3,), p=jnp.array([0.1, 0.5, 0.4]))
    album = vision.keep(episode.album, seen.rgb, task.config.plan_seconds)
    return (
      episode.replace(album=album),
      seen.replace(history=episode.album.frames),
      jnp.where(near, part, path),
      jnp.where(mixing < 0.25, kinds, kinds[0]),
    )

  def _encode(self, weights: Tree, shown: Demonstration) -> tuple[Input, jax.Array]:
    """The networks' input, and how far from the goal a `vit`'s visual tokens place it."""
    seen, vision = shown.observation, self.planner.vision
    if isinstance(seen, Observation):
      return seen, jnp.float32(0)
    assert vision is not None and shown.slots is not None
    eyes = weights["eyes"]
    if self.config.rgb_weights:
      eyes = {**eyes, "rgb_tower": jax.lax.stop_gradient(eyes["rgb_tower"])}
    scene, goals, places = vision.eyes.apply({"params": eyes}, seen)  # type: ignore[misc]
    error = shown.slots.any() * jnp.mean((places - seen.goal) ** 2)
    return Tokens(goals[shown.slots], scene, seen.goal, seen.form), error

  def _loss(self, weights: Tree, key: jax.Array, shown: Demonstration) -> tuple[jax.Array, Metrics]:
    mirror_key, noise_key, step_key = jax.random.split(key, 3)
    shown = geometry.select(jax.random.bernoulli(mirror_key), shown.mirrored(), shown)
    actor, (observation, placing) = weights["base"], self._encode(weights, shown)
    contexts = self.planner.contexts(actor, observation)
    noise = jax.random.normal(noise_key, (2, 1, paths.WAYPOINTS, 3))
    steps = jax.random.randint(step_key, (2,), 0, diffusion.STEPS)
    predicts = self.planner.config.network.predicts
    goal, no_goal = (
      diffusion.loss(self.planner.network(actor, context), predicts, shown.actions[:1], *draw)[0]
      for context, *draw in zip(contexts, noise, steps, strict=True)
    )
    scores = self.planner.safety(actor, contexts[0], observation, shown.actions)
    safety = jnp.sum((scores - shown.safety) ** 2)
    total = 0.4 * (goal + no_goal) + self.config.safety_weight * safety
    losses = {"goal_loss": goal, "no_goal_loss": no_goal, "safety_loss": safety}
    losses |= {"placing_loss": placing} if self.planner.vision else {}
    return total + self.config.placing_weight * placing, losses
