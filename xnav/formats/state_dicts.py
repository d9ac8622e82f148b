"""PyTorch's flat state dicts, taken apart into our layers. Every tensor must be accounted for."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from einops import rearrange

from xnav.nets.vit import VitConfig, resize_positions
from xnav.types import InputError, Tree


@dataclasses.dataclass
class StateDict:
  path: Path
  tensors: dict[str, np.ndarray]
  _used: set[str] = dataclasses.field(default_factory=set)

  @classmethod
  def read(cls, path: Path) -> "StateDict":
    """From safetensors, or by PyTorch's loader that builds tensors and runs no code."""
    if not path.is_file():
      raise InputError(f"cannot read {path}: there is no such file")
    try:
      is_safe = path.suffix.lower() == ".safetensors"
      tensors = safetensors.numpy.load_file(path) if is_safe else _unpickle(path)
    except InputError:
      raise
    except Exception as error:  # PyTorch fails in many ways, and advises loading unsafely.
      raise InputError(f"{path} is damaged, or holds more than tensors") from error
    # Training on several GPUs puts this before every name.
    return cls(path, {name.removeprefix("module."): x for name, x in tensors.items()})

  def take(self, name: str, *shape: int) -> np.ndarray:
    """A tensor, which must have this shape; -1 is any size."""
    if name not in self.tensors:
      raise InputError(f"{self.path} lacks the tensor {name}")
    tensor = self.tensors[name]
    if tensor.ndim != len(shape) or any(n not in (-1, m) for n, m in zip(shape, tensor.shape)):  # noqa: B905
      raise InputError(f"{self.path}: {name} has the shape {tensor.shape}, not {shape}")
    if not np.isfinite(tensor).all():
      raise InputError(f"{self.path}: {name} is not finite")
    self._used.add(name)
    return np.asarray(tensor, np.float32)

  def linear(self, name: str, inputs: int, outputs: int, joint: str = ".") -> Tree:
    kernel = self.take(f"{name}{joint}weight", outputs, inputs).T
    return {"kernel": kernel, "bias": self.take(f"{name}{joint}bias", outputs)}

  def thirds(self, name: str, width: int, joint: str = ".") -> list[Tree]:
    """The query, key and value layers, stored as one."""
    whole = self.linear(name, width, 3 * width, joint)
    return [{k: np.split(x, 3, axis=-1)[i] for k, x in whole.items()} for i in range(3)]

  def norm(self, name: str, width: int) -> Tree:
    return {"scale": self.take(f"{name}.weight", width), "bias": self.take(f"{name}.bias", width)}

  def finish(self, *ignored: str) -> None:
    """Refuses a tensor that was not taken, unless its name holds one of `ignored`."""
    for name in sorted(self.tensors.keys() - self._used):
      if not any(part in name for part in ignored):
        raise InputError(f"{self.path} has the unexpected tensor {name:.200}")


@dataclasses.dataclass(frozen=True)
class VitNames:
  """What a library calls the parts of DINOv2."""

  embeddings: tuple[str, str, str]  # The class token, the positions and the patch layer.
  block: str
  attention: str  # One layer of query, key and value, or with "{}" three.
  out: str
  gain: str  # DINO has none.
  norm: str
  offset: float  # As `resize_positions` takes it.
  norms: tuple[str, str] = ("norm1", "norm2")
  feed: tuple[str, str] = ("mlp.fc1", "mlp.fc2")


ORIGINAL = VitNames(
  ("cls_token", "pos_embed", "patch_embed.proj"),
  "blocks", "attn.qkv", "attn.proj", "ls{}.gamma", "norm", 0.1,
)  # fmt: skip
TRANSFORMERS = VitNames(
  tuple(f"embeddings.{name}" for name in  # type: ignore[arg-type]
        ("cls_token", "position_embeddings", "patch_embeddings.projection")),
  "encoder.layer", "attention.attention.{}", "attention.output.dense", "layer_scale{}.lambda1",
  "layernorm", 0.0,
)  # fmt: skip
DINO = dataclasses.replace(
  TRANSFORMERS,
  gain="",
  norms=("layernorm_before", "layernorm_after"),
  feed=("intermediate.dense", "output.dense"),
)


