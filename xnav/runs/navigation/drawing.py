"""Pictures of episodes from above, and the animation of one."""

from collections.abc import Sequence

import matplotlib
import numpy as np
import PIL.Image
import PIL.ImageDraw

from xnav import geometry
from xnav.navigation.evaluation import Moment, Result
from xnav.navigation.observation import RINGS, centres
from xnav.navigation.task import GOAL_RADIUS
from xnav.robots.bodies import CONTROL_DT, Robot
from xnav.runs.charts import to_gif
from xnav.world.prisms import Prisms

KEY = (
  "Grey obstacles are tall, tan ones low, purple ones overhang at the robot's height and pale ones "
  "above it. The green ring is the goal, and red marks contact."
)
BEFORE, AFTER = "#e8890c", "#1f62d0"
_TALL, _LOW, _OVERHANG, _OVERHEAD = "#4a4f57", "#c9a66b", "#9b7bb8", "#e9e4f0"
_FRAME_STEPS = 5
_SPEED_UP = 6


class _View:
  """A square of the scene that holds some results whole."""

  def __init__(self, results: Sequence[Result], robot: Robot, pixels: int) -> None:
    self.trial, self.robot, self.pixels = results[0].trial, robot, pixels
    points = np.vstack([self.trial.goal, *(result.poses[:, :2] for result in results)])
    self.side = np.ptp(points, axis=0).max() + 5.0
    self.low = (points.min(0) + points.max(0) - self.side) / 2

  def at(self, points: np.ndarray) -> list[float]:
    """Flat pixel coordinates of `[N, 2]` or `[N, 3]` points."""
    x, y = ((points[:, :2] - self.low) * self.pixels / self.side).T
    return list(np.column_stack([x, self.pixels - y]).ravel())

  def background(self) -> PIL.Image.Image:
    scene, size = self.trial.scene, (self.pixels, self.pixels)
    image = PIL.Image.new("RGB", size, "white")
    draw = PIL.ImageDraw.Draw(image)
    if scene.plan is not None:
      box = np.append(self.low, self.low + self.side) / scene.plan.resolution
      free = PIL.Image.fromarray(scene.plan.free.T).transform(
        size, PIL.Image.Transform.EXTENT, tuple(box)
      )
      blocked = PIL.Image.fromarray(~np.asarray(free)[::-1])
      image.paste("#a9adb3", mask=blocked)
    shapes = scene.obstacles.shape
    shapes = shapes.take(shapes.distance(*(self.low + self.side / 2)) < self.side)
    for index in np.argsort(-shapes.bottom):
      shape = shapes.take(index)
      lifted = _OVERHEAD if shape.bottom >= self.robot.body.height else _OVERHANG
      draw.polygon(
        self.at(_outline(shape)),
        lifted if shape.bottom > 0.1 else _LOW if shape.top < 0.4 else _TALL,
      )
    self.disc(
      draw, self.trial.goal, GOAL_RADIUS, outline="#14a44d", width=max(2, self.pixels // 200)
    )
    return image

  def disc(
    self, draw: PIL.ImageDraw.ImageDraw, centre: np.ndarray, radius: float, **style: object
  ) -> None:
    draw.circle(self.at(centre[None]), radius * self.pixels / self.side, **style)  # type: ignore[arg-type]

  def trail(
    self, draw: PIL.ImageDraw.ImageDraw, result: Result, colour: str, end: int | None = None
  ) -> None:
    poses = result.poses[:end]
    draw.line(self.at(poses), colour, width=max(2, self.pixels // 200))
    for pose in poses[result.touching[:end]]:
      self.disc(draw, pose, 0.1, fill="red")
    body = self.robot.body.outline.take(0).placed(poses[-1])
    draw.polygon(self.at(_outline(body)), colour)
    draw.line(
      self.at(
        geometry.from_frame(poses[-1], np.array([[0, 0], [self.robot.body.chassis.length / 2, 0]]))
      ),
      "white",
      width=2,
    )


def draw_paths(results: Sequence[Result], colours: Sequence[str], robot: Robot) -> PIL.Image.Image:
  """Several drives of one trial."""
  view = _View(results, robot, 640)
  image = view.background()
  draw = PIL.ImageDraw.Draw(image)
  for result, colour in zip(results, colours, strict=True):
    view.trail(draw, result, colour)
  view.disc(draw, view.trial.start, 0.15, fill="black")
  return image.reduce(2)


def animate(result: Result, robot: Robot) -> bytes:
  """A GIF of a recorded result: the depth image, the candidates by value, and the map."""
  view = _View([result], robot, 480)
  background, frames, planned = view.background(), [], {}
  for step in [*range(0, len(result.poses) - 1, _FRAME_STEPS), len(result.poses) - 1]:
    number = min(step // result.plan_steps, len(result.moments) - 1)
    if number not in planned:
      planned = {number: _draw_moment(view, background, result.moments[number])}
    frame = planned[number].copy()
    draw = PIL.ImageDraw.Draw(frame)
    view.trail(draw, result, AFTER, step + 1)
    ending = ("arrived" if result.success else "failed") if step == len(result.poses) - 1 else ""
    draw.text((492, 452), f"{step * CONTROL_DT:.1f} s  {ending}", "black", font_size=16)
    frames.append(frame)
  return to_gif(frames, _FRAME_STEPS * CONTROL_DT / _SPEED_UP)


def _draw_moment(view: _View, background: PIL.Image.Image, moment: Moment) -> PIL.Image.Image:
  image, over = PIL.Image.new("RGB", (816, 480), "white"), background.copy()
  draw, pose = PIL.ImageDraw.Draw(over), np.asarray(moment.pose)
  ranges = np.asarray(moment.ranges, float)
  points = geometry.rotate(np.column_stack([ranges, 0 * ranges]), centres(len(ranges)))
  for point in geometry.from_frame(pose, points[ranges < RINGS[-1]]):
    view.disc(draw, point, 0.05, fill="#00bcd4")
  candidates, values = (np.asarray(part) for part in moment.plan[:2])
  colours = matplotlib.colormaps["plasma"](
    (values - values.min()) / (np.ptp(values) + 1e-6) * 0.85, bytes=True
  )
  order = np.lexsort((values, np.arange(len(values)) == moment.plan.choice))
  for index in order:
    path = geometry.from_frame(pose, np.vstack([[0, 0], candidates[index]]))
    draw.line(view.at(path), tuple(colours[index]), width=4 if index == order[-1] else 2)
  image.paste(over)

  depth = np.asarray(moment.depth)
  shades = (
    matplotlib.colormaps["viridis_r"](depth / view.robot.body.camera.far, bytes=True)[..., :3]
    * (depth > 0)[..., None]
  )
  image.paste(
    PIL.Image.fromarray(shades).resize((320, 180), PIL.Image.Resampling.NEAREST), (490, 26)
  )
  draw = PIL.ImageDraw.Draw(image)
  draw.text((492, 6), f"depth, to {view.robot.body.camera.far:g} m", "black", font_size=14)
  draw.text((492, 216), "candidates by value; cyan dots are memory", "black", font_size=14)
  for row, index in enumerate(order[::-1][:8]):
    draw.line((494, 250 + 24 * row, 540, 250 + 24 * row), tuple(colours[index]), width=6)
    draw.text(
      (550, 242 + 24 * row),
      f"{values[index]:.2f}{'' if row else '  driven'}",
      "black",
      font_size=14,
    )
  return image


def _outline(shape: Prisms) -> np.ndarray:
  """Points round one footprint."""
  count = 24 if shape.radius else 4
  angles = (np.arange(count) + 0.5) * 2 * np.pi / count
  round_part = np.column_stack([np.cos(angles), np.sin(angles)])
  local = np.sign(round_part) * [shape.half_x, shape.half_y] + shape.radius * round_part
  return np.asarray(
    geometry.from_frame(np.array([shape.x, shape.y, np.arctan2(shape.sin, shape.cos)]), local)
  )
