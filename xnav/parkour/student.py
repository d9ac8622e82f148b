"""Stage 2: the student drives, and learns from recent drives to do what the teacher would have."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from xnav import geometry
from xnav.parkour import deployed, eye, networks, reckoning, teacher
from xnav.parkour.deployed import Deployed
from xnav.parkour.eye import Eye
from xnav.parkour.observation import REFRESH
from xnav.parkour.task import Parkour, Runner
from xnav.parkour.vision import Vision
from xnav.rl.learner import Learner, adam
from xnav.rl.replay import Replay
from xnav.settings import setting
from xnav.types import Metrics, Tree

_TRAINED = ("trunk", "vision")


@dataclasses.dataclass(frozen=True)
class StudentConfig:
  steps: int = setting(2000, "Iterations, each a drive and its updates.")
  robots: int = setting(64, "Robots that drive side by side.", low=1, divided=True)
  frames: int = setting(24, "Depth images in a drive, and so steps of the GRU.", low=1)
  replay: int = setting(16, "Drives that are kept.", low=1)
  updates: int = setting(12, "Gradient steps after each drive.", low=1)
  batch: int = setting(24, "Robots' drives in a gradient step.", low=1, divided=True)
  sideways: float = setting(0.15, "How far its obstacles may lie off the centre line.", high=0.4)
  first_level: float = setting(0.4, "Difficulty of its first courses.", high=1)
  top_level: float = setting(0.7, "Highest difficulty of its courses.", high=1)
  rate: float = setting(2e-3, "Learning rate at the start.")
  last_rate: float = setting(5e-5, "And at the end.")
  trunk_rate: float = setting(0.1, "The actor's rate, as a share of the depth encoder's.")
  latent: float = setting(0.3, "Weight of matching the teacher's terrain code.")
  heading: float = setting(2.0, "Weight of predicting the bearings.")
  place: float = setting(2.0, "Weight of knowing where the waypoint lies, if it reckons.")
  tolerance: float = setting(
    0.6, "A predicted bearing that errs by more gives way to the true one."
  )
  led: float = setting(0.05, "Share of the run over which the teacher's lead fades out.", high=1)


class Frame(NamedTuple):
  """An image, and `[REFRESH, ...]` of what followed it."""

  image: jax.Array
  up: jax.Array
  first: jax.Array  # Of an episode.
  motion: jax.Array
  place: jax.Array
  proprio: jax.Array
  adapted: tuple[jax.Array, jax.Array]
  bearings: jax.Array
  terrain: jax.Array
  action: jax.Array
  counts: jax.Array  # False once the episode is over.


class Pupil(struct.PyTreeNode):
  runner: Runner
  eye: Eye
  depth: jax.Array  # The next image. Unless a scan carries it, XLA renders it anew for each use.
  memory: jax.Array
  is_led: jax.Array  # The teacher drives this episode.


class StudentState(struct.PyTreeNode):
  learner: Learner
  fixed: Tree
  pupils: Pupil
  replay: Replay
  iteration: jax.Array


def mixed_bearings(predicted: jax.Array, true: jax.Array, tolerance: float) -> jax.Array:
  """The mixture of teacher and student. The present waypoint's bearing decides for both."""
  near = abs(geometry.wrap(predicted - true))[..., :1] < tolerance
  return jnp.where(near, jax.lax.stop_gradient(predicted), true)


