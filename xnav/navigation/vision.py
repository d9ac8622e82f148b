"""Feeds the `vit` encoder: square images, the history of frames, and pictures of goals."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from xnav import geometry
from xnav.navigation.eyes import Eyes, Glimpse, Tokens
from xnav.robots.bodies import Form
from xnav.types import Tree
from xnav.world import camera as cameras
from xnav.world.scene import Obstacles

_MARK = 10 / 640  # Half the side of a pixel goal's square, as a share of the image's width.
SLOTS = {  # What the three goal slots hold in each task.
  **{kind: (kind,) * 3 for kind in ("point", "image", "pixel")},
  "mixed": ("image", "point", "image"),
  "none": (),
}


class Album(struct.PyTreeNode):
  """The earlier frames, the oldest first: as tokens, or in pre-training as pixels."""

  frames: jax.Array
  age: jax.Array  # Seconds since the newest of them.


@dataclasses.dataclass(frozen=True)
class Vision:
  eyes: Eyes

  @property
  def size(self) -> int:
    return self.eyes.config.tower.size

  def inner_size(self, width: int, height: int) -> tuple[int, int]:
    scale = self.size / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)

  def letterbox(self, image: Any) -> Any:
    """Centres an `[H, W, ...]` image, whose longer side is `size`, on a square of zeros."""
    margins = [((self.size - n) // 2, (self.size - n + 1) // 2) for n in image.shape[:2]]
    return geometry.namespace(image).pad(image, margins + [(0, 0)] * (image.ndim - 2))

  def fit(self, image: np.ndarray) -> np.ndarray:
    """Any image as NavDP prepares it: bilinear, with no anti-aliasing, then `letterbox`."""
    original = image.dtype
    for axis, count in enumerate(self.inner_size(image.shape[1], image.shape[0])[::-1]):
      last = image.shape[axis] - 1
      source = np.clip((np.arange(count) + 0.5) * (last + 1) / count - 0.5, 0, last)
      low, share = source.astype(int), (source % 1).reshape(-1, *[1] * (image.ndim - axis - 1))
      high = np.minimum(low + 1, last)
      image = (1 - share) * image.take(low, axis) + share * image.take(high, axis)
    return self.letterbox((np.rint(image) if original == np.uint8 else image).astype(original))

  def mask(self, camera: cameras.Camera, column: Any, row: Any) -> Any:
    """A square round a pixel of the camera's; or, if that would touch the border, a strip of it."""
    width, height = self.inner_size(camera.width, camera.height)
    x, y = (column + 0.5) * width / camera.width, (row + 0.5) * height / camera.height
    ys, xs = np.mgrid[:height, :width] + 0.5
    half = max(_MARK * width, 1.5)
    beyond = [x < half, y < half, x > width - half, y > height - half]
    strips = [xs < half, ys < half, xs > width - half, ys > height - half]
    xp = geometry.namespace((column, row))
    return self.letterbox(xp.select(beyond, strips, (abs(xs - x) < half) & (abs(ys - y) < half)))

  def blank_glimpse(self, form: Form) -> Glimpse:
    image = jnp.zeros((self.size, self.size, 3), jnp.uint8)
    history = jnp.stack([image] * (self.eyes.config.frames - 1))
    depth, mask = image[..., 0].astype(jnp.float16), image[..., 0].astype(bool)
    return Glimpse(history, image, depth, jnp.zeros(2), image, mask, form)

  def blank_album(self, weights: Tree | None) -> Album:
    """Missing history is black. With no `weights`, the album holds pixels."""
    frame = jnp.zeros((self.size, self.size, 3), jnp.uint8)
    frame = frame if weights is None else self._apply(weights, "frame", frame)
    return Album(jnp.stack([frame] * (self.eyes.config.frames - 1)), jnp.float32(1e6))

  def keep(self, album: Album, frame: jax.Array, seconds: jax.Array | float) -> Album:
    """Adds a frame taken so long after the last one offered, if it is time for another."""
    age = album.age + seconds
    due = age >= self.eyes.config.history_seconds - 1e-3
    frames = jnp.concatenate([album.frames[1:], frame[None]])
    return geometry.select(due, Album(frames, 0 * age), Album(album.frames, age))

  def encode(
    self, weights: Tree, album: Album, glimpse: Glimpse, task: str, seconds: jax.Array | float
  ) -> tuple[Album, Tokens]:
    """Runs the colour tower on the present frame alone. The glimpse's history is not read."""
    frame = self._apply(weights, "frame", glimpse.rgb)
    frames = jnp.concatenate([album.frames, frame[None]])
    scene = self._apply(weights, "scene", frames, glimpse.depth)
    goals = {kind: self._apply(weights, "goal", glimpse, kind) for kind in sorted({*SLOTS[task]})}
    slots = jnp.stack([goals[kind] for kind in SLOTS[task]] or [0 * scene[0]] * 3)
    tokens = Tokens(slots, scene.astype(jnp.float16), glimpse.goal, glimpse.form)
    return self.keep(album, frame, seconds), tokens

  def simulate(
    self,
    key: jax.Array,
    camera: cameras.Camera,
    form: Form,
    seen: tuple[Obstacles, Obstacles],
    pose: jax.Array,
    goal: jax.Array,
  ) -> Glimpse:
    """What a simulated robot sees. `seen` are the obstacles round its pose and the `[3]` goal's."""
    camera = camera.resized(*self.inner_size(camera.width, camera.height))
    rgb, depth = cameras.render(camera, seen[0], pose)
    rgb, there = (
      self.letterbox(jnp.rint(255 * image).astype(jnp.uint8))
      for image in (rgb, cameras.render(camera, seen[1], goal)[0])
    )
    point = geometry.to_frame(pose, goal[:2])
    row, column, _ = camera.project(point[0], point[1], 0.0)
    # A goal under the camera is below the picture, not beside it.
    underfoot = (row >= camera.height - 1) & (abs(point[1]) < 0.3 + abs(point[0]) / 4)
    return self.blank_glimpse(form).replace(
      rgb=rgb,
      depth=self.letterbox(cameras.corrupt(camera, key, depth)).astype(jnp.float16),
      goal=point,
      goal_image=there,
      goal_mask=self.mask(camera, jnp.where(underfoot, camera.cx, column), row),
    )

  def _apply(self, weights: Tree, method: str, *inputs: Any) -> jax.Array:
    return self.eyes.apply({"params": weights["eyes"]}, *inputs, method=method)  # type: ignore[return-value]
