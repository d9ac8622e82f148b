"""Robot navigation and locomotion learning in pure-functional JAX."""

from xnav.api import evaluate, navigate, train
from xnav.types import InputError

__all__ = ["InputError", "evaluate", "navigate", "train"]
