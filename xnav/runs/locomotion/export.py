"""`xnav export`: ONNX with the normaliser inside, a manifest, and the MJCF."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from xnav import files
from xnav.legged.rig import CONTROL_DT, scene_spec
from xnav.locomotion import policy as policies
from xnav.nets import mlp
from xnav.runs import folder
from xnav.runs.locomotion.evaluate import resolve
from xnav.types import InputError, Metrics, Tree

_COMMANDS = ("twist", "head", "body")


def export(task: str, out: Path, policy: str | None, settings: Mapping[str, Any]) -> Metrics:
  _, walk, name = resolve(task, policy, settings)
  gait, robot, interface = policies.load(name, walk), walk.rig.robot, policies.interface(walk)
  if (out / "weights.safetensors").exists():
    raise InputError(
      f"{out} holds a policy, whose manifest would be replaced; choose another --out"
    )
  layout = interface["observation"]["observation layout"]
  lists: dict[str, list[Any]] = {
    "joint_names": list(robot.joints),
    "default_joint_pos": [float(x) for x in robot.home],
    "joint_stiffness": [float(x) for x in robot.stiffness],
    "joint_damping": [float(x) for x in robot.damping],
    "observation_names": list(robot.observation),
    "command_names": [part for part in robot.observation if part in _COMMANDS],
  }
  metadata = {key: ",".join(map(str, values)) for key, values in lists.items()}
  network = _to_onnx(
    gait.weights, metadata | {"action_scale": str(robot.action_scale), "run_path": gait.command}
  )
  hardware = {"hw_rev": 1, "servos": "xl330"} if robot.servo == "bam" else {}
  manifest = {  # The first fields are those of the Microduck runtime's manifest.
    "schema_version": 2,
    "model_api": 1,
    "name": f"{task}-{robot.name}",
    "kind": "perpetual",
    "slot": "walk",
    "obs_len": sum(size for _, size in layout),
    "action_len": len(robot.joints),
    "action_scale": robot.action_scale,
    "robot": {"model": robot.name, "control_hz": round(1 / CONTROL_DT), **hardware},
    "observation_layout": layout,
    "stride_hz": robot.gait.frequency,
    "actuator_model": robot.servo,
    "delay_physics_steps": list(robot.delay),
    **lists,
  }
  spec = scene_spec(robot, linear_servos=True)
  spec.add_key(name="home", qpos=walk.rig.home_qpos, ctrl=robot.home)
  spec.modelname = robot.name
  spec.compile()
  with folder.claim(out):
    files.write_whole(out / "policy.onnx", network)
    files.write_whole(out / "robot.xml", spec.to_xml())
    files.write_json(out / "manifest.json", manifest)
  return manifest


def _to_onnx(weights: Tree, metadata: dict[str, str]) -> bytes:
  """The graph of `mlp.apply` for the actor."""
  try:
    import onnx
  except ImportError as error:
    raise InputError("export needs onnx: install xnav with its `export` extra") from error
  helper, statistics, layers = (
    onnx.helper,
    weights["statistics"]["actor"],
    mlp.in_order(weights["actor"]),
  )
  nodes: list[Any] = []
  constants: list[Any] = []

  def node(kind: str, *inputs: Any, name: str = "") -> str:
    names = [x if isinstance(x, str) else f"constant{len(nodes)}_{i}" for i, x in enumerate(inputs)]
    for given, label in zip(inputs, names, strict=True):
      if not isinstance(given, str):
        constants.append(onnx.numpy_helper.from_array(np.asarray(given, np.float32), label))
    nodes.append(helper.make_node(kind, names, [name or f"value{len(nodes)}"]))
    return str(nodes[-1].output[0])

  x = node("Mul", node("Sub", "obs", statistics["mean"]), mlp.inverse_deviation(statistics))
  x = node("Clip", x, -mlp.CLIP, mlp.CLIP)
  for layer in layers[:-1]:
    x = node("Gemm", x, layer["kernel"], layer["bias"])
    x = node("Mul", x, node("Sigmoid", x))
  node("Gemm", x, layers[-1]["kernel"], layers[-1]["bias"], name="actions")
  obs, actions = (
    helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, len(like)])
    for name, like in (("obs", statistics["mean"]), ("actions", layers[-1]["bias"]))
  )
  graph = helper.make_graph(nodes, "gait", [obs], [actions], constants)
  model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
  helper.set_model_props(model, metadata)
  return bytes(model.SerializeToString())
