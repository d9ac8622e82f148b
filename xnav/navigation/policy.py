"""Saving and opening navigation policies."""

import dataclasses
from pathlib import Path

import jax
import numpy as np

from xnav import settings
from xnav.navigation import fleet, memory, observation
from xnav.navigation.planner import Planner, PolicyConfig
from xnav.nets.linear import halved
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
_VIT = {"encoder": "vit", "rgb": "letterboxed, 0 to 1", "depth": "letterboxed, 0.1 to 5 m"}
FORMAT_1 = {
  "network.embodiment": "none",
  "driving.seen_to_floor": False,
}  # What that format left unsaid.


@dataclasses.dataclass(frozen=True, eq=False)
class Policy:
  planner: Planner
  weights: Tree
  robots: str  # The names of those it was trained for, or `fleet.ANY`.
  sha256: str

  def on_device(self) -> Tree:
    """The weights as they are run: a large network's in bfloat16 where that is safe."""
    return jax.device_put(halved(self.weights))

  def require(self, robot: str) -> None:
    if self.robots != fleet.ANY and robot not in self.robots.split(","):
      raise InputError(f"the policy was trained for the robot {self.robots!r}, not {robot!r}")


def save(
  folder: Path, planner: Planner, weights: Tree, robots: str, command: str, dtype: type = np.float16
) -> None:
  """Half precision halves the size, and is far finer than the sampler's noise."""
  config = planner.config
  rates = {"plan_hz": 1 / config.driving.replan_seconds, "control_hz": 1 / CONTROL_DT}
  manifest = folders.Manifest(
    "navigation", robots, settings.flatten(config), _layout(planner), folders.UNITS, rates, command
  )
  folders.save(folder, manifest, jax.tree.map(lambda x: np.asarray(x, dtype), weights))


def load(name: str | Path) -> Policy:
  """Opens a policy, checked against its manifest."""
  stored = folders.load(name)
  stored.require({"task": "navigation", "units": folders.UNITS})
  unsaid = FORMAT_1 if stored.format_version == 1 else {}
  planner = Planner(stored.configure(settings.override(PolicyConfig(), unsaid)))
  planner.config.check()
  stored.require({"observation": _layout(planner)})

  def fresh(key: jax.Array) -> Tree:
    return (
      planner.branch(key, planner.init(key)) if "tuned" in stored.weights else planner.init(key)
    )

  if stored.folder.parent != folders.SHIPPED:  # Tracing the networks takes a second.
    stored.check_shapes(jax.eval_shape(fresh, jax.random.key(0)))
  weights = jax.tree.map(lambda x: np.asarray(x, np.float32), stored.weights)
  return Policy(planner, weights, stored.manifest.robot, stored.sha256)


def _layout(planner: Planner) -> Tree:
  return _VIT if planner.vision else _OBSERVATION
