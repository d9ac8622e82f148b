"""What a task's training is made of, and one run of it."""

import contextlib
import functools
import shlex
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from xnav import settings
from xnav.runs import folder, placement
from xnav.runs.charts import line_charts
from xnav.runs.html import Report
from xnav.runs.loop import Digest, History, Job, Outcome, Runner, Schedule
from xnav.types import InputError, Metrics

Jobs = Generator[Job, Outcome]
_LARGEST_WEIGHT = 6e4  # Half precision, in which policies are stored, ends just above.


class Request(NamedTuple):
  """A run as the user asked for it."""

  task: str
  out: Path
  preset: str
  settings: Mapping[str, Any]
  policy: str | None
  scenes: Sequence[str] = ()

  @property
  def command(self) -> str:
    """The command line, less `--out`."""
    flags: Iterable[tuple[str, Any]] = [
      *(("scene", scene) for scene in self.scenes),
      *([("policy", self.policy)] if self.policy else []),
      *self.settings.items(),
    ]
    given = (f"--{name}={value}" for name, value in flags)
    return shlex.join(["xnav", "train", self.task, f"--preset={self.preset}", *given])


class Memo(dict[str, tuple[Hashable, Any]]):
  """The latest of each kind of costly thing, which the next run of a grid may need too."""

  def recall[T](self, kind: str, key: Hashable, make: Callable[[], T]) -> T:
    if kind not in self or self[kind][0] != key:
      self.pop(kind, None)  # Frees the old one first.
      self[kind] = key, make()
    return self[kind][1]


class Recipe(Protocol):
  """Making one checks the request, and is quick."""

  request: Request
  config: Any  # Has `seed`.
  headline: tuple[str, ...]  # The metrics that a grid's table shows.

  @property
  def identity(self) -> dict[str, Any]:
    """All that decides the run, as flat JSON."""

  def check_shares(self, devices: int) -> None:
    """Refuses sizes that cannot be divided among so many devices."""

  def digest(self, history: History) -> Metrics: ...

  def jobs(self) -> Jobs:
    """Yields each stage, and is sent its outcome. It writes no file."""

  def conclude(self, outcomes: Mapping[str, Outcome]) -> Metrics:
    """Saves the policies, tests them and writes the results."""


class Progress:
  """How far a recipe has got."""

  def __init__(self, recipe: Recipe) -> None:
    self.recipe, self.outcomes, self._jobs = recipe, dict[str, Outcome](), recipe.jobs()
    self.job: Job | None = next(self._jobs)

  def complete(self, outcome: Outcome) -> None:
    """Ends the present job, and moves on to the next if there is one."""
    assert self.job is not None
    name, self.job = self.job.name, None
    self.outcomes[name] = outcome
    trained = {k: x for k, x in outcome.weights.items() if k != "statistics"}
    if not all((np.abs(x) < _LARGEST_WEIGHT).all() for x in jax.tree.leaves(trained)):
      raise InputError(f"{name} diverged; lower its learning rates, and choose another --out")
    with contextlib.suppress(StopIteration):
      self.job = self._jobs.send(outcome)


def train(recipe: Recipe, memo: Memo, schedule: Schedule, devices: Sequence[jax.Device]) -> Metrics:
  """Among several hosts, the first writes the results, and the others return none."""
  spread = functools.partial(placement.Spread, devices)
  runner = Runner(schedule, recipe.digest, spread if len(devices) > 1 else placement.Alone)
  recipe.check_shares(len(devices))
  with folder.claim(recipe.request.out, recipe.identity, writes=jax.process_index() == 0):
    progress = Progress(recipe)
    while progress.job is not None:
      progress.complete(*runner.run([(recipe.request.out, progress.job)]))
    memo.pop("training data", None)
    return recipe.conclude(progress.outcomes) if jax.process_index() == 0 else {}


def inherit[T](config: T, fixed: Mapping[str, Any], asked: Mapping[str, Any]) -> T:
  """Takes over the settings that a starting policy fixes, and refuses any asked to be otherwise."""
  for name, value in fixed.items():
    if asked.get(name, value) != value:
      raise InputError(f"{name} is {value} in the starting policy and cannot be changed")
  return settings.override(config, fixed)


def means(history: History, first: Sequence[str]) -> Metrics:
  """A digest. The progress bar shows the `first` two that the stage has."""
  return {name: float(history[name].mean()) for name in (*first, *history) if name in history}


def add_curves(
  report: Report, digest: Digest, outcomes: Mapping[str, Outcome], x_label: str
) -> None:
  for name, outcome in outcomes.items():
    lines: dict[str, tuple[list[float], list[float]]] = {}
    stride = max(1, outcome.steps // 50)
    for begin in range(0, outcome.steps, stride):
      window = {k: v[begin : begin + stride] for k, v in outcome.history.items()}
      for tag, value in digest(window).items():
        steps, values = lines.setdefault(tag, ([], []))
        steps.append(min(begin + stride, outcome.steps))
        values.append(value)
    if lines:
      note = "" if outcome.finished else "Paused. The same command goes on from here."
      report.section(name.capitalize(), note)
      report.picture(line_charts(lines, x_label))
