"""Trains named variants of the `quick` navigation preset as one grid, and prints their table."""

from collections.abc import Mapping, Sequence
from typing import Any

from absl import flags

import xnav
from xnav.runs.grid.tables import estimate
from xnav.types import Metrics

Variants = Mapping[str, Mapping[str, Any]]
SHORT = {"pretraining.steps": 150, "posttraining.steps": 150}


def define_flags(out: str, seeds: Sequence[int]) -> None:
  flags.DEFINE_string("out", out, "The grid's folder. The same one resumes.")
  flags.DEFINE_multi_integer("seed", list(seeds), "Of the scenes and the training; repeatable.")
  flags.DEFINE_integer("devices", 0, "Cells that run at once; 0 is one on each device.")
  flags.DEFINE_multi_string("rows", [""], "Run only the rows whose titles hold one of these.")


def run(variants: Variants, common: Mapping[str, Any]) -> dict[str, list[Metrics]]:
  """Each variant's runs, one for each seed."""
  given = flags.FLAGS
  chosen = {title: x for title, x in variants.items() if any(row in title for row in given.rows)}
  axes = [
    {"seed": given.seed} | {k: [x] for k, x in changes.items()} for changes in chosen.values()
  ]
  rows = iter(
    xnav.grid("navigation", given.out, axes, preset="quick", devices=given.devices, settings=common)
  )
  return {title: [next(rows) for _ in given.seed] for title in chosen}


def print_table(results: Mapping[str, Sequence[Metrics]]) -> None:
  print("| | Before | Success | Contact-free | SPL |\n|---|---|---|---|---|")
  for title, runs in results.items():
    ended = [run for run in runs if run["status"] == "finished"]
    names = ("pretrained_success", "success", "contact_free_success", "spl")
    before, success, untouched, spl = (estimate(ended, name) for name in names)
    lost = f" ({len(runs) - len(ended)} failed)" * (len(ended) < len(runs))
    print(
      f"| {title}{lost} | {before.mean:.1%} | {success.mean:.1%} ({100 * success.low:.0f} to "
      f"{100 * success.high:.0f}) | {untouched.mean:.1%} | {spl.mean:.2f} |"
    )
