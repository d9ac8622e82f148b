"""What every legged export holds: ONNX graphs, a manifest and the robot's MJCF."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mujoco

from xnav import files
from xnav.legged.rig import Rig, scene_spec
from xnav.robots.legged.robot import LeggedRobot
from xnav.runs import folder
from xnav.types import Metrics


def servos(robot: LeggedRobot) -> dict[str, list[Any]]:
  return {
    "joint_names": list(robot.joints),
    "default_joint_pos": [float(x) for x in robot.home],
    "joint_stiffness": [float(x) for x in robot.stiffness],
    "joint_damping": [float(x) for x in robot.damping],
  }


def standing(rig: Rig) -> mujoco.MjSpec:
  spec = scene_spec(rig.robot, linear_servos=True)
  spec.add_key(name="home", qpos=rig.home_qpos, ctrl=rig.robot.home)
  spec.modelname = rig.robot.name
  return spec


def write(
  out: Path, spec: mujoco.MjSpec, graphs: Mapping[str, bytes], manifest: Metrics
) -> Metrics:
  folder.refuse_policy(out)
  spec.compile()
  with folder.claim(out):
    for name, content in {**graphs, "robot.xml": spec.to_xml()}.items():
      files.write_whole(out / name, content)
    files.write_json(out / "manifest.json", manifest)
  return manifest
