"""Chooses the command, and turns bad input into one line."""

import importlib
import sys
from collections.abc import Sequence

from xnav.api import check_task
from xnav.cli.flags import HelpRequestedError
from xnav.types import InputError

_COMMANDS = ("train", "evaluate", "navigate", "export")
_HELP = ("--help", "-h", "help")
_USAGE = """usage: xnav COMMAND [flags]

  xnav train TASK --out DIR      train, evaluate and report; the same --out resumes
  xnav evaluate TASK --out DIR   score a policy, by default the shipped one
  xnav navigate --out DIR        drive one episode in a scene or ROS map, and animate it
  xnav export TASK --out DIR     write a gait as ONNX, with a manifest and the MJCF

TASK is navigation, walk or velstand. Add --help to a whole command for its flags."""


def main(arguments: Sequence[str] | None = None) -> int:
  try:
    _dispatch(list(sys.argv[1:] if arguments is None else arguments))
  except HelpRequestedError as text:
    print(text)
  except (InputError, OSError) as error:
    print(f"xnav: {' '.join(str(error).split())}", file=sys.stderr)
    return 2
  except KeyboardInterrupt:
    print("xnav: interrupted; a training run goes on from its last checkpoint", file=sys.stderr)
    return 130
  return 0


def _dispatch(arguments: list[str]) -> None:
  command, *rest = arguments or ["--help"]
  if command not in (*_COMMANDS, *_HELP):
    raise InputError(f"unknown command {command!r}; choose from {', '.join(_COMMANDS)}")
  task, *rest = ["navigation", *rest] if command == "navigate" else rest or [""]
  if command in _HELP or task in _HELP:
    raise HelpRequestedError(_USAGE)
  check_task(command, task)
  module = importlib.import_module(
    "xnav.cli.navigation" if task == "navigation" else "xnav.cli.locomotion"
  )
  getattr(module, command)(task, rest)
