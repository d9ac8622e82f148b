"""`xnav train navigation`: pre-train, post-train, evaluate both policies, report."""

import functools
import hashlib
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from xnav import settings as configs
from xnav.formats.bodies import open_robot
from xnav.formats.scenes import is_generator, open_scenes
from xnav.formats.state_dicts import load_vit
from xnav.navigation import methods
from xnav.navigation import policy as policies
from xnav.navigation.config import FINE_TUNING, PRESETS, Config
from xnav.navigation.courses import Courses, build_courses
from xnav.navigation.evaluation import Result, summarise
from xnav.navigation.fleet import ANY, Squad
from xnav.navigation.legs import mover
from xnav.navigation.planner import Planner
from xnav.navigation.pretraining import Pretraining
from xnav.navigation.suite import Trial
from xnav.navigation.task import Task
from xnav.progress import progress
from xnav.robots.bodies import DINGO, G1, GO2, ROBOTS, Robot
from xnav.runs import folder
from xnav.runs.html import Report
from xnav.runs.loop import History, Job, Outcome
from xnav.runs.navigation import evaluate, results
from xnav.runs.placement import call
from xnav.runs.recipe import Jobs, Memo, Request, add_curves, inherit
from xnav.types import InputError, Metrics, Tree
from xnav.world.generators import FURNISHED, GENERATORS
from xnav.world.scene import Scene

_TESTING = ("episodes", "evaluation.", "policy.driving.replan_")
_POSTTRAINING = (
  *("method", "posttraining.", "exploration.", "gqrm.", "gradient.", "dppo.", "dsrl."),
  *("policy.tuned_steps", "policy.steering", "policy.network.embodiment"),
)


class Recipe:
  headline: tuple[str, ...] = ("success", "contact_free_success", "spl")

  def __init__(self, request: Request, memo: Memo) -> None:
    self.request, self._memo = request, memo
    load = functools.partial(policies.load, request.policy or "")
    self._initial = memo.recall("policy", None, load) if request.policy else None
    self.config = config = _configure(request, self._initial)
    self._robots, self._planner = _robots(config), Planner(config.policy)
    self._names = ",".join(robot.name for robot in self._robots) or ANY
    # Each rigid body is a model of its own, so it needs a squad of its own.
    self._squads = [self._robots] if config.physics == "reduced" else [[x] for x in self._robots]
    self._tasks = tuple(
      Task(config.policy.driving, mover(next(iter(squad), None), config.physics))
      for squad in self._squads
    )
    self._post = methods.posttraining(config, self._planner, self._tasks)
    self._sources = request.scenes or (FURNISHED if self._robots else GENERATORS)
    self._test = _test_options(config)
    self._planner.require_goal(self._test.goal_kind)

  @functools.cached_property
  def identity(self) -> dict[str, Any]:
    return configs.flatten(self.config) | {
      "robot": self._names,
      "bodies": _fingerprint([robot.body for robot in self._robots]),
      "scene": [
        name if is_generator(name) else f"obstacles {_fingerprint(self._scenes(name)[0].obstacles)}"
        for name in self._sources
      ],
      "policy": self._initial and self._initial.sha256,
    }

  def check_shares(self, devices: int) -> None:
    configs.divide(self.config, devices)
    for stage in (self.config.pretraining, self.config.posttraining):
      if devices > 1 and stage.robots % (devices * len(self._squads)):
        raise InputError(
          f"{stage.robots} robots do not divide evenly among {len(self._squads)} kinds on each of "
          f"{devices} devices"
        )

  def digest(self, history: History) -> Metrics:
    """Means over some steps. Success is that of the training episodes driven without exploring."""
    scalars = {name: float(values.mean()) for name, values in history.items()}
    episodes = scalars.pop("episodes", 0)
    tallies = {name: scalars.pop(name, 0) for name in ("success", "contact_free_success")}
    return ({k: tally / episodes for k, tally in tallies.items()} if episodes else {}) | scalars

  def jobs(self) -> Jobs:
    config = self.config
    self._trials()  # A scene with no episode to offer is refused now, not after training.
    init_key, pre_key, post_key = jax.random.split(jax.random.key(config.seed), 3)
    weights = self._initial.weights if self._initial else self._fresh_weights(init_key)
    stage = Pretraining(config.pretraining, self._planner, self._tasks)
    pre = yield Job(
      "pre-training", stage, self._courses, pre_key, weights, (*_TESTING, *_POSTTRAINING)
    )
    yield Job("post-training", self._post, self._courses, post_key, pre.weights, _TESTING)

  def conclude(self, outcomes: Mapping[str, Outcome]) -> Metrics:
    (pre, post), out, command = outcomes.values(), self.request.out, self.request.command
    for name, outcome in (("pretrained", pre), ("policy", post)):
      policies.save(out / name, self._planner, outcome.weights, self._names, command)
    first, last = (evaluate.Driver.open(out / x, self._test) for x in ("pretrained", "policy"))
    before, after = self._drive("pre-trained", first), self._drive("post-trained", last)
    metrics = summarise(after) | {f"pretrained_{k}": v for k, v in summarise(before).items()}
    resets = sum(sum(stage.history.get("non_finite_resets", ())) for stage in (pre, post))
    metrics |= {
      "physics": last.engine,
      "training_physics": self.config.physics,
      "transitions": post.steps * self.config.posttraining.robots,
      "non_finite_resets": int(resets),
      "finished": pre.finished and post.finished,
    }
    report, groups = Report(command), {"before post-training": before, "after": after}
    results.add_scores(report, groups, last.robot, last.engine)
    add_curves(report, self.digest, outcomes, "plans by each robot")
    results.add_comparison(report, before, after, last.robot)
    results.write_results(out, last.robot, after, metrics, report)
    return metrics

  def _scenes(self, source: str) -> list[Scene]:
    make = functools.partial(open_scenes, source, "train", self.config.seed, self.config.layouts)
    with progress("making scenes"):
      return make() if is_generator(source) else self._memo.recall(f"file {source}", None, make)

  def _courses(self) -> list[Courses]:
    config = self.config

    def make() -> list[Courses]:
      places = [self._scenes(source) for source in self._sources]
      # Taking turns gives a map as many goals as all the scenes of a generator.
      mixed = [x[turn % len(x)] for turn in range(max(map(len, places))) for x in places]
      with progress("computing geodesics"):
        share = math.ceil(config.goals / len(self._squads))
        return [build_courses(Squad(squad), mixed, share, config.seed) for squad in self._squads]

    key = config.seed, config.layouts, config.goals, config.robot, len(self._squads)
    return self._memo.recall("training data", key, make)

  def _trials(self) -> list[Trial]:
    test, count = self._test, self.config.episodes

    def make() -> list[Trial]:
      with progress("preparing episodes"):
        robot = open_robot(test.robot)
        groups = evaluate.make_trials(self.request.scenes, count, robot, test, test.seed)
      return [trial for group in groups.values() for trial in group]

    return self._memo.recall("trials", (test, count), make)

  def _drive(self, title: str, driver: evaluate.Driver) -> list[Result]:
    key = driver.policy.sha256, self._planner, self._test, self.config.episodes
    return self._memo.recall(title, key, lambda: driver.drive(f"testing {title}", self._trials()))

  def _fresh_weights(self, key: jax.Array) -> Tree:
    weights = call(self._planner, "init", key)
    if name := self.config.pretraining.rgb_weights:
      weights["eyes"]["rgb_tower"] = load_vit(name, self.config.policy.network.eyes.tower)
    return weights


