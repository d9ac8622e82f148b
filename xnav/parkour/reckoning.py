"""Dead reckoning toward a waypoint, which carries the student over ground that shows it nothing.

A place is `[4]`: the way left to the waypoint, the trunk's offset from the course's centre line,
its yaw, and the waypoint's offset. The middle two do not jump when the next waypoint is taken up.
"""

import jax
import jax.numpy as jnp
import numpy as np

from xnav import geometry
from xnav.legged.rig import CONTROL_DT
from xnav.parkour import networks, observation
from xnav.parkour.observation import REFRESH
from xnav.parkour.task import SCALES, Runner
from xnav.types import Tree

PARTS = ("way", "offset", "yaw", "waypoint_offset")
IMPORTANCE = np.array([0.5, 4.0, 4.0, 2.0], np.float32)  # Only an error across the course misses.
_LOOKAHEAD = 0.3  # m. Any nearer, a small error of place would be a large one of bearing.


def motion(weights: Tree, proprio: jax.Array, history: jax.Array) -> jax.Array:
  """How far the robot went forward and left, and turned, since the last image."""
  frames = jnp.vstack([history[1 - REFRESH :], proprio])
  mirrors, layers = observation.mirrors(), (weights["estimator"], weights["statistics"]["actor"])
  # The mean with the mirror image's has no bias to one side, which would add up.
  explicit, mirrored = networks.estimate(*layers, jnp.stack([frames, frames @ mirrors["proprio"]]))
  velocity = (explicit + mirrored @ mirrors["explicit"]) / 4
  gyro, roll, pitch = frames[:, :3] / SCALES["gyro"], *frames[:, 3:5].T
  (left, up), (_, spin) = (geometry.rotate(x[:, 1:3], roll).T for x in (velocity, gyro))
  forward = velocity[:, 0] * jnp.cos(pitch) + up * jnp.sin(pitch)
  return CONTROL_DT * jnp.stack([forward, left, spin / jnp.maximum(jnp.cos(pitch), 0.3)]).sum(1)


def true_place(runner: Runner) -> jax.Array:
  way, across = runner.to_waypoints[0]
  return jnp.hstack([way, runner.pose[1:], runner.pose[1] + across])


def advance(place: jax.Array, motion: jax.Array) -> jax.Array:
  went, turn = geometry.rotate(motion[..., :2], place[..., 2] + motion[..., 2] / 2), motion[..., 2]
  return place + jnp.stack([-went[..., 0], went[..., 1], turn, 0 * turn], axis=-1)


def bearing(place: jax.Array) -> jax.Array:
  way, offset, yaw, waypoint_offset = (place[..., part] for part in range(len(PARTS)))
  return geometry.bearing(jnp.maximum(way, _LOOKAHEAD), waypoint_offset - offset) - yaw
