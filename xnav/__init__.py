"""Robot navigation and locomotion learning in pure-functional JAX."""

from xnav.api import evaluate, export, navigate, train
from xnav.types import InputError

__all__ = ["InputError", "evaluate", "export", "navigate", "train"]
