"""The one training loop: jitted chunks of updates, with logs and checkpoints between them."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import tensorboardX
from jax.experimental import multihost_utils

from xnav.progress import progress
from xnav.runs.checkpoints import Checkpoints, History
from xnav.runs.placement import Alone, Placed, Stage, Work, call
from xnav.settings import setting
from xnav.types import Metrics, Tree

Digest = Callable[[History], Metrics]  # The scalars to log for a run of steps.
_LONGEST_CHUNK = 5


class Job(NamedTuple):
  """A stage of one run."""

  name: str
  stage: Stage
  get_data: Callable[[], Tree]
  key: jax.Array
  weights: Tree
  unaffected_by: tuple[str, ...] = ()  # Beginnings of the names of settings that it ignores.


class Outcome(NamedTuple):
  weights: Tree
  history: History
  steps: int
  finished: bool  # False if time ran out.


@dataclasses.dataclass(frozen=True)
class Schedule:
  """When to save and when to pause. Neither changes what a run learns."""

  minutes: float = setting(0.0, "Pause and report after this long; 0 runs to the end.")
  checkpoint_seconds: float = setting(60.0, "Time between checkpoints.")


@dataclasses.dataclass
class Runner:
  schedule: Schedule
  digest: Digest
  place: Callable[[Sequence[Work]], Placed] = Alone
  started: float = dataclasses.field(default_factory=time.monotonic)
  paused: bool = False

  def run(self, jobs: Sequence[tuple[Path, Job]]) -> list[Outcome]:
    """Runs each job from the last checkpoint in its folder to its end, or until time is up."""
    with contextlib.ExitStack() as stack:
      tracks = [_Track(out, job, self.digest, stack) for out, job in jobs]
      works = {} if self.paused else {t: t.work() for t in tracks if not t.outcome.finished}
      for program in dict.fromkeys(work.program for work in works.values()):
        alike = {track: work for track, work in works.items() if work.program == program}
        if not self.paused:
          self._advance(list(alike), list(alike.values()))
      return [track.outcome for track in tracks]

  def _advance(self, tracks: Sequence["_Track"], works: Sequence[Work]) -> None:
    last = min(tracks, key=lambda track: track.step)
    length = max(n for n in range(1, _LONGEST_CHUNK + 1) if last.total % n == 0)
    with progress(last.job.name, last.total, last.step) as advance:
      placed, saved_at = self.place(works), time.monotonic()
      while last.step < last.total and not self.paused:
        chunks = placed.advance(length, [track.step for track in tracks])
        late, due = self._clocks(saved_at)
        for index, (track, chunk) in enumerate(zip(tracks, chunks, strict=True)):
          if track.step < track.total:
            track.record(length, chunk)
            if late or due or track.step == track.total:
              track.save(placed.state(index))
        saved_at = time.monotonic() if due else saved_at
        self.paused = late and last.step < last.total
        recent = self.digest({k: v[-8 * length :] for k, v in last.history.items()})
        advance(length, "  ".join(f"{k} {v:.3g}" for k, v in list(recent.items())[:2]))

  def _clocks(self, saved_at: float) -> tuple[bool, bool]:
    """Whether time is up, and whether a checkpoint is due. All hosts go by the first one's."""
    limits = [60 * (self.schedule.minutes or math.inf), self.schedule.checkpoint_seconds]
    passed = time.monotonic() - np.array([self.started, saved_at]) > limits
    late, due = multihost_utils.broadcast_one_to_all(passed)
    return bool(late), bool(due)


class _Track:
  """A job's place in its folder: its step, history, checkpoints and logs."""

  def __init__(self, out: Path, job: Job, digest: Digest, stack: contextlib.ExitStack) -> None:
    self.job, self._out, self._digest, self._stack = job, out, digest, stack
    self.total, self.step, self.history = job.stage.config.steps, 0, History()
    self.outcome = Outcome(job.weights, {}, 0, finished=not self.total)
    if self.total:
      self._saves = stack.enter_context(Checkpoints(out / "checkpoints" / job.name))
      self.step = self._saves.latest_step() or 0
      if self.step == self.total:
        weights, history = self._saves.weights()
        self.outcome = Outcome(weights, history, self.total, finished=True)

  def work(self) -> Work:
    logs, job = str(self._out / "tensorboard" / self.job.name), self.job
    self._logs = self._stack.enter_context(
      tensorboardX.SummaryWriter(
        logs, purge_step=self.step + 1, write_to_disk=jax.process_index() == 0
      )
    )
    init_key, update_key = jax.random.split(job.key)
    return Work(job.stage, job.get_data(), init_key, update_key, job.weights, self._resume)

  def record(self, length: int, chunk: History) -> None:
    earlier, self.step = np.zeros(self.step), self.step + length
    self.history = {k: np.append(self.history.get(k, earlier), v) for k, v in chunk.items()}
    for tag, value in self._digest(chunk).items():
      self._logs.add_scalar(tag, value, self.step)

  def save(self, state: Tree) -> None:
    weights, finished = call(self.job.stage, "weights", state), self.step == self.total
    self.outcome = Outcome(jax.device_get(weights), self.history, self.step, finished)
    if finished:
      self._saves.save_weights(self.step, self.outcome.weights, self.history)
    else:
      self._saves.save_state(self.step, state, self.history)
    self._logs.flush()

  def _resume(self, state: Tree) -> Tree:
    if self.step:
      state, self.history = self._saves.state(state)
    return state
