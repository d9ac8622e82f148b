"""`xnav train navigation`: pre-train, post-train, evaluate both policies, and report."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from xnav import settings as configs
from xnav.formats.scenes import open_scenes
from xnav.navigation import policy as policies
from xnav.navigation.config import FINE_TUNING, PRESETS, Config
from xnav.navigation.courses import Courses, build_courses
from xnav.navigation.evaluation import summarise
from xnav.navigation.exploration import Exploration
from xnav.navigation.planner import Planner
from xnav.navigation.posttraining import Posttraining
from xnav.navigation.pretraining import Pretraining
from xnav.navigation.task import Task
from xnav.robots.bodies import find_robot
from xnav.robots.physics import choose_engine
from xnav.runs import folder, loop
from xnav.runs.html import Report
from xnav.runs.navigation import evaluate, results
from xnav.runs.progress import progress
from xnav.types import InputError, Metrics
from xnav.world.generators import GENERATORS
from xnav.world.scene import Scene


def train(
  out: Path,
  preset: str,
  settings: Mapping[str, Any],
  scenes: Sequence[str],
  policy: str | None,
  schedule: loop.Schedule,
) -> Metrics:
  runner = loop.Runner(out, schedule, _digest)
  initial = None if policy is None else policies.load(policy, settings.get("robot"))
  config = _configure(preset, settings, initial)
  planner = Planner(config.policy, find_robot(config.robot))
  task = Task(config.policy.driving, planner.robot, config.physics)
  sources = list(scenes or GENERATORS)
  with progress("making scenes"):
    places = [open_scenes(source, "train", config.seed, config.layouts) for source in sources]
    groups = evaluate.make_trials(
      sources, config.episodes, planner.robot, config.evaluation, config.seed
    )
  identity = configs.flatten(config) | {
    "scene": [
      name if name in GENERATORS else _fingerprint(p[0])
      for name, p in zip(sources, places, strict=True)
    ],
    "policy": initial and initial.sha256,
  }
  given = [*(("scene", scene) for scene in scenes), *([("policy", policy)] if policy else [])]
  command = loop.command("navigation", preset, [*given, *settings.items()])

  @functools.cache
  def courses() -> Courses:
    # Taking turns gives a map as many goals as all the scenes of a generator.
    mixed = [group[turn % len(group)] for turn in range(max(map(len, places))) for group in places]
    with progress("computing geodesics"):
      return build_courses(task, mixed, config.goals, config.seed)

  with folder.claim(out, identity):
    init_key, pre_key, post_key = jax.random.split(jax.random.key(config.seed), 3)
    weights = initial.weights if initial else jax.jit(planner.init)(init_key)
    pre = runner.run(
      "pre-training", Pretraining(config.pretraining, planner, task), courses, pre_key, weights
    )
    policies.save(out / "pretrained", planner, pre.weights, command)
    stage = Posttraining(
      config.posttraining, config.gqrm, Exploration(config.exploration, planner, task)
    )
    post = runner.run("post-training", stage, courses, post_key, pre.weights)
    policies.save(out / "policy", planner, post.weights, command)
    courses.cache_clear()

    test = Task(
      task.config, task.robot, choose_engine() if task.engine == "reduced" else task.engine
    )
    trials = [trial for group in groups.values() for trial in group]
    before, after = (
      evaluate.drive(title, policies.load(out / name), test, trials, config.evaluation, config.seed)
      for title, name in (("testing pre-trained", "pretrained"), ("testing post-trained", "policy"))
    )
    metrics = summarise(after) | {f"pretrained_{k}": v for k, v in summarise(before).items()}
    metrics |= {
      "physics": test.engine,
      "training_physics": task.engine,
      "transitions": post.steps * config.posttraining.robots,
      "non_finite_resets": int(
        sum(sum(s.history.get("non_finite_resets", ())) for s in (pre, post))
      ),
      "finished": pre.finished and post.finished,
    }
    report = Report(command)
    results.add_scores(report, {"before post-training": before, "after": after}, test)
    runner.add_curves(report, {"Pre-training": pre, "Post-training": post}, "plans by each robot")
    results.add_comparison(report, before, after, test)
    results.write_results(out, test, after, metrics, report)
  return metrics


def _configure(preset: str, settings: Mapping[str, Any], initial: policies.Policy | None) -> Config:
  config = configs.choose(PRESETS, preset)
  inherited = {}
  if initial is not None:
    inherited = {f"policy.{k}": v for k, v in configs.flatten(initial.planner.config).items()}
    config = configs.override(config, inherited | {"pretraining.steps": 0})
    config = configs.override(config, FINE_TUNING if "critic" in initial.weights else {})
  for name, value in settings.items():
    if name.startswith("policy.network.") and inherited.get(name, value) != value:
      raise InputError(f"{name} is {inherited[name]} in the starting policy and cannot be changed")
  config = configs.override(config, settings)
  if initial is not None and config.pretraining.steps and "critic" in initial.weights:
    raise InputError("pretraining.steps must be 0 when starting from a post-trained policy")
  config.check()
  return config


def _fingerprint(scene: Scene) -> str:
  """Tells an edited map from the one that a run began with, wherever the file has moved."""
  content = b"".join(field.tobytes() for field in jax.tree.leaves(scene.obstacles))
  return f"obstacles {hashlib.sha256(content).hexdigest()[:16]}"


def _digest(history: loop.History) -> Metrics:
  """Means over some steps. Success is that of the training episodes driven without exploring."""
  scalars = {name: float(values.mean()) for name, values in history.items()}
  episodes = scalars.pop("episodes", 0)
  tallies = {name: scalars.pop(name, 0) for name in ("success", "contact_free_success")}
  return ({name: tally / episodes for name, tally in tallies.items()} if episodes else {}) | scalars
