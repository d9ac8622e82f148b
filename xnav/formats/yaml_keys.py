"""Small YAML files of named values. They are parsed but never constructed, so nothing can run."""

import contextlib
import dataclasses
import difflib
import math
from pathlib import Path

import yaml

from xnav.types import InputError

MAX_BYTES = 65_536


@dataclasses.dataclass(frozen=True)
class Keys:
  path: Path
  _nodes: dict[str, yaml.Node]

  @classmethod
  def read(cls, path: Path, required: tuple[str, ...], optional: tuple[str, ...]) -> "Keys":
    """Keys may be in any case. Others are passed over, unless one looks like a slip."""
    try:
      with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
      if len(content) > MAX_BYTES:
        raise InputError(f"{path}: the file may have at most {MAX_BYTES:,} bytes")
      root = yaml.compose(content, yaml.BaseLoader)
    except OSError as error:
      raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (yaml.YAMLError, RecursionError) as error:
      raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    return cls._of(path, root, required, optional)

  @classmethod
  def _of(
    cls, path: Path, root: yaml.Node | None, required: tuple[str, ...], optional: tuple[str, ...]
  ) -> "Keys":
    if not isinstance(root, yaml.MappingNode):
      raise InputError(f"{path} must hold the keys {', '.join(required or optional)}")
    nodes: dict[str, yaml.Node] = {}
    for key, value in root.value:
      name = key.value.lower() if isinstance(key, yaml.ScalarNode) else "?"
      if nodes.setdefault(name, value) is not value:
        raise InputError(f"{path}: the key {name!r} is given twice")
    others = [name for name in nodes if name not in required + optional]
    for name in required + optional:
      if name not in nodes and (slips := difflib.get_close_matches(name, others, 1, 0.75)):
        raise InputError(f"{path}: unknown key {slips[0]!r}; did you mean {name!r}?")
      if name not in nodes and name in required:
        raise InputError(f"{path}: the key {name!r} is missing")
    return cls(path, nodes)

  @classmethod
  def has(cls, path: Path, key: str) -> bool:
    """False also for a file that cannot be read, so that its usual reader says why."""
    with contextlib.suppress(InputError):
      return key in cls.read(path, (), ())
    return False

  def __contains__(self, key: str) -> bool:
    return key in self._nodes

  def section(self, key: str, required: tuple[str, ...], optional: tuple[str, ...]) -> "Keys":
    return self._of(self.path, self._nodes[key], required, optional)

  def names(self) -> list[str]:
    return list(self._nodes)

  def is_list(self, key: str) -> bool:
    return isinstance(self._nodes[key], yaml.SequenceNode)

  def text(self, key: str) -> str:
    return self._text(self._nodes[key], f"{key} must be a single value")

  def texts(self, key: str) -> list[str]:
    if not self.is_list(key):
      raise InputError(f"{self.path}: {key} must be a list in brackets")
    return [self._text(node, f"{key} must be a flat list") for node in self._nodes[key].value]

  def choice(self, key: str, choices: tuple[str, ...]) -> str:
    if (text := self.text(key).lower()) not in choices:
      raise InputError(f"{self.path}: {key} must be one of {', '.join(choices)}, not {text!r:.40}")
    return text

  def number(self, key: str, low: float, high: float) -> float:
    return self._number(key, self.text(key), low, high)

  def numbers(self, key: str, count: int, low: float, high: float) -> list[float]:
    if len(texts := self.texts(key)) != count:
      raise InputError(f"{self.path}: {key} must have {count} numbers, not {len(texts)}")
    return [self._number(key, text, low, high) for text in texts]

  def _text(self, node: yaml.Node, complaint: str) -> str:
    if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
      raise InputError(f"{self.path}: {complaint}")
    return str(node.value).strip()

  def _number(self, key: str, text: str, low: float, high: float) -> float:
    try:
      number = float(text)
    except ValueError:
      number = math.nan
    if not low <= number <= high:
      raise InputError(
        f"{self.path}: {key} must be a number from {low:g} to {high:g}, not {text!r:.40}"
      )
    return number
