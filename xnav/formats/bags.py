"""ROS 1 bags, ROS 2 bags and MCAP, streamed by rosbags."""

import contextlib
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from xnav.types import InputError

IMAGE, INFO = "sensor_msgs/msg/Image", "sensor_msgs/msg/CameraInfo"
DEPTH = {"16uc1": ("u2", 0.001), "mono16": ("u2", None), "32fc1": ("f4", 1.0)}  # By REP 118.
COLOUR = {"rgb8": [0, 1, 2], "bgr8": [2, 1, 0], "rgba8": [0, 1, 2], "bgra8": [2, 1, 0]}
_REALSENSE_UNIT = "/option/Depth Units/value"


@contextlib.contextmanager
def open_bag(path: Path) -> Iterator[AnyReader]:
  try:
    with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as reader:
      yield reader
  except InputError:
    raise
  except Exception as error:  # Each storage and compression fails in its own way.
    raise InputError(f"cannot read the bag {path}: {error!s:.200}") from error


def first_frame(path: Path) -> tuple[np.ndarray, float | None, list[float] | None, Any]:
  """The first depth image, its unit and intrinsics if the bag has them, and any colour image."""
  with open_bag(path) as bag:
    images = _first_messages(bag, lambda link: link.msgtype == IMAGE)
    infos = _first_messages(bag, lambda link: link.msgtype == INFO)
    units = _first_messages(bag, lambda link: link.topic.endswith(_REALSENSE_UNIT))
    depths = [topic for topic, image in images.items() if image.encoding.lower() in DEPTH]
    depths = [topic for topic in depths if "depth" in topic.lower()] or depths
    if not depths:
      raise InputError(f"{path} has no raw depth image; its images are {list(images)!s:.300}")
    # A RealSense also publishes its depth warped into the colour camera.
    depths = [topic for topic in depths if "aligned" not in topic] or depths
    if len(depths) > 1:
      raise InputError(f"{path} has several depth topics: {', '.join(depths):.300}")
    image = images[depths[0]]
    kind, unit = DEPTH[image.encoding.lower()]
    unit = next((float(f"{message.data:.6g}") for message in units.values()), unit)
    suited = [
      t for t, info in infos.items() if (info.width, info.height) == (image.width, image.height)
    ]
    nearest = max(suited, key=lambda topic: kinship(topic, depths[0]), default=None)
    colours = (colour(x) for x in images.values() if x.encoding in COLOUR)
    intrinsics = calibration(infos[nearest])[0] if nearest else None
    return pixels(image, kind, 1)[..., 0], unit, intrinsics, next(colours, None)


def kinship(topic: str, other: str) -> int:
  """The length of the namespace that two topics share."""
  return len(posixpath.commonpath([f"/{topic}", f"/{other}"]))


def calibration(info: Any) -> tuple[list[float], list[float]]:
  """A CameraInfo's fx, fy, cx and cy, and its distortion."""
  fields = {name.lower(): x for name, x in vars(info).items()}  # ROS 1 spells them large.
  return fields["k"][[0, 4, 2, 5]].tolist(), fields["d"].tolist()


def colour(image: Any) -> np.ndarray:
  """`[H, W, 3]` of a raw image with one of the `COLOUR` encodings."""
  return pixels(image, "u1", len(image.encoding) - 1)[..., COLOUR[image.encoding]]


def _first_messages(bag: AnyReader, wanted: Any) -> dict[str, Any]:
  found: dict[str, Any] = {}
  for link in filter(wanted, bag.connections):
    for _, _, raw in bag.messages([link]):
      found.setdefault(link.topic, bag.deserialize(raw, link.msgtype))
      break
  return found


def pixels(image: Any, kind: str, channels: int) -> np.ndarray:
  """`[H, W, channels]`. Rows may be padded."""
  dtype = np.dtype((">" if image.is_bigendian else "<") + kind)
  rows = image.data.reshape(image.height, -1)[:, : image.width * channels * dtype.itemsize]
  return np.ascontiguousarray(rows).view(dtype).reshape(image.height, image.width, channels)
