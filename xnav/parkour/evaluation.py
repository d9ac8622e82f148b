"""Runs a teacher or a student over test courses, and counts the waypoints that it reaches."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from xnav import geometry
from xnav.legged.rig import CONTROL_DT
from xnav.parkour import courses, networks, teacher
from xnav.parkour.deployed import Deployed
from xnav.parkour.eye import HEIGHT, WIDTH, Eye, EyeConfig
from xnav.parkour.observation import REFRESH
from xnav.parkour.task import Parkour, Runner, TaskConfig
from xnav.robots import physics
from xnav.types import Tree

SECONDS = 30.0
_SLOTS = 128
_CHUNK = 5  # Images between looks at which episodes are over.
_TASK = TaskConfig(push_seconds=6.0)


class Trial(NamedTuple):
  """The same `number` gives the same course and robot, whatever else is run."""

  kind: int
  difficulty: float
  sideways: float
  number: int
  frozen: bool = False  # The student is shown its first image throughout.


class Result(NamedTuple):
  reached: int
  edge_violations: float  # Mean number of feet on an edge.
  seconds: float

  @property
  def progress(self) -> float:
    return self.reached / courses.WAYPOINTS


class Attempt(struct.PyTreeNode):
  key: jax.Array
  runner: Runner
  eye: Eye
  memory: jax.Array
  depth: jax.Array
  frozen: jax.Array
  on_edges: jax.Array

  @property
  def is_over(self) -> jax.Array:
    runner = self.runner
    return runner.failed | runner.finished | (runner.steps >= round(SECONDS / CONTROL_DT))


@dataclasses.dataclass(frozen=True)
class Examiner:
  """Robots are randomised, pushed and noisy. With no `student` it tests a teacher."""

  engine: str
  student: Deployed | None = None

  def run(
    self, weights: Tree, trials: Sequence[Trial], seed: int, advance: Callable[[], None]
  ) -> list[Result]:
    """A slot whose episode is over takes the next trial."""
    columns = _stacked(trials)
    weights, playing = jax.device_put(weights), np.arange(min(physics.slots(_SLOTS), len(trials)))
    results: dict[int, Result] = {}

    def chosen() -> Trial:
      return jax.tree.map(lambda x: x[np.minimum(playing, len(trials) - 1)], columns)

    attempts, fresh = _begin(self, seed, chosen()), np.zeros(len(playing), bool)
    while len(results) < len(trials):
      attempts, rows = _advance(self, weights, attempts, seed, chosen(), fresh)
      over, reached, on_edges, steps = jax.device_get(rows)
      fresh = over & (playing < len(trials))
      for slot in np.flatnonzero(fresh):
        scores = int(reached[slot]), float(on_edges[slot] / steps[slot]), steps[slot] * CONTROL_DT
        results[int(playing[slot])], playing[slot] = Result(*scores), playing.max() + 1
        advance()
    return [results[number] for number in range(len(trials))]

  def film(self, weights: Tree, trials: Sequence[Trial], seed: int, seconds: float) -> Attempt:
    """Each trial's attempt at every image, `[trials, images]`, less its key."""
    columns = _stacked(trials)
    return jax.device_get(
      _film(self, round(seconds / CONTROL_DT / REFRESH), weights, seed, columns)
    )

  def begin(self, seed: int, trial: Trial) -> Attempt:
    key = jax.random.fold_in(jax.random.key(seed), 1)
    for number in (trial.kind, jnp.round(1000 * trial.difficulty).astype(int), trial.number):
      key = jax.random.fold_in(key, number)
    course_key, begin_key, eye_key, run_key = jax.random.split(key, 4)
    given = (jnp.asarray(x) for x in (trial.kind, trial.difficulty, trial.sideways))
    runner = Parkour(_TASK, self.engine).begin(
      begin_key, courses.make(course_key, *given), trial.sideways
    )
    memory = self.student.blank.memory if self.student else jnp.zeros(0)
    depth = jnp.zeros((HEIGHT, WIDTH) if self.student else 0)
    camera = self.student.camera if self.student else EyeConfig()
    eye, frozen = Eye.draw(camera, eye_key, runner.body), jnp.asarray(trial.frozen)
    return Attempt(run_key, runner, eye, memory, depth, frozen, jnp.int32(0))

  def frame(self, weights: Tree, attempt: Attempt) -> Attempt:
    """One image, and the control steps until the next."""
    task, runner = Parkour(_TASK, self.engine), attempt.runner
    look_key, step_key = jax.random.split(jax.random.fold_in(attempt.key, runner.steps))
    if self.student:
      depth = attempt.eye.look(self.student.camera, look_key, runner.course)
      depth = jnp.where(attempt.frozen & (runner.steps > 0), attempt.depth, depth)
      depth = jax.lax.optimization_barrier(depth)  # Or it is rendered anew for each use.
      sight = self.student.see(weights, attempt.memory, depth, runner.proprio, runner.history)
      attempt = attempt.replace(memory=sight.memory, depth=depth)

    def step(attempt: Attempt, given: Tree) -> tuple[Attempt, None]:
      runner, (key, steps_to_go) = attempt.runner, given
      if self.student:
        action = self.student.act(weights, runner.proprio, runner.history, *sight[1:])
      else:
        adapted = networks.adapt(weights, runner.proprio, runner.history)
        action, _ = teacher.act(weights, task.parts(runner), adapted)
      after, outcome = task.step(key, runner, action)
      moved = after, attempt.on_edges + outcome.metrics["feet_on_edges"]
      after, on_edges = geometry.select(attempt.is_over, (runner, attempt.on_edges), moved)
      eye = attempt.eye.follow(runner.body, steps_to_go)
      return attempt.replace(runner=after, eye=eye, on_edges=on_edges), None

    given = jax.random.split(step_key, REFRESH), np.arange(REFRESH, 0, -1)
    return jax.lax.scan(step, attempt, given)[0]


def _stacked(trials: Sequence[Trial]) -> Trial:
  return Trial._make(map(np.array, zip(*trials, strict=True)))


@functools.partial(jax.jit, static_argnums=0)
def _begin(examiner: Examiner, seed: int, trials: Trial) -> Attempt:
  return jax.vmap(examiner.begin, (None, 0))(seed, trials)


@functools.partial(jax.jit, static_argnums=0)
def _advance(
  examiner: Examiner, weights: Tree, attempts: Attempt, seed: int, trials: Trial, fresh: jax.Array
) -> tuple[Attempt, Tree]:
  attempts = jax.vmap(geometry.select)(fresh, _begin(examiner, seed, trials), attempts)
  frame = jax.vmap(functools.partial(examiner.frame, weights))
  attempts = jax.lax.fori_loop(0, _CHUNK, lambda _, x: frame(x), attempts)
  runner = attempts.runner
  return attempts, (attempts.is_over, runner.reached, attempts.on_edges, runner.steps)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _film(examiner: Examiner, images: int, weights: Tree, seed: int, trials: Trial) -> Attempt:
  def frame(attempt: Attempt, _: None) -> tuple[Attempt, Attempt]:
    attempt = examiner.frame(weights, attempt)
    return attempt, attempt.replace(key=None)

  def film(attempt: Attempt) -> Attempt:
    return jax.lax.scan(frame, attempt, length=images)[1]

  return jax.vmap(film)(_begin(examiner, seed, trials))
