"""Saving and opening navigation policies."""

import dataclasses
from pathlib import Path

import jax
import numpy as np

from xnav import settings
from xnav.navigation import memory
from xnav.navigation.planner import Planner, PolicyConfig
from xnav.policies import folder as folders
from xnav.robots.bodies import CONTROL_DT, find_robot
from xnav.types import Tree

_OBSERVATION = {
  "encoder": "geometric",
  "ranges": [memory.BANDS, memory.BEARINGS],
  "grid": [memory.SECTORS, len(memory.RINGS) - 1, 3],
  "rings": list(memory.RINGS),
  "goal": [2],
  "motion": [4],
}


@dataclasses.dataclass(frozen=True, eq=False)
class Policy:
  planner: Planner
  weights: Tree
  sha256: str


def save(folder: Path, planner: Planner, weights: Tree, command: str) -> None:
  """Stores half precision, which halves the size and is far finer than the sampler's noise."""
  config = planner.config
  rates = {"plan_hz": 1 / config.driving.plan_seconds, "control_hz": 1 / CONTROL_DT}
  manifest = folders.Manifest(
    "navigation",
    planner.robot.name,
    settings.flatten(config),
    _OBSERVATION,
    folders.UNITS,
    rates,
    command,
  )
  folders.save(folder, manifest, jax.tree.map(lambda x: np.asarray(x, np.float16), weights))


def load(name: str | Path, robot: str | None = None) -> Policy:
  """Opens a policy, checked against its manifest and against the `robot` it is to drive."""
  stored = folders.load(name)
  stored.require({"task": "navigation", "observation": _OBSERVATION, "units": folders.UNITS})
  stored.require({} if robot is None else {"robot": find_robot(robot).name})
  planner = Planner(stored.configure(PolicyConfig()), find_robot(stored.manifest.robot))
  planner.config.check()

  def fresh(key: jax.Array) -> Tree:
    return planner.branch(key, planner.init(key)) if len(stored.weights) > 1 else planner.init(key)

  stored.check_shapes(jax.eval_shape(fresh, jax.random.key(0)))
  return Policy(
    planner, jax.tree.map(lambda x: x.astype(np.float32), stored.weights), stored.sha256
  )
