"""`xnav evaluate navigation` and `xnav navigate`."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xnav import settings as configs
from xnav.formats.episodes import MAX_EPISODES, read_episodes
from xnav.formats.scenes import open_scenes
from xnav.navigation import policy as policies
from xnav.navigation import suite
from xnav.navigation.evaluation import EvaluationConfig, Result, drive_trials, summarise
from xnav.navigation.routes import Routes
from xnav.navigation.task import Task
from xnav.robots import physics as engines
from xnav.robots.bodies import Robot
from xnav.runs import folder
from xnav.runs.html import Report
from xnav.runs.navigation import results as writer
from xnav.runs.progress import progress
from xnav.settings import setting
from xnav.types import MAX_SEED, InputError, Metrics
from xnav.world.generators import GENERATORS

EPISODES = 60  # For each scene or generator.
_EPISODES_PER_LAYOUT = 4
_RECORDED = 8


@dataclasses.dataclass(frozen=True)
class Options(EvaluationConfig):
  seed: int = setting(0, "Seed of the test scenes, the episodes and the policy.", high=MAX_SEED)
  robot: str = setting("dingo", "The robot to drive.")
  physics: str = setting(
    "auto", "The engine; auto is mujoco on a CPU, else mjx.", choices=("auto", *engines.ENGINES)
  )


def evaluate(
  out: Path,
  policy: str,
  scenes: Sequence[str],
  episodes: int | Path,
  settings: Mapping[str, Any],
) -> Metrics:
  options = configs.override(Options(), settings)
  loaded = policies.load(policy, options.robot)
  with progress("preparing episodes"):
    groups = make_trials(scenes, episodes, loaded.planner.robot, options, options.seed)
  return _drive_and_write(out, loaded, groups, options, f"Evaluation of {policy}")[0]


def navigate(
  out: Path,
  policy: str,
  scene: str,
  start: Sequence[float] | None,
  goal: Sequence[float] | None,
  settings: Mapping[str, Any],
) -> Metrics:
  options = configs.override(Options(), settings)
  ends = _point("start", start, "x,y,yaw"), _point("goal", goal, "x,y")
  loaded = policies.load(policy, options.robot)
  with progress("preparing the scene"):
    routes = Routes(open_scenes(scene, "test", options.seed, 1)[0], loaded.planner.robot)
    trial = suite.complete_trial(routes, *ends, options.lengths, options.seed)
  metrics, (result,) = _drive_and_write(
    out, loaded, {scene: [trial]}, options, f"Driving in {scene}"
  )
  place = np.append(trial.scene.from_local(trial.start), trial.scene.from_local(trial.goal))
  names = ("start_x", "start_y", "start_yaw", "goal_x", "goal_y")
  place_and_time = dict(zip(names, place.tolist(), strict=True)) | {"seconds": result.seconds}
  return metrics | place_and_time | {"contacts": result.contacts}


def make_trials(
  sources: Sequence[str], episodes: int | Path, robot: Robot, config: EvaluationConfig, seed: int
) -> dict[str, list[suite.Trial]]:
  """The trials of each source, in order; of every generator if there is no source."""
  rows = read_episodes(episodes) if isinstance(episodes, Path) else None
  if isinstance(episodes, int) and not 1 <= episodes <= MAX_EPISODES:
    raise InputError(f"episodes must be from 1 to {MAX_EPISODES:,}, not {episodes}")
  groups: dict[str, list[suite.Trial]] = {}
  for index, source in enumerate(sources or GENERATORS):
    if isinstance(episodes, int):
      scenes = open_scenes(source, "test", seed, math.ceil(episodes / _EPISODES_PER_LAYOUT))
      trials = suite.sample_trials(scenes, robot, episodes, config.lengths, seed)
    else:
      assert rows is not None
      routes = Routes(open_scenes(source, "test", seed, 1)[0], robot)
      trials = [
        suite.make_trial(routes, row[[0, 1, 4]], row[2:4], f"{episodes}, episode {number}: ")
        for number, row in enumerate(rows)
      ]
    groups[f"{source} ({index + 1})" if source in groups else source] = trials
  return groups


def drive(
  title: str,
  policy: policies.Policy,
  task: Task,
  trials: Sequence[suite.Trial],
  config: EvaluationConfig,
  seed: int,
) -> list[Result]:
  with progress(title, len(trials)) as advance:
    return drive_trials(
      policy.planner,
      task,
      policy.weights,
      trials,
      config,
      seed,
      record=_RECORDED,
      on_result=advance,
    )


def _drive_and_write(
  out: Path,
  policy: policies.Policy,
  groups: Mapping[str, list[suite.Trial]],
  options: Options,
  title: str,
) -> tuple[Metrics, list[Result]]:
  engine = engines.choose_engine(options.physics)
  task = Task(policy.planner.config.driving, policy.planner.robot, engine)
  with folder.claim(out):
    trials = [trial for group in groups.values() for trial in group]
    results = drive("driving", policy, task, trials, options, options.seed)
    metrics, report = summarise(results) | {"physics": engine}, Report(title)
    by_trial = dict(zip(trials, results, strict=True))
    parts = {name: [by_trial[trial] for trial in group] for name, group in groups.items()}
    writer.add_scores(report, parts | ({"all": results} if len(parts) > 1 else {}), task)
    writer.write_results(out, task, results, metrics, report)
  return metrics, results


def _point(name: str, values: Sequence[float] | None, form: str) -> np.ndarray | None:
  if values is None:
    return None
  try:
    point = np.array(values, float)
  except (TypeError, ValueError):
    point = np.array(np.nan)
  if point.shape != (form.count(",") + 1,) or not np.isfinite(point).all():
    raise InputError(f"{name} must be the finite numbers {form}, not {values!r}")
  return point
