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
  scenes: Sequence[Scene], robot: Robot, count: int, lengths: tuple[float, float] | None, seed: int
) -> list[Trial]:
  """`count` episodes shared evenly among the scenes: hard ones, or with no `lengths` in view."""
  trials = []
  for number, scene in enumerate(scenes):
    routes = Routes(scene, robot)
    share = len(range(number, count, len(scenes)))
    rng = np.random.default_rng([seed, number])
    for row in routes.sample(rng, share, *lengths) if lengths else routes.in_view(rng, share):
      trials.append(
        Trial(scene, row[[0, 1, 4]], row[2:4], routes.shortest_length(row[:2], row[2:4]))
      )
  return trials


def complete_trial(
  routes: Routes,
  start: np.ndarray | None,
  goal: np.ndarray | None,
  lengths: tuple[float, float],
  seed: int,
) -> Trial:
  """As `make_trial`, but a missing start or goal is sampled."""
  scene = routes.scene
  if start is None or goal is None:
    name, given = ("start", start) if goal is None else ("goal", goal)
    anchor = None if given is None else _place(routes, name, given, "")[:2]
    (row,) = routes.sample(np.random.default_rng([seed, 0]), 1, *lengths, anchor=anchor)
    far_end = scene.from_local(row[[0, 1, 4]])
    if start is None:
      start, goal = far_end, scene.from_local(row[2:4]) if goal is None else goal
    else:
      goal = far_end[:2]
  return make_trial(routes, start, goal)


def make_trial(routes: Routes, start: np.ndarray, goal: np.ndarray, label: str = "") -> Trial:
  """Checks a user's `[3]` start and `[2]` goal, given in the scene's own frame."""
  scene, robot = routes.scene, routes.robot
  local_start, local_goal = (
    _place(routes, "start", start, label),
    _place(routes, "goal", goal, label),
  )
  length = routes.shortest_length(local_start[:2], local_goal)
  if np.isinf(length):
    raise InputError(
      f"{label}the goal {_shown(goal)} is unreachable from {_shown(start)} in {scene.name}: "
      f"no route is {2 * robot.body.half_width:g} m wide"
    )
  return Trial(scene, local_start, local_goal, length)


def _place(routes: Routes, name: str, point: np.ndarray, label: str) -> np.ndarray:
  """A user's point or pose in the local frame, if it lies in free space."""
  scene, robot, local = routes.scene, routes.robot, routes.scene.to_local(point)
  subject = f"{label}the {name} {_shown(point)}"
  if not ((local[:2] >= 0) & (local[:2] < scene.size)).all():
    raise InputError(f"{subject} is outside {scene.name}")
  if not scene.is_free(local[:2], robot.body.height):
    raise InputError(f"{subject} is inside a wall or other obstacle of {scene.name}")
  if len(local) == 3 and whole_scene_gaps(scene, robot, local[None])[0] < 0:
    raise InputError(
      f"{subject} puts part of {robot.name} inside a wall or other obstacle of {scene.name}"
    )
  return local


def _shown(point: np.ndarray) -> str:
  return f"({point[0]:.10g}, {point[1]:.10g})"


def whole_scene_gaps(scene: Scene, robot: Robot, poses: np.ndarray) -> np.ndarray:
  """The body's gap `[N]`, exact up to 0.1 m, at `[N, 3]` poses. It uses no index and no pool."""
  shapes, reach = scene.obstacles.shape.take(scene.obstacles.solid), robot.body.turning_radius + 0.1
  middle, spread = poses[:, :2].mean(0), np.hypot(*np.ptp(poses[:, :2], axis=0))
  shapes = shapes.take(shapes.distance(*middle) < spread + reach)
  step, obstacle = np.nonzero(shapes.distance(poses[:, :1], poses[:, 1:2]) < reach)
  parts = robot.body.outline.take((slice(None), None)).placed(poses[step].T)
  gaps = np.full(len(poses), 0.1)
  np.minimum.at(gaps, step, prisms.gap(parts, shapes.take(obstacle)).min(0))
  return gaps
