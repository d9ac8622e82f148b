"""Saving gaits, and opening them only for the robot that they were trained on."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np

from xnav import settings
from xnav.legged.rig import CONTROL_DT, TIMESTEP
from xnav.locomotion.walk import Walk
from xnav.policies import folder as folders
from xnav.rl.ppo import Ppo, PpoConfig
from xnav.types import Tree

_NETWORK = ("width", "depth")


@dataclasses.dataclass(frozen=True, eq=False)
class Gait:
  weights: Tree
  network: dict[str, int]  # The fields of `PpoConfig` that fix the weights' shapes.
  command: str
  sha256: str


def interface(walk: Walk) -> dict[str, Any]:
  """The manifest's fields that must agree between a policy and the robot that runs it."""
  robot = walk.rig.robot

  def rounded(values: tuple[float, ...]) -> list[float]:
    return np.round(values, 4).tolist()

  return {
    "task": "walk",
    "robot": robot.name,
    "observation": {
      "joint order": list(robot.joints),
      "observation layout": [[name, walk.sizes[name]] for name in robot.observation],
      "home pose": rounded(robot.home),
      "action scale": robot.action_scale,
      "actuator model": robot.servo,
      "stiffness": rounded(robot.stiffness),
      "damping": rounded(robot.damping),
      "delay in physics steps": list(robot.delay),
    },
    "units": folders.UNITS,
    "rates": {
      "control_hz": 1 / CONTROL_DT,
      "physics_hz": 1 / TIMESTEP,
      "stride_hz": round(robot.gait.frequency, 4),
    },
  }


def save(folder: Path, stage: Ppo, walk: Walk, weights: Tree, command: str) -> None:
  network = {name: getattr(stage.config, name) for name in _NETWORK}
  folders.save(
    folder, folders.Manifest(**interface(walk), config=network, command=command), weights
  )


def load(name: str | Path, walk: Walk) -> Gait:
  stored = folders.load(name)
  stored.require(interface(walk))
  config = stored.configure(PpoConfig())
  stored.check_shapes(jax.eval_shape(lambda: Ppo(config, walk).fresh_weights(jax.random.key(0))))
  network = {name: settings.flatten(config)[name] for name in _NETWORK}
  return Gait(stored.weights, network, stored.manifest.command, stored.sha256)
