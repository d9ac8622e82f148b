"""A client that speaks as NavDP's and X-NavDP's own do, and a server on this machine for it."""

import contextlib
import io
import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import PIL.Image
from scipy.spatial.transform import Rotation

from xnav.world.camera import Camera


@contextlib.contextmanager
def running_server(*flags: str) -> Iterator[tuple[str, subprocess.Popen[str]]]:
  """Yields its address and its process."""
  code = "import sys; from xnav.cli.main import main; sys.exit(main())"
  command = [sys.executable, "-c", code, "serve", "--port=0", *flags]
  with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
    try:
      yield process.stdout.readline().split()[-1], process
    finally:
      process.kill()


def reset_body(camera: Camera, batch: int) -> dict[str, Any]:
  matrix = [[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]
  return {"intrinsic": matrix, "batch_size": batch}


def encode_colour(rgb: np.ndarray) -> bytes:
  """`[B, H, W, 3]`, with red and blue swapped as OpenCV leaves them."""
  PIL.Image.fromarray(np.vstack(rgb)[..., ::-1]).save(file := io.BytesIO(), "jpeg", quality=95)
  return file.getvalue()


def encode_depth(metres: np.ndarray) -> bytes:
  counts = np.clip(np.vstack(metres) * 10_000, 0, 65_535).astype(np.uint16)
  PIL.Image.fromarray(counts).save(file := io.BytesIO(), "png", compress_level=1)
  return file.getvalue()


def step_fields(
  goals: np.ndarray, seconds: float, poses: np.ndarray | None = None
) -> dict[str, Any]:
  goal_x, goal_y = np.transpose(goals).tolist()
  fields = {"goal_data": json.dumps({"goal_x": goal_x, "goal_y": goal_y}), "depth_time": seconds}
  if poses is not None:
    turns = Rotation.from_euler("z", poses[:, 2:]).as_quat().tolist()
    places = np.pad(poses[:, :2], ((0, 0), (0, 1))).tolist()
    fields["state_data"] = json.dumps({"robot_pos": places, "robot_quat": turns})
  return fields
