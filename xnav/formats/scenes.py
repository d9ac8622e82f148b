"""What `--scene` may name: a generator, one scene of a generator, or a map file."""

import re
from pathlib import Path

from xnav.formats import ros_map
from xnav.settings import suggest
from xnav.types import InputError
from xnav.world.generators import GENERATORS, SPLITS, generate
from xnav.world.scene import Scene

_GENERATED = re.compile(rf"({'|'.join(GENERATORS)})-({'|'.join(SPLITS)})-(\d{{1,10}})-(\d{{1,10}})")


def open_scenes(source: str, split: str, seed: int, count: int) -> list[Scene]:
  """`count` scenes of a generator; any other source is one scene."""
  if source in GENERATORS:
    return [generate(source, split, seed, number) for number in range(count)]
  if named := _GENERATED.fullmatch(source):
    return [generate(named[1], named[2], int(named[3]), int(named[4]))]
  if Path(source).suffix.lower() in (".yaml", ".yml"):
    return [ros_map.load_scene(Path(source).expanduser())]
  raise InputError(
    f"the scene {source!r} is neither a ROS map's .yaml file nor one of "
    f"{', '.join(GENERATORS)}{suggest(source, list(GENERATORS))}"
  )
