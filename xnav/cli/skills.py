"""The skill commands: parse, call, print."""

import functools
from collections.abc import Sequence
from pathlib import Path

import xnav
from xnav.cli import legged, training
from xnav.cli.flags import Parser, take
from xnav.skills.clips import GROUPS
from xnav.skills.config import PRESETS, Body, Test
from xnav.skills.goals import STYLES
from xnav.types import Metrics


def _show(metrics: Metrics) -> None:
  if metrics.get("references") == "decoded":
    print("The references are the policy's own memory of its clips; --motions gives real ones.")
  for group in GROUPS:
    if f"{group}_error_cm" in metrics:
      error, whole = metrics[f"{group}_error_cm"], metrics[f"{group}_completion"]
      print(f"{group}: {error:.1f} cm from the reference; {whole:.0%} last the whole clip")
  for style in STYLES:
    if (success := metrics.get(f"downstream_{style}_success")) is not None:
      print(f"goals in {style} style: {success:.0%} reached")


def retarget(command: str, arguments: Sequence[str]) -> None:
  parser = Parser("xnav retarget MOTIONS --out DIR [flags]", positional="motions")
  parser.add_config(Body())
  given = parser.parse(arguments)
  own = take(given, "motions", "out")
  rows = xnav.retarget(settings=given, **own)
  print(f"Retargeted {len(rows)} clips. Preview: {Path(own['out'], 'preview.html')}")


train = functools.partial(training.train, presets=PRESETS, show=_show)
grid = functools.partial(training.grid, presets=PRESETS)
evaluate = functools.partial(legged.evaluate, options=Test(), show=_show)
export = legged.export
