"""`xnav export skills`: the skill policy as one graph, from MuJoCo's state to servo targets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from xnav.rl.ppo import act
from xnav.runs import exports
from xnav.serving.onnx_graph import to_onnx
from xnav.skills import observation
from xnav.skills import policy as policies
from xnav.skills.humanoid import RATE, SUBSTEPS
from xnav.skills.task import Senses
from xnav.types import InputError, Metrics


def export(task: str, out: Path, policy: str | None, settings: Mapping[str, Any]) -> Metrics:
  if "robot" in settings:
    raise InputError("a skill policy runs only on the humanoid that it was trained on")
  opened = policies.load(policy or task)
  encoder, weights = policies.stages(opened.config)[0], opened.weights
  senses, model = Senses(encoder, weights.get("decoder")), encoder.humanoid.model

  def step(
    qpos: jax.Array, qvel: jax.Array, latent: jax.Array, phase: jax.Array, pace: jax.Array,
    memory: jax.Array,
  ) -> dict[str, jax.Array]:  # fmt: skip
    state, intent = observation.from_physics(qpos, qvel)[0], senses.intent(latent, phase, pace)
    veer = senses.veer(memory[0], state, memory[1])
    action = act(weights["skills"], senses.observe(state, phase, latent, veer, intent))
    remembered = jax.numpy.stack([veer, observation.turn_rate(intent.state)])
    return {"targets": senses.targets(intent, action), "next_memory": remembered}

  shapes: dict[str, tuple[int, ...]] = {"qpos": (model.nq,), "qvel": (model.nv,), "memory": (2,)}
  shapes |= {"latent": (encoder.config.latent,), "phase": (), "pace": ()}
  examples = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
  contents = {"policy.onnx": to_onnx(step, examples, {"run_path": opened.command})}
  contents |= {policies.CREDITS: opened.credits.encode()} if opened.credits else {}
  known = zip(opened.catalogue, weights["directions"].tolist(), strict=True)
  manifest = {
    "name": task,
    "control_hz": RATE,
    "physics_steps": SUBSTEPS,
    "shapes": shapes,
    "joint_names": encoder.humanoid.joints,
    "skills": [entry._asdict() | {"latent": latent} for entry, latent in known]
    * (opened.config.method == "rgsd"),
  }
  return exports.write(out, encoder.humanoid.spec(), contents, manifest)
