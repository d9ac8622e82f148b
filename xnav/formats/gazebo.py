"""Gazebo worlds in SDFormat (sdformat.org/spec): every model, standing still where it is."""

import dataclasses
import os
import xml.etree.ElementTree as xml
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from xnav.formats import meshes
from xnav.formats.solids import Solid, scene_from_solids
from xnav.types import InputError
from xnav.world.scene import Scene

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 16  # Of models within models.
MAX_MODELS = 100_000
_SEARCH_PATHS = ("GAZEBO_MODEL_PATH", "GZ_SIM_RESOURCE_PATH", "IGN_GAZEBO_RESOURCE_PATH")
_HARMLESS = ("sun", "ground_plane", "ground plane", "ground%20plane")
_UNSUPPORTED = ("actor", "population", "road", "state/insertions/model", "state/deletions/name")
_PARENT_FRAMES = ("", "world", "__model__")


def load_scene(path: Path) -> Scene:
  world = _parse(path).find("world")
  if world is None:
    raise InputError(f"{path} has no <world> in an <sdf> element")
  for tag in _UNSUPPORTED:
    if world.find(tag) is not None:
      raise InputError(f"{path} has a <{tag}>, which cannot be made a fixed obstacle")
  reader = _Reader(path)
  return scene_from_solids(
    path, list(reader.models(path, world, world.find("state"), np.eye(4), 0))
  )


def _parse(path: Path) -> xml.Element:
  try:
    if path.stat().st_size > MAX_BYTES:
      raise InputError(f"{path}: the file may have at most {MAX_BYTES:,} bytes")
    return xml.fromstring(path.read_bytes().lstrip())
  except OSError as error:
    raise InputError(f"cannot read {path}: {error.strerror}") from error
  except (xml.ParseError, LookupError, ValueError) as error:
    raise InputError(f"{path} is not valid XML: {error}") from error