def _robots(config: Config) -> list[Robot]:
  """Those that are named. None means random bodies, which only `reduced` can move."""
  if config.robot == ANY:
    robots = [] if config.physics == "reduced" else [DINGO, GO2, G1]
  else:
    robots = [open_robot(name) for name in config.robot.split(",")]
  if len(robots) > min(config.pretraining.robots, config.posttraining.robots):
    raise InputError(f"a batch has fewer robots than the {len(robots)} kinds to be trained")
  return robots


def _test_options(config: Config) -> evaluate.Options:
  """A run is scored with its first robot, on a rigid engine."""
  own = {
    "seed": config.seed,
    "robot": DINGO.name if config.robot == ANY else config.robot.split(",")[0],
    "physics": "auto" if config.physics == "reduced" else config.physics,
  }
  return configs.override(evaluate.Options(), configs.flatten(config.evaluation) | own)


def _configure(request: Request, initial: policies.Policy | None) -> Config:
  config, inherited = configs.choose(PRESETS, request.preset), {}
  if initial is not None:
    inherited = {f"policy.{k}": v for k, v in configs.flatten(initial.planner.config).items()}
    config = configs.override(config, inherited | {"pretraining.steps": 0})
    if set(initial.robots.split(",")) <= set(ROBOTS):
      config = configs.override(config, {"robot": initial.robots})
    if initial.planner.vision:
      config = configs.override(config, {"posttraining.mirror": False})
    config = configs.override(config, FINE_TUNING if "critic" in initial.weights else {})
  network = {name: x for name, x in inherited.items() if name.startswith("policy.network.")}
  config = inherit(config, network, request.settings)
  if earlier := folder.begun_earlier(request.out):
    unsaid = {f"policy.{name}": value for name, value in policies.FORMAT_1.items()}
    config = configs.adopt(Config(), {**unsaid, **earlier})
  config = methods.settle(configs.override(config, request.settings))
  if initial is not None and "critic" in initial.weights:
    if config.pretraining.steps:
      raise InputError("pretraining.steps must be 0 when starting from a post-trained policy")
    if config.method == "sft":
      raise InputError("sft starts from a pre-trained policy, such as navigation-pretrained")
  config.check()
  return config


def _fingerprint(tree: Tree) -> str:
  """Tells an edited map or robot from the one that a run began with, wherever its file is."""
  content = b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree))
  return hashlib.sha256(content).hexdigest()[:16]
