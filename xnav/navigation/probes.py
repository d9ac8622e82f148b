"""What a robot would meet along a path, going by its memory alone. Inputs for the critics."""

import jax
import jax.numpy as jnp

from xnav import geometry
from xnav.control import reference
from xnav.navigation import paths
from xnav.navigation.encoder import describe_goal
from xnav.navigation.observation import SECTORS, Observation, centres
from xnav.robots.bodies import Form

# For a robot with a top speed of 0.5 m/s; a faster one is probed sooner. Each pair gives one gap.
_SECONDS = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 4.75, 5.5, 6.5, 7.5)
_LANDMARKS = (7, 11, 15)  # The moments at which more than clearance is read.


def follow(form: Form, action: jax.Array) -> jax.Array:
  """Body-frame poses `[16, 3]` at the probing moments."""
  times = jnp.array(_SECONDS) * 0.5 / form.max_speed
  return reference.timed(paths.from_action(action), times, form.max_speed, form.max_turn)


def clearances(observation: Observation, poses: jax.Array) -> jax.Array:
  """Features of the gap between the footprint, along the poses, and the remembered points."""
  footprints = jax.vmap(observation.form.footprint.prism.placed)(poses)
  footprints, points = jax.lax.optimization_barrier((footprints, observation.points))
  gaps = footprints.take((slice(None), None)).distance(*points).min(axis=1).reshape(-1, 2).min(1)
  so_far = jnp.where(jnp.tri(len(gaps), dtype=bool), gaps, jnp.inf).min(axis=1)
  return jnp.concatenate([jnp.tanh(2 * gaps), jnp.tanh(12 * so_far)])


def progress(goal: jax.Array, poses: jax.Array) -> jax.Array:
  """Features of where the path leads, and of the goal as seen from there."""
  poses = poses[jnp.array(_LANDMARKS)]
  goals = geometry.to_frame(poses, goal)
  gained = geometry.safe_norm(goal) - geometry.safe_norm(goals)
  return jnp.concatenate([*describe_goal(*goals.T), gained, poses.ravel() / 2])


def outlook(sectors: jax.Array, poses: jax.Array) -> jax.Array:
  """The encoding of the directions in which the path leads."""
  poses = poses[jnp.array(_LANDMARKS)]
  directions = jnp.append(poses[0, 2], geometry.bearing(poses[1:, 0], poses[1:, 1]))
  apart = abs(geometry.wrap(directions[:, None] - centres(SECTORS))) * SECTORS / (2 * jnp.pi)
  return (jnp.maximum(1 - apart, 0.0) @ sectors).ravel() / 2
