"""Many scenes on the device, indexed so that a query costs the same in a flat and a warehouse."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from xnav.world.prisms import FAR, Prisms
from xnav.world.scene import FLAT, Obstacles, Scene, join, make_obstacles

TOUCH_REACH = 0.7  # m from a robot's centre; the least that an atlas is built for.
# Least lengths, which hold any generated scenes. Other seeds then give the same shapes, and so
# reuse compiled code.
_OBSTACLES, _TILES, _MEMBERS = 128, 2048, 4096  # For each scene.
_SIGHT_WIDTH, _TOUCH_WIDTH = 192, 24


class Index(struct.PyTreeNode):
  """For each square tile of each scene, the obstacles within some reach of the tile."""

  first_tile: jax.Array  # [scenes]
  tiles: jax.Array  # [scenes, 2] along x and y.
  begin: jax.Array  # [all tiles + 1] offsets into `members`.
  members: jax.Array
  side: float = struct.field(pytree_node=False)  # m.
  width: int = struct.field(pytree_node=False)  # No tile lists more.

  def lookup(self, scene: jax.Array, position: jax.Array) -> jax.Array:
    """Obstacle numbers `[width]` round a `[2]` position, padded with 0."""
    tiles = self.tiles[scene]
    tile = jnp.clip((position / self.side).astype(jnp.int32), 0, tiles - 1)
    number = self.first_tile[scene] + tile[0] * tiles[1] + tile[1]
    begin, end = self.begin[number], self.begin[number + 1]
    listed = jax.lax.dynamic_slice(self.members, (begin,), (self.width,))
    return jnp.where(jnp.arange(self.width) < end - begin, listed, 0)


class Atlas(struct.PyTreeNode):
  """Obstacle 0 is a dummy under the floor, which pads every list."""

  obstacles: Obstacles
  sight: Index
  touch: Index

  def in_sight(self, scene: jax.Array, position: jax.Array) -> Obstacles:
    """Every visible obstacle within the sight range that the atlas was built for."""
    return self.obstacles.take(self.sight.lookup(scene, position))

  def in_touch(self, scene: jax.Array, position: jax.Array) -> Obstacles:
    """Every solid obstacle within the touch range that the atlas was built for."""
    return self.obstacles.take(self.touch.lookup(scene, position))

  def clearance(
    self, scene: jax.Array, position: jax.Array, height: jax.Array | float
  ) -> jax.Array:
    """Distance, up to `TOUCH_REACH`, from a point to what a body this tall would touch."""
    shape = self.in_touch(scene, position).shape
    distance = jnp.where(
      (shape.bottom < height) & (shape.top > FLAT), shape.distance(*position), FAR
    )
    return jnp.minimum(distance.min(), TOUCH_REACH)


def build_atlas(scenes: Sequence[Scene], sight_range: float, touch_range: float = 0.0) -> Atlas:
  dummy = make_obstacles(-FAR / 10, -FAR / 10, half_x=0.1, half_y=0.1, bottom=-2.0, top=-1.0)
  obstacles = join([dummy, *(scene.obstacles for scene in scenes)])
  return jax.device_put(
    Atlas(
      obstacles=jax.tree.map(lambda x: _padded(x, _OBSTACLES * len(scenes)), obstacles),
      sight=_build_index(scenes, "visible", 2.0, sight_range, _SIGHT_WIDTH),
      touch=_build_index(scenes, "solid", 0.5, max(touch_range, TOUCH_REACH), _TOUCH_WIDTH),
    )
  )


def _padded(rows: np.ndarray, least: int = 1) -> np.ndarray:
  """Lengthened to a power of two with copies of the first row."""
  length = 1 << (max(len(rows), least) - 1).bit_length()
  return np.concatenate([rows, np.repeat(rows[:1], length - len(rows), axis=0)])


def _build_index(
  scenes: Sequence[Scene], flag: str, side: float, reach: float, width: int
) -> Index:
  tiles = np.ceil(np.array([scene.size for scene in scenes]) / side).astype(np.int32)
  counts, members, first_number = [], [], 1
  for scene, shape in zip(scenes, tiles, strict=True):
    (chosen,) = np.nonzero(getattr(scene.obstacles, flag))
    tile, owner = _tiles_in_reach(scene.obstacles.shape.take(chosen), shape, side, reach)
    counts.append(np.bincount(tile, minlength=shape.prod()))
    members.append(first_number + chosen[owner[np.argsort(tile, kind="stable")]])
    first_number += len(scene.obstacles.solid)
  count = np.concatenate(counts)
  width = max(width, int(-(-count.max() // 8)) * 8)
  listed = np.concatenate([*members, np.zeros(width, int)])
  return Index(
    first_tile=jnp.asarray(_padded(np.cumsum(tiles.prod(1)) - tiles.prod(1)), jnp.int32),
    tiles=jnp.asarray(_padded(tiles)),
    begin=jnp.asarray(_padded(np.append(0, np.cumsum(count)), _TILES * len(scenes)), jnp.int32),
    members=jnp.asarray(_padded(listed, _MEMBERS * len(scenes)), jnp.int32),
    side=side,
    width=width,
  )


def _tiles_in_reach(
  shapes: Prisms, tiles: np.ndarray, side: float, reach: float
) -> tuple[np.ndarray, np.ndarray]:
  """Pairs (tile, shape) in which some point of the tile may be within `reach` of the shape."""
  centre, half = np.stack([shapes.x, shapes.y], 1), np.stack(shapes.extent(), 1) + reach
  low = np.clip((centre - half) // side, 0, tiles - 1).astype(np.int32)
  span = np.clip((centre + half) // side, 0, tiles - 1).astype(np.int32) - low + 1
  size = span.prod(1)
  owner = np.repeat(np.arange(len(size)), size)
  row, column = np.divmod(np.arange(len(owner)) - (np.cumsum(size) - size)[owner], span[owner, 1])
  row, column = row + low[owner, 0], column + low[owner, 1]
  distance = shapes.take(owner).distance((row + 0.5) * side, (column + 0.5) * side)
  near = distance <= reach + side / np.sqrt(2)
  return (row * tiles[1] + column)[near], owner[near]
