"""Dead reckoning toward a waypoint, which carries the student over ground that shows it nothing.

A place is `[3]`: the way to the waypoint along and across the course, and the trunk's yaw.
"""

import jax
import jax.numpy as jnp
import numpy as np

from xnav import geometry
from xnav.legged.rig import CONTROL_DT
from xnav.parkour import networks
from xnav.parkour.observation import REFRESH
from xnav.parkour.task import SCALES
from xnav.types import Tree

IMPORTANCE = np.array([0.5, 4.0, 4.0], np.float32)  # Only an error across the course misses.
_LOOKAHEAD = 0.3  # m. Any nearer, a small error of place would be a large one of bearing.


def motion(weights: Tree, proprio: jax.Array, history: jax.Array) -> jax.Array:
  """How far the robot went forward and left, and turned, since the last image."""
  frames = jnp.vstack([history[1 - REFRESH :], proprio])
  explicit = networks.estimate(weights["estimator"], weights["statistics"]["actor"], frames)
  velocity, gyro, roll, pitch = explicit / 2, frames[:, :3] / SCALES["gyro"], *frames[:, 3:5].T
  (left, up), (_, spin) = (geometry.rotate(x[:, 1:3], roll).T for x in (velocity, gyro))
  forward = velocity[:, 0] * jnp.cos(pitch) + up * jnp.sin(pitch)
  return CONTROL_DT * jnp.stack([forward, left, spin / jnp.maximum(jnp.cos(pitch), 0.3)]).sum(1)


def advance(place: jax.Array, motion: jax.Array) -> jax.Array:
  way = geometry.rotate(motion[..., :2], place[..., 2] + motion[..., 2] / 2)
  return place + jnp.concatenate([-way, motion[..., 2:]], axis=-1)


def bearing(place: jax.Array) -> jax.Array:
  return geometry.bearing(jnp.maximum(place[..., 0], _LOOKAHEAD), place[..., 1]) - place[..., 2]
