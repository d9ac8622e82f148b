"""The commands for real robots: parse, call, print."""

from collections.abc import Sequence
from pathlib import Path

import xnav
from xnav.cli.flags import Parser, take
from xnav.types import InputError


def serve(_: str, arguments: Sequence[str]) -> None:
  from xnav.serving.server import EMBODIMENTS, ServerConfig

  parser = Parser("xnav serve [flags]", writes=False)
  parser.add_config(ServerConfig())
  parser.add("embodiment", f"X-NavDP's names for --robot: {', '.join(EMBODIMENTS)}.")
  given = parser.parse(arguments)
  if (name := given.pop("embodiment", None)) is not None:
    if name not in EMBODIMENTS or "robot" in given:
      raise InputError(f"give --robot, or an --embodiment out of {', '.join(EMBODIMENTS)}")
    given["robot"] = EMBODIMENTS[name]
  xnav.serve(**given)


def plan(_: str, arguments: Sequence[str]) -> None:
  parser = Parser("xnav plan --depth FILE --out DIR [flags]")
  parser.add("depth", "A 16-bit or float image, a .npy file, or a ROS bag. Required.")
  parser.add("depth_unit", "Metres in one unit of a 16-bit image, such as 0.001.")
  parser.add("intrinsics", "fx,fy,cx,cy in pixels, or a JSON file; by default the robot's.")
  parser.add("rgb", "The colour image. It is drawn, and a `vit` policy reads it.")
  parser.add("goal", "x,y in metres ahead and to the left; by default 3,0.")
  parser.add("robot", "The robot that took the frame. Without one, the mount is fitted.")
  parser.add("policy", "A shipped policy's name or a folder; by default `navigation`.")
  parser.add("seed", "Seed of the policy's samples.")
  given = parser.parse(arguments)
  if "depth" not in given:
    raise InputError("--depth is required")
  for name, kind in (("depth_unit", float), ("seed", int)):
    try:
      given |= {key: kind(text) for key, text in take(given, name).items()}
    except ValueError as error:
      raise InputError(f"--{name} must be a number") from error
  given |= {k: given[k].split(",") for k in ("goal", "intrinsics") if "," in given.get(k, "")}
  result = xnav.plan(**given)
  print(
    "{0[0]:.2f} m/s, {0[1]:.2f} rad/s; the camera's mount is {1}".format(
      result["command"], result["mount"]
    )
  )
  print(f"Picture: {Path(given['out'], 'plan.png')}")


def convert(_: str, arguments: Sequence[str]) -> None:
  given = Parser("xnav convert FILE --out DIR", positional="file").parse(arguments)
  result = xnav.convert(**given)
  print(f"{result['kind']}, {result['weights']:,} weights. Use it as --policy {given['out']}")
