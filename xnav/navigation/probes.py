"""What a robot would meet along a path, going by its memory alone. Inputs for the critics."""

import jax
import jax.numpy as jnp

from xnav import geometry
from xnav.control import reference
from xnav.navigation import paths
from xnav.navigation.encoder import describe_goal
from xnav.navigation.memory import SECTORS, Observation, centres
from xnav.robots.bodies import Robot

_SECONDS = (0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 5.5, 7.5)
_LANDMARKS = (3, 5, 7)  # The moments at which more than clearance is read.


def follow(robot: Robot, action: jax.Array) -> jax.Array:
  """Body-frame poses `[8, 3]` at the probing moments."""
  times = jnp.array(_SECONDS)
  return reference.timed(paths.from_action(action), times, robot.max_speed, robot.max_turn)


def clearances(robot: Robot, observation: Observation, poses: jax.Array) -> jax.Array:
  """Features of the gap between the footprint, at each pose, and the remembered points."""
  footprints = jax.vmap(robot.outline.take(0).placed)(poses)
  footprints, points = jax.lax.optimization_barrier((footprints, observation.points))
  gaps = footprints.take((slice(None), None)).distance(*points).min(axis=1)
  so_far = jnp.where(jnp.tri(len(gaps), dtype=bool), gaps, jnp.inf).min(axis=1)
  return jnp.concatenate([jnp.tanh(2 * gaps), jnp.tanh(12 * so_far)])


def prospects(observation: Observation, sectors: jax.Array, poses: jax.Array) -> jax.Array:
  """Features of where the path leads: the goal from there, and the encoding of that direction."""
  poses = poses[jnp.array(_LANDMARKS)]
  goals = geometry.to_frame(poses, observation.goal)
  gained = geometry.safe_norm(observation.goal) - geometry.safe_norm(goals)
  directions = jnp.append(poses[0, 2], geometry.bearing(poses[1:, 0], poses[1:, 1]))
  apart = abs(geometry.wrap(directions[:, None] - centres(SECTORS))) * SECTORS / (2 * jnp.pi)
  read = jnp.maximum(1 - apart, 0.0) @ sectors
  return jnp.concatenate([*describe_goal(*goals.T), gained, poses.ravel() / 2, read.ravel() / 2])
