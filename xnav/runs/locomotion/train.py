"""`xnav train walk` and `xnav train velstand`."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from xnav import settings as configs
from xnav.locomotion import policy as policies
from xnav.locomotion.config import TASK_PRESETS, Config, VelstandConfig
from xnav.locomotion.getup import GetUp
from xnav.locomotion.recover import Recover
from xnav.locomotion.velstand import Velstand, measure_teachers
from xnav.locomotion.walk import Walk
from xnav.rl.ppo import Ppo
from xnav.runs import folder, loop
from xnav.runs.html import Report
from xnav.runs.locomotion.evaluate import assess_and_write, make_walk
from xnav.types import InputError, Metrics, Tree

_FIRST = ("velocity_error", "rises_per_second", "reward")  # Shown beside the progress bar.


def train(
  task: str,
  out: Path,
  preset: str,
  settings: Mapping[str, Any],
  policy: str | None,
  schedule: loop.Schedule,
) -> Metrics:
  runner = loop.Runner(out, schedule, _digest)
  config = configs.choose(TASK_PRESETS[task], preset)
  config = configs.override(configs.adopt(config, folder.begun_earlier(out), "robot"), settings)
  test = make_walk(config, config.walk, whole_body=True)
  initial = None if policy is None else policies.load(policy, test)
  config = _inherit(config, initial, settings)
  config.check()
  model = test.rig.model
  links = model.body_mass.round(5).tobytes() + model.body_pos.round(5).tobytes()
  identity = configs.flatten(config) | {
    "physics": test.engine,
    "robot": policies.interface(test),
    "links": hashlib.sha256(links).hexdigest(),
    "policy": initial and initial.sha256,
  }
  command = loop.command(
    task, preset, [*([("policy", policy)] if policy else []), *settings.items()]
  )

  with folder.claim(out, {"task": task, **identity}):
    stage = Ppo(config.ppo, make_walk(config, config.walk, config.whole_body))
    init_key, run_key = jax.random.split(jax.random.key(config.seed))
    weights = initial.weights if initial else jax.jit(stage.fresh_weights)(init_key)
    outcomes = {"Walking": runner.run("walking", stage, lambda: None, run_key, weights)}
    if isinstance(config, VelstandConfig):
      policies.save(out / "walker", stage, test, outcomes["Walking"].weights, command)
      outcomes |= _learn_to_get_up(runner, config, test, outcomes["Walking"].weights)
    *_, last = outcomes.values()
    policies.save(out / "policy", stage, test, last.weights, command)
    report = Report(command)
    runner.add_curves(report, outcomes, "iterations")
    extra = {"iterations": sum(o.steps for o in outcomes.values()), "finished": last.finished}
    return assess_and_write(task, out, test, last.weights, config, report, extra)


def _learn_to_get_up(
  runner: loop.Runner, config: VelstandConfig, test: Walk, walker: Tree
) -> dict[str, loop.Outcome]:
  init_key, getup_key, velstand_key = jax.random.split(
    jax.random.fold_in(jax.random.key(config.seed), 2), 3
  )
  # These pushes topple the robot, so that it also learns to rise from the falls it really takes.
  shaken = dataclasses.replace(
    config.walk,
    push=2.5,
    head_hint=0.0,
    standing=0.2,
    slow=0.45,
    command_seconds=3.0,
    episode_seconds=8.0,
  )
  fallen = Recover(
    dataclasses.replace(shaken, episode_seconds=4.0), test.rig, test.engine, lying_share=1.0
  )
  stage = Ppo(config.getup, GetUp(fallen, walker))
  getter = runner.run(
    "getting-up", stage, lambda: None, getup_key, jax.jit(stage.fresh_weights)(init_key)
  )
  both = Ppo(config.velstand, Recover(shaken, test.rig, test.engine, lying_share=0.5))
  teachers = functools.partial(measure_teachers, test, walker, getter.weights, config.seed)
  final = runner.run(
    "velstand", Velstand(config.cloning, both, test), teachers, velstand_key, walker
  )
  return {"Getting up": getter, "Both together": final}


def _inherit(config: Config, initial: policies.Gait | None, settings: Mapping[str, Any]) -> Config:
  """A starting policy fixes the network, needs no hints, and is velstand's walking teacher."""
  if initial is None:
    return config
  network = {f"ppo.{name}": value for name, value in initial.network.items()}
  for name, value in network.items():
    if settings.get(name, value) != value:
      raise InputError(f"{name} is {value} in the starting policy and cannot be changed")
  skipped = {"ppo.steps": 0} if isinstance(config, VelstandConfig) else {}
  return configs.override(
    config, {**network, "walk.clock_seconds": 0, "ppo.hinted_steps": 0, **skipped, **settings}
  )


def _digest(history: loop.History) -> Metrics:
  return {name: float(history[name].mean()) for name in (*_FIRST, *history) if name in history}
