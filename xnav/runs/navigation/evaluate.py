"""`xnav evaluate navigation` and `xnav navigate`."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xnav import settings as configs
from xnav.formats.bodies import open_robot
from xnav.formats.episodes import MAX_EPISODES, read_episodes
from xnav.formats.scenes import open_scenes
from xnav.navigation import policy as policies
from xnav.navigation import suite
from xnav.navigation.evaluation import EvaluationConfig, Result, drive_trials, summarise
from xnav.navigation.legs import mover
from xnav.navigation.routes import Routes
from xnav.navigation.task import Faults, Task
from xnav.progress import progress
from xnav.robots import physics as engines
from xnav.robots.bodies import Robot
from xnav.runs import folder
from xnav.runs.html import Report
from xnav.runs.navigation import results as writer
from xnav.settings import setting
from xnav.types import MAX_SEED, InputError, Metrics
from xnav.world.generators import FURNISHED

EPISODES = 60  # For each scene or generator.
_EPISODES_PER_LAYOUT = 4
_RECORDED = 8


@dataclasses.dataclass(frozen=True)
class Options(EvaluationConfig, Faults):
  seed: int = setting(0, "Seed of the test scenes, the episodes and the policy.", high=MAX_SEED)
  robot: str = setting("dingo", "dingo, jackal, go2, g1, or a robot's .yaml file.")
  physics: str = setting(
    "auto", "The engine; auto is mujoco on a CPU, else mjx.", choices=("auto", *engines.ENGINES)
  )
  plan_seconds: float = setting(0.0, "Time between plans; 0 is the policy's own.", high=3)
  safety: bool = setting(True, "Use the safety stop, if the policy has it.")
  field_of_view: float = setting(0.0, "Degrees across the camera; 0 is the robot's own.", high=150)
  camera_height: float = setting(0.0, "Metres from the floor; 0 is the robot's own.", high=2)
  holes: float = setting(0.02, "Share of depth pixels that give no reading.", high=1)


@dataclasses.dataclass(frozen=True)
class Driver:
  """A policy at the wheel of one robot."""

  policy: policies.Policy
  robot: Robot
  engine: str
  options: Options

  @classmethod
  def open(cls, policy: str | Path, options: Options) -> "Driver":
    robot, loaded = open_robot(options.robot), policies.load(policy)
    loaded.require(robot.name)
    loaded.planner.require_goal(options.goal_kind)
    body = robot.body
    camera = body.camera.replace(holes=options.holes)
    if options.field_of_view:
      camera = camera.zoomed(math.radians(options.field_of_view))
    body = body.replace(camera=camera)
    if options.camera_height:
      camera = camera.replace(position=(*camera.position[:2], options.camera_height))
      body = body.with_camera(camera)
    engine = engines.choose_engine(options.physics)
    return cls(loaded, dataclasses.replace(robot, body=body), engine, options)

  @property
  def task(self) -> Task:
    options, driving = self.options, self.policy.planner.config.driving
    changes = {
      "plan_seconds": options.plan_seconds or round(float(driving.period(self.robot.body)), 1),
      "safety": options.safety and driving.safety,
    }
    faults = configs.adopt(Faults(), configs.flatten(options))
    return Task(configs.override(driving, changes), mover(self.robot, self.engine), faults)

  def trials(self, sources: Sequence[str], episodes: int | Path) -> dict[str, list[suite.Trial]]:
    return make_trials(sources, episodes, self.robot, self.options, self.options.seed)

  def drive(self, title: str, trials: Sequence[suite.Trial]) -> list[Result]:
    policy, options = self.policy, self.options
    with progress(title, len(trials)) as advance:
      given = policy, self.task, self.robot, trials, options, options.seed
      return drive_trials(*given, record=_RECORDED, on_result=advance)


def evaluate(
  out: Path,
  policy: str,
  scenes: Sequence[str],
  episodes: int | Path,
  settings: Mapping[str, Any],
) -> Metrics:
  driver = Driver.open(policy, configs.override(Options(), settings))
  with progress("preparing episodes"):
    groups = driver.trials(scenes, episodes)
  return _drive_and_write(out, driver, groups, f"Evaluation of {policy}")[0]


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
  driver = Driver.open(policy, options)
  with progress("preparing the scene"):
    routes = Routes(open_scenes(scene, "test", options.seed, 1)[0], driver.robot)
    trial = suite.complete_trial(routes, *ends, options.lengths, options.seed)
  metrics, (result,) = _drive_and_write(out, driver, {scene: [trial]}, f"Driving in {scene}")
  place = np.append(trial.scene.from_local(trial.start), trial.scene.from_local(trial.goal))
  names = ("start_x", "start_y", "start_yaw", "goal_x", "goal_y")
  place_and_time = dict(zip(names, place.tolist(), strict=True)) | {"seconds": result.seconds}
  return metrics | place_and_time | {"contacts": result.contacts}


def make_trials(
  sources: Sequence[str], episodes: int | Path, robot: Robot, config: EvaluationConfig, seed: int
) -> dict[str, list[suite.Trial]]:
  """The trials of each source, in order; of the furnished generators if there is no source."""
  rows = read_episodes(episodes) if isinstance(episodes, Path) else None
  if isinstance(episodes, int) and not 1 <= episodes <= MAX_EPISODES:
    raise InputError(f"episodes must be from 1 to {MAX_EPISODES:,}, not {episodes}")
  groups: dict[str, list[suite.Trial]] = {}
  for index, source in enumerate(sources or FURNISHED):
    if isinstance(episodes, int):
      scenes = open_scenes(source, "test", seed, math.ceil(episodes / _EPISODES_PER_LAYOUT))
      lengths = None if config.in_view or config.goal_kind in ("image", "pixel") else config.lengths
      trials = suite.sample_trials(scenes, robot, episodes, lengths, seed)
    else:
      assert rows is not None
      routes = Routes(open_scenes(source, "test", seed, 1)[0], robot)
      trials = [
        suite.make_trial(routes, row[[0, 1, 4]], row[2:4], f"{episodes}, episode {number}: ")
        for number, row in enumerate(rows)
      ]
    groups[f"{source} ({index + 1})" if source in groups else source] = trials
  return groups


def _drive_and_write(
  out: Path,
  driver: Driver,
  groups: Mapping[str, list[suite.Trial]],
  title: str,
) -> tuple[Metrics, list[Result]]:
  with folder.claim(out):
    trials = [trial for group in groups.values() for trial in group]
    results = driver.drive("driving", trials)
    metrics, report = summarise(results) | {"physics": driver.engine}, Report(title)
    by_trial = dict(zip(trials, results, strict=True))
    parts = {name: [by_trial[trial] for trial in group] for name, group in groups.items()}
    writer.add_scores(
      report, parts | ({"all": results} if len(parts) > 1 else {}), driver.robot, driver.engine
    )
    writer.write_results(out, driver.robot, results, metrics, report)
  return metrics, results


def _point(name: str, values: Sequence[float] | None, form: str) -> np.ndarray | None:
  if values is None:
    return None
  try:
    point = np.array(values, float)
  except (TypeError, ValueError):
    point = np.array([np.nan])
  if point.shape != (form.count(",") + 1,) or not np.isfinite(point).all():
    raise InputError(f"{name} must be the finite numbers {form}, not {values!r}")
  return point
