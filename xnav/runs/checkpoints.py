"""A stage's newest checkpoint, kept by Orbax. It is the same for any number of devices."""

import logging
import shutil
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
from flax import traverse_util

from xnav.runs.folder import FORMAT_VERSION
from xnav.types import InputError, Tree

History = dict[str, np.ndarray]  # Each metric's value at every step so far.


class Checkpoints(ocp.CheckpointManager):
  def __init__(self, folder: Path) -> None:
    logging.getLogger("absl").setLevel(logging.ERROR)  # Orbax narrates every save.
    options = ocp.CheckpointManagerOptions(
      max_to_keep=1, cleanup_tmp_directories=True, enable_async_checkpointing=False
    )
    super().__init__(folder.absolute(), options=options)

  def save_state(self, step: int, state: Tree, history: History) -> None:
    self._write(step, {str(i): x for i, x in enumerate(jax.tree.leaves(state)) if x.size}, history)

  def save_weights(self, step: int, weights: Tree, history: History) -> None:
    """A finished stage needs only its weights kept, not its replay."""
    self._write(step, traverse_util.unflatten_dict(traverse_util.flatten_dict(weights)), history)

  def weights(self) -> tuple[Tree, History]:
    saved = self._read()
    return saved["state"], saved["history"]

  def state(self, fresh: Tree) -> tuple[Tree, History]:
    """The newest checkpoint, shaped as a `fresh` state.

    A state whose simulated robots were laid out otherwise in format 1 says which of its leading
    fields are `learned`. Those are restored from such a checkpoint, and the robots start afresh.
    """
    saved, (leaves, structure) = self._read(), jax.tree.flatten(fresh)
    kept = len(jax.tree.leaves(fresh if "format" in saved else getattr(fresh, "learned", fresh)))
    filled = [saved["state"][str(i)] if x.size and i < kept else x for i, x in enumerate(leaves)]
    return jax.tree.unflatten(structure, filled), saved["history"]

  def _write(self, step: int, state: Tree, history: History) -> None:
    saved = {"state": state, "history": history, "format": np.array(FORMAT_VERSION)}
    self.save(step, args=ocp.args.StandardSave(jax.device_get(saved)))

  def _read(self) -> Tree:
    try:
      return self.restore(self.latest_step(), args=ocp.args.StandardRestore())
    except (OSError, ValueError, KeyError) as error:
      raise InputError(f"the checkpoint in {self.directory} is damaged: {error!s:.200}") from error


def copy_finished(source: Path, folder: Path) -> None:
  """Gives a stage that has not begun the checkpoint of an equal one, whole or not at all."""
  partial = folder.with_name(f".{folder.name}.partial")
  shutil.copytree(source, partial, dirs_exist_ok=True)
  partial.rename(folder)
