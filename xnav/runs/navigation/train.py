"""`xnav train navigation`: pre-train, post-train, evaluate both policies, and report."""

import functools
import hashlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from xnav import settings as configs
from xnav.formats.bodies import open_robot
from xnav.formats.scenes import open_scenes
from xnav.formats.state_dicts import load_vit
from xnav.navigation import policy as policies
from xnav.navigation.config import FINE_TUNING, PRESETS, Config
from xnav.navigation.courses import Courses, build_courses
from xnav.navigation.evaluation import summarise
from xnav.navigation.exploration import Exploration
from xnav.navigation.fleet import ANY, Squad
from xnav.navigation.legs import mover
from xnav.navigation.planner import Planner
from xnav.navigation.posttraining import Posttraining
from xnav.navigation.pretraining import Pretraining
from xnav.navigation.task import Task
from xnav.robots.bodies import DINGO, G1, GO2, ROBOTS, Robot
from xnav.runs import folder, loop
from xnav.runs.html import Report
from xnav.runs.navigation import evaluate, results
from xnav.runs.progress import progress
from xnav.types import InputError, Metrics, Tree
from xnav.world.generators import FURNISHED, GENERATORS


def train(
  out: Path,
  preset: str,
  settings: Mapping[str, Any],
  scenes: Sequence[str],
  policy: str | None,
  schedule: loop.Schedule,
) -> Metrics:
  runner = loop.Runner(out, schedule, _digest)
  initial = None if policy is None else policies.load(policy)
  config = _configure(preset, settings, initial, folder.begun_earlier(out))
  robots, planner = _robots(config), Planner(config.policy)
  names = ",".join(robot.name for robot in robots) or ANY
  # Each rigid body is a model of its own, so it needs a squad of its own.
  members = [robots] if config.physics == "reduced" else [[robot] for robot in robots]
  tasks = tuple(
    Task(config.policy.driving, mover(next(iter(squad), None), config.physics)) for squad in members
  )
  sources = list(scenes or (FURNISHED if robots else GENERATORS))
  test = _test_options(config)
  with progress("making scenes"):
    places = [open_scenes(source, "train", config.seed, config.layouts) for source in sources]
    groups = evaluate.make_trials(
      scenes, config.episodes, open_robot(test.robot), test, config.seed
    )
  identity = configs.flatten(config) | {
    "robot": names,
    "bodies": _fingerprint([robot.body for robot in robots]),
    "scene": [
      name if name in GENERATORS else f"obstacles {_fingerprint(p[0].obstacles)}"
      for name, p in zip(sources, places, strict=True)
    ],
    "policy": initial and initial.sha256,
  }
  given = [*(("scene", scene) for scene in scenes), *([("policy", policy)] if policy else [])]
  command = loop.command("navigation", preset, [*given, *settings.items()])

  @functools.cache
  def courses() -> list[Courses]:
    # Taking turns gives a map as many goals as all the scenes of a generator.
    mixed = [group[turn % len(group)] for turn in range(max(map(len, places))) for group in places]
    with progress("computing geodesics"):
      share = math.ceil(config.goals / len(members))
      return [build_courses(Squad(squad), mixed, share, config.seed) for squad in members]

  with folder.claim(out, identity):
    init_key, pre_key, post_key = jax.random.split(jax.random.key(config.seed), 3)
    weights = initial.weights if initial else _fresh_weights(planner, config, init_key)
    pre = runner.run(
      "pre-training", Pretraining(config.pretraining, planner, tasks), courses, pre_key, weights
    )
    policies.save(out / "pretrained", planner, pre.weights, names, command)
    stage = Posttraining(
      config.posttraining, config.gqrm, Exploration(config.exploration, planner), tasks
    )
    post = runner.run("post-training", stage, courses, post_key, pre.weights)
    policies.save(out / "policy", planner, post.weights, names, command)
    courses.cache_clear()

    trials = [trial for group in groups.values() for trial in group]
    before = evaluate.Driver.open(out / "pretrained", test).drive("testing pre-trained", trials)
    driver = evaluate.Driver.open(out / "policy", test)
    after = driver.drive("testing post-trained", trials)
    metrics = summarise(after) | {f"pretrained_{k}": v for k, v in summarise(before).items()}
    metrics |= {
      "physics": driver.engine,
      "training_physics": config.physics,
      "transitions": post.steps * config.posttraining.robots,
      "non_finite_resets": int(
        sum(sum(s.history.get("non_finite_resets", ())) for s in (pre, post))
      ),
      "finished": pre.finished and post.finished,
    }
    report = Report(command)
    results.add_scores(
      report, {"before post-training": before, "after": after}, driver.robot, driver.engine
    )
    runner.add_curves(report, {"Pre-training": pre, "Post-training": post}, "plans by each robot")
    results.add_comparison(report, before, after, driver.robot)
    results.write_results(out, driver.robot, after, metrics, report)
  return metrics


def _fresh_weights(planner: Planner, config: Config, key: jax.Array) -> Tree:
  weights = jax.jit(planner.init)(key)
  if name := config.pretraining.rgb_weights:
    weights["eyes"]["rgb_tower"] = load_vit(name, config.policy.network.eyes.tower)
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


def _configure(
  preset: str,
  settings: Mapping[str, Any],
  initial: policies.Policy | None,
  earlier: Mapping[str, Any],
) -> Config:
  config = configs.choose(PRESETS, preset)
  inherited = {}
  if initial is not None:
    inherited = {f"policy.{k}": v for k, v in configs.flatten(initial.planner.config).items()}
    config = configs.override(config, inherited | {"pretraining.steps": 0})
    if set(initial.robots.split(",")) <= set(ROBOTS):
      config = configs.override(config, {"robot": initial.robots})
    if initial.planner.vision:
      config = configs.override(config, {"posttraining.mirror": False})
    config = configs.override(config, FINE_TUNING if "critic" in initial.weights else {})
  for name, value in settings.items():
    if name.startswith("policy.network.") and inherited.get(name, value) != value:
      raise InputError(f"{name} is {inherited[name]} in the starting policy and cannot be changed")
  if earlier:
    unsaid = {f"policy.{name}": value for name, value in policies.FORMAT_1.items()}
    config = configs.adopt(Config(), {**earlier, **unsaid})
  config = configs.override(config, settings)
  if initial is not None and config.pretraining.steps and "critic" in initial.weights:
    raise InputError("pretraining.steps must be 0 when starting from a post-trained policy")
  config.check()
  return config


def _fingerprint(tree: Tree) -> str:
  """Tells an edited map or robot from the one that a run began with, wherever its file is."""
  content = b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree))
  return hashlib.sha256(content).hexdigest()[:16]


def _digest(history: loop.History) -> Metrics:
  """Means over some steps. Success is that of the training episodes driven without exploring."""
  scalars = {name: float(values.mean()) for name, values in history.items()}
  episodes = scalars.pop("episodes", 0)
  tallies = {name: scalars.pop(name, 0) for name in ("success", "contact_free_success")}
  return ({name: tally / episodes for name, tally in tallies.items()} if episodes else {}) | scalars
