"""Frozen image features. Nothing downstream knows which kind they are."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import PIL.Image

from xnav.formats.state_dicts import open_backbone
from xnav.nets import vit
from xnav.nets.linear import halved
from xnav.settings import setting
from xnav.traversability import stego
from xnav.types import Tree

GRID = 56  # Scores, segments and labels have so many cells each way, over the whole frame.
COLOUR = "colour"


@dataclasses.dataclass(frozen=True)
class FeatureConfig:
  backbone: str = setting(
    "facebook/dinov2-small", "DINOv2 or DINO, by Hugging Face name or folder; or `colour`."
  )
  stego: str = setting("", "A STEGO head for it: stego-dinov2-small, or a folder.")
  size: int = setting(224, "Pixels each way to which a frame is resized.", low=GRID, high=1036)
  placeless: int = setting(16, "Directions removed for telling only where a token lies.", high=64)


class Features:
  def __init__(self, config: FeatureConfig) -> None:
    self.config, self.width, self._vit, self._head = config, 3, None, None
    if config.backbone != COLOUR:
      self._vit, weights = open_backbone(config.backbone, config.size)
      self._weights, self.width = jax.device_put(halved(weights)), self._vit.width
      self._places = self._place_directions()
    if config.stego:
      self._head, self.width = stego.load(config.stego, self.width), stego.WIDTH

  def __call__(self, rgb: np.ndarray) -> jax.Array:
    """`[side, side, width]` of a whole `[H, W, 3]` uint8 frame."""
    return self.refined(self.raw(rgb))

  def raw(self, rgb: np.ndarray) -> jax.Array:
    if self._vit is None:
      return _standardised(jnp.asarray(resized(rgb, GRID)))
    return _tokens(self._vit, self._weights, self._places, resized(rgb, self._vit.size))

  def refined(self, raw: jax.Array) -> jax.Array:
    return raw if self._head is None else _coded(self._head, raw)

  def _place_directions(self) -> np.ndarray:
    """Those in which the features of pure noise vary.

    Footprints fall in the middle of a frame, and with these the network would learn just that.
    """
    assert self._vit is not None
    none, size = np.zeros((self.config.placeless, self.width), np.float32), self._vit.size
    # Saved models depend on this noise, and only the old generator's stream is promised to last.
    noise = np.random.RandomState(0).randint(256, size=(4, size, size, 3)).astype(np.uint8)
    mean = np.mean([_tokens(self._vit, self._weights, none, image) for image in noise], 0)
    return np.linalg.svd(mean.reshape(-1, self.width), full_matrices=False)[2][: len(none)]


def resized(rgb: np.ndarray, side: int) -> np.ndarray:
  """Squeezed rather than cropped, to keep the sides of a wide view."""
  image = PIL.Image.fromarray(rgb)
  return np.asarray(image.resize((side, side), PIL.Image.Resampling.BILINEAR, reducing_gap=2))


def dense(tokens: jax.Array) -> jax.Array:
  """`[side, side, N]` values as `[GRID * GRID, N]`."""
  return jax.image.resize(tokens, (GRID, GRID, tokens.shape[-1]), "linear").reshape(GRID**2, -1)


def _standardised(rgb: jax.Array) -> jax.Array:
  return (rgb / 255.0 - vit.MEAN) / vit.DEVIATION


def _unit(x: jax.Array) -> jax.Array:
  """One scale for every backbone, so that the loss's weights suit them all."""
  return x * jax.lax.rsqrt(jnp.mean(x**2, -1, keepdims=True) + 1e-12)


@functools.partial(jax.jit, static_argnums=0)
def _tokens(config: vit.VitConfig, weights: Tree, places: jax.Array, rgb: jax.Array) -> jax.Array:
  tokens = jnp.asarray(vit.Vit(config).apply({"params": weights}, _standardised(rgb)))
  return _unit(tokens - tokens @ places.T @ places).reshape(config.side, config.side, -1)


@jax.jit
def _coded(head: Tree, tokens: jax.Array) -> jax.Array:
  return _unit(stego.codes(head, tokens))
