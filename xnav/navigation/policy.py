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
from xnav.types import InputError, Tree

_OBSERVATION = {
  "encoder": "geometric",
  "ranges": [memory.BANDS, memory.BEARINGS],
  "grid": [memory.SECTORS, len(memory.RINGS) - 1, 3],
  "rings": list(memory.RINGS),
  "goal": [2],
  "motion": [4],
}
_UNITS = {"length": "m", "angle": "rad", "time": "s", "frame": "x forward, y left, z up"}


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
    "navigation", planner.robot.name, settings.flatten(config), _OBSERVATION, _UNITS, rates, command
  )
  folders.save(folder, manifest, jax.tree.map(lambda x: np.asarray(x, np.float16), weights))


def load(name: str | Path, robot: str | None = None) -> Policy:
  """Opens a policy, checked against its manifest and against the `robot` it is to drive."""
  stored = folders.load(name)
  manifest = stored.manifest
  wanted = {"task": "navigation", "observation": _OBSERVATION, "units": _UNITS}
  if robot is not None:
    wanted["robot"] = find_robot(robot).name
  for key, value in wanted.items():
    if getattr(manifest, key) != value:
      raise InputError(f"{stored.folder} has the {key} {getattr(manifest, key)!r}, not {value!r}")
  try:
    config = settings.override(PolicyConfig(), manifest.config)
    config.check()
  except InputError as error:
    raise InputError(f"the manifest in {stored.folder} is not valid: {error}") from error
  planner = Planner(config, find_robot(manifest.robot))

  def fresh(key: jax.Array) -> Tree:
    return planner.branch(key, planner.init(key)) if len(stored.weights) > 1 else planner.init(key)

  stored.check_shapes(jax.eval_shape(fresh, jax.random.key(0)))
  return Policy(
    planner, jax.tree.map(lambda x: x.astype(np.float32), stored.weights), stored.sha256
  )
