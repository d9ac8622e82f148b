"""Turns a command's own flags, and every field of its configs, into absl flags."""

from collections.abc import Sequence
from typing import Any

from absl import flags

from xnav import settings
from xnav.types import InputError

_DEFINERS: dict[type, Any] = {
  bool: flags.DEFINE_boolean,
  int: flags.DEFINE_integer,
  float: flags.DEFINE_float,
  str: flags.DEFINE_string,
}


class HelpRequestedError(Exception):
  """Carries the help text."""


class Parser:
  def __init__(self, usage: str, writes: bool = True, positional: str = "") -> None:
    self._positional = positional
    self._usage, self._values = usage, flags.FlagValues()
    self._values.set_gnu_getopt()
    if writes:
      self.add("out", "The folder to write to. Required.")

  def add(self, name: str, about: str, repeatable: bool = False) -> None:
    define: Any = flags.DEFINE_multi_string if repeatable else flags.DEFINE_string
    define(name, None, about, flag_values=self._values)

  def add_count(self, name: str, default: int, about: str) -> None:
    flags.DEFINE_integer(name, default, about, flag_values=self._values)

  def value_of(self, name: str, text: str) -> Any:
    """Text, read as the flag would read it."""
    try:
      return self._values[name].parser.parse(text)
    except ValueError as error:
      raise InputError(f"{text!r} is no value for {name}") from error

  def add_config(self, config: Any) -> None:
    for name, value, metadata in settings.walk(config):
      choices = f" One of: {', '.join(metadata['choices'])}." if metadata["choices"] else ""
      _DEFINERS[type(value)](name, value, metadata["about"] + choices, flag_values=self._values)

  def parse(self, arguments: Sequence[str]) -> dict[str, Any]:
    """The flags that were given, by name."""
    if {"--help", "-h"} & set(arguments):
      raise HelpRequestedError(self._help())
    try:
      _, *extra = self._values(["xnav", *arguments])
    except flags.UnrecognizedFlagError as error:
      hint = settings.suggest(error.flagname, list(self._values))
      raise InputError(f"unknown flag --{error.flagname}{hint}") from error
    except flags.Error as error:
      raise InputError(str(error)) from error
    if self._positional and not extra:
      raise InputError(f"the {self._positional} is missing; usage: {self._usage}")
    given = {self._positional: extra.pop(0)} if self._positional else {}
    if extra:
      raise InputError(f"unexpected argument {extra[0]!r}; usage: {self._usage}")
    if "out" in self._values and not self._values["out"].value:
      raise InputError(f"--out is required; usage: {self._usage}")
    return given | {
      name: self._values[name].value for name in self._values if self._values[name].present
    }

  def _help(self) -> str:
    lines = [f"usage: {self._usage}", ""]
    for flag in (self._values[name] for name in self._values):
      default = "" if flag.default is None else f"={flag.default}"
      about = flag.help.partition(";\n")[0]  # absl adds a line to a repeatable flag's.
      lines += [f"  --{flag.name}{default}", f"      {about}"]
    return "\n".join(lines)


def take(given: dict[str, Any], *names: str) -> dict[str, Any]:
  """Removes the named flags from those given, and returns them."""
  return {name: given.pop(name) for name in names if name in given}
