"""A legged body's collision shapes over a line of ground, drawn without OpenGL."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import mujoco
import numpy as np
import PIL.Image
import PIL.ImageDraw

_BLUE = (70, 120, 200)


class Figure(Protocol):
  @property
  def model(self) -> mujoco.MjModel: ...

  @property
  def shapes(self) -> list[str]: ...  # The geoms to draw.

  @property
  def height(self) -> float: ...


class View(NamedTuple):
  """Centred on the trunk, with the world's `axis` running to the right."""

  axis: int
  span: float  # m from left to right.
  bottom: float  # m. The height of the picture's lower edge.
  size: tuple[int, int] = (320, 320)


def draw(
  rig: Figure, qpos: np.ndarray, view: View, ground: Callable[[np.ndarray], np.ndarray]
) -> PIL.Image.Image:
  """`ground` gives the heights of `[N, 2]` points. Nearer shapes are darker."""
  (axis, span, bottom, _), (width, height) = view, 2 * np.array(view.size)  # Halved at the end.
  model, data, centre, scale = rig.model, mujoco.MjData(rig.model), qpos[:3], width / span
  data.qpos = qpos
  mujoco.mj_kinematics(model, data)
  image = PIL.Image.new("RGB", (width, height), "white")
  pen = PIL.ImageDraw.Draw(image)

  def at(points: np.ndarray) -> list[tuple[float, float]]:
    right, up = (points[:, axis] - centre[axis]) * scale, (points[:, 2] - bottom) * scale
    return list(zip(width / 2 + right, height - up, strict=True))

  floor = centre + np.outer(np.linspace(-span / 2, span / 2, 321), np.eye(3)[axis])
  floor[:, 2] = ground(floor[:, :2])
  pen.polygon([*at(floor), (width, height), (0, height)], "#ddd8cc")
  for mark in np.arange(np.ceil(floor[0, axis] / (span / 8)), floor[-1, axis] / (span / 8)):
    ((x, _),) = at(np.eye(3)[None, axis] * mark * span / 8)
    pen.line((x, 0.92 * height, x, height), "#b5ae9c", width=3)  # So that the motion shows.

  geoms = np.array([model.geom(name).id for name in rig.shapes])
  nearness = (data.geom_xpos[geoms] - centre)[:, 1 - axis] * (2 * axis - 1) / rig.height
  for near, geom in sorted(zip(nearness, geoms, strict=True)):
    size = model.geom_aabb[geom, 3:]  # Any shape is drawn as the capsule along its longest side.
    radius = np.sort(size)[1]
    reach = data.geom_xmat[geom].reshape(3, 3)[:, size.argmax()] * (size.max() - radius)
    ends = at(data.geom_xpos[geom] + np.array([-reach, reach]))
    shade = tuple(int(c) for c in np.array(_BLUE) - 140 * np.clip(near, -0.35, 0.35))
    pen.line(ends, shade, width=round(2 * radius * scale))
    for end in ends:
      pen.circle(end, radius * scale, shade)
  return image.reduce(2)


def side_by_side(pictures: list[PIL.Image.Image], caption: str) -> PIL.Image.Image:
  frame = PIL.Image.fromarray(np.hstack([np.asarray(picture) for picture in pictures]))
  PIL.ImageDraw.Draw(frame).text((8, 6), caption, "black", font_size=14)
  return frame
