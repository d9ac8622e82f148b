"""What `evaluate` and `export` are for every legged task: parse, call, print."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import xnav
from xnav.cli.flags import Parser, take
from xnav.types import Metrics

_POLICY = "A shipped policy's name, a policy folder or a run's folder; by default the shipped one."


def evaluate(
  task: str, arguments: Sequence[str], options: Any, show: Callable[[Metrics], None]
) -> None:
  parser = Parser(f"xnav evaluate {task} --out DIR [flags]")
  parser.add("policy", _POLICY)
  parser.add_config(options)
  given = parser.parse(arguments)
  own = take(given, "out", "policy")
  show(xnav.evaluate(task, settings=given, **own))
  print(f"Report: {Path(own['out'], 'report.html')}")


def export(task: str, arguments: Sequence[str]) -> None:
  parser = Parser(f"xnav export {task} --out DIR [--policy P] [--robot R]")
  parser.add("policy", _POLICY)
  parser.add("robot", "By default the policy's. A gait's may be a robot's .yaml file.")
  given = parser.parse(arguments)
  xnav.export(task, **given)
  print(f"Wrote the policy as ONNX, manifest.json and robot.xml to {given['out']}")
