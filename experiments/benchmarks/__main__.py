"""Every benchmark, as two Markdown tables: python -m experiments.benchmarks [--only PATTERN]

Each measurement has a process of its own, and each row starts with no compiled code. It needs Linux
and an idle machine. Rows that need PyTorch are skipped without it.
"""

import importlib.util
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from absl import app, flags, logging

from experiments.benchmarks import commands, inputs
from experiments.benchmarks.measure import measure

_ONLY = flags.DEFINE_string("only", "", "Run only the rows whose titles match this pattern.")
_MOTIONS = flags.DEFINE_string("motions", "", "A folder of BVH files, for `xnav retarget`.")
_RACES = {  # A title, and the module, function and arguments that run it.
  "MPC, one problem": "mpc tracker default 1",
  "MPC, a batch of 128": "mpc tracker default 128",
  "MPC, a batch of 1,280": "mpc tracker default 1280",
  "MPC with the paper's cost, a batch of 128": "mpc tracker published 128",
  "32 depth frames in `home`": "depth camera home 64",
  "32 depth frames in `commercial`": "depth camera commercial 64",
  "32 depth frames in `commercial`, ten times the pixels": "depth camera commercial 203",
  "A plan at the paper's size": "paper plan converted0",
  "A post-training update at the paper's size": "paper update 2",
  "The scout's learning step, 20 segments a frame": "scout learning_step 20",
  "The scout's learning step, 200 segments a frame": "scout learning_step 200",
  "Go2 from nothing to 0.10 m/s, on `mujoco`": "walking to_target mujoco",
  "Go2 from nothing to 0.10 m/s, on `mjx`": "walking to_target mjx",
  "Python: ten calls of `Navigator.step`, 640 x 360": "interfaces navigator 640",
  "Python: ten calls of `Navigator.step`, ten times the pixels": "interfaces navigator 2032",
  "Python: `Scout.frame`, 640 x 360": "interfaces scout 640",
  "Python: `Scout.frame`, ten times the pixels": "interfaces scout 2032",
  "Python: a gradient of `track`": "interfaces tracking 1",
  "Python: gradients of `track`, ten paths": "interfaces tracking 10",
  "HTTP: a step of one robot": "serving steps 1",
  "HTTP: a step of ten robots": "serving steps 10",
}
_HAS_TORCH = importlib.util.find_spec("torch") is not None


def _time(seconds: float) -> str:
  scale, unit = next(x for x in ((1, "s"), (1e3, "ms"), (1e6, "µs")) if seconds * x[0] >= 1)
  return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def _race(words: str, folder: Path) -> list[str]:
  inputs.provide(words, folder)
  run = measure(f"race {words}", folder)
  peer, theirs = min(run.peers.items(), key=lambda x: x[1], default=("", 0.0))
  rival = [f"{peer}, {_time(theirs)}", f"{theirs / run.steady:.1f}x"] if peer else ["", ""]
  cold = f"{run.first_result:.0f} s ({run.compiling:.0f})"
  return [_time(run.steady), *rival, cold, f"{run.gigabytes:.1f}"]


def _command(case: commands.Case, folder: Path) -> list[str]:
  lines = [case.line(size, f"out{number}") for number, size in enumerate(case.sizes)]
  inputs.provide(" ".join(lines), folder, _MOTIONS.value)
  cold, warm, *larger = runs = [measure(line, folder) for line in lines]
  cells = [f"{run.seconds:.1f} ({run.compiling:.0f})" for run in runs] + [""] * (not larger)
  rate = ""
  for large in larger:  # The difference leaves out starting, compiling and the report.
    work = (large.seconds - large.compiling) - (warm.seconds - warm.compiling)
    if work > 1:  # Less is lost in the noise.
      rate = f"{(case.large - case.small) * case.each / work:,.1f} {case.unit}"
  sizes = f"{case.small:,}; {case.large:,} {case.sized}" if larger else ""
  peaks = max(run.gigabytes for run in runs), max(run.silence for run in runs)
  return [sizes, *cells, rate, *(f"{x:.1f}" for x in peaks), str(len(cold.warnings))]


def _print_table[T](
  header: str, rows: dict[str, T], run_row: Callable[[T, Path], list[str]]
) -> None:
  chosen = {title: x for title, x in rows.items() if re.search(_ONLY.value, title)}
  if chosen:
    print(f"\n| | {header} |\n|{'---|' * (header.count('|') + 2)}")
  for title, row in chosen.items():
    with tempfile.TemporaryDirectory() as folder:
      print(f"| {title} | {' | '.join(run_row(row, Path(folder)))} |", flush=True)


def main(_: list[str]) -> None:
  logging.set_verbosity(logging.WARNING)
  races = {k: x for k, x in _RACES.items() if _HAS_TORCH or not x.startswith(("paper", "scout"))}
  _print_table("xnav | Fastest peer | Ratio | Cold start (compiling) | GB", races, _race)
  _print_table(
    "Sizes | First run | Second | Large | A second | GB | Silence | Warnings",
    commands.cases(_MOTIONS.value, _HAS_TORCH),
    _command,
  )


app.run(main)
