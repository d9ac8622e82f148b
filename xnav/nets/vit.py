"""The vision transformer of DINOv2 (Oquab et al. 2023), at any size."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange

from xnav.nets.activations import gelu
from xnav.nets.decoder import attend
from xnav.nets.linear import Linear
from xnav.settings import setting

MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


@dataclasses.dataclass(frozen=True)
class VitConfig:
  """The defaults are ViT-S/14."""

  size: int = setting(224, "Pixels along each side of an image.", low=8, high=1036)
  patch: int = setting(14, "Pixels along each side of a patch.", low=1)
  width: int = setting(384, "Width of a token.", low=8)
  layers: int = setting(12, "Blocks.", low=1)
  heads: int = setting(6, "Attention heads.", low=1)
  hidden: int = setting(1536, "Width of the feed-forward blocks.", low=1)

  @property
  def side(self) -> int:
    return self.size // self.patch


class Block(nn.Module):
  config: VitConfig

  @nn.compact
  def __call__(self, x: jax.Array) -> jax.Array:
    config, ones = self.config, nn.initializers.ones
    normed = nn.LayerNorm(1e-6, name="attention_norm")(x)
    query, key, value = (Linear(config.width, name=n)(normed) for n in ("query", "key", "value"))
    mixed = Linear(config.width, name="out")(attend(query, key, value, config.heads))
    x += self.param("attention_gain", ones, (config.width,)) * mixed
    hidden = Linear(config.hidden, name="feed_in")(nn.LayerNorm(1e-6, name="feed_norm")(x))
    fed = Linear(config.width, name="feed_out")(gelu(hidden))
    return x + self.param("feed_gain", ones, (config.width,)) * fed


class Vit(nn.Module):
  config: VitConfig

  @nn.compact
  def __call__(self, image: jax.Array) -> jax.Array:
    """The patch tokens `[side * side, width]` of a `[size, size, channels]` image."""
    config = self.config
    patches = rearrange(image, "(h p) (w q) c -> (h w) (p q c)", p=config.patch, q=config.patch)
    first = self.param("class_token", nn.initializers.zeros, (1, config.width))
    x = jnp.vstack([first, Linear(config.width, name="patch")(patches)])
    x += self.param("position", nn.initializers.normal(0.5), x.shape)
    for index in range(config.layers):
      x = Block(config, name=f"block{index}")(x)
    return nn.LayerNorm(1e-6, name="norm")(x)[1:]


def resize_positions(table: np.ndarray, side: int, offset: float = 0.0) -> np.ndarray:
  """A position table for `side` x `side` patches, by PyTorch's bicubic interpolation.

  DINOv2's own code stretches the grid by an `offset` of 0.1 patches; transformers does not.
  """
  stored = round((len(table) - 1) ** 0.5)
  if stored == side:
    return table
  source = (np.arange(side) + 0.5) * stored / (side + offset) - 0.5
  taps = np.floor(source)[:, None] + np.arange(-1, 3)
  t, a = abs(source[:, None] - taps), -0.75
  weights = np.where(t <= 1, ((a + 2) * t - (a + 3)) * t**2 + 1, a * (((t - 5) * t + 8) * t - 4))
  matrix = np.einsum("jt,jts->js", weights, np.eye(stored)[taps.clip(0, stored - 1).astype(int)])
  grid = table[1:].reshape(stored, stored, -1)
  resized = np.einsum("is,jt,stc->ijc", matrix, matrix, grid, optimize=True)
  return np.vstack([table[:1], resized.reshape(side * side, -1)]).astype(table.dtype)
