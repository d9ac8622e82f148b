"""`xnav evaluate parkour`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xnav import files
from xnav import settings as configs
from xnav.parkour import courses
from xnav.parkour import policy as policies
from xnav.parkour.config import Test
from xnav.parkour.courses import GAP, HURDLE, OBSTACLES, STEP
from xnav.parkour.evaluation import Examiner, Result, Trial
from xnav.progress import progress
from xnav.robots.physics import choose_engine
from xnav.runs import folder
from xnav.runs.charts import line_charts
from xnav.runs.html import Report
from xnav.runs.parkour.drawing import animate
from xnav.types import Metrics

DIFFICULTY = 0.45
_RANGE = np.linspace(0, 1, 10).tolist()
_SIDEWAYS = {"teacher": 0.4, "student": 0.1}  # As published for each stage.
_ALL = tuple(range(len(OBSTACLES)))
_FILM_SECONDS = 10.0
# Waypoints reached before the first obstacle, how many obstacles count, and their size.
_CLEARING = {
  "highest_step": (STEP, 1, 3, courses.step_height),
  "widest_gap": (GAP, 2, 6, courses.gap_width),
}
Row = tuple[Trial, Result]


def evaluate(task: str, out: Path, policy: str | None, settings: Mapping[str, Any]) -> Metrics:
  test, name = configs.override(Test(), settings), policy or task
  opened = policies.load(name)
  with folder.claim(out):
    return assess_and_write(out, opened, test, Report(f"Evaluation of {name}"), {})


def assess_and_write(
  out: Path, policy: policies.Policy, test: Test, report: Report, extra: Metrics
) -> Metrics:
  engine, config = choose_engine(test.physics), policy.config
  tested = {"teacher": (Examiner(engine), policy.teacher)}
  if policy.student:
    tested["student"] = Examiner(engine, config.deployed), policy.student
  metrics: Metrics = {"physics": engine, "episodes": test.episodes}
  table, curves = [], {}
  for who, (examiner, weights) in tested.items():
    groups = _trials(who, test.episodes)
    trials = [trial for group in groups.values() for trial in group]
    with progress(f"testing the {who}", len(trials)) as advance:
      results = dict(zip(trials, examiner.run(weights, trials, test.seed, advance), strict=True))
    rows = {name: [(t, results[t]) for t in group] for name, group in groups.items()}
    metrics |= _summarise(who, rows)
    table += [(who, *_columns(*row)) for row in results.items()]
    for kind, name in enumerate(OBSTACLES):
      means = [_progress(rows["range"], kind=kind, difficulty=d) for d in _RANGE]
      curves[f"{who}, {name}"] = _RANGE, means
  metrics |= extra
  report.section(
    "Results", f"Progress is the share of waypoints reached, at difficulty {DIFFICULTY}."
  )
  report.table([{"measure": name, "value": value} for name, value in metrics.items()])
  report.section("Progress by obstacle and difficulty")
  report.picture(line_charts(curves, "difficulty"))
  with progress("animating"):
    filmed = [Trial(kind, DIFFICULTY, _SIDEWAYS[who], 0) for kind in _ALL]
    animation = animate(examiner.film(weights, filmed, test.seed, _FILM_SECONDS))
  report.section(f"The {who}", "The first episode of each obstacle.")
  report.picture(animation)
  files.write_whole(out / "animation.gif", animation)
  columns = "policy obstacle difficulty sideways frozen_depth progress edge_violations seconds"
  files.write_csv(out / "episodes.csv", columns.split(), table)
  report.write(out / "report.html")
  files.write_json(out / "metrics.json", metrics)
  return metrics


def _trials(who: str, episodes: int) -> dict[str, list[Trial]]:
  def group(
    count: int, kinds: Sequence[int] = _ALL, levels: Sequence[float] = (DIFFICULTY,), **changes: Any
  ) -> list[Trial]:
    return [
      Trial(kind, level, _SIDEWAYS[who], number)._replace(**changes)
      for kind in kinds
      for level in levels
      for number in range(max(count, 1))
    ]

  groups = {"main": group(episodes), "range": group(episodes // 8, levels=_RANGE)}
  if who == "student":
    groups["frozen"] = group(episodes // 2, (HURDLE, GAP), frozen=True)
    groups["wide"] = group(episodes // 4, sideways=_SIDEWAYS["teacher"])
  return groups


def _summarise(who: str, rows: Mapping[str, Sequence[Row]]) -> Metrics:
  each = {name: _progress(rows["main"], kind=kind) for kind, name in enumerate(OBSTACLES)}
  metrics = {
    "progress": min(each.values()),
    **{f"progress_{name}": value for name, value in each.items()},
    "progress_all": _progress(rows["range"]),
    "edge_violations": float(np.mean([result.edge_violations for _, result in rows["range"]])),
    **{name: _largest_cleared(rows["range"], *rule) for name, rule in _CLEARING.items()},
  }
  if who == "teacher":
    return {f"teacher_{name}": value for name, value in metrics.items()}
  metrics["progress_wide"] = min(_progress(rows["wide"], kind=kind) for kind in _ALL)
  frozen = {"frozen_depth_progress": _progress(rows["frozen"])}
  return {f"student_{name}": value for name, value in metrics.items()} | frozen


def _progress(rows: Sequence[Row], **wanted: Any) -> float:
  return float(np.mean([r.progress for t, r in rows if t._replace(**wanted) == t]))


def _largest_cleared(rows: Sequence[Row], kind: int, before: int, count: int, size: Any) -> float:
  """The largest size up to which every one is cleared in 80% of tries; 0 if none is."""
  largest = 0.0
  for level in _RANGE:
    reached = np.array([r.reached for t, r in rows if (t.kind, t.difficulty) == (kind, level)])
    cleared = np.clip(reached - before, 0, count)
    if cleared.sum() < 0.8 * np.minimum(cleared + 1, count).sum():
      break
    largest = size(level)
  return largest


def _columns(trial: Trial, result: Result) -> tuple[Any, ...]:
  course = OBSTACLES[trial.kind], round(trial.difficulty, 3), trial.sideways, int(trial.frozen)
  return *course, result.progress, round(result.edge_violations, 4), round(result.seconds, 2)
