"""What `--scene` may name: a generator, one scene of a generator, or a file."""

import re
from collections.abc import Callable
from pathlib import Path

from xnav.formats import ros_map
from xnav.formats.yaml_keys import Keys
from xnav.settings import suggest
from xnav.types import InputError
from xnav.world import outdoor
from xnav.world.generators import GENERATORS, SPLITS, generate
from xnav.world.scene import Scene

_YAML = (".yaml", ".yml")
_KINDS = (*GENERATORS, *outdoor.KINDS)
_GENERATED = re.compile(rf"({'|'.join(_KINDS)})-({'|'.join(SPLITS)})-(\d{{1,10}})-(\d{{1,10}})")


def open_scenes(source: str, split: str, seed: int, count: int) -> list[Scene]:
  """`count` scenes of a generator; any other source is one scene."""
  if source in _KINDS:
    return [_generate(source, split, seed, number) for number in range(count)]
  if named := _GENERATED.fullmatch(source):
    return [_generate(named[1], named[2], int(named[3]), int(named[4]))]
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
      f"{', '.join(_KINDS)}{suggest(source, list(_KINDS))}"
    )
  return [readers[suffix](path)]


def is_generator(source: str) -> bool:
  return source in _KINDS


def _generate(kind: str, split: str, seed: int, number: int) -> Scene:
  if kind in outdoor.KINDS:
    return outdoor.generate(kind, split, seed, number).scene
  return generate(kind, split, seed, number)
