"""A parkour policy on disk: the teacher, and the student once there is one."""

import dataclasses
from pathlib import Path
from typing import Any

import jax

from xnav import settings
from xnav.legged.rig import CONTROL_DT, TIMESTEP
from xnav.parkour import eye, observation
from xnav.parkour.config import Config
from xnav.parkour.rig import RIG
from xnav.parkour.task import Parkour
from xnav.parkour.teacher import Teacher
from xnav.policies import folder as folders
from xnav.robots.physics import choose_engine
from xnav.types import Tree

TEACHER_SHAPE = ("teacher.width", "teacher.depth", "encoders.")
STUDENT_SHAPE = ("vision.", "camera.pitch")
INTERFACE: dict[str, Any] = {
  "task": "parkour",
  "robot": RIG.robot.name,
  "observation": {
    "joint order": list(RIG.robot.joints),
    "observation layout": [list(part) for part in observation.PARTS.items()],
    "proprio layout": [list(part) for part in observation.PROPRIO.items()],
    "depth size": [eye.HEIGHT, eye.WIDTH],
    "home pose": list(RIG.robot.home),
    "action scale": RIG.robot.action_scale,
  },
  "units": folders.UNITS,
  "rates": {
    "control_hz": 1 / CONTROL_DT,
    "physics_hz": 1 / TIMESTEP,
    "depth_hz": 1 / (CONTROL_DT * observation.REFRESH),
  },
}


@dataclasses.dataclass(frozen=True, eq=False)
class Policy:
  config: Config  # Only what shapes the networks is the run's.
  teacher: Tree
  student: Tree  # Or None.
  command: str
  sha256: str = ""


def teaching(config: Config) -> Teacher:
  task = Parkour(config.task, choose_engine(config.physics))
  return Teacher(config.teacher, config.adaptation, config.encoders, task)


def save(folder: Path, policy: Policy) -> None:
  config = settings.named(policy.config, TEACHER_SHAPE + STUDENT_SHAPE)
  weights = {"teacher": policy.teacher, "student": policy.student or {}}
  folders.save(
    folder, folders.Manifest(**INTERFACE, config=config, command=policy.command), weights
  )


def load(name: str | Path) -> Policy:
  stored = folders.load(name)
  stored.require(INTERFACE)
  config, student = stored.configure(Config()), stored.weights.get("student")

  def fresh(key: jax.Array) -> Tree:
    teacher = teaching(config).fresh_weights(key)
    pupil = config.deployed.fresh_weights(key, teacher) if student else {}
    return {"teacher": teacher, "student": pupil}

  stored.check_shapes(jax.eval_shape(lambda: fresh(jax.random.key(0))))
  return Policy(config, stored.weights["teacher"], student, stored.manifest.command, stored.sha256)
