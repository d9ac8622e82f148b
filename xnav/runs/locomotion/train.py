"""`xnav train walk` and `xnav train velstand`."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping
from typing import Any

import jax

from xnav import settings as configs
from xnav.locomotion import policy as policies
from xnav.locomotion.config import TASK_PRESETS, Config, VelstandConfig
from xnav.locomotion.getup import GetUp
from xnav.locomotion.recover import Recover
from xnav.locomotion.velstand import Velstand, measure_teachers
from xnav.locomotion.walk import WalkConfig
from xnav.rl.ppo import Ppo
from xnav.runs import folder
from xnav.runs.html import Report
from xnav.runs.locomotion.evaluate import assess_and_write, make_walk
from xnav.runs.loop import History, Job, Outcome
from xnav.runs.placement import call
from xnav.runs.recipe import Jobs, Memo, Request, add_curves, inherit, means
from xnav.types import Metrics, Tree

_FIRST = ("velocity_error", "rises_per_second", "reward")  # Shown beside the progress bar.
_AFTER_GETUP = ("episodes", "velstand.", "cloning.")


class Recipe:
  headline: tuple[str, ...] = ("velocity_error", "turn_error", "fall_rate")

  def __init__(self, request: Request, memo: Memo) -> None:
    config = configs.choose(TASK_PRESETS[request.task], request.preset)
    config = configs.adopt(config, folder.begun_earlier(request.out), "robot")
    config = configs.override(config, request.settings)
    self.request, self._test = request, make_walk(config, WalkConfig(), whole_body=True)
    load = functools.partial(policies.load, request.policy or "", self._test)
    self._initial = memo.recall("policy", self._test, load) if request.policy else None
    self.config = _inherit(config, self._initial, request.settings)
    self.config.check()

  @functools.cached_property
  def identity(self) -> dict[str, Any]:
    model = self._test.rig.model
    links = model.body_mass.round(5).tobytes() + model.body_pos.round(5).tobytes()
    return {
      "task": self.request.task,
      **configs.flatten(self.config),
      "physics": self._test.engine,
      "robot": policies.interface(self._test),
      "links": hashlib.sha256(links).hexdigest(),
      "policy": self._initial and self._initial.sha256,
    }

  def check_shares(self, devices: int) -> None:
    configs.divide(self.config, devices).check()

  def digest(self, history: History) -> Metrics:
    return means(history, _FIRST)

  def jobs(self) -> Jobs:
    config, stage = self.config, self._walking
    init_key, run_key = jax.random.split(jax.random.key(config.seed))
    weights = self._initial.weights if self._initial else call(stage, "fresh_weights", init_key)
    walker = yield Job("walking", stage, lambda: None, run_key, weights, (*_AFTER_GETUP, "getup."))
    if isinstance(config, VelstandConfig):
      yield from self._learn_to_get_up(config, walker.weights)

  def conclude(self, outcomes: Mapping[str, Outcome]) -> Metrics:
    (task, out, *_), command, (first, *_) = self.request, self.request.command, outcomes.values()
    *_, last = outcomes.values()
    if task == "velstand":
      policies.save(out / "walker", self._walking, self._test, first.weights, command)
    policies.save(out / "policy", self._walking, self._test, last.weights, command)
    report = Report(command)
    add_curves(report, self.digest, outcomes, "iterations")
    extra = {"iterations": sum(o.steps for o in outcomes.values()), "finished": last.finished}
    return assess_and_write(task, out, self._test, last.weights, self.config, report, extra)

  @property
  def _walking(self) -> Ppo:
    config = self.config
    return Ppo(config.ppo, make_walk(config, config.walk, config.whole_body))

  def _learn_to_get_up(self, config: VelstandConfig, walker: Tree) -> Jobs:
    test, key = self._test, jax.random.fold_in(jax.random.key(config.seed), 2)
    init_key, getup_key, velstand_key = jax.random.split(key, 3)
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
    weights = call(stage, "fresh_weights", init_key)
    getter = yield Job("getting-up", stage, lambda: None, getup_key, weights, _AFTER_GETUP)
    both = Ppo(config.velstand, Recover(shaken, test.rig, test.engine, lying_share=0.5))
    teachers = functools.partial(measure_teachers, test, walker, getter.weights, config.seed)
    yield Job("velstand", Velstand(config.cloning, both, test), teachers, velstand_key, walker)


def _inherit(config: Config, initial: policies.Gait | None, settings: Mapping[str, Any]) -> Config:
  """A starting policy fixes the network, needs no hints, and is velstand's walking teacher."""
  if initial is None:
    return config
  network = {f"ppo.{name}": value for name, value in initial.network.items()}
  config = inherit(config, network, settings)
  skipped = {"ppo.steps": 0} if isinstance(config, VelstandConfig) else {}
  return configs.override(
    config, {"walk.clock_seconds": 0, "ppo.hinted_steps": 0, **skipped, **settings}
  )
