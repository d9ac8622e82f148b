"""The BARN benchmark by its own rules: python -m experiments.barn --worlds FOLDER

Perille, Truong, Xiao and Stone, "Benchmarking Metric Ground Navigation", 2020.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from absl import app, flags

from xnav import api, settings
from xnav.formats import gazebo
from xnav.navigation.evaluation import Result
from xnav.navigation.suite import Trial
from xnav.robots.bodies import CONTROL_DT
from xnav.runs.navigation.evaluate import Driver, Options
from xnav.types import InputError

START, GOAL = np.array([-2.25, 3, 1.57]), np.array([-2.25, 13])
GOAL_RADIUS, TIME_LIMIT, TOP_SPEED = 1.0, 100.0, 2.0


class Score(NamedTuple):
  success: bool
  collided: bool
  seconds: float
  score: float


def open_worlds(folder: Path) -> list[Trial]:
  """A trial for each world. Its length is that of the benchmark's own reference path."""
  trials = []
  for world in sorted(folder.rglob("world_*.world"), key=lambda path: (len(path.name), path.name)):
    reference = world.parent / "path_files" / f"path_{world.stem.removeprefix('world_')}.npy"
    if not reference.exists():
      raise InputError(f"{world} has no reference path {reference}")
    path = np.vstack([START[:2], 0.15 * np.load(reference) + [-4.575, 5.075], GOAL])
    scene, length = gazebo.load_scene(world), np.hypot(*np.diff(path, axis=0).T).sum()
    trials.append(Trial(scene, scene.to_local(START), scene.to_local(GOAL), length))
  if not trials:
    raise InputError(f"{folder} holds no world_N.world")
  return trials


def judge(result: Result) -> Score:
  """The clock starts after 0.1 m of travel. The first contact ends a trial."""

  def first(happens: np.ndarray) -> float:
    return happens.argmax() * CONTROL_DT if happens.any() else np.inf

  places, trial = result.poses[:, :2], result.trial
  began = first(np.hypot(*(places - trial.start[:2]).T) > 0.1)
  arrived, touched = first(np.hypot(*(places - trial.goal).T) < GOAL_RADIUS), first(result.touching)
  seconds, best = arrived - min(began, TIME_LIMIT), trial.shortest_length / TOP_SPEED
  success = bool(arrived < touched and seconds < TIME_LIMIT)
  collided = bool(touched <= arrived and touched - began < TIME_LIMIT)
  return Score(success, collided, seconds, success * best / np.clip(seconds, 2 * best, 8 * best))


def main(_: list[str]) -> None:
  given = flags.FLAGS
  api.keep_compiled()
  chosen = {"robot": "jackal", "seed": given.seed, "physics": given.physics}
  driver = Driver.open(given.policy, settings.override(Options(), chosen))
  worlds = open_worlds(Path(given.worlds))
  scores = [judge(result) for result in driver.drive("driving", worlds * given.trials)]
  success, collided, _, score = np.mean(scores, axis=0)
  seconds = np.mean([each.seconds for each in scores if each.success] or np.nan)
  print(
    f"{len(worlds)} worlds, {given.trials} trials each: success {success:.1%}, collisions "
    f"{collided:.1%}, timeouts {1 - success - collided:.1%}, {seconds:.1f} s, score {score:.3f}"
  )


if __name__ == "__main__":
  flags.DEFINE_string("worlds", None, "Holds world_N.world and path_files/.", required=True)
  flags.DEFINE_string("policy", "navigation", "A shipped policy's name or a folder.")
  flags.DEFINE_string("physics", "auto", "The engine.")
  flags.DEFINE_integer("trials", 10, "For each world.", lower_bound=1)
  flags.DEFINE_integer("seed", 2027, "Seed of the sensor's noise and the policy's samples.")
  try:
    app.run(main)
  except InputError as error:
    raise SystemExit(f"barn: {error}") from error
