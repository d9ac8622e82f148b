"""The bank of goals, geodesic fields and starts from which training episodes are drawn."""

import collections
import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import scipy.ndimage
from flax import struct

from xnav.navigation.fleet import Squad
from xnav.navigation.routes import Routes, centre, corner
from xnav.navigation.task import Episode, Task
from xnav.robots.bodies import Body, Robot
from xnav.types import InputError
from xnav.world.atlas import Atlas, build_atlas
from xnav.world.geodesic import Geodesics
from xnav.world.scene import CELL, Scene

_SIDE = 192  # Cells each way in a field. It holds any generated scene whole.
_GOALS_PER_BODY, _BODIES_PER_SCENE = 12, 32  # Each body costs a pass over the whole scene.
_STARTS = 48  # For each goal.
_LENGTHS = (2.0, 22.0)  # m of cost from a start to its goal.
_COMFORT = 0.4  # m of gap beside the robot below which a cell costs more.


class Courses(struct.PyTreeNode):
  atlas: Atlas
  scene: jax.Array  # [N]
  body: Body  # [N] of each field; the one that the course is laid out for.
  goal: jax.Array  # [N, 2]
  starts: jax.Array  # [N, starts, 2]
  corner: jax.Array  # [N, 2] where each field begins.
  fields: jax.Array  # [N, side, side] uint16 millimetres of cost to the goal.

  def draw(self, task: Task, key: jax.Array) -> tuple[jax.Array, Episode]:
    """A random course's number, and a new episode on it."""
    course_key, start_key, yaw_key, begin_key = jax.random.split(key, 4)
    course = jax.random.randint(course_key, (), 0, len(self.goal))
    start = self.starts[course, jax.random.randint(start_key, (), 0, _STARTS)]
    yaw = jax.random.uniform(yaw_key, minval=-jnp.pi, maxval=jnp.pi)
    return course, self.begin(task, begin_key, course, jnp.append(start, yaw))

  def begin(self, task: Task, key: jax.Array, course: jax.Array, pose: jax.Array) -> Episode:
    body = jax.tree.map(lambda x: x[course], self.body)
    return task.begin(key, body, self.scene[course], pose, self.goal[course])

  def cost_to_go(self, course: jax.Array, point: jax.Array) -> jax.Array:
    """Geodesic distance from a `[2]` point, in which tight passages count as longer."""
    index = (point - self.corner[course]) / CELL - 0.5
    inside = jnp.clip(index, 0, _SIDE - 1.001)
    low = inside.astype(jnp.int32)
    patch = (
      jax.lax.dynamic_slice(
        self.fields,
        (
          jnp.int32(course),
          *low,
        ),
        (1, 2, 2),
      )[0]
      / 1000.0
    )
    x, y = inside - low
    along_x = patch[0] * (1 - x) + patch[1] * x
    return along_x[0] * (1 - y) + along_x[1] * y + CELL * abs(index - inside).sum()


def build_courses(squad: Squad, scenes: Sequence[Scene], count: int, seed: int) -> Courses:
  """`count` courses, dealt to the scenes in turn. A scene listed twice gets twice as many.

  Each visit to a scene draws a body. If that has no room there, the next scene takes its turn.
  """
  rng, share = np.random.default_rng(seed), math.ceil(count / len(scenes))
  fields, numbers = np.empty((count, _SIDE, _SIDE), np.uint16), dict[Scene, int]()
  rows: list[tuple[object, ...]] = []
  visits, misses = [], 0
  for scene, times in collections.Counter(scenes).items():
    drawn = min(math.ceil(times * share / _GOALS_PER_BODY), _BODIES_PER_SCENE)
    visits += [(scene, math.ceil(times * share / drawn))] * drawn
  for scene, goals in itertools.cycle(visits):
    body = squad.draw(rng)
    routes = Routes(scene, Robot("the robot", body))
    maker = _CourseMaker(routes)
    try:
      for _ in range(min(goals, count - len(rows))):
        *row, fields[len(rows)] = maker.make(rng)
        rows.append((numbers.setdefault(scene, len(numbers)), body, *row))
        misses = 0
    except InputError:
      if (misses := misses + 1) > len(visits) + 10:
        raise
    if len(rows) == count:
      break
  scene_numbers, bodies, *places = zip(*rows, strict=True)
  sight, touch = np.max([(body.camera.reach, body.touch_range) for body in bodies], axis=0)
  # A camera's size in pixels is fixed in a batch; what differs is its view.
  first = bodies[0].camera
  bodies = tuple(b.replace(camera=b.camera.resized(first.width, first.height)) for b in bodies)
  return Courses(
    build_atlas(list(numbers), sight, touch),
    jnp.asarray(np.array(scene_numbers)),
    jax.tree.map(lambda *x: jnp.asarray(np.array(x, np.float32)), *bodies),
    *(jnp.asarray(np.asarray(x)) for x in (*places, fields)),
  )


class _CourseMaker:
  def __init__(self, routes: Routes) -> None:
    self.routes = routes
    self._window: tuple[int, ...] | None = None

  def make(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """A goal, its starts, its field's corner and its field."""
    routes = self.routes
    for _ in range(8):
      goal = routes.random_cell(rng)
      window = routes.window(goal, _SIDE)
      self._prepare(window)
      field = self._graph.field(tuple(goal - corner(window))) * CELL
      cells = np.argwhere(routes.roomy[window] & (field > _LENGTHS[0]) & (field < _LENGTHS[1]))
      if len(cells) >= _STARTS:
        break
    else:
      raise InputError(
        f"{routes.scene.name} is too small to train in: no route is {_LENGTHS[0]} m long"
      )
    cells = cells[rng.integers(len(cells), size=2 * _STARTS)] + corner(window)
    # Blocked starts come first, so most episodes are hard.
    starts = cells[np.argsort(~routes.is_blocked(cells, goal), kind="stable")]
    starts = np.concatenate([starts[: _STARTS - 4], starts[-4:]])
    # A cell that the robot cannot be in continues the nearest one, steeply.
    filled = np.minimum(field[self._nearest] + 4 * CELL * self._depth, 65.0)
    padded = np.pad(filled, [(0, _SIDE - side) for side in filled.shape], mode="edge")
    return centre(goal), centre(starts), corner(window) * CELL, np.rint(1000 * padded)

  def _prepare(self, window: tuple[slice, slice]) -> None:
    """Builds what all goals in one window share."""
    if tuple(corner(window)) == self._window:
      return
    self._window = tuple(corner(window))
    gap = self.routes.clearance[window] - self.routes.robot.body.half_width
    passable = gap > CELL / 2
    self._graph = Geodesics(passable, 1 + 2 * np.clip(1 - gap / _COMFORT, 0, 1) ** 2, reach=2)
    self._depth, nearest = scipy.ndimage.distance_transform_edt(~passable, return_indices=True)
    self._nearest = tuple(nearest)