@dataclasses.dataclass
class _Reader:
  world: Path
  count: int = 0
  files: dict[Path, xml.Element] = dataclasses.field(default_factory=dict)

  def models(
    self, file: Path, parent: xml.Element, saved: xml.Element | None, frame: np.ndarray, depth: int
  ) -> Iterator[Solid]:
    """The shapes of the models in `parent`. A `saved` state moves and scales them."""
    states = {} if saved is None else {state.get("name"): state for state in saved.findall("model")}
    for entry in parent:
      if entry.tag not in ("model", "include"):
        continue
      self.count += 1
      if depth > MAX_DEPTH or self.count > MAX_MODELS:
        raise InputError(
          f"{self.world}: the limits are {MAX_MODELS:,} models, nested {MAX_DEPTH} deep"
        )
      source, model = self._include(file, entry) if entry.tag == "include" else (file, entry)
      if model is None:
        continue
      name = (entry.findtext("name") or model.get("name", "")).strip()
      pose = frame @ self._pose(entry if entry.find("pose") is not None else model, name)
      state = states.get(name)
      if state is not None and state.find("pose") is not None:
        pose = self._pose(state, name)
      yield from self._links(source, model, name, pose, state)
      yield from self.models(source, model, state, pose, depth + 1)

  def _links(
    self, file: Path, model: xml.Element, name: str, frame: np.ndarray, state: xml.Element | None
  ) -> Iterator[Solid]:
    scale = np.ones(3) if state is None else self._numbers(state, "scale", 3, name, "1 1 1")
    moved = {} if state is None else {link.get("name"): link for link in state.findall("link")}
    for link in model.findall("link"):
      saved = moved.get(link.get("name"))
      has_moved = saved is not None and saved.find("pose") is not None
      pose = self._pose(saved, name) if has_moved else frame @ self._pose(link, name)  # type: ignore[arg-type]
      for part in link.findall("collision") or link.findall("visual"):
        placed = self._pose(part, name)
        placed[:3, 3] *= scale
        for shape in part.findall("geometry/*"):
          if shape.tag != "empty":
            kind, size, turn = self._shape(file, shape, name)
            yield Solid(name, kind, size * scale, pose @ placed @ turn, part.tag == "collision")

  def _shape(self, file: Path, shape: xml.Element, name: str) -> tuple[str, np.ndarray, np.ndarray]:
    def read(tag: str, count: int, default: str) -> np.ndarray:
      return self._numbers(shape, tag, count, name, default)

    kind, turn = shape.tag, np.eye(4)
    if kind == "box":
      size = read("size", 3, "1 1 1") / 2
    elif kind in ("cylinder", "capsule"):
      radius = read("radius", 1, "1" if kind == "cylinder" else "0.5")
      size = np.concatenate([radius, radius, read("length", 1, "1") / 2])
    elif kind == "sphere":
      kind, size = "ellipsoid", read("radius", 1, "1").repeat(3)
    elif kind == "ellipsoid":
      size = read("radii", 3, "1 1 1")
    elif kind == "plane":
      size = np.append(read("size", 2, "1 1") / 2, 0)
      normal = read("normal", 3, "0 0 1") + np.array([0, 0, 1e-12])
      turn[:3, :3] = Rotation.align_vectors(normal, [0, 0, 1])[0].as_matrix()
    elif kind == "mesh" and shape.find("submesh") is None:
      found = self._resolve(file, (shape.findtext("uri") or "").strip())
      size = meshes.read_triangles(found) * read("scale", 3, "1 1 1")
    else:
      unknown = "submesh" if kind == "mesh" else kind
      raise InputError(f"{self.world}: {name} has a <{unknown}>, which is not supported")
    return kind, size, turn

  def _include(self, file: Path, entry: xml.Element) -> tuple[Path, xml.Element | None]:
    uri = (entry.findtext("uri") or "").strip()
    if uri.rstrip("/").rpartition("/")[2].lower() in _HARMLESS:
      return file, None
    found = self._resolve(file, uri)
    if found.is_dir():
      listed = (found / "model.config").exists() and _parse(found / "model.config").findall("sdf")
      found /= (listed[-1].text or "").strip() if listed else "model.sdf"
    if found not in self.files:
      self.files[found] = _parse(found)
    if self.files[found].find("model") is None and self.files[found].find("light") is None:
      raise InputError(f"{self.world} includes {found}, which holds no <model>")
    return found, self.files[found].find("model")

  def _resolve(self, file: Path, uri: str) -> Path:
    """Looks only on this machine: beside the files, and along Gazebo's own search paths."""
    listed = (p for name in _SEARCH_PATHS for p in os.environ.get(name, "").split(os.pathsep) if p)
    beside = [file.parent, file.parent.parent, self.world.parent]
    roots = [*beside, *(folder / "models" for folder in beside), *map(Path, listed)]
    for root in roots if uri else ():
      if (found := root / uri.removeprefix("model://").removeprefix("file://")).exists():
        return found
    raise InputError(
      f"{self.world} needs {uri!r:.200}, which is neither beside it nor on GAZEBO_MODEL_PATH"
    )

  def _pose(self, owner: xml.Element, name: str) -> np.ndarray:
    element, matrix = owner.find("pose"), np.eye(4)
    if element is None:
      return matrix
    frame = element.get("relative_to") or element.get("frame") or owner.get("placement_frame") or ""
    if frame not in _PARENT_FRAMES or (frame and owner.tag in ("collision", "visual")):
      raise InputError(f"{self.world}: a pose of {name} is relative to the named frame {frame!r}")
    if element.get("rotation_format") == "quat_xyzw":
      numbers = self._numbers(owner, "pose", 7, name, "0 0 0 0 0 0 1")
      turn = Rotation.from_quat(numbers[3:] + np.array([0, 0, 0, 1e-12]))
    else:
      numbers = self._numbers(owner, "pose", 6, name, "0 0 0 0 0 0")
      turn = Rotation.from_euler("xyz", numbers[3:], element.get("degrees") in ("true", "1"))
    matrix[:3, :3], matrix[:3, 3] = turn.as_matrix(), numbers[:3]
    return matrix

  def _numbers(
    self, owner: xml.Element, tag: str, count: int, name: str, default: str
  ) -> np.ndarray:
    text = (owner.findtext(tag) or "").strip() or default
    try:
      numbers = np.array(text.split(), float)
    except ValueError:
      numbers = np.empty(0)
    if len(numbers) != count or not np.isfinite(numbers).all():
      raise InputError(f"{self.world}: a <{tag}> of {name} must be {count} numbers: {text!r:.60}")
    return numbers
