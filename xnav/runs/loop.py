"""The one training loop: jitted chunks of updates, with logs and checkpoints between them."""

import dataclasses
import functools
import logging
import math
import shlex
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import tensorboardX
from flax import traverse_util

from xnav.runs.charts import line_charts
from xnav.runs.folder import FORMAT_VERSION
from xnav.runs.html import Report
from xnav.runs.progress import progress
from xnav.settings import setting
from xnav.types import InputError, Metrics, Tree

History = dict[str, np.ndarray]  # Each metric's value at every step so far.
_LONGEST_CHUNK = 5


class Stage(Protocol):
  """One phase of a method. `data` is what stays fixed, such as the scenes."""

  @property
  def config(self) -> Any: ...  # Has `steps`.

  def init(self, data: Any, key: jax.Array, weights: Tree, /) -> Any: ...

  def update(self, data: Any, key: jax.Array, state: Any, /) -> tuple[Any, Metrics]: ...

  def weights(self, state: Any, /) -> Tree: ...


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


def command(task: str, preset: str, flags: Iterable[tuple[str, Any]]) -> str:
  """The command line, less `--out`, that makes a run."""
  given = (f"--{name}={value}" for name, value in flags)
  return shlex.join(["xnav", "train", task, f"--preset={preset}", *given])


@functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=5)
def run_chunk(
  stage: Stage, length: int, data: Tree, key: jax.Array, first: jax.Array, state: Tree
) -> tuple[Tree, Metrics]:
  """`length` updates. Each one's key comes from its number, so a resumed run repeats exactly."""

  def update(state: Tree, step: jax.Array) -> tuple[Tree, Metrics]:
    return stage.update(data, jax.random.fold_in(key, step), state)

  return jax.lax.scan(update, state, first + jnp.arange(length))


@dataclasses.dataclass
class Runner:
  out: Path
  schedule: Schedule
  digest: Callable[[History], Metrics]  # The scalars to log for a run of steps.
  started: float = dataclasses.field(default_factory=time.monotonic)
  _paused: bool = False

  @property
  def _out_of_time(self) -> bool:
    return time.monotonic() - self.started > 60 * (self.schedule.minutes or math.inf)

  def run(
    self, name: str, stage: Stage, get_data: Callable[[], Tree], key: jax.Array, weights: Tree
  ) -> Outcome:
    """Runs a stage from its last checkpoint, if it has one, to its end or until time is up."""
    total = stage.config.steps
    if not total:
      return Outcome(weights, {}, 0, finished=True)
    options = ocp.CheckpointManagerOptions(
      max_to_keep=1, cleanup_tmp_directories=True, enable_async_checkpointing=False
    )
    logging.getLogger("absl").setLevel(logging.ERROR)  # Orbax narrates every save.
    with ocp.CheckpointManager(
      (self.out / "checkpoints" / name).absolute(), options=options
    ) as saves:
      step = saves.latest_step() or 0
      if step == total:
        saved = _restore(saves)
        return Outcome(saved["state"], saved["history"], total, finished=True)
      if self._paused:
        return Outcome(weights, {}, 0, finished=False)
      data, (init_key, update_key) = get_data(), jax.random.split(key)
      length = max(n for n in range(1, _LONGEST_CHUNK + 1) if total % n == 0)
      logs = tensorboardX.SummaryWriter(str(self.out / "tensorboard" / name), purge_step=step + 1)
      with progress(name, total, step) as advance, logs:
        state, history = jax.jit(stage.init)(data, init_key, weights), History()
        if step:
          state, history = _resume(saves, state)
        # Leaves that start as one buffer cannot both be donated.
        state, saved_at = jax.tree.map(lambda x: jnp.array(x, x.dtype), state), time.monotonic()
        while True:
          state, chunk = run_chunk(stage, length, data, update_key, jnp.int32(step), state)
          step, chunk = step + length, jax.device_get(chunk)
          earlier = np.zeros(step - length)
          history = {k: np.append(history.get(k, earlier), v) for k, v in chunk.items()}
          for tag, value in self.digest(chunk).items():
            logs.add_scalar(tag, value, step)
          recent = self.digest({k: v[-8 * length :] for k, v in history.items()})
          advance(length, "  ".join(f"{k} {v:.3g}" for k, v in list(recent.items())[:2]))
          stopping = step == total or self._out_of_time
          if stopping or time.monotonic() > saved_at + self.schedule.checkpoint_seconds:
            # A finished stage needs only its weights kept, not its replay.
            kept = _pruned(stage.weights(state)) if step == total else _numbered(state)
            _save(saves, step, kept, history)
            logs.flush()
            saved_at = time.monotonic()
          if stopping:
            self._paused = step < total
            return Outcome(jax.device_get(stage.weights(state)), history, step, step == total)

  def add_curves(self, report: Report, outcomes: Mapping[str, Outcome], x_label: str) -> None:
    for name, outcome in outcomes.items():
      lines: dict[str, tuple[list[float], list[float]]] = {}
      stride = max(1, outcome.steps // 50)
      for begin in range(0, outcome.steps, stride):
        window = {k: v[begin : begin + stride] for k, v in outcome.history.items()}
        for tag, value in self.digest(window).items():
          steps, values = lines.setdefault(tag, ([], []))
          steps.append(min(begin + stride, outcome.steps))
          values.append(value)
      if lines:
        report.section(
          name, "" if outcome.finished else "Paused. The same command goes on from here."
        )
        report.picture(line_charts(lines, x_label))


def _pruned(weights: Tree) -> Tree:
  return traverse_util.unflatten_dict(traverse_util.flatten_dict(weights))


def _numbered(state: Tree) -> dict[str, jax.Array]:
  return {str(i): x for i, x in enumerate(jax.tree.leaves(state)) if x.size}


def _save(saves: ocp.CheckpointManager, step: int, state: Tree, history: History) -> None:
  saved = {"state": state, "history": history, "format": np.array(FORMAT_VERSION)}
  saves.save(step, args=ocp.args.StandardSave(jax.device_get(saved)))


def _restore(saves: ocp.CheckpointManager) -> Tree:
  try:
    return saves.restore(saves.latest_step(), args=ocp.args.StandardRestore())
  except (OSError, ValueError, KeyError) as error:
    raise InputError(f"the checkpoint in {saves.directory} is damaged: {error!s:.200}") from error


def _resume(saves: ocp.CheckpointManager, fresh: Tree) -> tuple[Tree, History]:
  """The newest checkpoint, shaped as a `fresh` state.

  A state whose simulated robots were laid out otherwise in format 1 says which of its leading
  fields are `learned`. Those are restored from such a checkpoint, and the robots start afresh.
  """
  saved, (leaves, structure) = _restore(saves), jax.tree.flatten(fresh)
  kept = len(jax.tree.leaves(fresh if "format" in saved else getattr(fresh, "learned", fresh)))
  filled = [saved["state"][str(i)] if x.size and i < kept else x for i, x in enumerate(leaves)]
  return jax.tree.unflatten(structure, filled), saved["history"]
