"""A policy on disk: `manifest.json` beside `weights.safetensors`."""

import dataclasses
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from xnav import files, settings
from xnav.types import InputError, Tree

FORMAT_VERSION = 2
UNITS = {"length": "m", "angle": "rad", "time": "s", "frame": "x forward, y left, z up"}
SHIPPED = Path(__file__).parent / "shipped"
_MANIFEST, _WEIGHTS = "manifest.json", "weights.safetensors"


@dataclasses.dataclass(frozen=True)
class Manifest:
  task: str
  robot: str
  config: dict[str, Any]  # Dotted names, as flags take them.
  observation: dict[str, Any]
  units: dict[str, Any]
  rates: dict[str, Any]
  command: str  # What made the weights.


@dataclasses.dataclass(frozen=True, eq=False)
class Stored:
  folder: Path
  manifest: Manifest
  weights: Tree
  sha256: str
  format_version: int

  def require(self, wanted: Mapping[str, Any]) -> None:
    """Refuses a manifest whose fields are not the `wanted` ones, naming the first difference."""
    have, need = (
      traverse_util.flatten_dict(x) for x in (dataclasses.asdict(self.manifest), dict(wanted))
    )
    for key, value in need.items():
      if have.get(key) != value:
        raise InputError(
          f"the policy in {self.folder} has the {key[-1]} {have.get(key)!r}, not {value!r}"
        )

  def configure[T](self, defaults: T) -> T:
    try:
      return settings.override(defaults, self.manifest.config)
    except InputError as error:
      raise InputError(f"the manifest in {self.folder} is not valid: {error}") from error

  def check_shapes(self, expected: Tree) -> None:
    """Refuses weights other than the tree of shapes that the manifest's config calls for."""
    have, need = (traverse_util.flatten_dict(tree, sep="/") for tree in (self.weights, expected))
    for name in sorted(have.keys() | need.keys()):
      found, wanted = (
        tensors[name].shape if name in tensors else "absent" for tensors in (have, need)
      )
      if found != wanted:
        raise InputError(
          f"the weights in {self.folder} do not match their manifest: "
          f"{name} is {found}, but should be {wanted}"
        )


def save(folder: Path, manifest: Manifest, weights: Tree) -> None:
  folder.mkdir(parents=True, exist_ok=True)
  tensors = traverse_util.flatten_dict(jax.device_get(weights), sep="/")
  content = safetensors.numpy.save({name: np.asarray(x, order="C") for name, x in tensors.items()})
  files.write_whole(folder / _WEIGHTS, content)
  fields = {**dataclasses.asdict(manifest), "weights_sha256": hashlib.sha256(content).hexdigest()}
  files.write_json(folder / _MANIFEST, {"format_version": FORMAT_VERSION, **fields})


def load(name: str | Path) -> Stored:
  """Opens a shipped policy by name, a policy folder, or the policy in a training run's folder."""
  folder = _find(name)
  fields = files.read_versioned(folder / _MANIFEST, FORMAT_VERSION)
  kinds = {field.name: str if field.type is str else dict for field in dataclasses.fields(Manifest)}
  for key, kind in (*kinds.items(), ("weights_sha256", str)):
    if not isinstance(fields.get(key), kind):
      raise InputError(f"{folder / _MANIFEST}: {key!r} is missing or is not a {kind.__name__}")
  try:
    content = (folder / _WEIGHTS).read_bytes()
    if hashlib.sha256(content).hexdigest() != fields["weights_sha256"]:
      raise InputError(f"the weights in {folder} do not match their manifest: the checksum differs")
    tensors = safetensors.numpy.load(content)
  except (OSError, safetensors.SafetensorError) as error:
    raise InputError(
      f"cannot read {folder / _WEIGHTS}: {getattr(error, 'strerror', error)}"
    ) from error
  for key, tensor in tensors.items():
    if not np.isfinite(tensor).all():
      raise InputError(f"the weights in {folder} are not finite in {key}")
  manifest = Manifest(**{key: fields[key] for key in kinds})
  weights = traverse_util.unflatten_dict(tensors, sep="/")
  return Stored(folder, manifest, weights, fields["weights_sha256"], fields["format_version"])


def _find(name: str | Path) -> Path:
  shipped = sorted(path.parent.name for path in SHIPPED.glob(f"*/{_MANIFEST}"))
  if name in shipped:
    return SHIPPED / name
  for folder in (Path(name).expanduser(), Path(name).expanduser() / "policy"):
    if (folder / _MANIFEST).is_file():
      return folder
  raise InputError(
    f"the policy {str(name)!r} is neither a folder with a {_MANIFEST} "
    f"nor one of {', '.join(shipped)}"
  )
