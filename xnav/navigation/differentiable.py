"""From the denoiser's weights to a cost, through sampling, the tracker and the physics.

`jax.grad` of `plan_cost` reaches the weights, and the task's `tracker` settings if they are traced.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from xnav import geometry
from xnav.navigation.courses import Courses
from xnav.navigation.networks import Input
from xnav.navigation.planner import Planner
from xnav.navigation.task import Episode, Task, Trace
from xnav.settings import setting
from xnav.types import Tree
from xnav.world import prisms
from xnav.world.atlas import Atlas

_NOSE = 0.4  # m ahead at which the distance to go is read, so that facing the way on counts.


@dataclasses.dataclass(frozen=True)
class CostConfig:
  seconds: float = setting(3.0, "How long a path is followed.", low=0.1, high=3, traced=False)
  margin: float = setting(0.15, "Metres from an obstacle within which there is a cost.", low=1e-3)
  clearance: float = setting(1.0, "Cost, in metres of progress, of touching all the way.")
  effort: float = setting(0.02, "Cost of the mean squared speed and turning rate.")


class Situation(NamedTuple):
  """Where a robot truly is, and how it is moving."""

  course: jax.Array
  pose: jax.Array
  state: Any  # The mover's.
  velocity: jax.Array  # As the robot reckons it.

  @classmethod
  def of(cls, course: jax.Array, episode: Episode) -> "Situation":
    return cls(course, episode.pose, episode.state, episode.mind.velocity)


def plan_cost(
  config: CostConfig,
  planner: Planner,
  task: Task,
  courses: Courses,
  weights: Tree,
  noise: jax.Array,
  observation: Input,
  situation: Situation,
  path_gradient: Any = None,
) -> jax.Array:
  """The cost of driving the path that `draw_noise(key, 1)` leads to.

  With a `path_gradient`, the gradient is cut to that length as it passes the path. In float32, one
  through a contact can be far too large.
  """
  path = planner.sample_from(weights, noise, observation)[0]
  path = path if path_gradient is None else _limit_gradient(path, path_gradient)
  course, task = situation.course, unguarded(task, config.seconds)
  episode = courses.begin(task, jax.random.key(0), course, situation.pose)
  mind = episode.mind.replace(velocity=situation.velocity)
  trace = task.drive(courses.atlas, episode.replace(state=situation.state, mind=mind), path)[1]

  def to_go(pose: jax.Array) -> jax.Array:
    here = courses.cost_to_go(course, pose[:2])
    nose = geometry.from_frame(pose, _NOSE * jnp.tanh(here / 2) * jnp.array([1, 0]))
    # A nose that pokes through a wall would read the distance on its other side.
    return jnp.clip(courses.cost_to_go(course, nose), here - 3 * _NOSE, here + 3 * _NOSE)

  crowding = jnp.maximum(1 - _gaps(courses.atlas, episode, trace) / config.margin, 0) ** 2
  effort = jnp.sum(trace.velocities**2, axis=1)
  running = jnp.mean(config.clearance * crowding + config.effort * effort)
  return to_go(trace.poses[-1]) - to_go(situation.pose) + running


def unguarded(task: Task, seconds: float) -> Task:
  """With plans that last so long, and no safety stop to hide what a path would lead to."""
  driving = dataclasses.replace(task.config, plan_seconds=seconds, safety=False)
  return dataclasses.replace(task, config=driving)


def _gaps(atlas: Atlas, episode: Episode, trace: Trace) -> jax.Array:
  def gap(pose: jax.Array) -> jax.Array:
    outline, near = episode.body.outline, atlas.in_touch(episode.scene, pose[:2]).shape
    # Only the nearest obstacle has a gradient, so the rest need not be differentiated.
    nearest = prisms.gaps(outline.placed(jax.lax.stop_gradient(pose)), near).min(0).argmin()
    return prisms.gap(outline.placed(pose), near.take(nearest)).min()

  return jax.vmap(gap)(trace.poses)


@jax.custom_vjp
def _limit_gradient(x: jax.Array, most: jax.Array) -> jax.Array:
  return x


def _limited(most: jax.Array, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
  length = jnp.linalg.norm(gradient)
  cut = gradient * jnp.minimum(most / jnp.maximum(length, 1e-12), 1)
  return jnp.where(jnp.isfinite(length), cut, 0.0), jnp.zeros_like(most)


_limit_gradient.defvjp(lambda x, most: (x, most), _limited)
