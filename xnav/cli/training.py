"""What `train` and `grid` are for every task: parse, call, print."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import xnav
from xnav import settings
from xnav.cli.flags import Parser, take
from xnav.runs.devices import Hosts
from xnav.runs.loop import Schedule
from xnav.types import InputError, Metrics

_OWN = ("out", "preset", "policy", "minutes", "checkpoint_seconds", "devices")


def train(
  task: str,
  arguments: Sequence[str],
  presets: Mapping[str, Any],
  show: Callable[[Metrics], None],
  scene: str = "",
) -> None:
  """`scene` is the help of that flag, for a task that has it."""
  parser = _parser(f"xnav train {task} --out DIR [flags]", scene, presets)
  parser.add_count("devices", 1, "Devices of each host that share the run; 0 is all.")
  parser.add_config(Hosts())
  parser.add_config(presets["default"])
  given = parser.parse(arguments)
  own = take(given, *_OWN)
  settings.override(Hosts(), take(given, *settings.flatten(Hosts()))).join()
  if metrics := xnav.train(task, scenes=given.pop("scene", ()), settings=given, **own):
    show(metrics)
    if not metrics["finished"]:
      print("Paused. Run the same command to go on.")
    print(f"Report: {Path(own['out'], 'report.html')}")


def grid(task: str, arguments: Sequence[str], presets: Mapping[str, Any], scene: str = "") -> None:
  parser = _parser(f"xnav grid {task} --out DIR --vary KEY=A,B [flags]", scene, presets)
  parser.add("vary", "KEY=A,B: a setting below and its values; repeatable.", repeatable=True)
  parser.add_count("devices", 0, "Cells that run at once, one to a device; 0 is all.")
  parser.add_config(presets["default"])
  given, known = parser.parse(arguments), list(settings.flatten(presets["default"]))
  own, vary = take(given, *_OWN), {}
  for axis in given.pop("vary", ()):
    name, _, values = (part.strip() for part in axis.partition("="))
    if name not in known:
      raise InputError(f"unknown grid key {name!r}{settings.suggest(name, known)}")
    if name in vary:
      raise InputError(f"{name} is varied twice; give all its values in one --vary")
    vary[name] = [parser.value_of(name, x.strip()) for x in values.split(",") if x.strip()]
  rows = xnav.grid(task, vary=vary, scenes=given.pop("scene", ()), settings=given, **own)
  print(Path(own["out"], "grid.md").expanduser().read_text())
  for row in rows:
    if row["status"] == "failed":
      print(f"{row['folder']} failed: {row['error']}")
  if all(row["status"] == "failed" for row in rows):
    raise InputError(f"every cell failed; the first: {rows[0]['error']}")
  if any(row["status"] == "waiting" for row in rows):
    print("Paused. Run the same command to go on.")
  print(f"Wrote grid.csv, grid.md and grid.png in {own['out']}")


def _parser(usage: str, scene: str, presets: Mapping[str, Any]) -> Parser:
  parser = Parser(usage)
  parser.add("preset", f"One of: {', '.join(presets)}. The values below are those of `default`.")
  parser.add("policy", "A shipped policy's name or a folder to start from.")
  if scene:
    parser.add("scene", f"Where to train; repeatable. {scene}", repeatable=True)
  parser.add_config(Schedule())
  return parser
