"""Robot navigation and locomotion learning in pure-functional JAX."""

from typing import TYPE_CHECKING, Any

from xnav.api import convert, evaluate, export, grid, keep_compiled, navigate, plan, serve, train
from xnav.types import InputError

if TYPE_CHECKING:
  from xnav.serving.navigator import Navigator

__all__ = [
  "InputError", "Navigator", "convert", "evaluate", "export", "grid", "navigate", "plan", "serve",
  "train",
]  # fmt: skip


def __getattr__(name: str) -> Any:
  """Imports JAX only once `Navigator` is asked for."""
  if name != "Navigator":
    raise AttributeError(f"module 'xnav' has no attribute {name!r}")
  keep_compiled()
  from xnav.serving.navigator import Navigator

  return Navigator
