"""How a cost map changes what the policy sees and which path it picks. All is in the body frame."""

import jax
import jax.numpy as jnp

from xnav import geometry
from xnav.control import reference
from xnav.navigation import memory as memories
from xnav.navigation.memory import Memory
from xnav.traversability.terrain import Terrain
from xnav.world.camera import Camera

_HAZARD_FRAMES = 6  # Keyframes' worth of bad cells that the encoder is shown.
_UNDERFOOT = 0.5  # m. Nearer ones are left out, or a robot in mud would find no way off it.
_COST = 2.0  # Value lost for each metre over impassable ground.


def mown(terrain: Terrain, camera: Camera, depth: jax.Array) -> jax.Array:
  """A depth image in which the floor takes the place of what is confidently passable."""
  rays = camera.rays
  yields = terrain.yields(depth[..., None] * rays[..., :2] + jnp.array(camera.position[:2]))
  floor = camera.position[2] / jnp.maximum(-rays[..., 2], 1e-6)
  return jnp.where(yields & (depth > 0), jnp.where(floor < camera.far, floor, 0.0), depth)


def cleared(terrain: Terrain, memory: Memory, pose: jax.Array) -> Memory:
  """Without the points that have since been found passable."""
  return memories.without(memory, terrain.yields(jnp.stack(memories.relative(memory, pose), -1)))


def with_hazards(terrain: Terrain, memory: Memory, pose: jax.Array) -> Memory:
  """With bad ground as obstacles. This is for the encoder, and never for the safety stop."""
  extra, (centres, bad) = memories.blank(_HAZARD_FRAMES), terrain.hazards
  distance, shape = geometry.safe_norm(centres), extra.points.shape[1:]
  nearness = jnp.where(bad & (distance > _UNDERFOOT), -distance, -jnp.inf)
  nearness, chosen = jax.lax.top_k(nearness, extra.points[0].size)
  places = geometry.from_frame(pose, centres[chosen]).T.reshape(2, *shape)
  extra = extra.replace(points=extra.points.at[:2].set(places))
  extra = memories.without(extra, jnp.isinf(nearness).reshape(shape))
  return memories.joined(memory, extra)


def path_cost(terrain: Terrain, path: jax.Array) -> jax.Array:
  badness = jnp.nan_to_num(jnp.maximum(1 - 2 * terrain.read(terrain.ground, path), 0))
  return _COST * jnp.sum(badness * geometry.safe_norm(reference.segments(path)))
