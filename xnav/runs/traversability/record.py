"""`xnav record`: a simulated outdoor drive as a ROS recording."""

import dataclasses
import io
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore
from scipy.spatial.transform import Rotation

from xnav.formats import bags, drives
from xnav.robots.bodies import DINGO
from xnav.robots.physics import choose_engine
from xnav.runs.traversability.outing import SIZE, Outing
from xnav.settings import setting
from xnav.traversability.lenses import Lens
from xnav.types import MAX_SEED, InputError
from xnav.world import outdoor

Entry = tuple[str, str, float, dict[str, Any]]  # A topic, its type, the time, and the fields.
_EPOCH, _FRAME_EVERY, _OPTICAL = 1.8e9, 2, "camera_optical_frame"


@dataclasses.dataclass(frozen=True)
class Recording:
  seconds: float = setting(60.0, "How long to drive.", low=1, high=120)
  seed: int = setting(0, "Seed of the scene.", high=MAX_SEED)
  compressed: bool = setting(True, "Colour as JPEG.")


def record(path: Path, recording: Recording) -> None:
  if path.exists():
    raise InputError(f"{path} exists already")
  write(path, simulate(recording, choose_engine()))


def simulate(recording: Recording, engine: str) -> Iterator[Entry]:
  outing = Outing(outdoor.generate("outdoor", "test", recording.seed, 0), DINGO, engine)
  lens = Lens.of(DINGO.body.camera.resized(SIZE, SIZE))
  (fx, fy, cx, cy), size = lens.intrinsics, {"height": SIZE, "width": SIZE}
  k = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
  info = {"k": k.ravel(), "r": np.eye(3).ravel(), "p": np.pad(k, ((0, 0), (0, 1))).ravel(), **size}
  turn = Rotation.from_matrix(lens.mount[:3, :3]).as_quat()
  transform = {"translation": _axes(*lens.mount[:3, 3]), "rotation": _axes(*turn)}
  link = _header(_EPOCH, "base_link") | {"child_frame_id": _OPTICAL, "transform": transform}
  yield "/tf_static", drives.TF, _EPOCH, {"transforms": [link]}
  for step, now in enumerate(outing.tour(recording.seconds)):
    time, (x, y, yaw) = _EPOCH + step / 10, now.pose
    told, moving = (
      {"linear": {"x": v}, "angular": {"z": w}} for v, w in (now.command, now.velocity)
    )
    pose = {"position": _axes(x, y), "orientation": _axes(0, 0, np.sin(yaw / 2), np.cos(yaw / 2))}
    motion = {"child_frame_id": "base_link", "pose": {"pose": pose}, "twist": {"twist": moving}}
    yield "/cmd_vel", drives.TWIST, time - 0.05, told
    yield "/odom", drives.ODOMETRY, time, _header(time, "odom") | motion
    if step % _FRAME_EVERY:
      continue
    (rgb, depth, _), header = outing.photograph(), _header(time, _OPTICAL)
    millimetres = np.round(1000 * depth).astype("<u2").view(np.uint8)
    yield "/camera/color/camera_info", bags.INFO, time, header | info
    raw = {"encoding": "16UC1", "step": 2 * SIZE, "data": millimetres.ravel(), **size}
    yield "/camera/aligned_depth_to_color/image_raw", bags.IMAGE, time, header | raw
    if recording.compressed:
      PIL.Image.fromarray(rgb).save(content := io.BytesIO(), "jpeg", quality=90)
      jpeg = {"format": "jpeg", "data": np.frombuffer(content.getvalue(), np.uint8)}
      yield "/camera/color/image_raw/compressed", drives.COMPRESSED, time, header | jpeg
    else:
      raw = {"encoding": "rgb8", "step": 3 * SIZE, "data": rgb.ravel(), **size}
      yield "/camera/color/image_raw", bags.IMAGE, time, header | raw


def write(path: Path, entries: Iterable[Entry]) -> None:
  """The recording appears whole or not at all."""
  suffix, latest = path.suffix.lower(), get_typestore(Stores.LATEST)
  store = get_typestore(Stores.ROS1_NOETIC) if suffix == ".bag" else latest
  store.register({drives.TF: latest.fielddefs[drives.TF]})
  encode = store.serialize_ros1 if suffix == ".bag" else store.serialize_cdr
  path.parent.mkdir(parents=True, exist_ok=True)
  with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
    draft, plugins, links = Path(scratch, path.name), rosbag2.StoragePlugin, dict[str, Any]()
    plugin = plugins.MCAP if suffix == ".mcap" else plugins.SQLITE3
    writer: Any = (
      rosbag1.Writer(draft)
      if suffix == ".bag"
      else rosbag2.Writer(draft, version=9, storage_plugin=plugin)
    )
    with writer:
      for topic, kind, time, fields in entries:
        if topic not in links:
          links[topic] = writer.add_connection(topic, kind, typestore=store)
        writer.write(links[topic], round(1e9 * time), encode(_message(store, kind, fields), kind))
    (next(draft.glob("*.mcap")) if suffix == ".mcap" else draft).rename(path)


def _message(store: Typestore, kind: str, given: dict[str, Any]) -> Any:
  """Fields that are not given are zero or empty."""

  def value(description: Any, content: Any) -> Any:
    form, detail = description[0].name, description[1]
    if form == "NAME":
      return _message(store, detail, content or {})
    if form == "BASE":
      return ("" if detail[0] == "string" else 0) if content is None else content
    if detail[0][0].name == "NAME":
      return [value(detail[0], item) for item in content]
    return np.zeros(detail[1]) if content is None else content

  fields = store.fielddefs[kind][1]
  return store.types[kind](*(value(what, given.get(name.lower())) for name, what in fields))


def _axes(*values: float) -> dict[str, float]:
  return dict(zip("xyzw", map(float, values), strict=False))


def _header(seconds: float, frame: str) -> dict[str, Any]:
  stamp = {"sec": int(seconds), "nanosec": int(seconds % 1 * 1e9)}
  return {"header": {"stamp": stamp, "frame_id": frame}}
