"""Records shared by every layer."""

from typing import Any

type Tree = Any  # A pytree of arrays: weights, optimiser state.
type Metrics = dict[str, Any]  # Flat names to scalars.
MAX_SEED = 2**31 - 1


class InputError(ValueError):
  """Something the user gave us is wrong. The message is one line that names the cause."""
