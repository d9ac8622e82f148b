"""The student's depth encoder: a CNN and a GRU, which stand in for the scan and the bearings."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange

from xnav.parkour import eye, reckoning
from xnav.parkour.networks import TERRAIN_CODE
from xnav.settings import setting

# Logits, so that at first it goes by reckoning.
_DOUBT = np.array([2.0, 4.5, 4.0, 2.0], np.float32)


@dataclasses.dataclass(frozen=True)
class VisionConfig:
  kernel: int = setting(5, "Side of the first convolution.", low=1, high=12)
  stride: int = setting(5, "Its stride.", low=1, high=8)
  pool: int = setting(1, "Side of the max-pooling after it.", low=1, high=2)
  channels: int = setting(12, "Its channels; the second, 3 x 3, has twice as many.", low=1)
  second_stride: int = setting(2, "The second's stride.", low=1, high=3)
  features: int = setting(64, "Size of an image's features, and of the GRU's input.", low=1)
  memory: int = setting(192, "Size of the GRU's state.", low=1)
  relief: bool = setting(False, "Show the CNN each point's height, as well as its depth.")
  reckon: bool = setting(False, "Track the waypoint by dead reckoning, which the GRU corrects.")


def convolve(
  images: jax.Array, kernel: jax.Array, strides: Sequence[int], *_: Any, **__: Any
) -> jax.Array:
  """With no padding, as products over tiles of one stride.

  Inside a `scan`, XLA's own has a gradient that takes three times as long on a CPU.
  """
  side, stride = len(kernel), strides[0]
  span, (rows, columns) = -(-side // stride), ((n - side) // stride + 1 for n in images.shape[1:3])
  height, width = (stride * (n + span - 1) for n in (rows, columns))
  images = jnp.pad(images, [(0, 0), (0, stride), (0, stride), (0, 0)])[:, :height, :width]
  kernel = jnp.pad(kernel, [(0, span * stride - side)] * 2 + [(0, 0)] * 2)
  tiles = rearrange(images, "b (h p) (w q) c -> b h w (p q c)", p=stride, q=stride)
  parts = rearrange(kernel, "(i p) (j q) c out -> i j (p q c) out", p=stride, q=stride)
  return jnp.asarray(
    sum(tiles[:, i : i + rows, j : j + columns] @ parts[i, j] for i, j in np.ndindex(span, span))
  )


class Vision(nn.Module):
  """Its memory is the GRU's state and then, if it reckons, a place."""

  config: VisionConfig

  def setup(self) -> None:
    config = self.config
    layer = functools.partial(nn.Conv, padding="VALID", conv_general_dilated=convolve)
    self.first = layer(config.channels, (config.kernel,) * 2, config.stride)
    self.first_of_relief = layer(config.channels, (config.kernel,) * 2, config.stride)
    self.second = layer(2 * config.channels, (3, 3), config.second_stride)
    self.image = [nn.Dense(128), nn.Dense(config.features)]
    self.fusion = [nn.Dense(128), nn.Dense(config.features)]
    self.cell = nn.GRUCell(config.memory)
    self.head = nn.Dense(TERRAIN_CODE + 2, kernel_init=nn.initializers.normal(0.01))
    self.correction = nn.Dense(2 * len(reckoning.PARTS), kernel_init=nn.initializers.normal(0.01))

  def glance(self, images: jax.Array, up: jax.Array, proprio: jax.Array) -> jax.Array:
    """The GRU's input, from `[..., H, W]` encoded images and what the robot feels."""
    x, window = self.first(4 * images[..., None]), (self.config.pool,) * 2
    if self.config.relief:  # XLA is slow to interleave it with the depth as a second channel.
      x += self.first_of_relief(6 * eye.relief(images, up)[..., None])
    x = nn.max_pool(x, window, window) if self.config.pool > 1 else x
    x = nn.elu(self.second(nn.elu(x))).reshape(*images.shape[:-2], -1)
    x = nn.elu(self.image[1](nn.elu(self.image[0](x))))
    return self.fusion[1](nn.elu(self.fusion[0](jnp.concatenate([x, proprio], axis=-1))))

  def unpack(self, memory: jax.Array) -> tuple[jax.Array, jax.Array]:
    return memory[..., : self.config.memory], memory[..., self.config.memory :]

  def remember(self, memory: jax.Array, glance: jax.Array, motion: jax.Array) -> jax.Array:
    if not self.config.reckon:
      return self.cell(memory, glance)[0]
    state, place = self.unpack(memory)
    place = reckoning.advance(place, motion)
    state, _ = self.cell(state, jnp.hstack([glance, place * reckoning.IMPORTANCE]))
    seen, trust = jnp.split(self.correction(state), 2, axis=-1)
    place += nn.sigmoid(3 * trust - _DOUBT) * (seen / reckoning.IMPORTANCE - place)
    return jnp.hstack([state, place])

  def read(self, memory: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The terrain code, and the bearings of the next two waypoints."""
    state, place = self.unpack(memory)
    terrain, bearings = jnp.split(self.head(state), [TERRAIN_CODE], axis=-1)
    if self.config.reckon:
      bearings = jnp.stack([reckoning.bearing(place), bearings[..., 1]], axis=-1)
    return jnp.tanh(terrain), bearings

  def __call__(
    self, memory: jax.Array, image: jax.Array, up: jax.Array, proprio: jax.Array, motion: jax.Array
  ) -> tuple[jax.Array, jax.Array, jax.Array]:
    memory = self.remember(memory, self.glance(image, up, proprio), motion)
    return memory, *self.read(memory)
