"""An animation of a legged body's collision shapes, drawn without OpenGL."""

import mujoco
import numpy as np
import PIL.Image
import PIL.ImageDraw

from xnav.legged import body as bodies
from xnav.legged.rig import CONTROL_DT, Rig
from xnav.runs.charts import to_gif

_PIXELS = 640  # Of one view, before it is halved to smooth its edges.
_STRIDE = 2  # Control steps for each frame.


def animate(rig: Rig, make_up: bodies.MakeUp, film: np.ndarray) -> bytes:
  """A GIF, in real time, of `[steps, nq]` poses from the right side and from the front."""
  data, frames = mujoco.MjData(rig.model), []
  for step in range(0, len(film), _STRIDE):
    data.qpos = film[step]
    mujoco.mj_kinematics(rig.model, data)
    frame = PIL.Image.new("RGB", (2 * _PIXELS, _PIXELS))
    for axis in (0, 1):
      frame.paste(_view(rig, make_up, data, axis), (axis * _PIXELS, 0))
    frame = frame.reduce(2)
    PIL.ImageDraw.Draw(frame).text((8, 6), f"{step * CONTROL_DT:.2f} s", "black", font_size=14)
    frames.append(frame)
  return to_gif(frames, _STRIDE * CONTROL_DT)


def _view(rig: Rig, make_up: bodies.MakeUp, data: mujoco.MjData, axis: int) -> PIL.Image.Image:
  """The view in which world `axis` runs to the right. Nearer shapes are darker."""
  model, centre, span = rig.model, data.qpos[:3], 3 * rig.height
  image = PIL.Image.new("RGB", (_PIXELS, _PIXELS), "white")
  draw, scale = PIL.ImageDraw.Draw(image), _PIXELS / span

  def at(points: np.ndarray) -> list[tuple[float, float]]:
    right, up = (points[:, axis] - centre[axis]) * scale, points[:, 2] * scale
    return list(zip(_PIXELS / 2 + right, 0.9 * _PIXELS - up, strict=True))

  floor = centre + np.outer(np.linspace(-span / 2, span / 2, 161), np.eye(3)[axis])
  floor[:, 2] = bodies.ground_height(rig, make_up, floor[:, :2])
  draw.polygon([*at(floor), (_PIXELS, _PIXELS), (0, _PIXELS)], "#ddd8cc")
  for mark in np.arange(np.ceil(floor[0, axis] / (span / 8)), floor[-1, axis] / (span / 8)):
    ((x, y),) = at(np.eye(3)[None, axis] * mark * span / 8)
    draw.line((x, y + 8, x, _PIXELS), "#b5ae9c", width=3)  # So that the motion shows.

  geoms = np.array([model.geom(name).id for name in rig.shapes])
  nearness = (data.geom_xpos[geoms] - centre)[:, 1 - axis] * (2 * axis - 1) / rig.height
  for near, geom in sorted(zip(nearness, geoms, strict=True)):
    size = model.geom_aabb[geom, 3:]  # Any shape is drawn as the capsule along its longest side.
    radius = np.sort(size)[1]
    reach = data.geom_xmat[geom].reshape(3, 3)[:, size.argmax()] * (size.max() - radius)
    ends = at(data.geom_xpos[geom] + np.array([-reach, reach]))
    colour = tuple(int(c) for c in np.array([70, 120, 200]) - 140 * np.clip(near, -0.35, 0.35))
    draw.line(ends, colour, width=round(2 * radius * scale))
    for end in ends:
      draw.circle(end, radius * scale, colour)
  return image
