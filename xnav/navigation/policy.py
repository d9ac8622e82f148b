"""Saving and opening navigation policies."""

import dataclasses
from pathlib import Path

import jax
import numpy as np

from xnav import settings
from xnav.navigation import fleet, memory, observation
from xnav.navigation.planner import Planner, PolicyConfig
from xnav.policies import folder as folders
from xnav.robots.bodies import CONTROL_DT
from xnav.types import InputError, Tree

_OBSERVATION = {
  "encoder": "geometric",
  "ranges": [memory.BANDS, observation.BEARINGS],
  "grid": [observation.SECTORS, len(observation.RINGS) - 1, 3],
  "rings": list(observation.RINGS),
  "goal": [2],
  "motion": [4],
}
FORMAT_1 = {"network.embodiment": "none"}  # What that format left unsaid.


@dataclasses.dataclass(frozen=True, eq=False)
class Policy:
  planner: Planner
  weights: Tree
  robots: str  # The names of those it was trained for, or `fleet.ANY`.
  sha256: str

  def require(self, robot: str) -> None:
    if self.robots != fleet.ANY and robot not in self.robots.split(","):
      raise InputError(f"the policy was trained for the robot {self.robots!r}, not {robot!r}")


def save(folder: Path, planner: Planner, weights: Tree, robots: str, command: str) -> None:
  """Stores half precision, which halves the size and is far finer than the sampler's noise."""
  config = planner.config
  rates = {"plan_hz": 1 / config.driving.plan_seconds, "control_hz": 1 / CONTROL_DT}
  manifest = folders.Manifest(
    "navigation", robots, settings.flatten(config), _OBSERVATION, folders.UNITS, rates, command
  )
  folders.save(folder, manifest, jax.tree.map(lambda x: np.asarray(x, np.float16), weights))


def load(name: str | Path) -> Policy:
  """Opens a policy, checked against its manifest."""
  stored = folders.load(name)
  stored.require({"task": "navigation", "observation": _OBSERVATION, "units": folders.UNITS})
  unsaid = FORMAT_1 if stored.format_version == 1 else {}
  planner = Planner(stored.configure(settings.override(PolicyConfig(), unsaid)))
  planner.config.check()

  def fresh(key: jax.Array) -> Tree:
    return planner.branch(key, planner.init(key)) if len(stored.weights) > 1 else planner.init(key)

  stored.check_shapes(jax.eval_shape(fresh, jax.random.key(0)))
  weights = jax.tree.map(lambda x: x.astype(np.float32), stored.weights)
  return Policy(planner, weights, stored.manifest.robot, stored.sha256)
