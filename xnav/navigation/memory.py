"""What the robot has seen, kept by odometry: points on obstacles, and space seen to be empty."""

import jax
import jax.numpy as jnp
from flax import struct

from xnav import geometry
from xnav.world.camera import Camera

BANDS = 2  # Height bands: the lower and the upper half of the body.
KEYFRAMES = 48
_COLUMNS = 48  # Bearings from the lens at which a frame keeps its nearest point.
_KEYFRAME_STEP = 0.4  # m travelled, or rad turned, before another frame is kept.
_FLOOR = 0.05  # m. Lower points are floor,
_FLOOR_SLOPE = 0.015  # and more so with distance, as a mount is never known exactly.
_HEADROOM = 0.05  # m. Points further above the robot are no obstacle.
_FORGETTING_RANGE = 2.0  # m. Further off, a thin post can hide between two pixels.
_NOWHERE = 1e4


class Memory(struct.PyTreeNode):
  """A ring of keyframes in the odometry frame. It turns by motion, so waiting forgets nothing."""

  poses: jax.Array  # [K, 3] of the body.
  lenses: jax.Array  # [K, 5] the lens's pose, its `half_view` and its `blind_range`.
  points: jax.Array  # [3, K, BANDS, columns] x, y and z of obstacles.
  open_range: jax.Array  # [K, columns] how far from the lens space was seen to be empty.
  head: jax.Array  # The slot for the next frame.


def blank(keyframes: int = KEYFRAMES) -> Memory:
  return Memory(
    poses=jnp.full((keyframes, 3), _NOWHERE, jnp.float32),
    lenses=jnp.full((keyframes, 5), _NOWHERE, jnp.float32),
    points=jnp.full((3, keyframes, BANDS, _COLUMNS), _NOWHERE, jnp.float32),
    open_range=jnp.zeros((keyframes, _COLUMNS), jnp.float32),
    head=jnp.int32(0),
  )


def remember(
  memory: Memory, camera: Camera, height: jax.Array | float, depth: jax.Array, pose: jax.Array
) -> Memory:
  """Adds an `[H, W]` depth image in metres, taken at an odometry pose by a body this tall."""
  offsets, found, open_range = _nearest(camera, height, depth.ravel())
  lens = geometry.compose(pose, jnp.array([*camera.position[:2], camera.yaw]))
  planar = geometry.rotate(offsets[..., :2], pose[2]) + lens[:2]
  points = jnp.stack([planar[..., 0], planar[..., 1], offsets[..., 2] + camera.position[2]])
  count = len(memory.poses)
  moved = geometry.between(memory.poses[(memory.head - 1) % count], pose)
  keep = jnp.maximum(geometry.safe_norm(moved[:2]), abs(moved[2])) > _KEYFRAME_STEP
  return Memory(
    memory.poses.at[memory.head].set(pose),
    memory.lenses.at[memory.head].set(jnp.array([*lens, camera.half_view, camera.blind_range])),
    memory.points.at[:, memory.head].set(jnp.where(found, points, _NOWHERE)),
    memory.open_range.at[memory.head].set(open_range),
    (memory.head + (keep & (open_range > 0).any())) % count,
  )


def forget(memory: Memory, camera: Camera, depth: jax.Array, pose: jax.Array) -> Memory:
  """Drops the points that a new image sees through: things that moved, noise, and drift."""
  row, column, distance = camera.project(*relative(memory, pose), memory.points[2])
  nearest = jnp.pad(jnp.where(depth > 0, depth, _NOWHERE), 1, constant_values=0.0)
  nearest = jnp.minimum(jnp.minimum(nearest[:-2], nearest[1:-1]), nearest[2:])
  nearest = jnp.minimum(jnp.minimum(nearest[:, :-2], nearest[:, 1:-1]), nearest[:, 2:])
  # The image's border reads 0, so points outside the view are kept.
  row, column = (
    jnp.floor(jnp.clip(x + 0.5, 0, size - 1))
    for x, size in zip((row, column), depth.shape, strict=True)
  )
  # The barrier keeps this out of the loop that gathers, which is not vectorised.
  pixel = jax.lax.optimization_barrier(row * camera.width + column)
  behind = jnp.take(nearest.ravel(), pixel.astype(jnp.int32), mode="clip")
  gone = (distance > camera.near) & (distance < _FORGETTING_RANGE)
  gone &= (behind > distance + 0.02) & (behind < _NOWHERE)
  return without(memory, gone)


def without(memory: Memory, gone: jax.Array) -> Memory:
  return memory.replace(points=jnp.where(gone, _NOWHERE, memory.points))


def joined(memory: Memory, more: Memory) -> Memory:
  return Memory(
    jnp.vstack([memory.poses, more.poses]),
    jnp.vstack([memory.lenses, more.lenses]),
    jnp.concatenate([memory.points, more.points], axis=1),
    jnp.vstack([memory.open_range, more.open_range]),
    memory.head,
  )


