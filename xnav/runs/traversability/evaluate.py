"""`xnav evaluate traversability`: in each scene, learn from an operator's drive, then be tested."""

import dataclasses
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from xnav import files
from xnav import settings as configs
from xnav.formats.bodies import open_robot
from xnav.progress import progress
from xnav.robots import physics
from xnav.runs import folder
from xnav.runs.html import Report
from xnav.runs.traversability import drawing, trials
from xnav.runs.traversability.outing import Outing
from xnav.serving.navigator import Navigator
from xnav.settings import setting
from xnav.traversability.features import Features
from xnav.traversability.scout import Scout, ScoutConfig
from xnav.types import Metrics
from xnav.world import outdoor

_TRAIL_SECONDS = 30.0  # Of teaching, which leaves about 28 m to follow.
_TIMED_FRAMES = 40


@dataclasses.dataclass(frozen=True)
class Options(ScoutConfig):
  robot: str = setting("dingo", "dingo, jackal, or a robot's .yaml file.")
  physics: str = setting("auto", "The engine.", choices=("auto", *physics.ENGINES))
  layouts: int = setting(10, "Scenes, each with its own looks.", low=1, high=1000)
  driving_seconds: float = setting(60.0, "How long the operator drives in each.", low=1, high=120)
  views: int = setting(24, "Unseen views that are scored in each.", low=1, high=1000)
  episodes: int = setting(2, "Drives to a goal in each, with and without the scout.", high=4)
  trails: int = setting(2, "Further scenes, in which a footpath is followed.", high=1000)


def evaluate(out: Path, policy: str, settings: Mapping[str, Any], split: str = "test") -> Metrics:
  options = configs.override(Options(), settings)
  robot, engine = open_robot(options.robot), physics.choose_engine(options.physics)
  own = configs.flatten(configs.adopt(ScoutConfig(), configs.flatten(options)))
  navigator, report = Navigator(robot, policy, seed=options.seed), Report("Traversability")
  with progress("loading the features"):
    features = Features(options.features)

  def begin(kind: str, number: int) -> tuple[Outing, Scout]:
    landscape = outdoor.generate(kind, split, options.seed, number)
    return Outing(landscape, robot, engine), Scout(robot, settings=own, features=features)

  rows, aided, unaided, followed = [], list[trials.Drive](), list[trials.Drive](), []
  with folder.claim(out), progress("driving", options.layouts + options.trails) as advance:
    report.section("Scenes", f"Unseen views. {drawing.KEY} {drawing.MAP_KEY}")
    for number in range(options.layouts):
      outing, scout = begin("outdoor", number)
      seconds = trials.teach(outing, [scout], options.driving_seconds)
      views = trials.unseen_views(
        outing, options.views, np.random.default_rng([options.seed, number])
      )
      counts, name = trials.tally(scout, views), outing.landscape.scene.name
      rows.append([seconds, *(trials.balanced_accuracy(counts, x) for x in (True, False))])
      for rgb, *_ in views[:2]:
        report.picture(drawing.overlay(rgb, scout.score(rgb).score), name)
      routes = outing.landscape.routes[: options.episodes]
      drives = [
        [trials.reach(outing, navigator, x, route) for route in routes] for x in (scout, None)
      ]
      aided, unaided = aided + drives[0], unaided + drives[1]
      report.picture(
        drawing.from_above(outing.landscape, *([x.poses for x in d] for d in drives)), name
      )
      advance()
    speed = _frames_per_second(*begin("outdoor", options.layouts))
    for number in range(options.trails):
      outing, scout = begin("trail", number)
      trials.teach(outing, [scout], _TRAIL_SECONDS)
      drive, share = trials.follow(outing, navigator, scout)
      followed.append(share)
      report.picture(
        drawing.from_above(outing.landscape, [drive.poses], []), f"{share:.0%} followed"
      )
      advance()
    seconds, everything, soft = np.mean(rows, 0).tolist()
    metrics = {
      "balanced_accuracy": min(everything, soft),
      "balanced_accuracy_with_solids": everything,
      "balanced_accuracy_without_solids": soft,
      "driving_seconds": seconds,
      "episodes": len(aided),
      **_rates("", aided),
      **_rates("depth_only_", unaided),
      **({"path_followed": float(np.mean(followed))} if followed else {}),
      "frames_per_second": speed,
      "physics": engine,
    }
    report.section("Results")
    report.table([{"measure": name, "value": value} for name, value in metrics.items()])
    report.write(out / "report.html")
    files.write_json(out / "metrics.json", metrics)
  return metrics


def _rates(prefix: str, drives: list[trials.Drive]) -> Metrics:
  names = {"success": "success", "contact_rate": "touched", "mired_seconds": "mired_seconds"}
  return {
    prefix + name: float(np.mean([getattr(drive, field) for drive in drives]))
    for name, field in names.items()
    if drives
  }


def _frames_per_second(outing: Outing, scout: Scout) -> float:
  """Of the scout alone, at 10 Hz with learning under way, on frames that were drawn beforehand."""
  trials.teach(outing, [scout], 8.0)
  recorded = [(now, outing.photograph()) for now in outing.tour(_TIMED_FRAMES / 10)]
  began = time.perf_counter()
  for now, (rgb, depth, _) in recorded:
    scout.odometry(now.seconds, now.pose, now.velocity[0], now.command[0])
    scout.frame(now.seconds, rgb, depth)
  jax.block_until_ready((scout.steps, scout.terrain))
  return len(recorded) / (time.perf_counter() - began)
