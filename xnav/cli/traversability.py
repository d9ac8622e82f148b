"""The traversability commands: parse, call, print."""

from collections.abc import Sequence
from pathlib import Path

import xnav
from xnav.cli.flags import Parser, take


def evaluate(task: str, arguments: Sequence[str]) -> None:
  from xnav.runs.traversability.evaluate import Options

  parser = Parser("xnav evaluate traversability --out DIR [flags]")
  parser.add("policy", "The navigation policy that drives; by default `navigation`.")
  parser.add_config(Options())
  given = parser.parse(arguments)
  own = take(given, "out", "policy")
  metrics = xnav.evaluate(task, settings=given, **own)
  print(
    "balanced accuracy {balanced_accuracy:.1%} after {driving_seconds:.0f} s of driving; "
    "{frames_per_second:.1f} frames/s".format(**metrics)
  )
  if metrics["episodes"]:
    print("success {success:.1%}; by depth alone {depth_only_success:.1%}".format(**metrics))
  print(f"Report: {Path(own['out'], 'report.html')}")


def traverse(_: str, arguments: Sequence[str]) -> None:
  from xnav.runs.traversability.traverse import Options

  parser = Parser("xnav traverse BAG|PHOTO --out DIR [flags]", positional="file")
  parser.add("model", "An earlier --out, to go on learning from or to score a photograph with.")
  parser.add_config(Options())
  given = parser.parse(arguments)
  own = take(given, "file", "out", "model")
  metrics = xnav.traverse(settings=given, **own)
  if "passable_share" in metrics:
    print(f"{metrics['passable_share']:.0%} looks passable. See {Path(own['out'], 'overlay.png')}")
    return
  if metrics["damage"]:
    print(f"The recording is cut short or damaged, and was used up to there: {metrics['damage']}")
  print("{frames} frames and {learning_steps} learning steps in {seconds:.0f} s".format(**metrics))
  print(f"Wrote overlay.gif, map.png, map.yaml and model in {own['out']}")


def record(_: str, arguments: Sequence[str]) -> None:
  from xnav.runs.traversability.record import Recording

  parser = Parser("xnav record NAME.bag|NAME.mcap|FOLDER [flags]", writes=False, positional="file")
  parser.add_config(Recording())
  given = parser.parse(arguments)
  xnav.record(**given)
  print(f"Wrote {given['file']}")