def take_vit(
  state: StateDict, prefix: str, names: VitNames, config: VitConfig, channels: int = 3
) -> Tree:
  width, (first, positions, patch) = config.width, (prefix + name for name in names.embeddings)
  table = state.take(positions, 1, -1, width)[0]
  if (len(table) - 1) ** 0.5 % 1 or len(table) < 2:
    raise InputError(f"{state.path}: {positions} has {len(table)} rows, not a square and one")
  kernel = state.take(f"{patch}.weight", width, channels, config.patch, config.patch)
  weights = {
    "class_token": state.take(first, 1, 1, width)[0],
    "position": resize_positions(table, config.side, names.offset),
    "patch": {
      "kernel": rearrange(kernel, "o c p q -> (p q c) o"),
      "bias": state.take(f"{patch}.bias", width),
    },
    "norm": state.norm(prefix + names.norm, width),
  }
  roles = ("query", "key", "value")
  for index in range(config.layers):
    block = f"{prefix}{names.block}.{index}."
    if "{}" in names.attention:
      attention = [state.linear(block + names.attention.format(n), width, width) for n in roles]
    else:
      attention = state.thirds(block + names.attention, width)
    gains = [
      state.take(block + names.gain.format(n), width) if names.gain else np.ones(width, np.float32)
      for n in (1, 2)
    ]
    weights[f"block{index}"] = dict(zip(roles, attention, strict=True)) | {
      "attention_norm": state.norm(block + names.norms[0], width),
      "out": state.linear(block + names.out, width, width),
      "attention_gain": gains[0],
      "feed_norm": state.norm(block + names.norms[1], width),
      "feed_in": state.linear(block + names.feed[0], width, config.hidden),
      "feed_out": state.linear(block + names.feed[1], config.hidden, width),
      "feed_gain": gains[1],
    }
  return weights


def load_vit(name: str, config: VitConfig) -> Tree:
  """DINOv2's or DINO's weights, from a folder or by Hugging Face name."""
  return _take_whole(_fetch(name), config)


def open_backbone(name: str, size: int) -> tuple[VitConfig, Tree]:
  """As `load_vit`, at the sizes that the weights have, for images of about `size` pixels."""
  state = _fetch(name)
  names = _names_of(state)
  width, _, patch, _ = state.take(f"{names.embeddings[2]}.weight", -1, 3, -1, -1).shape
  layers = sum(key.endswith(f"{names.feed[0]}.bias") for key in state.tensors)
  hidden = len(state.take(f"{names.block}.0.{names.feed[0]}.bias", -1))
  config = VitConfig(size // patch * patch, patch, width, layers, max(width // 64, 1), hidden)
  return config, _take_whole(state, config)


def _names_of(state: StateDict) -> VitNames:
  return DINO if any(DINO.norms[0] in key for key in state.tensors) else TRANSFORMERS


def _take_whole(state: StateDict, config: VitConfig) -> Tree:
  weights = take_vit(state, "", _names_of(state), config)
  state.finish("mask_token", "pooler")
  return weights


def _fetch(name: str) -> StateDict:
  """DINO's repositories are older than safetensors."""
  folder, files = Path(name).expanduser(), ("model.safetensors", "pytorch_model.bin")
  if folder.is_dir():
    return StateDict.read(folder / next((x for x in files if (folder / x).exists()), files[0]))
  import huggingface_hub

  try:
    try:
      path = huggingface_hub.hf_hub_download(name, files[0])
    except huggingface_hub.errors.RemoteEntryNotFoundError:
      path = huggingface_hub.hf_hub_download(name, files[1])
  except Exception as error:  # The hub's and its HTTP client's errors share no base.
    raise InputError(
      f"{name} is no folder, and Hugging Face did not supply it ({type(error).__name__}); "
      "download its model.safetensors elsewhere, and give the folder that holds it"
    ) from error
  return StateDict.read(Path(path))


def _unpickle(path: Path) -> dict[str, np.ndarray]:
  try:
    import torch
  except ImportError as error:
    raise InputError(f"reading {path} needs PyTorch: install xnav's `convert` extra") from error
  loaded: Mapping[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
  loaded = loaded.get("state_dict", loaded)
  return {name: tensor.detach().float().numpy() for name, tensor in loaded.items()}
