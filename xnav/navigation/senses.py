"""From a simulated episode to the input of either encoder."""

import jax
import jax.numpy as jnp

from xnav import geometry
from xnav.navigation.eyes import Glimpse
from xnav.navigation.planner import Input, Planner
from xnav.navigation.task import Episode, Task
from xnav.navigation.vision import Vision
from xnav.types import Tree
from xnav.world.atlas import Atlas


def perceive(
  planner: Planner,
  task: Task,
  weights: Tree,
  atlas: Atlas,
  key: jax.Array,
  episode: Episode,
  goal: str = "point",
) -> tuple[Episode, Input, jax.Array]:
  """As `Task.sense`. A goal's picture is taken facing away from the start."""
  depth_key, colour_key = jax.random.split(key)
  episode, observation, depth = task.sense(atlas, depth_key, episode)
  if (vision := planner.vision) is None:
    return episode, observation, depth
  facing = geometry.bearing(*(episode.goal - episode.mind.start))
  seen = glimpse(vision, atlas, colour_key, episode, jnp.append(episode.goal, facing))
  album, tokens = vision.encode(weights, episode.album, seen, goal, task.config.plan_seconds)
  return episode.replace(album=album), tokens.replace(remembered=observation), depth


def glimpse(
  vision: Vision, atlas: Atlas, key: jax.Array, episode: Episode, goal: jax.Array
) -> Glimpse:
  here, there = (atlas.in_sight(episode.scene, at[:2]) for at in (episode.pose, goal))
  camera = episode.body.camera.carried(episode.views.lean[-1])
  return vision.simulate(key, camera, episode.body.form, (here, there), episode.pose, goal)


def equip(planner: Planner, weights: Tree | None, episode: Episode) -> Episode:
  """Gives a new episode the album that a `vit` policy needs."""
  return episode.replace(album=planner.vision and planner.vision.blank_album(weights))
