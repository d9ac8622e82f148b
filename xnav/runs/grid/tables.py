"""A grid's results: a row for each cell, and a table and a plot of the means over seeds."""

import html
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.special

from xnav import files
from xnav.runs.charts import interval_charts
from xnav.runs.grid.cells import Cell, folder_name
from xnav.types import Metrics

_MOST_PLOTTED = 100


class Estimate(NamedTuple):
  """A mean and its 95% interval. What cannot be told is NaN."""

  mean: float
  low: float
  high: float

  def __str__(self) -> str:
    if np.isnan(self.mean):
      return ""
    spread = "" if np.isnan(self.low) else f" ({self.low:.3f} to {self.high:.3f})"
    return f"{self.mean:.3f}{spread}"


def estimate(runs: Sequence[Metrics], name: str) -> Estimate:
  """Student's interval over the runs. A lone run has the interval of its episodes, if any."""
  if len(runs) < 2:
    only = next(iter(runs), {})
    return Estimate(*(only.get(name + end, np.nan) for end in ("", "_low", "_high")))
  values = np.array([run[name] for run in runs], float)
  half = scipy.special.stdtrit(len(runs) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(runs))
  ends = values.mean() + np.array([-half, half])
  is_rate = name + "_low" in runs[0]  # Only rates have intervals of their own.
  return Estimate(values.mean(), *(ends.clip(0, 1) if is_rate else ends))


def write(
  out: Path, cells: Sequence[Cell], results: Sequence[Metrics], headline: Sequence[str]
) -> list[Metrics]:
  """`results` are metrics, only an `error`, or empty for a cell that has yet to end."""
  rows, groups = [], dict[str, list[Metrics]]()
  for cell, result in zip(cells, results, strict=True):
    status = "failed" if "error" in result else "finished" if result else "waiting"
    row = cell | {"status": status, "folder": f"cells/{folder_name(cell)}"}
    rows.append(row | {f"test_{k}" if k in cell else k: x for k, x in result.items()})
    label = " ".join(f"{name}={value}" for name, value in cell.items() if name != "seed")
    groups.setdefault(label or "as set", []).append(result)
  columns = list(dict.fromkeys(name for row in (*cells, *rows) for name in row))
  lines = ([row.get(name, "") for name in columns] for row in rows)
  lines = ([files.inert(x) if isinstance(x, str) else x for x in line] for line in lines)
  files.write_csv(out / "grid.csv", columns, lines)

  sound = {label: [x for x in runs if x and "error" not in x] for label, runs in groups.items()}
  scores = {name: {k: estimate(runs, name) for k, runs in sound.items()} for name in headline}
  counts = {label: f"{len(sound[label])} of {len(runs)}" for label, runs in groups.items()}
  files.write_whole(out / "grid.md", _markdown(counts, scores))
  shown = {name: dict(list(column.items())[:_MOST_PLOTTED]) for name, column in scores.items()}
  interval_charts(shown).save(picture := io.BytesIO(), "png")
  files.write_whole(out / "grid.png", picture.getvalue())
  return rows


def _markdown(counts: Mapping[str, str], scores: Mapping[str, Mapping[str, Estimate]]) -> str:
  lines = [["Settings", "Runs", *(name.replace("_", " ") for name in scores)]]
  lines.append(["---"] * len(lines[0]))
  for label, count in counts.items():
    text = re.sub(r"([\\|`*\[\]])", r"\\\1", html.escape(" ".join(label.split())))
    lines.append([text, count, *(str(column[label]) for column in scores.values())])
  note = "Means with 95% intervals: over the seeds, or for a single run over its episodes."
  return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{note}\n"
