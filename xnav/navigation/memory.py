"""What the robot has seen, kept by odometry and binned round its body.

This is all that a policy knows of the world: depth, odometry and the goal.
"""

import math

import jax
import jax.numpy as jnp
from flax import struct

from xnav import geometry
from xnav.world.camera import Camera

BANDS = 2  # Height bands: the lower and the upper half of the body.
BEARINGS = 128  # Round the body, for the nearest obstacle.
SECTORS = 32  # Round the body, for the coarse grid.
RINGS = (0.0, 0.8, 1.6, 2.6, 3.8, 5.4, 8.0)  # m. Edges of the coarse grid.
_KEYFRAMES = 48
_COLUMNS = 48  # Bearings from the lens at which a frame keeps its nearest point.
_KEYFRAME_STEP = 0.6  # m travelled, or rad turned, before another frame is kept.
_FLOOR = 0.06  # m. Lower points are floor.
_HEADROOM = 0.05  # m. Points further above the robot are no obstacle.
_NOWHERE = 1e4


class Memory(struct.PyTreeNode):
  """A ring of keyframes in the odometry frame. It turns by motion, so waiting forgets nothing."""

  poses: jax.Array  # [K, 3]
  points: jax.Array  # [2, K, BANDS, columns] x and y of obstacles.
  open_range: jax.Array  # [K, columns] how far from the lens space was seen to be empty.
  head: jax.Array  # The slot for the next frame.


class Observation(struct.PyTreeNode):
  """Bearings run counter-clockwise from straight behind."""

  ranges: jax.Array  # [BANDS, BEARINGS] float16 metres to the nearest point, at most RINGS[-1].
  grid: jax.Array  # [SECTORS, rings, 3] uint8: occupied, seen, and driven through.
  goal: jax.Array  # [2] in the body frame.
  motion: jax.Array  # [4] the last plan's mean (v, w) as commanded, then as measured.

  def mirrored(self) -> "Observation":
    return Observation(
      self.ranges[:, ::-1],
      self.grid[::-1],
      self.goal * jnp.array([1, -1]),
      self.motion * jnp.array([1, -1, 1, -1]),
    )

  @property
  def points(self) -> tuple[jax.Array, jax.Array]:
    """Body-frame x and y `[BEARINGS]` of the nearest point at any height."""
    nearest, angles = self.ranges.min(0).astype(jnp.float32), centres(BEARINGS)
    return nearest * jnp.cos(angles), nearest * jnp.sin(angles)


def centres(count: int) -> jax.Array:
  """The middle bearing of each of `count` equal sectors."""
  with jax.ensure_compile_time_eval():
    return (jnp.arange(count) + 0.5) * (2 * jnp.pi / count) - jnp.pi


def blank() -> Memory:
  return Memory(
    poses=jnp.full((_KEYFRAMES, 3), _NOWHERE, jnp.float32),
    points=jnp.full((2, _KEYFRAMES, BANDS, _COLUMNS), _NOWHERE, jnp.float32),
    open_range=jnp.zeros((_KEYFRAMES, _COLUMNS), jnp.float32),
    head=jnp.int32(0),
  )


def remember(
  memory: Memory, camera: Camera, height: float, depth: jax.Array, pose: jax.Array
) -> Memory:
  """Adds an `[H, W]` depth image in metres, taken at an odometry pose by a body this tall."""
  depth, (ray_x, ray_y, ray_z) = depth.ravel(), jnp.asarray(camera.rays.reshape(-1, 3).T)
  valid = depth > 0
  z, distance = camera.position[2] + depth * ray_z, depth * jnp.hypot(ray_x, ray_y)
  column = jnp.clip(_column(camera, ray_x, ray_y), 0, _COLUMNS - 1)
  is_obstacle = valid & (z > _FLOOR) & (z < height + _HEADROOM)
  # One scatter finds the nearest obstacle in each band and, in an extra band, the farthest other
  # return. Each key holds the distance in its high bits and the pixel's number in its low bits.
  pixel_bits = depth.size.bit_length()
  scale = (2 ** (30 - pixel_bits) - 1) / (2 * camera.reach)
  rank = jnp.where(is_obstacle, distance, camera.reach - jnp.where(valid, distance, 0.0))
  keys = (rank.clip(0, 2 * camera.reach) * scale).astype(jnp.int32) << pixel_bits
  band = jnp.where(is_obstacle, jnp.minimum(z * BANDS / height, BANDS - 1).astype(jnp.int32), BANDS)
  best = jnp.full((BANDS + 1) * _COLUMNS, 2**30, jnp.int32)
  best = best.at[band * _COLUMNS + column].min(keys | jnp.arange(depth.size, dtype=jnp.int32))
  best = best.reshape(BANDS + 1, _COLUMNS)
  pixel = best & (2**pixel_bits - 1)
  found = (best < 2**30) & valid[pixel]
  offsets = depth[pixel][..., None] * jnp.stack([ray_x[pixel], ray_y[pixel]], axis=-1)
  distance = geometry.safe_norm(offsets)
  nearest = jnp.where(found, distance, jnp.inf)[:BANDS].min(0)
  open_range = jnp.where(nearest < jnp.inf, nearest, jnp.where(found[BANDS], distance[BANDS], 0.0))
  points = geometry.from_frame(pose, offsets[:BANDS] + jnp.array(camera.position[:2]))
  points = jnp.where(found[:BANDS], jnp.moveaxis(points, -1, 0), _NOWHERE)

  moved = pose - memory.poses[(memory.head - 1) % _KEYFRAMES]
  keep = jnp.maximum(geometry.safe_norm(moved[:2]), abs(geometry.wrap(moved[2]))) > _KEYFRAME_STEP
  return Memory(
    memory.poses.at[memory.head].set(pose),
    memory.points.at[:, memory.head].set(points),
    memory.open_range.at[memory.head].set(open_range),
    (memory.head + keep) % _KEYFRAMES,
  )


