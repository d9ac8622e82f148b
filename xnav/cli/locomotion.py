"""The walking commands: parse, call, print."""

from collections.abc import Sequence
from pathlib import Path

import xnav
from xnav.cli import training
from xnav.cli.flags import Parser, take
from xnav.locomotion.config import TASK_PRESETS, Setup
from xnav.types import Metrics

_POLICY = "A shipped policy's name, a policy folder or a run's folder; by default the robot's own."


def train(task: str, arguments: Sequence[str]) -> None:
  training.train(task, TASK_PRESETS[task], arguments, _show)


def grid(task: str, arguments: Sequence[str]) -> None:
  training.grid(task, TASK_PRESETS[task], arguments)


def evaluate(task: str, arguments: Sequence[str]) -> None:
  parser = Parser(f"xnav evaluate {task} --out DIR [flags]")
  parser.add("policy", _POLICY)
  parser.add_config(Setup(robot=TASK_PRESETS[task]["default"].robot))
  given = parser.parse(arguments)
  own = take(given, "out", "policy")
  _show(xnav.evaluate(task, settings=given, **own))
  print(f"Report: {Path(own['out'], 'report.html')}")


def export(task: str, arguments: Sequence[str]) -> None:
  parser = Parser(f"xnav export {task} --out DIR [--policy P] [--robot R]")
  parser.add("policy", _POLICY)
  parser.add("robot", "go2, g1, microduck, or a robot's .yaml file.")
  given = parser.parse(arguments)
  xnav.export(task, **given)
  print(f"Wrote policy.onnx, manifest.json and robot.xml to {given['out']}")


def _show(metrics: Metrics) -> None:
  print(
    "velocity error {velocity_error:.3f} m/s, turn error {turn_error:.3f} rad/s, falls "
    "{fall_rate:.1%} ({episodes} episodes, {ground} ground, {physics})".format(**metrics)
  )
  if "getup_trials" in metrics:
    print("{getup_failures} of {getup_trials} get-up and push trials failed".format(**metrics))
