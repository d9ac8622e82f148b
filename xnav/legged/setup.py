"""What every legged task chooses, for training and evaluation alike."""

import dataclasses

from xnav.settings import setting
from xnav.types import MAX_SEED


@dataclasses.dataclass(frozen=True)
class Setup:
  seed: int = setting(0, "Seed of every random draw.", high=MAX_SEED, traced=True)
  physics: str = setting(
    "auto", "The engine; auto is mujoco on a CPU, else mjx.", choices=("auto", "mjx", "mujoco")
  )
