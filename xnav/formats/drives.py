"""A recorded drive: finds its cameras, odometry and commands, and plays them in time's order."""

import dataclasses
import heapq
import io
import itertools
import operator
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image

from xnav.formats import bags, transforms
from xnav.formats.camera_lists import Listed, read_cameras
from xnav.formats.messages import Message, Messages
from xnav.settings import setting
from xnav.types import InputError

COMPRESSED, TF = "sensor_msgs/msg/CompressedImage", "tf2_msgs/msg/TFMessage"
ODOMETRY, TWIST = "nav_msgs/msg/Odometry", "geometry_msgs/msg/Twist"
MAX_PIXELS = 40_000_000
_DISORDER, _MOST_HELD = 1.0, 4000  # s by which a stamp may be late, and messages that may wait.
_POSE_WAIT = 0.12  # s for which a frame is held back, so that the poses round it come first.
_FRESH = 0.5  # s for which a command holds.
_TF_SECONDS = 10.0  # The robot's frames are those heard in this time.
_LOWEST = 0.05  # m from the ground to a camera.


@dataclasses.dataclass(frozen=True)
class Topics:
  image_topic: str = setting("", "The colour images, if there are several kinds.")
  cameras: str = setting("", "Or a YAML file of several cameras, as Wild Visual Navigation's.")
  odometry_topic: str = setting("", "The nav_msgs/Odometry, if there are several.")
  command_topic: str = setting("", "The commanded Twist or TwistStamped, if there are several.")
  base_height: float = setting(
    -1.0, "Metres from the ground up to odometry's child frame; -1 goes by TF.", low=-1, high=5
  )


class Mounted(NamedTuple):
  listed: Listed
  info: Any
  mount: np.ndarray  # From the optical frame to the one on the ground under the robot.
  depth_topic: str | None


class Motion(NamedTuple):
  seconds: float
  pose: np.ndarray  # [4, 4] of the frame on the ground.
  velocity: tuple[float, float]
  command: tuple[float, float]


class Shot(NamedTuple):
  seconds: float
  camera: str
  rgb: np.ndarray
  depth: np.ndarray | None  # m.


