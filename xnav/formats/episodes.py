"""NavDP's episode files."""

import tokenize
from pathlib import Path

import numpy as np

from xnav.types import InputError

MAX_EPISODES = 10_000


def read_episodes(path: Path) -> np.ndarray:
  """Rows `[N, 5]` of start x, start y, goal x, goal y and start yaw."""
  try:
    # Mapping the file checks its header against its size, and never unpickles.
    rows = np.lib.format.open_memmap(path, mode="r")
  except (OSError, ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
    reason = getattr(error, "strerror", None) or f"not a whole .npy array of numbers ({error})"
    raise InputError(f"cannot read the episode file {path}: {reason}") from error
  if rows.ndim != 2 or rows.shape[1] != 5 or not len(rows):
    raise InputError(
      f"{path} has shape {rows.shape}, but episodes need (N, 5): "
      "start x, start y, goal x, goal y, start yaw"
    )
  if rows.dtype.kind not in "fiu":
    raise InputError(f"{path} holds {rows.dtype}, but episodes must be real numbers")
  if len(rows) > MAX_EPISODES:
    raise InputError(f"{path} has {len(rows):,} episodes, and the limit is {MAX_EPISODES:,}")
  if not (finite := np.isfinite(rows).all(1)).all():
    raise InputError(f"{path}: episode {finite.argmin()} holds a value that is not finite")
  return np.array(rows, float)
