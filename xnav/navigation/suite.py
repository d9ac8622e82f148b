"""A fixed list of episodes to evaluate on."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from xnav.navigation.routes import Routes
from xnav.robots.bodies import Robot
from xnav.types import InputError
from xnav.world import prisms
from xnav.world.scene import Scene


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
  """One episode to be driven, in its scene's local frame."""

  scene: Scene
  start: np.ndarray  # [3]
  goal: np.ndarray  # [2]
  shortest_length: float


def sample_trials(
  scenes: Sequence[Scene], robot: Robot, count: int, lengths: tuple[float, float], seed: int
) -> list[Trial]:
  """`count` hard episodes in each scene."""
  trials = []
  for number, scene in enumerate(scenes):
    routes = Routes(scene, robot)
    for row in routes.sample(np.random.default_rng([seed, number]), count, *lengths):
      trials.append(Trial(scene, row[[0, 1, 4]], row[2:4], routes.shortest_length(row[:2], row[2:4])))
  return trials


def make_trial(routes: Routes, start: np.ndarray, goal: np.ndarray, label: str = "") -> Trial:
  """Checks a user's `[3]` start and `[2]` goal, given in the scene's own frame."""
  scene, robot = routes.scene, routes.robot
  local_start, local_goal = scene.to_local(start), scene.to_local(goal)
  shown_start, shown_goal = (f"({point[0]:g}, {point[1]:g})" for point in (start, goal))
  for name, point in ((f"start {shown_start}", local_start), (f"goal {shown_goal}", local_goal)):
    if not ((point[:2] >= 0) & (point[:2] < scene.size)).all():
      raise InputError(f"{label}the {name} is outside {scene.name}")
    if not scene.is_free(point[:2], robot.height):
      raise InputError(f"{label}the {name} is inside a wall or other obstacle of {scene.name}")
  if whole_scene_gaps(scene, robot, local_start[None])[0] < 0:
    raise InputError(f"{label}at the start {shown_start}, {robot.name} overlaps a wall of {scene.name}")
  length = routes.shortest_length(local_start[:2], local_goal)
  if np.isinf(length):
    raise InputError(
      f"{label}the goal {shown_goal} is unreachable from {shown_start} in {scene.name}: "
      f"no route is {2 * robot.half_width:g} m wide"
    )
  return Trial(scene, local_start, local_goal, length)


def whole_scene_gaps(scene: Scene, robot: Robot, poses: np.ndarray) -> np.ndarray:
  """The body's gap `[N]`, exact up to 0.1 m, at `[N, 3]` poses. It uses no index and no pool."""
  shapes, reach = scene.obstacles.shape.take(scene.obstacles.solid), robot.turning_radius + 0.1
  middle, spread = poses[:, :2].mean(0), np.hypot(*np.ptp(poses[:, :2], axis=0))
  shapes = shapes.take(shapes.distance(*middle) < spread + reach)
  step, obstacle = np.nonzero(shapes.distance(poses[:, :1], poses[:, 1:2]) < reach)
  parts = robot.outline.take((slice(None), None)).placed(poses[step].T)
  gaps = np.full(len(poses), 0.1)
  np.minimum.at(gaps, step, prisms.gap(parts, shapes.take(obstacle)).min(0))
  return gaps
