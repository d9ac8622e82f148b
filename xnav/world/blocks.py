"""Boxes, maybe banked about x, on a floor at height 0. Heights and depth cast the same rays."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from xnav.world.camera import Camera, Rays, in_range

_SKY = 10.0  # m. Above every block.


class Blocks(NamedTuple):
  centre: jax.Array  # [N, 3]
  half: jax.Array  # [N, 3]
  roll: jax.Array  # [N]

  @classmethod
  def from_tops(
    cls, begin: jax.Array, end: jax.Array, y: jax.Array, half_width: jax.Array, top: jax.Array,
    slope: jax.Array,
  ) -> "Blocks":  # fmt: skip
    """Blocks that reach below the floor. Each top is `top` high at `y`, and rises with y."""
    roll, depth = jnp.arctan(slope), abs(top) + abs(slope) * half_width
    centre = [(begin + end) / 2, y + depth * jnp.sin(roll), top - depth * jnp.cos(roll)]
    half = [(end - begin) / 2, half_width / jnp.cos(roll), depth]
    return cls(jnp.stack(centre, -1), jnp.stack(half, -1), roll)

  def take(self, index: jax.Array | int) -> "Blocks":
    return jax.tree.map(lambda field: field[index], self)

  def nearest(self, x: jax.Array, count: int) -> "Blocks":
    """Those least far along x, the nearest first."""
    apart = abs(self.centre[:, 0] - x) - self.half[:, 0]
    before = jnp.where(jnp.tri(len(apart), k=-1, dtype=bool), apart <= apart[:, None], False)
    # Ranking by comparisons is several times faster than a sort for so few.
    rank = jnp.sum(before | (apart < apart[:, None]), axis=1)
    return self.take(jnp.argmax(rank == jnp.arange(count)[:, None], axis=1))

  def cast(self, origin: Rays, rays: Rays) -> jax.Array:
    """How many times its own length each ray goes before it meets a block or the floor."""
    first = jnp.where(rays[2] < 0, -origin[2] / jnp.minimum(rays[2], -1e-9), jnp.inf)
    # Without the barrier XLA works each block out again for every ray.
    columns = jax.lax.optimization_barrier((*self[:2], jnp.cos(self.roll), jnp.sin(self.roll)))
    for centre, half, cos, sin in zip(*columns, strict=True):
      x, y, z = (start - middle for start, middle in zip(origin, centre, strict=True))
      starts = x, cos * y + sin * z, cos * z - sin * y
      steps = rays[0], cos * rays[1] + sin * rays[2], cos * rays[2] - sin * rays[1]
      enter, leave = jnp.zeros(()), first
      for start, step, side in zip(starts, steps, half, strict=True):
        per_step = 1 / (step + 1e-20)
        one, other = (-side - start) * per_step, (side - start) * per_step
        enter = jnp.maximum(enter, jnp.minimum(one, other))
        leave = jnp.minimum(leave, jnp.maximum(one, other))
      first = jnp.where(enter <= leave, enter, first)
    return first

  def height(self, points: jax.Array) -> jax.Array:
    """Of the ground at `[..., 2]` points."""
    return _SKY - self.cast((points[..., 0], points[..., 1], _SKY), (0.0, 0.0, -1.0))

  def depth(self, camera: Camera) -> jax.Array:
    """As `render_depth`, for a camera whose position and angles are in the blocks' frame."""
    depth = self.cast(camera.position, camera.flat_rays)
    return in_range(camera, depth).reshape(camera.height, camera.width)
