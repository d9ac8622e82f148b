"""What the ground under a robot does to it. Patches of ground are flat, solid obstacles."""

import jax
import jax.numpy as jnp
import numpy as np

from xnav.world.scene import FLAT, Material, Obstacles

_DRAG = np.zeros(len(Material), np.float32)  # 1/s. It slows the whole body.
_DRAG[[Material.MUD, Material.ICE]] = 80.0, 3.5


def under(near: Obstacles, position: jax.Array) -> tuple[jax.Array, jax.Array]:
  """The friction and the drag at a `[2]` place."""
  shape = near.shape
  on = (shape.top > 0) & (shape.top <= FLAT) & (shape.distance(*position) < 0)
  drag = jnp.where(on, jnp.asarray(_DRAG)[near.material], 0.0)
  return jnp.where(on, near.friction, 1.0).min(), drag.max()