@dataclasses.dataclass(frozen=True)
class Student:
  """Its `data` is the teacher's weights."""

  config: StudentConfig
  policy: Deployed
  task: Parkour

  def fresh_weights(self, key: jax.Array, teaching: Tree) -> Tree:
    return self.policy.fresh_weights(key, teaching)

  def init(self, teaching: Tree, key: jax.Array, weights: Tree) -> StudentState:
    keys = jax.random.split(key, (2, self.config.robots))
    pupils = jax.vmap(lambda key, other: self._look(key, self._reset(other, None, 0)))(*keys)
    _, drive, _ = jax.eval_shape(self._drive, teaching, weights, key, pupils, 0)
    return StudentState(
      Learner.create(self._optimiser(0), {name: weights[name] for name in _TRAINED}),
      {name: x for name, x in weights.items() if name not in _TRAINED},
      pupils,
      Replay.empty(drive, self.config.replay),
      jnp.int32(0),
    )

  def weights(self, state: StudentState) -> Tree:
    return state.fixed | state.learner.weights

  def update(
    self, teaching: Tree, key: jax.Array, state: StudentState
  ) -> tuple[StudentState, Metrics]:
    (drive_key, batch_key), config = jax.random.split(key), self.config
    pupils, drive, metrics = self._drive(
      teaching, self.weights(state), drive_key, state.pupils, state.iteration
    )
    replay, optimiser = state.replay.add(drive), self._optimiser(state.iteration)

    def descend(learner: Learner, key: jax.Array) -> tuple[Learner, Metrics]:
      (batch,) = replay.sample(key, config.batch)
      return learner.descend(optimiser, lambda trained: self.loss(state.fixed | trained, *batch))

    keys = jax.random.split(batch_key, config.updates)
    learner, losses = jax.lax.scan(descend, state.learner, keys)
    state = StudentState(learner, state.fixed, pupils, replay, state.iteration + 1)
    return state, jax.tree.map(jnp.mean, losses | metrics)

  def loss(self, weights: Tree, memory: jax.Array, frames: Frame) -> tuple[jax.Array, Metrics]:
    """Over `[batch, frames]`, from the GRU's state at the start of each drive."""
    config, vision = self.config, Vision(self.policy.config).bind({"params": weights["vision"]})
    felt = deployed.felt(weights, frames.proprio[:, :, 0], frames.adapted[0][:, :, 0])
    glances = vision.glance(frames.image.astype(jnp.float32), frames.up, felt)

    def remember(memory: jax.Array, frame: Tree) -> Tree:
      first, *seen = frame
      inputs = {"params": weights["vision"]}, memory * ~first[:, None], *seen
      return (Vision(self.policy.config).apply(*inputs, method="remember"),) * 2

    in_time = [x.swapaxes(0, 1) for x in (frames.first, glances, frames.motion)]
    memories = jax.lax.scan(remember, memory, in_time)[1].swapaxes(0, 1)
    terrain, bearings = vision.read(memories)
    steering = mixed_bearings(bearings, frames.bearings, config.tolerance)
    held = (jnp.repeat(x[:, :, None], REFRESH, axis=2) for x in (terrain, steering))
    action = deployed.trunk_action(weights, frames.proprio, frames.adapted, *held)
    errors = {
      "action_loss": jnp.mean(geometry.safe_norm(action - frames.action), where=frames.counts),
      "heading_loss": geometry.safe_norm(bearings - frames.bearings).mean(),
      "latent_loss": geometry.safe_norm(terrain - frames.terrain).mean(),
    }
    total = jnp.stack(list(errors.values())) @ jnp.array([1, config.heading, config.latent])
    if self.policy.config.reckon:
      off = abs(vision.unpack(memories)[1] - frames.place).mean((0, 1))
      errors |= {f"{name}_error": x for name, x in zip(reckoning.PARTS, off, strict=True)}
      total += config.place * off @ reckoning.IMPORTANCE
    return total, errors

  def _optimiser(self, iteration: jax.Array | int) -> optax.GradientTransformation:
    config = self.config
    left = (1 + jnp.cos(jnp.pi * iteration / max(config.steps, 1))) / 2
    rate = config.last_rate + (config.rate - config.last_rate) * left
    slower = optax.masked(optax.scale(config.trunk_rate), {"trunk": True, "vision": False})
    return optax.chain(adam(rate, max_norm=1.0, epsilon=1e-8), slower)

  def _reset(self, key: jax.Array, previous: Runner | None, iteration: jax.Array | int) -> Pupil:
    reset_key, eye_key, lead_key = jax.random.split(key, 3)
    runner = self.task.reset(reset_key, previous)
    led = jax.random.uniform(lead_key) * self.config.led * self.config.steps > iteration
    camera = Eye.draw(self.policy.camera, eye_key, runner.body)
    return Pupil(runner, camera, jnp.zeros((eye.HEIGHT, eye.WIDTH)), self.policy.blank.memory, led)

  def _look(self, key: jax.Array, pupil: Pupil) -> Pupil:
    return pupil.replace(depth=pupil.eye.look(self.policy.camera, key, pupil.runner.course))

  def _drive(
    self, teaching: Tree, weights: Tree, key: jax.Array, pupils: Pupil, iteration: jax.Array | int
  ) -> tuple[Pupil, tuple[jax.Array, Frame], Metrics]:
    def frame(pupil: Pupil, key: jax.Array) -> tuple[Pupil, tuple[Frame, Metrics]]:
      look_key, step_key, reset_key = jax.random.split(key, 3)
      runner = pupil.runner
      sensed = pupil.depth, runner.proprio, runner.history
      sight = self.policy.see(weights, pupil.memory, *sensed)
      steering = mixed_bearings(sight.bearings, runner.bearings, self.config.tolerance)

      def step(carry: Tree, given: Tree) -> tuple[Tree, Tree]:
        (runner, camera, over), (key, steps_to_go) = carry, given
        adapted = networks.adapt(weights, runner.proprio, runner.history)
        taught, terrain = teacher.act(teaching, self.task.parts(runner), adapted)
        own = deployed.trunk_action(weights, runner.proprio, adapted, sight.terrain, steering)
        after, outcome = self.task.step(key, runner, jnp.where(pupil.is_led, taught, own))
        camera, ended = (
          camera.follow(runner.body, steps_to_go),
          outcome.terminated | outcome.truncated,
        )
        noted = runner.proprio, adapted, taught, terrain, ~over
        metrics = {k: x for k, x in outcome.metrics.items() if not k.startswith("reward")}
        return (geometry.select(over, runner, after), camera, over | ended), (noted, metrics)

      given = jax.random.split(step_key, REFRESH), np.arange(REFRESH, 0, -1)
      (after, camera, over), (noted, metrics) = jax.lax.scan(
        step, (runner, pupil.eye, jnp.array(False)), given
      )
      proprio, adapted, taught, terrain, counts = noted
      image, up, motion = self.policy.prepare(weights, *sensed)
      record = Frame(
        image.astype(jnp.float16), up, runner.steps == 0, motion, reckoning.true_place(runner),
        proprio, adapted, runner.bearings, terrain[0], taught, counts,
      )  # fmt: skip
      pupil = pupil.replace(runner=after, eye=camera, memory=sight.memory)
      pupil = geometry.select(over, self._reset(reset_key, after, iteration), pupil)
      return self._look(look_key, pupil), (record, metrics)

    keys = jax.random.split(key, (self.config.robots, self.config.frames))
    after, (frames, metrics) = jax.vmap(lambda *x: jax.lax.scan(frame, *x))(pupils, keys)
    return after, (pupils.memory, frames), metrics
