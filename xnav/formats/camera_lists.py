"""Which cameras to use: a YAML file in either of Wild Visual Navigation's two spellings."""

from pathlib import Path
from typing import NamedTuple

from xnav.formats.yaml_keys import Keys
from xnav.types import InputError

_LISTS = ("camera_topics", "cameras")
_INFO = ("info_topic", "camera_info_topic")
_OPTIONAL = ("frame_id", "use_for_training", "use_for_inference", "scheduler_weight")
_YES, _NO = ("true", "yes", "on"), ("false", "no", "off")


class Listed(NamedTuple):
  image_topic: str
  info_topic: str = ""  # These two are found if empty.
  frame: str = ""
  weight: int = 1
  trains: bool = True


def read_cameras(path: Path) -> dict[str, Listed]:
  """A camera that is used for nothing is left out."""
  keys = Keys.read(path, (), ())
  lists = [name for name in _LISTS if name in keys]
  if len(lists) != 1:
    raise InputError(f"{path} must hold one of the keys {' and '.join(_LISTS)}")
  if "camera_scheduler" in keys:
    keys.section("camera_scheduler", ("policy",), ()).choice("policy", ("weighted_round_robin",))
  entries, cameras = keys.section(lists[0], (), ()), {}
  for name in entries.names():
    own = entries.section(name, ("image_topic",), (*_INFO, *_OPTIONAL))
    trains, infers = (x not in own or own.choice(x, _YES + _NO) in _YES for x in _OPTIONAL[1:3])
    weight = own.number("scheduler_weight", 1, 100) if "scheduler_weight" in own else 1
    if weight % 1:
      raise InputError(f"{path}: the scheduler_weight of {name} must be a whole number")
    info, frame = (next((own.text(k) for k in x if k in own), "") for x in (_INFO, ["frame_id"]))
    if trains or infers:
      cameras[name] = Listed(own.text("image_topic"), info, frame, int(weight), trains)
  if not any(camera.trains for camera in cameras.values()):
    raise InputError(f"{path}: at least one camera must have use_for_training")
  return cameras
