"""Frozen, nested configs whose fields carry their own help and limits."""

import dataclasses
import difflib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from xnav.types import InputError


def setting[T](
  default: T,
  about: str,
  low: float = 0,
  high: float = math.inf,
  choices: tuple[str, ...] = (),
  traced: bool | None = None,
  divided: bool = False,
) -> T:
  """Declares a config field. Numbers must lie in [low, high], and text among any `choices`.

  A `traced` setting, as floats are unless told, is an input of the compiled training step and may
  decide no shape or branch in Python. A `divided` one is shared out among the devices of a run.
  """
  metadata = {"about": about, "low": low, "high": high, "choices": choices, "divided": divided}
  metadata["traced"] = type(default) is float if traced is None else traced
  return dataclasses.field(default=default, metadata=metadata)


def compiled_in() -> Any:
  """Declares a field none of whose own settings is traced."""
  return dataclasses.field(metadata={"traced": False})


def walk(config: Any, prefix: str = "") -> Iterator[tuple[str, Any, Mapping[str, Any]]]:
  """Yields the dotted name, value and metadata of every leaf field."""
  for field in dataclasses.fields(config):
    value = getattr(config, field.name)
    if dataclasses.is_dataclass(value):
      yield from walk(value, f"{prefix}{field.name}.")
    else:
      yield prefix + field.name, value, field.metadata


def flatten(config: Any) -> dict[str, Any]:
  return {name: value for name, value, _ in walk(config)}


def named(config: Any, prefixes: tuple[str, ...]) -> dict[str, Any]:
  """The settings whose names begin with one of the prefixes."""
  return {name: value for name, value in flatten(config).items() if name.startswith(prefixes)}


def override[T](config: T, changes: Mapping[str, Any]) -> T:
  """Returns `config` with the dotted names in `changes` checked and set."""
  known = {name: (value, metadata) for name, value, metadata in walk(config)}
  for name, value in changes.items():
    if name not in known:
      raise InputError(f"unknown setting {name!r}{suggest(name, list(known))}")
    config = _replace(config, name.split("."), _checked(name, value, *known[name]))
  return config


def adopt[T](config: T, stored: Mapping[str, Any], *skipped: str) -> T:
  """As `override`, but names that the config lacks are passed over."""
  names = flatten(config).keys() - set(skipped)
  return override(config, {name: value for name, value in stored.items() if name in names})


def split[T](owner: T) -> tuple[T, list[Any]]:
  """Nested dataclasses without their traced fields, which is hashable, and those fields' values."""
  values: list[Any] = []
  return _mapped(owner, "traced", lambda _, value: values.append(value)), values


def join[T](template: T, values: Sequence[Any]) -> T:
  """The inverse of `split`."""
  rest = iter(values)
  return _mapped(template, "traced", lambda *_: next(rest))


def divide[T](owner: T, devices: int) -> T:
  """One device's share."""

  def share(name: str, size: int) -> int:
    if size % devices:
      raise InputError(f"{name} is {size}, which does not divide among {devices} devices")
    return size // devices

  return _mapped(owner, "divided", share)


def _mapped(owner: Any, mark: str, change: Callable[[str, Any], Any], prefix: str = "") -> Any:
  """Changes every field that has a mark. What holds none stays the same object, with its caches."""
  if not dataclasses.is_dataclass(owner):
    return owner
  changes = {}
  for field in dataclasses.fields(owner):
    value, name, marked = getattr(owner, field.name), prefix + field.name, field.metadata.get(mark)
    if marked:
      changes[field.name] = change(name, value)
    elif marked is None and (inner := _mapped(value, mark, change, f"{name}.")) is not value:
      changes[field.name] = inner
  return dataclasses.replace(owner, **changes) if changes else owner  # type: ignore[type-var]


def choose[T](presets: Mapping[str, T], name: str) -> T:
  if name not in presets:
    raise InputError(f"preset must be one of {', '.join(presets)}, not {name!r}")
  return presets[name]


def suggest(word: str, known: list[str]) -> str:
  """A "did you mean" clause for an error message, or nothing."""
  close = difflib.get_close_matches(word, known, n=1)
  return f"; did you mean {close[0]!r}?" if close else ""


def _checked(name: str, value: Any, current: Any, metadata: Mapping[str, Any]) -> Any:
  kind = type(current)
  if kind is float and type(value) is int:
    value = float(value)
  if type(value) is not kind:
    raise InputError(f"{name} must be of type {kind.__name__}, not {value!r}")
  low, high, choices = metadata["low"], metadata["high"], metadata["choices"]
  if kind in (int, float) and not (low <= value <= high and math.isfinite(value)):
    limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
    raise InputError(f"{name} must be {limits}, not {value}")
  if choices and value not in choices:
    raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
  return value


def _replace(config: Any, path: list[str], value: Any) -> Any:
  head, *rest = path
  inner = _replace(getattr(config, head), rest, value) if rest else value
  return dataclasses.replace(config, **{head: inner})
