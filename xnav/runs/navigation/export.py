"""`xnav export navigation`: from a depth frame to scored paths, as one ONNX graph."""

import dataclasses
import functools
from pathlib import Path

import jax
import numpy as np

from xnav import files
from xnav.formats.bodies import open_robot
from xnav.navigation import memory as memories
from xnav.navigation import policy as policies
from xnav.navigation.observation import observe
from xnav.navigation.planner import draw_noise
from xnav.policies.folder import UNITS
from xnav.robots.bodies import Body
from xnav.runs import folder
from xnav.serving.crew import GRID
from xnav.serving.onnx_graph import to_onnx
from xnav.types import InputError, Metrics

CANDIDATES = 16


def export(out: Path, policy: str, robot_name: str) -> Metrics:
  loaded, robot = policies.load(policy), open_robot(robot_name)
  loaded.require(robot.name)
  if loaded.planner.vision or loaded.planner.config.driving.memory != "points":
    raise InputError("only a policy that reads remembered points can be exported")
  body, examples = robot.body.replace(camera=robot.body.camera.resized(*GRID)), example_inputs()
  folder.refuse_policy(out)
  graph = to_onnx(functools.partial(plan, loaded, body), examples, {"robot": robot.name})
  manifest = {
    "task": "navigation",
    "robot": robot.name,
    "camera": jax.tree.map(float, dataclasses.asdict(body.camera)),
    "units": UNITS,
    "plan_seconds": float(loaded.planner.config.driving.period(body)),
    "inputs": {name: list(x.shape) for name, x in examples.items()},
    "weights_sha256": loaded.sha256,
  }
  with folder.claim(out):
    files.write_whole(out / "policy.onnx", graph)
    np.savez_compressed(out / "blank_memory.npz", allow_pickle=False, **_named(memories.blank()))
    files.write_json(out / "manifest.json", manifest)
  return manifest


def example_inputs() -> dict[str, np.ndarray]:
  noise = jax.eval_shape(lambda: draw_noise(jax.random.key(0), CANDIDATES)).shape
  shapes = {"depth": GRID[::-1], "pose": 3, "goal": 2, "motion": 4, "noise": noise}
  return {k: np.zeros(shape, np.float32) for k, shape in shapes.items()} | _named(memories.blank())


def plan(
  policy: policies.Policy,
  body: Body,
  depth: jax.Array,
  pose: jax.Array,
  goal: jax.Array,
  motion: jax.Array,
  noise: jax.Array,
  **stored: jax.Array,
) -> dict[str, jax.Array]:
  """What the graph computes."""
  camera, planner = body.camera, policy.planner
  depth = jax.numpy.where((depth >= camera.near) & (depth <= camera.far), depth, 0.0)
  memory = memories.Memory(**{name.removeprefix("memory_"): x for name, x in stored.items()})
  memory = memories.forget(memory, camera, depth, pose)
  memory = memories.remember(memory, camera, body.height, depth, pose)
  observation = observe(memory, body.form, pose, goal, motion)
  candidates = planner.sample_from(policy.weights, noise, observation)
  values = planner.score(policy.weights, observation, candidates)
  outputs = {"candidates": candidates, "values": values, "path": candidates[values.argmax()]}
  return outputs | {f"next_memory_{name}": x for name, x in vars(memory).items()}


def _named(memory: memories.Memory) -> dict[str, np.ndarray]:
  return {f"memory_{name}": np.asarray(x) for name, x in vars(memory).items()}
