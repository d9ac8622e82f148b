"""`xnav export parkour`: the student as two ONNX graphs, with all of its state explicit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from xnav.legged.rig import CONTROL_DT
from xnav.parkour import eye, observation
from xnav.parkour import policy as policies
from xnav.parkour.rig import RIG
from xnav.parkour.task import MAX_OFFSET, SCALES
from xnav.runs import exports
from xnav.serving.onnx_graph import to_onnx
from xnav.types import InputError, Metrics


def export(task: str, out: Path, policy: str | None, settings: Mapping[str, Any]) -> Metrics:
  robot, opened = RIG.robot, policies.load(policy or task)
  if settings.get("robot", robot.name) != robot.name:
    raise InputError(f"parkour runs on {robot.name} only, not {settings['robot']!r}")
  if not opened.student:
    raise InputError(f"{policy} holds only a teacher; distil a student before exporting")
  student, weights = opened.config.deployed, opened.student

  def see(**inputs: jax.Array) -> dict[str, jax.Array]:
    sight = student.see(weights, **inputs)
    return {"next_memory": sight.memory, "terrain": sight.terrain, "bearings": sight.bearings}

  def act(proprio: jax.Array, history: jax.Array, **sight: jax.Array) -> dict[str, jax.Array]:
    actions = student.act(weights, proprio, history, **sight)
    return {"actions": actions, "next_history": observation.remember(history, proprio)}

  sizes = {name: x.shape for name, x in student.blank._asdict().items()} | {
    "depth": (eye.HEIGHT, eye.WIDTH),
    "proprio": (observation.PARTS["proprio"],),
    "history": (observation.FRAMES, observation.PARTS["proprio"]),
  }
  graphs = {
    name: to_onnx(
      function, {x: np.zeros(sizes[x], np.float32) for x in inputs}, {"run_path": opened.command}
    )
    for name, function, inputs in (
      ("vision.onnx", see, ("depth", "proprio", "history", "memory")),
      ("policy.onnx", act, ("proprio", "history", "terrain", "bearings")),
    )
  }
  manifest = {
    "name": task,
    "control_hz": round(1 / CONTROL_DT),
    "steps_per_image": observation.REFRESH,
    "shapes": sizes,
    "proprio_layout": [[k, n, SCALES.get(k, 1.0)] for k, n in observation.PROPRIO.items()],
    "stride_hz": robot.gait.frequency,
    "action_scale": robot.action_scale,
    "max_offset": MAX_OFFSET,
    "camera": {
      "position": eye.MOUNT,
      "pitch_degrees": opened.config.camera.pitch,
      "intrinsics": [eye.FOCAL_X, eye.FOCAL_Y, eye.CENTRE_X, eye.CENTRE_Y],
    },
    **exports.servos(robot),
  }
  return exports.write(out, exports.standing(RIG), graphs, manifest)
