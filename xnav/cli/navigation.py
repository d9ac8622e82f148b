"""The navigation commands: parse, call, print."""

from collections.abc import Sequence
from pathlib import Path

import xnav
from xnav.cli import training
from xnav.cli.flags import Parser, take
from xnav.navigation.config import PRESETS
from xnav.runs.navigation.evaluate import Options
from xnav.types import Metrics

_SCENE = "clutter, home, commercial, traps, thicket, or a ROS map, world, MJCF or mesh file."
_POLICY = "A shipped policy's name, a policy folder or a run's folder; by default `navigation`."


def train(task: str, arguments: Sequence[str]) -> None:
  def show(metrics: Metrics) -> None:
    print(f"before post-training: {_scores(metrics, 'pretrained_')}")
    print(f"after post-training:  {_scores(metrics)}")

  training.train(task, arguments, PRESETS, show, _SCENE)


def grid(task: str, arguments: Sequence[str]) -> None:
  training.grid(task, arguments, PRESETS, _SCENE)


def evaluate(task: str, arguments: Sequence[str]) -> None:
  parser = Parser("xnav evaluate navigation --out DIR [flags]")
  parser.add("policy", _POLICY)
  parser.add("scene", f"Where to drive; repeatable. {_SCENE}", repeatable=True)
  parser.add("episodes", "How many for each --scene (by default 60), or a NavDP .npy file.")
  parser.add_config(Options())
  given = parser.parse(arguments)
  own = take(given, "out", "policy", "episodes")
  if own.get("episodes", "").removeprefix("-").isdecimal():
    own["episodes"] = int(own["episodes"])
  metrics = xnav.evaluate(task, scenes=given.pop("scene", ()), settings=given, **own)
  print(_scores(metrics))
  print(f"Report: {Path(own['out'], 'report.html')}")


def navigate(_: str, arguments: Sequence[str]) -> None:
  parser = Parser("xnav navigate --out DIR [--scene S] [--start=X,Y,YAW] [--goal=X,Y] [flags]")
  parser.add("scene", f"Where to drive; by default home. {_SCENE}")
  parser.add(
    "start", "x,y,yaw in the scene's own frame, in metres and radians; sampled if omitted."
  )
  parser.add("goal", "x,y; sampled if omitted.")
  parser.add("policy", _POLICY)
  parser.add_config(Options())
  given = parser.parse(arguments)
  ends = {name: text.split(",") for name, text in take(given, "start", "goal").items()}
  own = take(given, "out", "scene", "policy")
  drive = xnav.navigate(settings=given, **own, **ends)
  print(
    "--start={start_x:.2f},{start_y:.2f},{start_yaw:.2f} --goal={goal_x:.2f},{goal_y:.2f}".format(
      **drive
    )
  )
  ending = "Arrived" if drive["success"] else "Had not arrived"
  print(f"{ending} after {drive['seconds']:.1f} s; contacts: {drive['contacts']}")
  print(f"Animation: {Path(own['out'], 'animation.gif')}")


def export(task: str, arguments: Sequence[str]) -> None:
  parser = Parser("xnav export navigation --out DIR [flags]")
  parser.add("policy", _POLICY)
  parser.add("robot", "The robot whose body and camera are built in; by default dingo.")
  given = parser.parse(arguments)
  xnav.export(task, **given)
  print(f"Wrote policy.onnx, blank_memory.npz and manifest.json in {given['out']}")


def _scores(metrics: Metrics, prefix: str = "") -> str:
  success, untouched, spl = (
    metrics[prefix + k] for k in ("success", "contact_free_success", "spl")
  )
  return (
    f"success {success:.1%}, contact-free {untouched:.1%}, SPL {spl:.2f} "
    f"({metrics['episodes']} episodes on {metrics['physics']})"
  )
