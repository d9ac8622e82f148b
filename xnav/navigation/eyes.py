"""The `vit` encoder: NavDP's image towers, their fusion, and its four kinds of goal."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from xnav import geometry
from xnav.nets import vit
from xnav.nets.decoder import DecoderLayer
from xnav.nets.linear import Linear
from xnav.robots.bodies import Form
from xnav.settings import setting

GOALS = ("point", "image", "pixel")


@dataclasses.dataclass(frozen=True)
class EyesConfig:
  tower: vit.VitConfig = vit.VitConfig()
  frames: int = setting(8, "Colour frames that are read, the present one among them.", low=2)
  history_seconds: float = setting(1.4, "Time between the earlier ones.", low=0.05)
  fusion_layers: int = setting(2, "Decoder layers that join the towers' tokens.", low=1)
  fusion_heads: int = setting(8, "Their attention heads.", low=1)
  fusion_hidden: int = setting(2048, "Width of their feed-forward blocks.", low=1)
  goal_range: float = setting(25.0, "A point goal further off is brought this near.", low=1)
  goal_height: float = setting(0.0, "The third number of a point goal.")


class Glimpse(struct.PyTreeNode):
  """Raw input. Images are `[size, size, ...]`; colour is uint8, or float from 0 to 1."""

  history: Any  # The earlier colour frames, the oldest first.
  rgb: Any
  depth: Any  # m.
  goal: Any  # [2] in the body frame.
  goal_image: Any
  goal_mask: Any
  form: Form

  def mirrored(self) -> "Glimpse":
    images = (x[:, ::-1] for x in (self.rgb, self.depth, self.goal_image, self.goal_mask))
    rgb, depth, image, mask = images
    goal = self.goal * jnp.array([1, -1])
    return Glimpse(self.history[:, :, ::-1], rgb, depth, goal, image, mask, self.form)


class Tokens(struct.PyTreeNode):
  """Encoded input. The eyes are frozen after pre-training, so this is all that replay keeps."""

  slots: jax.Array  # [3, width] of the goal.
  scene: jax.Array  # [scene tokens, width]
  goal: jax.Array  # [2] in the body frame.
  form: Form
  remembered: Any = None  # The safety stop's memory as an `Observation`, for Q's probes alone.


class Eyes(nn.Module):
  config: EyesConfig
  width: int
  scene_tokens: int

  def setup(self) -> None:
    config, tower, table = self.config, self.config.tower, nn.initializers.normal(0.5)
    self.rgb_tower, self.depth_tower = vit.Vit(tower), vit.Vit(tower)
    self.image_tower, self.pixel_tower = vit.Vit(tower), vit.Vit(tower)
    self.queries = self.param("queries", table, (self.scene_tokens, tower.width))
    self.position = self.param(
      "position", table, ((config.frames + 1) * tower.side**2, tower.width)
    )
    self.fusion = [
      DecoderLayer(tower.width, config.fusion_heads, config.fusion_hidden, post_norm=True)
      for _ in range(config.fusion_layers)
    ]
    self.scene_out, self.point_out = Linear(self.width), Linear(self.width)
    self.image_out, self.pixel_out = Linear(self.width), Linear(self.width)
    self.image_place, self.pixel_place = Linear(2), Linear(2)

  def frame(self, rgb: jax.Array) -> jax.Array:
    """The tokens of one colour frame. They do not depend on its age, so they can be kept."""
    return self.rgb_tower((_unit(rgb) - vit.MEAN) / vit.DEVIATION)

  def scene(self, frames: jax.Array, depth: jax.Array) -> jax.Array:
    """The scene memory, from every `frame`'s tokens and the present depth."""
    depth = depth.astype(jnp.float32)
    depth = jnp.where((depth >= 0.1) & (depth <= 5.0), depth, 0.0)
    tokens = jnp.vstack([*frames, self.depth_tower(jnp.stack([depth] * 3, -1))]) + self.position
    x = self.queries[None]
    for layer in self.fusion:
      x = layer(x, layer.remember(tokens), causal=False)
    return self.scene_out(x[0])

  def goal(self, glimpse: Glimpse, kind: str) -> jax.Array:
    """The token `[width]` of one of the `GOALS`."""
    if kind == "point":
      distance = jnp.maximum(geometry.safe_norm(glimpse.goal), self.config.goal_range)
      near = glimpse.goal * self.config.goal_range / distance
      return self.point_out(jnp.append(near, self.config.goal_height))
    if kind == "image":
      pair = jnp.dstack([_unit(glimpse.goal_image), _unit(glimpse.rgb)])
      return self.image_out(self.image_tower(pair).mean(0))
    pair = jnp.dstack([glimpse.goal_mask, _unit(glimpse.rgb)])
    return self.pixel_out(self.pixel_tower(pair).mean(0))

  def __call__(self, glimpse: Glimpse) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The scene memory, each goal's token, and where the image and pixel tokens place the goal."""
    present = self.frame(glimpse.rgb)[None]  # First, as `init` cannot make weights under `vmap`.
    frames = jnp.concatenate([jax.vmap(self.frame)(glimpse.history), present])
    goals = jnp.stack([self.goal(glimpse, kind) for kind in GOALS])
    places = jnp.stack([self.image_place(goals[1]), self.pixel_place(goals[2])])
    return self.scene(frames, glimpse.depth), goals, places


def _unit(image: jax.Array) -> jax.Array:
  return image / jnp.float32(255) if image.dtype == jnp.uint8 else image
