"""The privileged teacher of pre-training, which reads the geodesic field and the scene."""

import jax
import jax.numpy as jnp

from xnav import geometry
from xnav.navigation import paths
from xnav.navigation.courses import Courses
from xnav.navigation.observation import centres
from xnav.navigation.task import Episode
from xnav.world.atlas import Atlas


def expert_path(courses: Courses, course: jax.Array, pose: jax.Array) -> jax.Array:
  """The body-frame path `[24, 2]` down the course's field, ending at the goal if that is near."""
  goal = courses.goal[course]
  directions = jnp.stack([jnp.cos(centres(12)), jnp.sin(centres(12))], axis=1)

  def descend(point: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
    costs = jax.vmap(courses.cost_to_go, (None, 0))(course, point + 0.22 * directions)
    heading = jax.nn.softmax(-costs / 0.025) @ directions
    onward = point + paths.SPACING * heading / jnp.maximum(geometry.safe_norm(heading), 1e-3)
    point = jnp.where(geometry.safe_norm(goal - point) < paths.SPACING, goal, onward)
    return point, point

  points = jax.lax.scan(descend, pose[:2], length=paths.WAYPOINTS)[1]
  return paths.smooth(geometry.to_frame(pose, points))


def safety_label(atlas: Atlas, episode: Episode, path: jax.Array) -> jax.Array:
  """NavDP's critic target: a charge for waypoints near obstacles, and credit for gaining room."""
  points = geometry.from_frame(episode.pose, jnp.vstack([jnp.zeros(2), path]))
  gaps = jax.vmap(lambda at: atlas.clearance(episode.scene, at, episode.body.height))(points)
  gaps -= episode.body.half_width
  return -5 * jnp.mean(gaps[:-1] < 0.1) + 0.5 * (gaps[-1] - gaps[0])
