"""`xnav export`: ONNX with the normaliser inside, a manifest, and the MJCF."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from xnav.legged.rig import CONTROL_DT
from xnav.locomotion import policy as policies
from xnav.rl.ppo import act
from xnav.runs import exports
from xnav.runs.locomotion.evaluate import open_gait
from xnav.serving.onnx_graph import to_onnx
from xnav.types import Metrics

_COMMANDS = ("twist", "head", "body")


def export(task: str, out: Path, policy: str | None, settings: Mapping[str, Any]) -> Metrics:
  _, walk, gait = open_gait(task, policy, settings)
  robot, interface = walk.rig.robot, policies.interface(walk)
  layout = interface["observation"]["observation layout"]
  lists: dict[str, list[Any]] = {
    **exports.servos(robot),
    "observation_names": list(robot.observation),
    "command_names": [part for part in robot.observation if part in _COMMANDS],
  }
  metadata = {key: ",".join(map(str, values)) for key, values in lists.items()}
  size = sum(size for _, size in layout)
  network = to_onnx(
    lambda obs: {"actions": act(gait.weights, obs)},
    {"obs": np.zeros((1, size), np.float32)},
    metadata | {"action_scale": str(robot.action_scale), "run_path": gait.command},
  )
  hardware = {"hw_rev": 1, "servos": "xl330"} if robot.servo == "bam" else {}
  manifest = {  # The first fields are those of the Microduck runtime's manifest.
    "schema_version": 2,
    "model_api": 1,
    "name": f"{task}-{robot.name}",
    "kind": "perpetual",
    "slot": "walk",
    "obs_len": size,
    "action_len": len(robot.joints),
    "action_scale": robot.action_scale,
    "robot": {"model": robot.name, "control_hz": round(1 / CONTROL_DT), **hardware},
    "observation_layout": layout,
    "stride_hz": robot.gait.frequency,
    "actuator_model": robot.servo,
    "delay_physics_steps": list(robot.delay),
    **lists,
  }
  return exports.write(out, exports.standing(walk.rig), {"policy.onnx": network}, manifest)
