"""The files that an evaluation leaves: tables, metrics, the animation and the report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xnav import files
from xnav.navigation.evaluation import Result, summarise
from xnav.robots.bodies import CONTROL_DT, Robot
from xnav.runs.html import Report
from xnav.runs.navigation import drawing
from xnav.types import Metrics

_MOST_FAILURES = 24  # Pictures in a report.
_COMPARISONS = 6


def write_results(
  out: Path, robot: Robot, results: Sequence[Result], metrics: Metrics, report: Report
) -> None:
  """Writes every file, after adding the animation and the failures to `report`."""
  recorded = [result for result in results if result.moments]
  shown = max(recorded, key=lambda result: (result.success, result.trial.shortest_length))
  animation = drawing.animate(shown, robot)
  files.write_whole(out / "animation.gif", animation)
  report.section("One episode", drawing.KEY)
  report.picture(animation, _caption(results.index(shown), shown))
  failures = [(number, result) for number, result in enumerate(results) if not result.success]
  more = f" The first {_MOST_FAILURES} are shown." if len(failures) > _MOST_FAILURES else ""
  report.section("Failed episodes", f"{len(failures)} of {len(results)} failed.{more}")
  for number, result in failures[:_MOST_FAILURES]:
    report.picture(drawing.draw_paths([result], [drawing.AFTER], robot), _caption(number, result))
  report.write(out / "report.html")
  _write_tables(out, robot, results)
  files.write_json(out / "metrics.json", metrics)


def add_scores(
  report: Report, groups: Mapping[str, Sequence[Result]], robot: Robot, engine: str
) -> None:
  def row(name: str, metrics: Metrics) -> dict[str, Any]:
    scores = {
      key.replace(
        "_", " "
      ): f"{metrics[key]:.3f} ({metrics[f'{key}_low']:.2f} to {metrics[f'{key}_high']:.2f})"
      for key in ("success", "contact_free_success", "spl")
    }
    return {"": name, "episodes": metrics["episodes"], **scores}

  report.section("Results", f"{robot.name} on {engine} physics, with 95% intervals.")
  report.table([row(name, summarise(results)) for name, results in groups.items()])


def add_comparison(
  report: Report, before: Sequence[Result], after: Sequence[Result], robot: Robot
) -> None:
  report.section(
    "Before and after post-training",
    "Evenly spaced episodes, not picked by outcome. Orange is before and blue is after.",
  )
  for number in np.unique(np.linspace(0, len(after) - 1, _COMPARISONS).astype(int)):
    pair = before[number], after[number]
    picture = drawing.draw_paths(pair, [drawing.BEFORE, drawing.AFTER], robot)
    report.picture(picture, _caption(number, after[number]))


def _caption(number: int, result: Result) -> str:
  ending = (
    "arrived" if result.success else "fell or diverged" if result.diverged else "ran out of time"
  )
  place = f"Episode {number}, {result.trial.scene.name}"
  return f"{place}: {ending}; {result.seconds:.0f} s, {result.contacts} contacts."


def _write_tables(out: Path, robot: Robot, results: Sequence[Result]) -> None:
  def episode_row(number: int, result: Result) -> list[object]:
    measures = result.seconds, result.path_length, result.trial.shortest_length, result.spl
    names = files.inert(result.trial.scene.name), files.inert(robot.name)
    return [number, *names, int(result.success), result.contacts, *(f"{x:.4f}" for x in measures)]

  columns = "episode,scene,robot,success,contacts,seconds,path_length,shortest_length,spl"
  rows = (episode_row(*entry) for entry in enumerate(results))
  files.write_csv(out / "episodes.csv", columns.split(","), rows)
  steps = (
    [number, f"{step * CONTROL_DT:.1f}", f"{x:.4f}", f"{y:.4f}", f"{yaw:.4f}"]
    for number, result in enumerate(results)
    for step, (x, y, yaw) in enumerate(result.trial.scene.from_local(result.poses).tolist())
  )
  files.write_csv(out / "steps.csv", ["episode", "t", "x", "y", "yaw"], steps)