class Drive:
  def __init__(self, path: Path, topics: Topics) -> None:
    self.messages = messages = Messages(path)
    images = {x: messages.first(x) for x in messages.of_kind(bags.IMAGE, COMPRESSED)}
    self._firsts = {topic: first for topic, first in images.items() if first}
    colours = [topic for topic, first in self._firsts.items() if _is_colour(first.body)]
    if topics.cameras:
      listed = read_cameras(Path(topics.cameras).expanduser())
    else:
      # A driver often publishes the same frames both raw and compressed.
      distinct = [x for x in colours if x.removesuffix("/compressed") not in {*colours} - {x}]
      known = colours if topics.image_topic else distinct
      listed = {"front": Listed(self._one("colour camera", "image", known, topics.image_topic))}
    odometries, commands = messages.of_kind(ODOMETRY), messages.of_kind(TWIST, f"{TWIST}Stamped")
    self._odometry = self._one("odometry", "odometry", odometries, topics.odometry_topic)
    self._command = self._one("velocity commands", "command", commands, topics.command_topic)
    first, self._frames = self._first(self._odometry), self._read_frames()
    self._base = transforms.plain(first.body.child_frame_id) or "base_link"
    self._to_base = self._ground(topics.base_height)
    # A camera that recorded nothing is passed over, if another can be learned from.
    live = {k: x for k, x in listed.items() if x.image_topic in colours}
    if not any(camera.trains for camera in live.values()):
      self._one("colour camera", "image", colours, next(x for x in listed.values() if x.trains)[0])
    self.cameras = {name: self._mounted(x) for name, x in live.items()}
    self._check_clocks(first)

  def play(self) -> Iterator[Motion | Shot]:
    """A message that is too late, or cannot be decoded, is left out."""
    names = {camera.listed.image_topic: name for name, camera in self.cameras.items()}
    depths: dict[str | None, list[tuple[float, Any]]] = {}
    command, commanded_at = (0.0, 0.0), -np.inf
    for seconds, (topic, _, body) in self._in_order():
      if topic == self._command:
        twist = getattr(body, "twist", body)
        command, commanded_at = (twist.linear.x, twist.linear.y), seconds
      elif topic == self._odometry:
        pose = transforms.matrix(body.pose.pose.position, body.pose.pose.orientation)
        moving = body.twist.twist.linear
        held = command if seconds - commanded_at < _FRESH else (0.0, 0.0)
        if np.isfinite([*pose.ravel(), moving.x, moving.y, *held]).all():
          yield Motion(seconds, pose @ self._to_base, (moving.x, moving.y), held)
      elif topic in names:
        recent = depths.get(self.cameras[names[topic]].depth_topic, [])
        apart, depth = min(
          ((abs(t - seconds), x) for t, x in recent), key=operator.itemgetter(0), default=(1, None)
        )
        try:
          yield Shot(seconds, names[topic], _rgb(body), _metres(depth) if apart < 0.05 else None)
        except (OSError, ValueError, KeyError, PIL.Image.DecompressionBombError):
          continue
      else:
        depths[topic] = [*depths.get(topic, [])[-9:], (seconds, body)]

  def _in_order(self) -> Iterator[tuple[float, Message]]:
    images = {camera.listed.image_topic for camera in self.cameras.values()}
    depths = {camera.depth_topic for camera in self.cameras.values() if camera.depth_topic}
    held: list[tuple[float, int, float, Message]] = []
    offset = self._offset(self._first(self._odometry))
    for number, message in enumerate(
      self.messages.read({self._odometry, self._command, *images, *depths})
    ):
      offset = self._offset(message) if message.topic == self._odometry else offset
      now = message.recorded + offset
      if abs((seconds := message.stamp or now) - now) > 60:
        continue
      heapq.heappush(
        held, (seconds + _POSE_WAIT * (message.topic in images), number, seconds, message)
      )
      while held and (held[0][0] < now - _DISORDER or len(held) > _MOST_HELD):
        yield heapq.heappop(held)[2:]
    yield from (entry[2:] for entry in sorted(held))

  def _one(self, what: str, flag: str, found: list[str], wanted: str) -> str:
    if wanted in found or (len(found) == 1 and not wanted):
      return wanted or found[0]
    path, every = self.messages.path, ", ".join(sorted(self.messages.topics))
    if found and not wanted:
      raise InputError(
        f"{path} has several kinds of {what}; give --{flag}_topic one of {', '.join(found):.600}"
      )
    raise InputError(
      f"{path} has no {what}{f' {wanted}' * bool(wanted)}; its topics are {every:.900}"
    )

  def _first(self, topic: str) -> Message:
    if (first := self._firsts.get(topic) or self.messages.first(topic)) is None:
      raise InputError(f"cannot read {topic} in {self.messages.path}: {self.messages.damage}")
    return self._firsts.setdefault(topic, first)

  def _read_frames(self) -> transforms.Frames:
    found: list[Any] = []
    for topic in self.messages.of_kind(TF):
      end = self._first(topic).recorded + _TF_SECONDS
      early = itertools.takewhile(lambda x, end=end: x.recorded < end, self.messages.read([topic]))  # type: ignore[misc]
      found += [one for message in early for one in message.body.transforms]
    return transforms.Frames(found)

  def _ground(self, height: float) -> np.ndarray:
    """From the frame on the ground to the odometry's child frame."""
    lowered, frames = np.eye(4), self._frames
    feet = (frames.between(x, self._base) for x in frames.names if x.endswith("footprint"))
    lowered[2, 3] = -height if height >= 0 else next((x[2, 3] for x in feet if x is not None), 0)
    return lowered

  def _mounted(self, listed: Listed) -> Mounted:
    path, topic, image = (
      self.messages.path,
      listed.image_topic,
      self._first(listed.image_topic).body,
    )
    frame = transforms.plain(listed.frame or image.header.frame_id)
    infos = {x: self._first(x).body for x in self.messages.of_kind(bags.INFO)}
    named = [x for x in infos if x == listed.info_topic] if listed.info_topic else list(infos)

    def likeness(other: str) -> tuple[bool, int]:
      return transforms.plain(infos[other].header.frame_id) == frame, bags.kinship(other, topic)

    chosen = max(named, key=likeness, default=None)
    if chosen is None or not (listed.info_topic or likeness(chosen)[0] or len(infos) == 1):
      raise InputError(f"{path} has no calibration for {topic}: no CameraInfo is of {frame!r}")
    info, (numbers, distortion) = infos[chosen], bags.calibration(infos[chosen])
    if not (np.isfinite(numbers + distortion).all() and min(*numbers, info.width, info.height) > 0):
      raise InputError(f"{path} has no calibration for {topic}: {chosen} is empty")
    if (to_base := self._frames.between(frame, self._base)) is None:
      raise InputError(
        f"in {path}, TF does not connect the camera's frame {frame!r} to {self._base!r}; it has "
        f"{', '.join(self._frames.names) or 'no frames':.600}"
      )
    mount = np.linalg.inv(self._to_base) @ to_base
    if not mount[2, 3] > _LOWEST:
      raise InputError(
        f"{topic} would be {mount[2, 3]:.2f} m above the ground; give --base_height, the height of "
        f"{self._base!r}"
      )
    if mount[2, 2] > 0.9:
      raise InputError(f"{topic} would look at the sky: {frame!r} is not an optical frame, z ahead")
    aligned = (
      other
      for other, first in self._firsts.items()
      if getattr(first.body, "encoding", "").lower() in ("16uc1", "32fc1")
      and transforms.plain(first.body.header.frame_id) == frame
    )
    return Mounted(listed, info, mount, next(aligned, None))

  def _check_clocks(self, odometry: Message) -> None:
    for topic in (*(x.listed.image_topic for x in self.cameras.values()), self._command):
      first = self._first(topic)
      if first.stamp and abs(apart := self._offset(first) - self._offset(odometry)) > 2 * _DISORDER:
        raise InputError(
          f"in {self.messages.path}, the clocks of {topic} and {self._odometry} do not overlap: "
          f"their stamps are {abs(apart):,.1f} s apart at one moment"
        )

  @staticmethod
  def _offset(message: Message) -> float:
    return (message.stamp or message.recorded) - message.recorded