def relative(memory: Memory, pose: jax.Array) -> tuple[jax.Array, jax.Array]:
  """Every point's x and y in the frame of a pose."""
  cos, sin = jax.lax.optimization_barrier((jnp.cos(pose[2]), jnp.sin(pose[2])))
  dx, dy = memory.points[0] - pose[0], memory.points[1] - pose[1]
  return cos * dx + sin * dy, cos * dy - sin * dx


def from_each(poses: jax.Array, x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
  """How far ahead of each of `[K, 3]` poses, and how far to its left, are `[N]` points."""
  from_x, from_y, yaw = poses.T[:3, :, None]
  x, y, cos, sin = jax.lax.optimization_barrier((x, y, jnp.cos(yaw), jnp.sin(yaw)))
  return cos * (x - from_x) + sin * (y - from_y), cos * (y - from_y) - sin * (x - from_x)


def trusted(memory: Memory, beyond: float) -> Memory:
  """As if no lens had been blind to the floor further off than this."""
  return memory.replace(lenses=memory.lenses.at[:, 4].min(beyond))


def sightings(memory: Memory, x: jax.Array, y: jax.Array) -> jax.Array:
  """Whether each keyframe saw each of `[N]` points to be empty, down to the floor, `[K, N]`."""
  ahead, left = from_each(memory.lenses, x, y)
  column = _column(geometry.bearing(ahead, left), memory.lenses[:, 3:4])
  reach = jnp.take_along_axis(memory.open_range, column.clip(0, _COLUMNS - 1), axis=1, mode="clip")
  in_view = (column >= 0) & (column < _COLUMNS) & (ahead > memory.lenses[:, 4:])
  return in_view & (ahead**2 + left**2 < reach**2)


def least_by_cell(cells: jax.Array, ranks: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
  """For each of `count` cells, the item in it of least rank (from 0 to 1), and if there is one.

  One scatter does it: each key has the rank in its high bits and the item's number in the low.
  """
  bits = cells.size.bit_length()
  keys = (ranks.clip(0, 1) * (2 ** (30 - bits) - 1)).astype(jnp.int32) << bits
  keys |= jnp.arange(cells.size, dtype=jnp.int32)
  best = jnp.full(count, 2**30, jnp.int32).at[cells].min(keys)
  return best & (2**bits - 1), best < 2**30


def _nearest(
  camera: Camera, height: jax.Array | float, depth: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
  """The nearest obstacles' offsets `[BANDS, columns, 3]`, which exist, and the open ranges."""
  ray_x, ray_y, ray_z = camera.flat_rays
  valid, reach = depth > 0, 2 * camera.far
  z, distance = camera.position[2] + depth * ray_z, depth * jnp.sqrt(ray_x**2 + ray_y**2)
  is_obstacle = valid & (z > _FLOOR + _FLOOR_SLOPE * distance) & (z < height + _HEADROOM)
  bearing = geometry.bearing(*geometry.rotate(jnp.stack([ray_x, ray_y], 1), -camera.yaw).T)
  column = jnp.clip(_column(bearing, camera.half_view), 0, _COLUMNS - 1)
  # An extra band finds the farthest return that is no obstacle.
  band = jnp.where(is_obstacle, jnp.minimum(z * BANDS / height, BANDS - 1).astype(jnp.int32), BANDS)
  rank = jnp.where(is_obstacle, distance, reach - distance) / reach
  pixel, found = least_by_cell(band * _COLUMNS + column, rank, (BANDS + 1) * _COLUMNS)
  pixel, found = pixel.reshape(-1, _COLUMNS), (found & valid[pixel]).reshape(-1, _COLUMNS)
  # The least of many noisy readings is too small by about one and a half deviations.
  unbiased = depth[pixel] * (1 + 1.5 * camera.noise * depth[pixel])
  offsets = unbiased[..., None] * jnp.stack([ray_x[pixel], ray_y[pixel], ray_z[pixel]], axis=-1)
  distance = geometry.safe_norm(offsets[..., :2])
  nearest = jnp.where(found, distance, jnp.inf)[:BANDS].min(0)
  open_range = jnp.where(nearest < jnp.inf, nearest, jnp.where(found[BANDS], distance[BANDS], 0.0))
  # In the middle of a wide lens, a column may get no pixel or only those near the robot.
  padded = jnp.pad(open_range, 1)
  filled = jnp.maximum(open_range, jnp.minimum(padded[:-2], padded[2:]))
  return offsets[:BANDS], found[:BANDS], jnp.where(nearest < jnp.inf, nearest, filled)


def _column(bearing: jax.Array, half_view: jax.Array) -> jax.Array:
  """Which column a bearing from the optical axis falls in; out of range if not in view."""
  return jnp.floor((bearing / half_view + 1) * (_COLUMNS / 2)).astype(jnp.int32)
