"""The safety stop. It only ever slows a command, and it reads nothing but the robot's memory."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xnav import geometry
from xnav.control import reference
from xnav.navigation import memory as memories
from xnav.navigation import paths
from xnav.navigation.memory import Memory
from xnav.navigation.observation import polar_cells
from xnav.robots.bodies import Body
from xnav.world.prisms import Prisms

CREEP = 0.1  # m/s, wherever space is not known.
_CREEPING_SWING = 0.3  # m/s of the body's fastest point there, as it turns.
START_ROOM = 0.4  # m beyond the turning circle that is taken to be clear at the start.
TRUSTED_FROM = 1.0  # m from a lens too high to see the floor there. It would creep at every turn.
_BRAKING = 2.5  # m/s^2 counted on.
_PASSING = 0.1  # s. A gap beyond the margin is passed no faster than that gap in this time.
_SAMPLES = 6  # Poses tested along the stopping distance.
_BEARINGS, _EDGES, _RANGE = 192, (0.9, 1.8), 4.0  # The polar cells that each keep one point.
_RIM = np.array([[1, 1], [1, 0], [1, -1], [-1, 1], [-1, 0], [-1, -1]], np.float32)


class Verdict(NamedTuple):
  command: jax.Array  # [2]
  stopped: jax.Array  # Something remembered is right in the way.


def nearby(memory: Memory, pose: jax.Array) -> jax.Array:
  """The remembered points that matter near a pose, `[2, N]` in the odometry frame."""
  x, y = memories.relative(memory, pose)
  distance, ring, bearing = polar_cells(x.ravel(), y.ravel(), _BEARINGS, _EDGES)
  cells = (len(_EDGES) + 1) * _BEARINGS
  chosen, found = memories.least_by_cell(ring * _BEARINGS + bearing, distance / _RANGE, cells)
  return jnp.where(found, memory.points[:2].reshape(2, -1)[:, chosen], pose[:2, None] + 1e3)


def restrain(
  body: Body,
  memory: Memory,
  points: jax.Array,
  start: jax.Array,
  pose: jax.Array,
  command: jax.Array,
  period: jax.Array | float,
) -> Verdict:
  """Scales a command, keeping its curvature, so that the robot can always stop in time.

  Args:
    body: the robot's.
    memory: what it has seen.
    points: from `nearby`.
    start: the `[2]` place where it began.
    pose: by odometry.
    command: the wanted (v, w).
    period: seconds until the next one.
  """
  pace = abs(command[0]) + abs(command[1]) * body.turning_radius + 1e-6
  reaction = 1.5 * period + body.speed_lag
  reach = 0.05 + pace * reaction + command[0] ** 2 / (2 * _BRAKING)
  distances = 0.02 * (reach / 0.02) ** np.linspace(0, 1, _SAMPLES, dtype=np.float32)
  length, turn = jnp.outer(command / pace, jnp.append(0.0, distances))
  chord = length * jnp.sinc(turn / (2 * jnp.pi))
  arc = jnp.stack([chord * jnp.cos(turn / 2), chord * jnp.sin(turn / 2), turn], axis=1)
  poses = geometry.compose(pose, arc)

  room = jnp.minimum(*(_room(shape, poses, points) for shape in (body.chassis.prism, _nose(body))))
  allowed = jnp.maximum(room - body.margin, 0.0) / _PASSING
  before = jnp.append(0.0, distances[:-1])

  def scale(allowed: jax.Array) -> jax.Array:
    lost = _BRAKING * reaction
    braked = jnp.sqrt(lost**2 + allowed**2 + 2 * _BRAKING * before) - lost
    return jnp.minimum(jnp.maximum(allowed, braked).min() / pace, 1.0)

  known = _is_known(body, memory, start, poses)
  creep = jnp.minimum(CREEP * pace / (abs(command[0]) + 1e-6), _CREEPING_SWING)
  slowest = jnp.where(known, allowed, jnp.minimum(allowed, creep))
  return Verdict(command * scale(slowest), scale(allowed) < 0.15)


def cut_short(body: Body, points: jax.Array, path: jax.Array) -> jax.Array:
  """Ends a path short of where the robot could not fit. All is in the body frame."""
  gaps = geometry.safe_norm(path[:, None] - points).min(1)
  along = geometry.running_sum(geometry.safe_norm(reference.segments(path)))
  blocked = jnp.where(gaps < 0.8 * body.half_width, along, jnp.inf).min()
  kept = jnp.maximum(blocked - body.turning_radius, 0)
  return jnp.where(kept < along[-1], paths.resampled(path, jnp.minimum(kept, 9) / len(path)), path)


def _nose(body: Body) -> Prisms:
  """The stretch before the lens in which it sees nothing. A wall that near would blind it."""
  camera = body.camera
  cos, sin, half = (
    jnp.cos(camera.yaw),
    jnp.sin(camera.yaw),
    jnp.maximum(camera.near - body.margin, 0) / 2,
  )
  x, y = camera.position[0] + half * cos, camera.position[1] + half * sin
  return Prisms(x, y, cos, sin, half, 0.0, 0.0, 0.0, 0.0)


def _room(shape: Prisms, poses: jax.Array, points: jax.Array) -> jax.Array:
  """At each pose after the first, the gap to the nearest point that the shape is closing on."""
  placed = jax.lax.optimization_barrier(jax.vmap(shape.placed)(poses))
  gaps = placed.take((slice(None), None)).distance(*points)
  return jnp.where(gaps[1:] < gaps[0] - 1e-4, gaps[1:], 1.0).min(1)


def _is_known(body: Body, memory: Memory, start: jax.Array, poses: jax.Array) -> jax.Array:
  """Whether the footprint's rim, at each pose after the first, is all in known space."""
  shape = body.chassis.prism
  halves = jnp.array([shape.half_x, shape.half_y])
  rim = _RIM * halves + shape.radius * _RIM / np.hypot(*_RIM.T)[:, None] + jnp.array([shape.x, 0])
  x, y = geometry.from_frame(poses[1:, None], rim).reshape(-1, 2).T
  ahead, left = memories.from_each(jnp.vstack([poses[:1], memory.poses]), x, y)
  driven = (abs(ahead - shape.x) < body.chassis.length / 2) & (abs(left) < body.half_width + 1e-3)
  at_start = jnp.hypot(x - start[0], y - start[1]) < body.turning_radius + START_ROOM
  trusted = memories.trusted(memory, TRUSTED_FROM)
  known = driven.any(0) | memories.sightings(trusted, x, y).any(0) | at_start
  return known.reshape(-1, len(_RIM)).all(1)
