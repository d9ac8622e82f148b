"""The settings of each cell of a grid, and the name of its folder."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from xnav.types import InputError

MAX_CELLS = 10_000
Cell = dict[str, Any]
Axes = Mapping[str, Iterable[Any]]


def expand(vary: Axes | Sequence[Axes], fixed: Mapping[str, Any]) -> list[Cell]:
  """Every combination of the values, for one set of axes or for each of several."""
  cells: dict[str, Cell] = {}
  for axes in [vary] if isinstance(vary, Mapping) else vary:
    values = {name: _values(name, given, fixed) for name, given in axes.items()}
    if len(cells) + math.prod(map(len, values.values())) > MAX_CELLS:
      raise InputError(f"a grid has at most {MAX_CELLS:,} cells")
    for row in itertools.product(*values.values()):
      cell = dict(zip(values, row, strict=True))
      cells.setdefault(folder_name(cell), cell)
  if not any(cells.values()):
    raise InputError("the grid is empty; give --vary KEY=A,B at least once")
  return list(cells.values())


def folder_name(cell: Cell) -> str:
  text = ",".join(f"{name}={_plain(cell[name])}" for name in sorted(cell))
  digest = hashlib.sha256(json.dumps(text).encode()).hexdigest()[:8]
  return f"{re.sub(r'[^A-Za-z0-9_.,=-]', '_', text)[:100] or 'base'}-{digest}"


def _values(name: str, given: Any, fixed: Mapping[str, Any]) -> list[Any]:
  if name in fixed:
    raise InputError(f"{name} is both set and varied")
  if isinstance(given, str) or not isinstance(given, Iterable):
    raise InputError(f"{name} needs a list of values to vary over, not {given!r}")
  values = list(itertools.islice(given, MAX_CELLS + 1))
  if not values:
    raise InputError(f"the grid is empty: {name} has no values")
  return [x.item() if hasattr(x, "item") else x for x in values]  # NumPy's numbers.


def _plain(value: Any) -> Any:
  return int(value) if isinstance(value, float) and value.is_integer() else value
