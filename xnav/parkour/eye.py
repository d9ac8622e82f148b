"""The student's depth camera: its mount, its latency and its faults."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from xnav import geometry
from xnav.legged.body import Body
from xnav.parkour.courses import Course
from xnav.parkour.observation import REFRESH
from xnav.settings import setting
from xnav.world import camera as cameras

HEIGHT, WIDTH = 58, 87
FAR = 2.0  # m.
MOUNT = (0.34, 0.0, 0.03)  # m from the trunk's centre.
# Of the published image: 106 x 60 pixels over 87 degrees, cropped to 98 x 58 and squeezed to 87.
FOCAL_X, FOCAL_Y = np.array([WIDTH / 98, 1]) * 53 / math.tan(math.radians(87 / 2))
CENTRE_X, CENTRE_Y = (WIDTH - 1) / 2, 29.5
_LENS_HEIGHT = 0.35  # m, when it stands.
_LEAST_LATENCY = 3  # Control steps; the most is `REFRESH`.


@dataclasses.dataclass(frozen=True)
class EyeConfig:
  pitch: float = setting(25.0, "How far the camera looks down, in degrees.", high=60)
  pitch_spread: float = setting(5.0, "Largest error of that.", high=20)
  zoom_spread: float = setting(0.03, "Largest error of the focal length, as a share.", high=0.3)
  noise: float = setting(0.01, "Deviation of depth at 1 m; it grows with the square.", high=0.2)
  offset: float = setting(0.01, "Largest error that a whole image shares, in m.", high=0.2)
  holes: float = setting(0.02, "Share of the pixels that have no reading.", high=0.9)


def encode(depth: jax.Array) -> jax.Array:
  """From metres to the network's input. No reading, be it 0 or NaN, counts as far."""
  return jnp.where(depth > 0, jnp.minimum(depth, FAR), FAR) / FAR - 0.5


def upward(config: EyeConfig, history: jax.Array) -> jax.Array:
  """Which way was up in the camera's frame, at about the time that the image was taken."""
  roll, pitch = history[-(_LEAST_LATENCY + REFRESH) // 2, 3:5]
  return geometry.rotation(roll, pitch, 0.0)[2] @ geometry.rotation(0, jnp.radians(config.pitch), 0)


def filled(depth: jax.Array) -> jax.Array:
  """A pixel with no reading takes its neighbour's."""
  return jnp.where(depth > 0, depth, jnp.hstack([depth[:, 1:], depth[:, -2:-1]]))


def relief(images: jax.Array, up: jax.Array) -> jax.Array:
  """The height above the feet of each point in encoded `[..., H, W]` images.

  Level ground then looks the same however the trunk is tilted, which a CNN is slow to learn.
  """
  rows, columns = np.ogrid[:HEIGHT, :WIDTH]
  x, y, z = (up[..., axis, None, None] for axis in range(3))
  rise = x + y * ((CENTRE_X - columns) / FOCAL_X) + z * ((CENTRE_Y - rows) / FOCAL_Y)
  return jnp.clip(FAR * (images + 0.5) * rise + _LENS_HEIGHT, -0.4, 0.4)


class Eye(struct.PyTreeNode):
  pitch: jax.Array
  zoom: jax.Array
  latency: jax.Array  # Control steps.
  place: jax.Array  # The trunk's position `[3]` when the next image is taken, and its
  rotation: jax.Array

  @classmethod
  def draw(cls, config: EyeConfig, key: jax.Array, body: Body) -> "Eye":
    pitch, zoom, late = jax.random.uniform(key, (3,), minval=-1, maxval=1)
    latency = _LEAST_LATENCY + (late + 1) / 2 * (REFRESH + 1 - _LEAST_LATENCY)
    return cls(
      jnp.radians(config.pitch + config.pitch_spread * pitch),
      1 + config.zoom_spread * zoom,
      latency.astype(jnp.int32),
      body.physics.qpos[:3],
      body.rotation,
    )

  def follow(self, body: Body, steps_to_go: jax.Array) -> "Eye":
    """Notes the trunk's pose if this is when the image that arrives in so many steps is taken."""
    moved = self.replace(place=body.physics.qpos[:3], rotation=body.rotation)
    return geometry.select(steps_to_go == self.latency, moved, self)

  def look(self, config: EyeConfig, key: jax.Array, course: Course) -> jax.Array:
    """Depth `[HEIGHT, WIDTH]` in metres."""
    mount = (self.rotation[..., None] * geometry.rotation(0.0, self.pitch, 0.0)).sum(1)
    x, y, z = self.place + (self.rotation * np.array(MOUNT)).sum(1)
    camera = cameras.Camera(
      WIDTH, HEIGHT, FOCAL_X * self.zoom, FOCAL_Y * self.zoom, CENTRE_X, CENTRE_Y, (x, y, z),
      *geometry.angles(mount), far=FAR, noise=config.noise, holes=config.holes,
    )  # fmt: skip
    noise_key, offset_key = jax.random.split(key)
    depth = course.blocks.nearest(x + FAR / 2, 5).depth(camera)
    offset = config.offset * jax.random.uniform(offset_key, minval=-1, maxval=1)
    return cameras.corrupt(camera, noise_key, depth + offset * (depth > 0))
