"""What a scout has learned in a landscape, tested on unseen views, goals and a footpath."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from xnav import geometry
from xnav.navigation.suite import whole_scene_gaps
from xnav.navigation.task import GOAL_RADIUS, STOP_SPEED, TIME_LIMIT
from xnav.robots.bodies import CONTROL_DT
from xnav.runs.traversability.outing import Moment, Outing, Photograph, reporter
from xnav.serving.navigator import Navigator
from xnav.traversability.scout import Scout
from xnav.world.outdoor import PASSABLE, TRAIL_WIDTH
from xnav.world.scene import Material

_OFF_TOUR = 3.0  # m from the tour to any view that is tested.
_TEACHING_EVERY, _DRIVING_EVERY = 5, 8  # Control steps between frames.
_HARD = (Material.TRUNK, Material.ROCK)


class Drive(NamedTuple):
  poses: np.ndarray
  success: bool  # Stopped at the goal in time, having touched no trunk or rock.
  touched: bool
  mired_seconds: float


def teach(outing: Outing, scouts: list[Scout], seconds: float) -> float:
  """Returns how long the operator drove."""
  report = reporter(outing, scouts, _TEACHING_EVERY)
  return CONTROL_DT * len([report(now) for now in outing.tour(seconds)])


def unseen_views(outing: Outing, count: int, rng: np.random.Generator) -> list[Photograph]:
  scene, tour = outing.landscape.scene, outing.landscape.tour
  poses = rng.uniform([1, 1, -np.pi], [*np.subtract(scene.size, 1), np.pi], (20 * count, 3))
  away = np.linalg.norm(poses[:, None, :2] - tour, axis=2).min(1) > _OFF_TOUR
  free = whole_scene_gaps(scene, outing.robot, poses) > 0
  return [outing.photograph(pose) for pose in poses[away & free][:count]]


def tally(scout: Scout, views: Sequence[Photograph]) -> np.ndarray:
  """For each `Material`, its pixels within the depth's range that were called bad and passable."""
  counts = np.zeros((len(Material), 2))
  for rgb, _, material in views:
    passable = scout.score(rgb).score > 0.5
    np.add.at(counts, (material[material >= 0], passable[material >= 0].astype(int)), 1)
  return counts


def balanced_accuracy(counts: np.ndarray, with_solids: bool) -> float:
  good = np.isin(np.arange(len(Material)), PASSABLE)
  bad = ~good & (with_solids | ~np.isin(np.arange(len(Material)), _HARD))
  right = (
    counts[good, 1].sum() / counts[good].sum(),
    counts[bad, 0].sum() / max(counts[bad].sum(), 1),
  )
  return float(np.mean(right))


def reach(outing: Outing, navigator: Navigator, scout: Scout | None, route: np.ndarray) -> Drive:
  """Drives one of the landscape's routes; with no scout, by depth alone."""

  def arrived(now: Moment) -> bool:
    return np.hypot(*now.pose[:2] - route[3:]) < GOAL_RADIUS and abs(now.velocity[0]) < STOP_SPEED

  outing.place(route[:3])
  return _drive(outing, navigator, scout, lambda at: geometry.to_frame(at, route[3:]), arrived)


def follow(outing: Outing, navigator: Navigator, scout: Scout) -> tuple[Drive, float]:
  """Goes on along the footpath with no goal, and with learning paused, until it ends or is left.

  Also returns the share of the rest of the path that was followed.
  """
  tour = outing.landscape.tour

  def nearest(pose: np.ndarray) -> tuple[int, float]:
    apart = np.hypot(*(tour - pose[:2]).T)
    return int(apart.argmin()), float(apart.min())

  first, last = nearest(outing.now.pose)[0], len(tour) - 30

  def over(now: Moment) -> bool:
    return nearest(now.pose)[0] >= last or nearest(now.pose)[1] > TRAIL_WIDTH / 2

  scout.pause()
  drive = _drive(outing, navigator, scout, lambda _: scout.way_ahead(), over)
  share = min((nearest(drive.poses[-1])[0] - first) / (last - first), 1.0)
  return drive._replace(success=share == 1 and not drive.touched), max(share, 0.0)


def _drive(
  outing: Outing,
  navigator: Navigator,
  scout: Scout | None,
  goal: Callable[[np.ndarray], np.ndarray],
  over: Callable[[Moment], bool],
) -> Drive:
  navigator.reset()
  moments, report = [outing.now], reporter(outing, [scout] if scout else [], _DRIVING_EVERY)
  while len(moments) * CONTROL_DT <= TIME_LIMIT and not over(now := moments[-1]):
    report(now)
    given = outing.depth(), now.seconds, list(goal(now.pose)), list(now.pose)
    moments.append(
      outing.move(navigator.step(*given, terrain=scout.terrain if scout else None).command)
    )
  poses = np.array([now.pose for now in moments])
  touched = any(now.touching for now in moments)
  touched |= bool(whole_scene_gaps(outing.landscape.scene, outing.robot, poses).min() < 0)
  mired = CONTROL_DT * sum(now.mired for now in moments)
  return Drive(poses, bool(over(moments[-1])) and not touched, touched, mired)
