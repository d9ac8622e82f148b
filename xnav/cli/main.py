"""Chooses the command, and turns bad input into one line."""

import gc
import importlib
import os
import sys
from collections.abc import Sequence

from xnav.api import check_task
from xnav.cli.flags import HelpRequestedError
from xnav.types import InputError

_WITH_TASK = ("train", "grid", "evaluate", "export")
_MODULES = {  # Of each task, and of each command that takes none.
  **dict.fromkeys(("navigation", "navigate"), "navigation"),
  **dict.fromkeys(("walk", "velstand"), "locomotion"),
  "parkour": "parkour",
  **dict.fromkeys(("skills", "retarget"), "skills"),
  **dict.fromkeys(("plan", "serve", "convert"), "serving"),
  **dict.fromkeys(("traversability", "traverse", "record"), "traversability"),
}
_COMMANDS = (*_WITH_TASK, "navigate", "plan", "serve", "convert", "traverse", "record", "retarget")
_HELP = ("--help", "-h", "help")
_USAGE = """usage: xnav COMMAND [flags]

  xnav train TASK --out DIR      train, evaluate and report; the same --out resumes
  xnav grid TASK --out DIR       train for each --vary KEY=A,B, across devices, and tabulate
  xnav evaluate TASK --out DIR   score a policy, by default the shipped one
  xnav navigate --out DIR        drive one episode in a scene, map or world, and animate it
  xnav export TASK --out DIR     write a policy as ONNX, with a manifest
  xnav plan --depth F --out DIR  plan from one real depth frame or a ROS bag, and draw why
  xnav serve                     drive real robots over HTTP, as the NavDP servers do
  xnav convert FILE --out DIR    turn a NavDP or X-NavDP checkpoint into a policy
  xnav traverse BAG --out DIR    learn from a recording what ground is passable
  xnav record BAG                write a simulated outdoor drive as a sample recording
  xnav retarget DIR --out DIR    fit BVH clips to the humanoid, and animate them

TASK is navigation, walk, velstand, parkour or skills; traversability can be evaluated too.
Add --help to a whole command for its flags."""


def main(arguments: Sequence[str] | None = None) -> int:
  gc.set_threshold(100_000)  # Importing and tracing make many objects and little garbage.
  try:
    _dispatch(list(sys.argv[1:] if arguments is None else arguments))
  except HelpRequestedError as text:
    _print_help(str(text))
  except (InputError, OSError) as error:
    print(f"xnav: {' '.join(str(error).split())}", file=sys.stderr)
    return 2
  except KeyboardInterrupt:
    print("xnav: interrupted; a training run goes on from its last checkpoint", file=sys.stderr)
    return 130
  return 0


def _print_help(text: str) -> None:
  try:
    print(text, flush=True)
  except BrokenPipeError:  # As under `head`. Python flushes once more as it exits.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(arguments: list[str]) -> None:
  command, *rest = arguments or ["--help"]
  if command not in (*_COMMANDS, *_HELP):
    raise InputError(f"unknown command {command!r}; choose from {', '.join(_COMMANDS)}")
  task, *rest = rest or [""] if command in _WITH_TASK else [command, *rest]
  if command in _HELP or task in _HELP:
    raise HelpRequestedError(_USAGE)
  if command in _WITH_TASK:
    check_task(task, command)
  from xnav.progress import progress

  with progress("loading"):
    module = importlib.import_module(f"xnav.cli.{_MODULES[task]}")
  getattr(module, command)(task, rest)
