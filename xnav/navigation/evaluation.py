"""Drives a policy through trials and scores it."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
import scipy.special

from xnav import geometry
from xnav.navigation import guidance, senses
from xnav.navigation.eyes import Tokens
from xnav.navigation.planner import Plan, Planner
from xnav.navigation.policy import Policy
from xnav.navigation.suite import Trial, whole_scene_gaps
from xnav.navigation.task import GOAL_RADIUS, TIME_LIMIT, Episode, Task, Trace
from xnav.robots import physics
from xnav.robots.bodies import CONTROL_DT, Body, Robot
from xnav.settings import setting
from xnav.types import InputError, Metrics, Tree
from xnav.world.atlas import Atlas, build_atlas

_SLOTS = 32  # Robots simulated at once. A slot takes the next trial as soon as its own ends.
_Z95 = float(scipy.special.ndtri(0.975))


@dataclasses.dataclass(frozen=True)
class EvaluationConfig:
  min_length: float = setting(5.0, "Shortest route, in metres, of a sampled episode.")
  max_length: float = setting(20.0, "Longest route of a sampled episode.", low=1, high=60)
  candidates: int = setting(16, "Paths that the critic chooses among.", low=1, high=1024)
  guidance: bool = setting(True, "Pull samples towards the last plan, and choose any when stuck.")
  goal_kind: str = setting(
    "point", "How the policy is told the goal.", choices=("point", "image", "pixel", "none")
  )
  in_view: bool = setting(False, "Sample goals in plain view; always so for image and pixel goals.")
  source: str = setting(
    "denoiser",
    "Where candidates come from; the others are baselines.",
    choices=("denoiser", "random", "straight"),
  )

  @property
  def lengths(self) -> tuple[float, float]:
    if self.min_length >= self.max_length:
      raise InputError(
        f"min_length {self.min_length:g} must be below max_length {self.max_length:g}"
      )
    return self.min_length, self.max_length


class Moment(NamedTuple):
  """What the policy saw and considered for one plan."""

  pose: jax.Array
  depth: jax.Array
  ranges: jax.Array  # [BEARINGS] to the nearest remembered points.
  plan: Plan


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
  trial: Trial
  success: bool
  poses: np.ndarray  # [steps + 1, 3] in the local frame, every CONTROL_DT from the start.
  touching: np.ndarray  # [steps + 1] by the engine, or by geometry against the whole scene.
  penetration: float  # m, the deepest, against the whole scene.
  diverged: bool
  moments: list[Moment]  # Empty unless recorded; one for every
  plan_steps: int  # so many steps.

  @property
  def seconds(self) -> float:
    return (len(self.poses) - 1) * CONTROL_DT

  @property
  def contacts(self) -> int:
    """Separate spells of touching."""
    return int(np.sum(np.diff(self.touching.astype(int), prepend=0) == 1))

  @property
  def reached(self) -> bool:
    """Whether it ever came near enough to the goal, stopping or not."""
    return bool(np.hypot(*(self.poses[:, :2] - self.trial.goal).T).min() < GOAL_RADIUS)

  @property
  def path_length(self) -> float:
    return float(np.hypot(*np.diff(self.poses[:, :2], axis=0).T).sum())

  @property
  def spl(self) -> float:
    shortest = max(self.trial.shortest_length, 1e-9)
    return self.success * shortest / max(shortest, self.path_length)


def drive_trials(
  policy: Policy,
  task: Task,
  robot: Robot,
  trials: Sequence[Trial],
  config: EvaluationConfig,
  seed: int,
  *,
  record: int = 0,
  on_result: Callable[[], None] = lambda: None,
) -> list[Result]:
  """Results in the trials' order. The first `record` of them keep their `Moment`s."""
  scenes = {scene: number for number, scene in enumerate(dict.fromkeys(t.scene for t in trials))}
  atlas = build_atlas(list(scenes), robot.body.camera.reach, robot.body.touch_range)
  planner, weights = policy.planner, policy.on_device()
  body = jax.device_put(jax.tree.map(np.float32, robot.body))
  setups = (
    np.array([scenes[trial.scene] for trial in trials], np.int32),
    np.array([trial.start for trial in trials], np.float32),
    np.array([trial.goal for trial in trials], np.float32),
  )
  slots = min(len(trials), physics.slots(_SLOTS))
  playing, plans, waiting = np.arange(slots), np.zeros(slots, int), slots
  traces: list[list[Trace]] = [[] for _ in trials]
  moments: list[list[Moment]] = [[] for _ in trials]
  results: dict[int, Result] = {}
  episodes = _begin(planner, task, weights, body, *(column[:slots] for column in setups))
  think = functools.partial(_think, planner, task, config, weights, atlas, body, seed)
  while len(results) < len(trials):
    setup = tuple(column[playing] for column in setups)
    episodes, path, moment = think(playing, plans, setup, episodes)
    episodes, trace = _drive(task, atlas, episodes, path)
    trace, plans = jax.device_get(trace), plans + 1
    failed = trace.failed[:, -1]
    for slot, number in enumerate(playing.tolist()):
      if number in results:
        plans[slot] = 0  # An idle slot keeps restarting.
        continue
      if number < record:
        moments[number].append(_row(jax.device_get(moment), slot))
      if not failed[slot]:
        traces[number].append(_row(trace, slot))
      late = plans[slot] * task.config.plan_steps * CONTROL_DT >= TIME_LIMIT
      if failed[slot] or late or trace.arrived[slot].any():
        results[number] = conclude(
          robot, trials[number], traces[number], failed[slot], moments[number]
        )
        traces[number].clear()
        on_result()
        plans[slot] = 0
        if waiting < len(trials):
          playing[slot], waiting = waiting, waiting + 1
  return [results[number] for number in range(len(trials))]