def observe(
  memory: Memory, camera: Camera, pose: jax.Array, goal: jax.Array, motion: jax.Array
) -> Observation:
  """Bins the memory round the body's present odometry pose. `goal` is in the odometry frame."""
  cos, sin, rings = jnp.cos(pose[2]), jnp.sin(pose[2]), len(RINGS) - 1
  dx, dy = memory.points[0] - pose[0], memory.points[1] - pose[1]
  x, y = cos * dx + sin * dy, cos * dy - sin * dx
  distance = jnp.sqrt(x * x + y * y)
  turn = (geometry.bearing(x, y) + jnp.pi) / (2 * jnp.pi)
  bearing = jnp.clip((turn * BEARINGS).astype(jnp.int32), 0, BEARINGS - 1)
  ring = sum((distance > edge).astype(jnp.int32) for edge in RINGS[1:-1])
  cell = (ring * BANDS + jnp.arange(BANDS)[:, None]) * BEARINGS + bearing
  nearest = jnp.full(rings * BANDS * BEARINGS, RINGS[-1]).at[cell.ravel()].min(distance.ravel())
  nearest = nearest.reshape(rings, BANDS, BEARINGS)
  occupied = (nearest.min(1) < RINGS[-1]).reshape(rings, SECTORS, -1).mean(-1).T
  grid = jnp.stack([occupied, *_coverage(memory, camera, pose)], axis=-1)
  return Observation(
    ranges=nearest.min(0).astype(jnp.float16),
    grid=jnp.round(255 * grid).astype(jnp.uint8),
    goal=geometry.to_frame(pose, goal),
    motion=motion,
  )


def _coverage(memory: Memory, camera: Camera, pose: jax.Array) -> tuple[jax.Array, jax.Array]:
  """How well each cell `[SECTORS, rings]` has been seen, and how much driven through."""
  edges, angles = jnp.array(RINGS), centres(SECTORS)[:, None]
  radii = (edges[:-1] + edges[1:]) / 2
  cells = jnp.stack([radii * jnp.cos(angles), radii * jnp.sin(angles)], axis=-1).reshape(-1, 2)
  cell_x, cell_y = geometry.from_frame(pose, cells).T
  x, y, yaw = memory.poses.T[..., None]
  cell_x, cell_y, cos, sin = jax.lax.optimization_barrier(
    (cell_x, cell_y, jnp.cos(yaw), jnp.sin(yaw))
  )
  ahead, left = cos * (cell_x - x) + sin * (cell_y - y), cos * (cell_y - y) - sin * (cell_x - x)
  sizes = jnp.tile(0.7 + 0.1 * radii, SECTORS)
  driven = jnp.maximum(1 - (ahead**2 + left**2) / sizes**2, 0.0).sum(0)
  ahead, left = ahead - camera.position[0], left - camera.position[1]
  column = _column(camera, ahead, left)
  reach = jnp.take_along_axis(memory.open_range, column.clip(0, _COLUMNS - 1), axis=1, mode="clip")
  in_view = (column >= 0) & (column < _COLUMNS) & (ahead**2 + left**2 < reach**2)
  seen = in_view.astype(jnp.float32).sum(0)
  return (seen / (seen + 1)).reshape(SECTORS, -1), (driven / (driven + 2)).reshape(SECTORS, -1)


def _column(camera: Camera, x: jax.Array, y: jax.Array) -> jax.Array:
  """Which column a body-frame direction from the lens falls in; out of range if not in view."""
  cos, sin = math.cos(camera.yaw), math.sin(camera.yaw)
  angle = geometry.bearing(cos * x + sin * y, cos * y - sin * x)
  return jnp.floor((angle / camera.half_view + 1) * (_COLUMNS / 2)).astype(jnp.int32)