def lens_numbers(camera: Mounted) -> Mapping[str, Any]:
  """A `Lens`'s fields. A rectified image has the projection's intrinsics, and no distortion."""
  info, (intrinsics, distortion) = camera.info, bags.calibration(camera.info)
  projection = {name.lower(): x for name, x in vars(info).items()}["p"]
  if "rect" in camera.listed.image_topic.partition("image")[2] and projection[0] > 0:
    intrinsics, distortion = projection[[0, 5, 2, 6]].tolist(), []
  return {
    "size": (info.width, info.height),
    "intrinsics": intrinsics,
    "mount": camera.mount,
    "distortion": distortion,
    "fisheye": bool(distortion) and info.distortion_model in ("equidistant", "fisheye"),
    "weight": camera.listed.weight,
    "trains": camera.listed.trains,
  }


def _is_colour(image: Any) -> bool:
  if hasattr(image, "encoding"):
    return image.encoding in bags.COLOUR
  return not any(word in image.format.lower() for word in ("depth", "16uc1", "32fc1", "mono"))


def _rgb(image: Any) -> np.ndarray:
  if hasattr(image, "encoding"):
    return bags.colour(image)
  picture = PIL.Image.open(io.BytesIO(image.data), formats=("JPEG", "PNG"))
  if picture.width * picture.height > MAX_PIXELS:
    raise ValueError("too many pixels")
  return np.asarray(picture.convert("RGB"))


def _metres(image: Any) -> np.ndarray:
  kind, unit = bags.DEPTH[image.encoding.lower()]
  return bags.pixels(image, kind, 1)[..., 0] * np.float32(unit)
