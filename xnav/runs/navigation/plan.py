"""`xnav plan`: one real frame in; a plan, and a picture of why it was chosen."""

import dataclasses
import io
import math
from collections.abc import Sequence
from pathlib import Path

import jax
import matplotlib.figure
import numpy as np

from xnav import files
from xnav.formats import frames
from xnav.formats.bodies import open_robot
from xnav.robots.bodies import DINGO, Robot
from xnav.runs import folder
from xnav.serving import floor
from xnav.serving.crew import GRID, sample_depth
from xnav.serving.navigator import Navigator, camera_for, check_depth, numbers
from xnav.serving.seat import Step
from xnav.types import Metrics
from xnav.world.camera import Camera


def plan(
  out: Path,
  depth: Path,
  rgb: Path | None,
  goal: Sequence[float],
  depth_unit: float | None,
  intrinsics: Sequence[float] | Path | None,
  robot_name: str | None,
  policy: str,
  seed: int,
) -> Metrics:
  frame, robot = frames.read_depth(depth), open_robot(robot_name or DINGO.name)
  image, unit = check_depth(frame.depth, frame.unit if depth_unit is None else depth_unit)
  colour = frame.rgb if rgb is None else frames.read_colour(rgb)
  given = frames.read_intrinsics(intrinsics) if isinstance(intrinsics, Path) else intrinsics
  camera = camera_for(robot, image.shape, numbers("intrinsics", given or frame.intrinsics, 4))
  metres = sample_depth(image[None], unit, camera)[0]
  # A robot that was not named cannot have taken the frame, so its mount says nothing.
  fitted = None if robot_name else floor.levelled(camera.resized(*GRID), metres)
  camera = camera if fitted is None else fitted.resized(camera.width, camera.height)
  robot = dataclasses.replace(robot, body=robot.body.replace(camera=camera))
  navigator = Navigator(robot, policy, depth_unit=unit, seed=seed)
  step = navigator.step(image, 0.0, goal, rgb=colour)
  points = np.asarray(navigator.crew.seats.mind.memory.points[0, :2]).reshape(2, -1)
  result = jax.tree.map(lambda x: np.asarray(x).tolist(), step._asdict()) | {
    "camera_height": float(camera.position[2]),
    "camera_pitch_degrees": math.degrees(camera.pitch),
    "mount": "fitted to the floor" if fitted else f"{robot.name}'s",
  }
  with folder.claim(out):
    figure = _draw(robot, metres, colour, points, np.array(goal, float), step)
    figure.suptitle(
      "Command {0[0]:.2f} m/s, {0[1]:.2f} rad/s. Camera {camera_height:.2f} m high and "
      "{camera_pitch_degrees:.0f}° down ({mount}).".format(step.command, **result),
      parse_math=False,
    )
    figure.savefig(picture := io.BytesIO(), format="png")
    files.write_whole(out / "plan.png", picture.getvalue())
    files.write_json(out / "plan.json", result)
  return result


def _draw(
  robot: Robot,
  metres: np.ndarray,
  colour: np.ndarray | None,
  points: np.ndarray,
  goal: np.ndarray,
  step: Step,
) -> matplotlib.figure.Figure:
  figure, camera = matplotlib.figure.Figure((11, 6.5), layout="constrained"), robot.body.camera
  axes = figure.subplot_mosaic([["depth", "above"], ["view", "above"]])
  frame = 0, camera.width, camera.height, 0
  shown = axes["depth"].imshow(np.ma.masked_equal(metres, 0), "viridis_r", extent=frame)
  figure.colorbar(shown, label="m")
  axes["view"].imshow(metres if colour is None else colour, "gray", extent=frame)
  for name, title in (("depth", "Depth in range"), ("view", "The paths on the floor")):
    axes[name].set(title=title, xticks=[], yticks=[], xlim=frame[:2], ylim=frame[2:])

  above, shades = axes["above"], matplotlib.cm.ScalarMappable(cmap="plasma")
  for path, shade in zip(step.candidates, shades.to_rgba(step.values), strict=True):
    above.plot(*np.vstack([[0, 0], path]).T[::-1], color=shade, linewidth=1)
    axes["view"].plot(*_in_image(camera, path), color=shade, linewidth=1)
  above.plot(*np.vstack([[0, 0], step.waypoints]).T[::-1], "#1f62d0", linewidth=4, label="chosen")
  axes["view"].plot(*_in_image(camera, step.waypoints), "#1f62d0", linewidth=4)
  above.plot(*points[::-1, abs(points).max(0) < 20], "k.", markersize=4, label="obstacles")
  above.plot(*goal[::-1], "*", color="#14a44d", markersize=16, label="goal")
  part = robot.body.chassis
  sides, ends = np.array([[1, 1, -1, -1], [1, -1, -1, 1]]) / 2
  above.fill(sides * part.width, part.x + ends * part.length, "#a9adb3")
  above.set(title="From above", xlabel="m left", ylabel="m ahead", aspect="equal")
  above.set(xlim=(3.5, -3.5), ylim=(-2, 6))
  above.legend(loc="lower right")
  figure.colorbar(shades, ax=above, label="the critic's value")
  return figure


def _in_image(camera: Camera, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
  row, column, depth = camera.project(path[:, 0], path[:, 1], 0.0)
  return column[depth > 0.1], row[depth > 0.1]