def summarise(results: Sequence[Result]) -> Metrics:
  """Means with 95% intervals: Wilson's for the rates, and the normal one for SPL."""
  count = len(results)
  metrics: Metrics = {"episodes": count}
  successes = [result for result in results if result.success]
  untouched = [result for result in successes if not result.contacts]
  for name, rate in (
    ("success", len(successes) / count),
    ("contact_free_success", len(untouched) / count),
  ):
    shrink = 1 + _Z95**2 / count
    half = _Z95 * math.sqrt(rate * (1 - rate) / count + (_Z95 / count) ** 2 / 4) / shrink
    metrics |= _interval(name, rate, (rate + _Z95**2 / count / 2) / shrink, half)
  spl = np.array([result.spl for result in results])
  half = _Z95 * spl.std(ddof=1) / math.sqrt(count) if count > 1 else 1.0
  return metrics | {
    **_interval("spl", spl.mean(), spl.mean(), half),
    "reached": float(np.mean([result.reached for result in results])),
    "contact_rate": float(np.mean([result.contacts > 0 for result in results])),
    "path_length": float(np.mean([result.path_length for result in results])),
    "max_penetration": max(result.penetration for result in results),
    "diverged_episodes": sum(result.diverged for result in results),
  }


def _interval(name: str, value: float, middle: float, half: float) -> Metrics:
  low, high = float(max(middle - half, 0)), float(min(middle + half, 1))
  return {name: float(value), f"{name}_low": low, f"{name}_high": high}


@functools.partial(jax.jit, static_argnums=(0, 1))
def _begin(planner: Planner, task: Task, weights: Tree, body: Body, *setup: jax.Array) -> Episode:
  def begin(*setup: jax.Array) -> Episode:
    return senses.equip(planner, weights, task.begin(jax.random.key(0), body, *setup))

  return jax.vmap(begin)(*setup)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _think(
  planner: Planner,
  task: Task,
  config: EvaluationConfig,
  weights: Tree,
  atlas: Atlas,
  body: Body,
  seed: int,
  *slots: Tree,
) -> tuple[Episode, jax.Array, Moment]:
  def think(number: jax.Array, plans: jax.Array, setup: Tree, episode: Episode) -> Tree:
    key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), number), plans)
    begin_key, sense_key, plan_key = jax.random.split(key, 3)
    fresh = senses.equip(planner, weights, task.begin(begin_key, body, *setup))
    episode, observation, depth = senses.perceive(
      planner,
      task,
      weights,
      atlas,
      sense_key,
      geometry.select(plans == 0, fresh, episode),
      config.goal_kind,
    )
    guide = guidance.guide(episode.mind, episode.odometry) if config.guidance else None
    plan = planner.plan(
      weights, plan_key, observation, config.candidates, config.source, guide, config.goal_kind
    )
    remembered = observation.remembered if isinstance(observation, Tokens) else observation
    return episode, plan.path, Moment(episode.pose, depth, remembered.ranges.min(0), plan)

  return jax.vmap(think)(*slots)


@functools.partial(jax.jit, static_argnums=0, donate_argnums=2)
def _drive(task: Task, atlas: Atlas, episodes: Episode, path: jax.Array) -> tuple[Episode, Trace]:
  return jax.vmap(task.drive, (None, 0, 0))(atlas, episodes, path)


def _row(batch: Tree, slot: int) -> Tree:
  return jax.tree.map(lambda leaf: leaf[slot].copy(), batch)


def conclude(
  robot: Robot, trial: Trial, traces: list[Trace], diverged: bool, moments: list[Moment]
) -> Result:
  steps = round(TIME_LIMIT / CONTROL_DT) + 1
  poses = np.vstack([trial.start, *(trace.poses for trace in traces)])[:steps]
  touching = np.hstack([False, *(trace.touching for trace in traces)])[:steps]
  arrived = np.hstack([False, *(trace.arrived for trace in traces)])[:steps]
  end = arrived.argmax() + 1 if arrived.any() else len(poses)
  gaps = whole_scene_gaps(trial.scene, robot, poses[:end])
  touching, penetration = touching[:end] | (gaps < 0), max(0.0, -float(gaps.min()))
  return Result(
    trial,
    bool(arrived.any()),
    poses[:end],
    touching,
    penetration,
    bool(diverged),
    moments,
    len(traces[0].poses) if traces else 1,
  )
