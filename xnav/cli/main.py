"""Chooses the command, and turns bad input into one line."""

import sys
from collections.abc import Sequence

from xnav.api import TASKS, check_task
from xnav.cli.flags import HelpRequestedError
from xnav.types import InputError

_USAGE = f"""usage: xnav COMMAND [flags]

  xnav train TASK --out DIR      train, evaluate and report; the same --out resumes
  xnav evaluate TASK --out DIR   score a policy, by default the shipped one
  xnav navigate --out DIR        drive one episode in a scene or ROS map, and animate it

TASK is one of: {", ".join(TASKS)}. Add --help to a whole command for its flags."""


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
  if command in ("--help", "-h", "help"):
    raise HelpRequestedError(_USAGE)
  if command not in ("train", "evaluate", "navigate"):
    raise InputError(f"unknown command {command!r}; choose from train, evaluate, navigate")
  if command != "navigate":
    task, *rest = rest or [""]
    if task in ("--help", "-h"):
      raise HelpRequestedError(_USAGE)
    check_task(task)
  from xnav.cli import navigation

  {"train": navigation.train, "evaluate": navigation.evaluate, "navigate": navigation.navigate}[
    command
  ](rest)
