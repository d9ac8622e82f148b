"""Robot navigation and locomotion learning in pure-functional JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from xnav.api import (
  convert,
  evaluate,
  export,
  grid,
  keep_compiled,
  navigate,
  plan,
  record,
  retarget,
  serve,
  train,
  traverse,
)
from xnav.types import InputError

if TYPE_CHECKING:
  from xnav.navigation.tracking import track
  from xnav.serving.navigator import Navigator
  from xnav.traversability.lenses import Lens
  from xnav.traversability.scout import Scout

_LAZY = {
  "Navigator": "serving.navigator",
  "Scout": "traversability.scout",
  "Lens": "traversability.lenses",
  "track": "navigation.tracking",
}
__all__ = [
  "InputError", "Lens", "Navigator", "Scout", "convert", "evaluate", "export", "grid", "navigate",
  "plan", "record", "retarget", "serve", "track", "train", "traverse",
]  # fmt: skip


def __getattr__(name: str) -> Any:
  """Imports JAX only once one of these is asked for."""
  if name not in _LAZY:
    raise AttributeError(f"module 'xnav' has no attribute {name!r}")
  keep_compiled()
  return getattr(importlib.import_module(f"xnav.{_LAZY[name]}"), name)
