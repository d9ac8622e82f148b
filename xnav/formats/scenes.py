"""What `--scene` may name: a generator, one scene of a generator, or a file."""

import re
from collections.abc import Callable
from pathlib import Path

from xnav.formats import ros_map
from xnav.formats.yaml_keys import Keys
from xnav.settings import suggest
from xnav.types import InputError
from xnav.world.generators import GENERATORS, SPLITS, generate
from xnav.world.scene import Scene

_YAML = (".yaml", ".yml")
_GENERATED = re.compile(rf"({'|'.join(GENERATORS)})-({'|'.join(SPLITS)})-(\d{{1,10}})-(\d{{1,10}})")


def open_scenes(source: str, split: str, seed: int, count: int) -> list[Scene]:
  """`count` scenes of a generator; any other source is one scene."""
  if source in GENERATORS:
    return [generate(source, split, seed, number) for number in range(count)]
  if named := _GENERATED.fullmatch(source):
    return [generate(named[1], named[2], int(named[3]), int(named[4]))]
  path, suffix = Path(source).expanduser(), Path(source).suffix.lower()
  if suffix in _YAML and not Keys.has(path, "mesh"):
    return [ros_map.load_scene(path)]
  from xnav.formats import gazebo, meshes, mjcf  # trimesh is slow to import.

  readers: dict[str, Callable[[Path], Scene]] = {
    **dict.fromkeys(_YAML, meshes.load_described),
    **dict.fromkeys(meshes.SUFFIXES, meshes.load_scene),
    **dict.fromkeys((".world", ".sdf"), gazebo.load_scene),
    **dict.fromkeys((".xml", ".mjcf"), mjcf.load_scene),
  }
  if suffix not in readers:
    raise InputError(
      f"the scene {source!r} is neither a file ({' '.join(readers)}) nor one of "
      f"{', '.join(GENERATORS)}{suggest(source, list(GENERATORS))}"
    )
  return [readers[suffix](path)]
