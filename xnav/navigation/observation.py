"""All that a policy knows: its memory binned round the body, the goal, and its own form."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from xnav import geometry
from xnav.navigation import memory as memories
from xnav.navigation.memory import BANDS, Memory
from xnav.robots.bodies import Form

BEARINGS = 128  # Round the body, for the nearest obstacle.
SECTORS = 32  # Round the body, for the coarse grid.
RINGS = (0.0, 0.8, 1.6, 2.6, 3.8, 5.4, 8.0)  # m. Edges of the coarse grid.


class Observation(struct.PyTreeNode):
  """Bearings run counter-clockwise from straight behind."""

  ranges: jax.Array  # [BANDS, BEARINGS] float16 metres to the nearest point, at most RINGS[-1].
  grid: jax.Array  # [SECTORS, rings, 3] uint8: occupied, seen, and driven through.
  goal: jax.Array  # [2] in the body frame.
  motion: jax.Array  # [4] mean (v, w) since the last plan, as wanted and then as measured.
  form: Form

  def mirrored(self) -> "Observation":
    return self.replace(
      ranges=self.ranges[:, ::-1],
      grid=self.grid[::-1],
      goal=self.goal * jnp.array([1, -1]),
      motion=self.motion * jnp.array([1, -1, 1, -1]),
    )

  @property
  def points(self) -> tuple[jax.Array, jax.Array]:
    """Body-frame x and y `[BEARINGS]` of the nearest point at any height."""
    nearest, angles = self.ranges.min(0).astype(jnp.float32), centres(BEARINGS)
    return nearest * jnp.cos(angles), nearest * jnp.sin(angles)


def centres(count: int) -> np.ndarray:
  """The middle bearing of each of `count` equal sectors."""
  return (np.arange(count, dtype=np.float32) + 0.5) * (2 * np.pi / count) - np.pi


def polar_cells(
  x: jax.Array, y: jax.Array, bearings: int, edges: tuple[float, ...]
) -> tuple[jax.Array, jax.Array, jax.Array]:
  """The distance, ring and sector of points. `edges` are the radii between rings."""
  distance = jnp.sqrt(x * x + y * y)
  turn = (geometry.bearing(x, y) + jnp.pi) / (2 * jnp.pi)
  ring = sum((distance > edge).astype(jnp.int32) for edge in edges)
  return distance, jnp.asarray(ring), jnp.clip((turn * bearings).astype(jnp.int32), 0, bearings - 1)


def observe(
  memory: Memory, form: Form, pose: jax.Array, goal: jax.Array, motion: jax.Array
) -> Observation:
  """Bins the memory round the body's present odometry pose. `goal` is in the body frame."""
  rings = len(RINGS) - 1
  distance, ring, bearing = polar_cells(*memories.relative(memory, pose), BEARINGS, RINGS[1:-1])
  cell = (ring * BANDS + jnp.arange(BANDS)[:, None]) * BEARINGS + bearing
  nearest = jnp.full(rings * BANDS * BEARINGS, RINGS[-1]).at[cell.ravel()].min(distance.ravel())
  nearest = nearest.reshape(rings, BANDS, BEARINGS)
  occupied = (nearest.min(1) < RINGS[-1]).reshape(rings, SECTORS, -1).mean(-1).T
  grid = jnp.stack([occupied, *_coverage(memory, pose)], axis=-1)
  return Observation(
    ranges=nearest.min(0).astype(jnp.float16),
    grid=jnp.round(255 * grid).astype(jnp.uint8),
    goal=goal,
    motion=motion,
    form=jax.tree.map(jnp.float32, form),
  )


def _coverage(memory: Memory, pose: jax.Array) -> tuple[jax.Array, jax.Array]:
  """How well each cell `[SECTORS, rings]` has been seen, and how much driven through."""
  edges, angles = jnp.array(RINGS), centres(SECTORS)[:, None]
  radii = (edges[:-1] + edges[1:]) / 2
  cells = jnp.stack([radii * jnp.cos(angles), radii * jnp.sin(angles)], axis=-1).reshape(-1, 2)
  x, y = jax.lax.optimization_barrier(tuple(geometry.from_frame(pose, cells).T))
  apart = (x - memory.poses[:, :1]) ** 2 + (y - memory.poses[:, 1:2]) ** 2
  driven = jnp.maximum(1 - apart / jnp.tile(0.7 + 0.1 * radii, SECTORS) ** 2, 0.0).sum(0)
  seen = memories.sightings(memory, x, y).astype(jnp.float32).sum(0)
  return (seen / (seen + 1)).reshape(SECTORS, -1), (driven / (driven + 2)).reshape(SECTORS, -1)
