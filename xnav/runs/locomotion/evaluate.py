"""`xnav evaluate walk` and `xnav evaluate velstand`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from xnav import files
from xnav import settings as configs
from xnav.formats.legged_robots import open_robot
from xnav.legged.body import MakeUp
from xnav.legged.rig import CONTROL_DT, Rig
from xnav.locomotion import evaluation, getup_trials
from xnav.locomotion import policy as policies
from xnav.locomotion.config import TASK_PRESETS, Setup
from xnav.locomotion.walk import Walk, WalkConfig
from xnav.policies import folder as folders
from xnav.progress import progress
from xnav.robots.physics import choose_engine
from xnav.runs import folder
from xnav.runs.charts import line_charts
from xnav.runs.html import Report
from xnav.runs.locomotion.drawing import animate
from xnav.types import Metrics, Tree


def evaluate(task: str, out: Path, policy: str | None, settings: Mapping[str, Any]) -> Metrics:
  setup, walk, gait = open_gait(task, policy, settings)
  name = policy or f"{task}-{walk.rig.robot.name}"
  with folder.claim(out):
    return assess_and_write(
      task, out, walk, gait.weights, setup, Report(f"Evaluation of {name}"), {}
    )


def open_gait(
  task: str, policy: str | None, settings: Mapping[str, Any]
) -> tuple[Setup, Walk, policies.Gait]:
  """The robot is by default the policy's, and the policy by default the robot's shipped one."""
  robot = folders.load(policy).manifest.robot if policy else TASK_PRESETS[task]["default"].robot
  setup = configs.override(Setup(), {"robot": robot, **settings})
  walk = make_walk(setup, WalkConfig(), whole_body=True)
  return setup, walk, policies.load(policy or f"{task}-{walk.rig.robot.name}", walk)


def make_walk(setup: Setup, config: WalkConfig, whole_body: bool) -> Walk:
  rig = Rig(open_robot(setup.robot), setup.ground == "rough", whole_body)
  return Walk(config, rig, choose_engine(setup.physics))


def assess_and_write(
  task: str, out: Path, walk: Walk, weights: Tree, setup: Setup, report: Report, extra: Metrics
) -> Metrics:
  with progress("testing"):
    assessment = evaluation.assess(walk, weights, setup.episodes, setup.seed)
    if task == "velstand":
      extra = _add_getups(out, walk, weights, setup.seed, report) | extra
  where = {"robot": walk.rig.robot.name, "physics": walk.engine, "ground": setup.ground}
  metrics = where | evaluation.summarise(walk, assessment) | extra
  report.section("Results", "Episodes last 20 s from rest. Errors are in m/s and rad/s.")
  report.table([{"measure": name, "value": value} for name, value in metrics.items()])

  sweep, speeds = assessment.sweep, evaluation.sweep_speeds(walk)
  forward, sideways, turning = np.moveaxis(sweep.achieved.mean(1), -1, 0)
  lines = {
    "speed": forward,
    "sideways drift": sideways,
    "yaw drift": turning,
    "falls": sweep.fallen.mean(1),
  }
  report.section(
    "Speed sweep", f"Means of {evaluation.STARTS} starts. A dead zone shows as a flat part."
  )
  report.picture(
    line_charts({name: (list(speeds), list(y)) for name, y in lines.items()}, "commanded m/s")
  )

  animation = animate(walk.rig, assessment.film_walker.body.make_up, assessment.film)
  report.section("The gait")
  report.picture(animation, f"Told to walk at {assessment.film_walker.twist[0]:.2f} m/s.")
  files.write_whole(out / "animation.gif", animation)
  report.write(out / "report.html")
  files.write_json(out / "metrics.json", metrics)
  return metrics


def _add_getups(out: Path, walk: Walk, weights: Tree, seed: int, report: Report) -> Metrics:
  trials = jax.device_get(getup_trials.run(walk, weights, getup_trials.TRIALS, (2, seed)))
  rows = zip(getup_trials.CASES, trials.failed, trials.seconds_down, strict=True)
  report.section("Getting up", "A trial fails unless the robot is up throughout its sixth second.")
  report.table(
    [
      {
        "start": case,
        "failures": f"{failed.sum()} of {len(failed)}",
        "mean seconds down": float(down.mean()),
      }
      for case, failed, down in rows
    ]
  )
  # The first trial of each way of lying, one after another.
  film = trials.film[:3, 0, : round(2 / CONTROL_DT)].reshape(-1, trials.film.shape[-1])
  animation = animate(walk.rig, MakeUp.draw(walk.rig, jax.random.key(0), 0.0, 0.0), film)
  files.write_whole(out / "getup.gif", animation)
  report.picture(animation, "From its back, its front and its side.")
  return {"getup_failures": int(trials.failed.sum()), "getup_trials": trials.failed.size}
