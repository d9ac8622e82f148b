"""The commands as Python functions. Each writes the command's files and returns its metrics.

Imports wait until a call, so that `import xnav` and `xnav --help` are instant.
"""

import functools
import importlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from xnav.settings import override
from xnav.types import InputError, Metrics

_PACKAGES = {  # Of each task, in `xnav.runs`.
  **{task: task for task in ("navigation", "parkour", "skills")},
  **dict.fromkeys(("walk", "velstand"), "locomotion"),
}
Place = str | os.PathLike[str]


def _command[F: Callable[..., Any]](title: str) -> Callable[[F], F]:
  """Keeps compiled programs, and shows `title` wherever nothing more exact is shown."""

  def wrap(function: Any) -> Any:
    @functools.wraps(function)
    def run(*arguments: Any, **named: Any) -> Any:
      from xnav.progress import progress

      with progress(title):
        keep_compiled()
        return function(*arguments, **named)

    return run

  return wrap


@_command("training")
def train(
  task: str,
  out: Place,
  *,
  preset: str = "default",
  scenes: Place | Sequence[Place] = (),
  policy: Place | None = None,
  minutes: float = 0.0,
  checkpoint_seconds: float = 60.0,
  devices: int = 1,
  settings: Mapping[str, Any] | None = None,
) -> Metrics:
  """Trains, evaluates and reports. The same `out` resumes.

  Args:
    task: `navigation`, `walk`, `velstand`, `parkour` or `skills`.
    out: the run's folder.
    preset: `quick`, `default` or `paper`; for navigation also `published` and `vit`.
    scenes: generators' names or map files; by default every generator.
    policy: a shipped policy's name or a folder to start from.
    minutes: pause and report after this long; 0 runs to the end.
    checkpoint_seconds: time between checkpoints.
    devices: how many of each host share the robots and the batches; 0 is all.
    settings: config fields by their flags' names, such as `{"seed": 1, "gqrm.top_k": 5}`.
  """
  given = task, out, preset, scenes, policy, minutes, checkpoint_seconds, devices, settings
  make, request, schedule, chosen = _training(*given)
  from xnav.runs import recipe

  memo = recipe.Memo()
  return recipe.train(make(request, memo), memo, schedule, chosen)


@_command("training")
def grid(
  task: str,
  out: Place,
  vary: Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Iterable[Any]]],
  *,
  preset: str = "default",
  scenes: Place | Sequence[Place] = (),
  policy: Place | None = None,
  minutes: float = 0.0,
  checkpoint_seconds: float = 60.0,
  devices: int = 0,
  settings: Mapping[str, Any] | None = None,
) -> list[Metrics]:
  """Trains a run for each combination of values, one to a device, and returns `grid.csv`'s rows.

  `vary` holds lists of values by their settings' names, such as `{"seed": [0, 1, 2]}`. A list of
  such mappings gives the cells of each. The rest is as for `train`.
  """
  given = task, out, preset, scenes, policy, minutes, checkpoint_seconds, devices, settings
  make, request, schedule, chosen = _training(*given)
  from xnav.runs.grid.train import train as run

  return run(make, request, vary, schedule, chosen)


def _training(
  task: str,
  out: Place,
  preset: str,
  scenes: Place | Sequence[Place],
  policy: Place | None,
  minutes: float,
  checkpoint_seconds: float,
  devices: int,
  settings: Mapping[str, Any] | None,
) -> tuple[Any, ...]:
  """The task's kind of recipe, the request, the schedule and the devices."""
  _check(task, scenes)
  from xnav.runs.devices import choose

  chosen = choose(devices)  # Before anything else starts JAX.
  from xnav.runs.loop import Schedule
  from xnav.runs.recipe import Request

  schedule = override(Schedule(), {"minutes": minutes, "checkpoint_seconds": checkpoint_seconds})
  request = Request(task, _path(out), preset, settings or {}, _name(policy), _names(scenes))
  return _module(task, "train").Recipe, request, schedule, chosen


@_command("evaluating")
def evaluate(
  task: str,
  out: Place,
  *,
  policy: Place | None = None,
  scenes: Place | Sequence[Place] = (),
  episodes: int | Place | None = None,
  settings: Mapping[str, Any] | None = None,
) -> Metrics:
  """Scores a policy; by default the shipped one, in unseen generated scenes.

  Args:
    task: as for `train`, or `traversability`.
    out: the folder for the results.
    policy: a shipped policy's name, a policy folder or a run's folder.
    scenes: generators' names or map files; by default every generator.
    episodes: how many to sample for each of `scenes`, or a NavDP `.npy` file to use in each.
    settings: other flags by name, such as `{"seed": 1, "physics": "mjx"}`.
  """
  _check(task, scenes, "evaluate")
  counted = {**(settings or {}), **({} if episodes is None else {"episodes": episodes})}
  if task == "traversability":
    from xnav.runs.traversability.evaluate import evaluate as evaluate_scout

    return evaluate_scout(_path(out), _name(policy) or "navigation", counted)
  if task != "navigation":
    return _module(task, "evaluate").evaluate(task, _path(out), _name(policy), counted)
  from xnav.runs.navigation.evaluate import EPISODES
  from xnav.runs.navigation.evaluate import evaluate as run

  wanted = EPISODES if episodes is None else episodes
  wanted = Path(wanted) if isinstance(wanted, str | os.PathLike) else int(wanted)
  return run(_path(out), _name(policy) or task, _names(scenes), wanted, settings or {})


@_command("navigating")
def navigate(
  out: Place,
  *,
  scene: Place = "home",
  start: Sequence[float] | None = None,
  goal: Sequence[float] | None = None,
  policy: Place | None = None,
  settings: Mapping[str, Any] | None = None,
) -> Metrics:
  """Drives one episode and animates it.

  Args:
    out: the folder for the results.
    scene: a generator's name or a map file.
    start: x, y and yaw in the scene's own frame; sampled if omitted.
    goal: x and y; sampled if omitted.
    policy: as for `evaluate`.
    settings: as for `evaluate`.
  """
  from xnav.runs.navigation.evaluate import navigate as run

  return run(
    _path(out),
    os.fspath(policy or "navigation"),
    os.fspath(scene),
    start,
    goal,
    settings or {},
  )


@_command("exporting")
def export(
  task: str, out: Place, *, policy: Place | None = None, robot: Place | None = None
) -> Metrics:
  """Writes `policy.onnx` and what is needed to run it, and returns the manifest."""
  check_task(task)
  if task == "navigation":
    from xnav.runs.navigation.export import export as export_navigation

    return export_navigation(_path(out), _name(policy) or task, _name(robot) or "dingo")
  chosen = {} if robot is None else {"robot": _name(robot)}
  return _module(task, "export").export(task, _path(out), _name(policy), chosen)


@_command("planning")
def plan(
  out: Place,
  depth: Place,
  *,
  goal: Sequence[float] = (3.0, 0.0),
  depth_unit: float | None = None,
  intrinsics: Sequence[float] | Place | None = None,
  rgb: Place | None = None,
  robot: Place | None = None,
  policy: Place = "navigation",
  seed: int = 0,
) -> Metrics:
  """Plans from one real frame. Writes `plan.png` and `plan.json`, and returns the latter.

  Args:
    out: the folder for them.
    depth: a 16-bit or float image, a `.npy` file, or a ROS bag.
    goal: x and y in the robot's frame.
    depth_unit: metres in one unit of a 16-bit image.
    intrinsics: fx, fy, cx and cy, or a JSON file; by default the bag's or the robot's.
    rgb: the colour image.
    robot: the one that took the frame. Without it, the camera's mount is fitted to the floor.
    policy: as for `evaluate`.
    seed: of the policy's samples.
  """
  from xnav.runs.navigation.plan import plan as run

  lens = _path(intrinsics) if isinstance(intrinsics, str | os.PathLike) else intrinsics
  images = _path(depth), None if rgb is None else _path(rgb)
  return run(_path(out), *images, goal, depth_unit, lens, _name(robot), os.fspath(policy), seed)


def serve(**settings: Any) -> None:
  """Serves until `/shutdown`. It takes `policy`, `robot`, `host`, `port` and `seed`."""
  keep_compiled()
  from xnav.serving import server

  named = {k: os.fspath(x) if isinstance(x, os.PathLike) else x for k, x in settings.items()}
  server.serve(override(server.ServerConfig(), named))


@_command("converting")
def convert(file: Place, out: Place) -> Metrics:
  """Turns a NavDP or X-NavDP checkpoint into a policy folder."""
  from xnav.runs.navigation.convert import convert as run

  return run(_path(file), _path(out))


@_command("reading")
def traverse(
  file: Place, out: Place, *, model: Place | None = None, settings: Mapping[str, Any] | None = None
) -> Metrics:
  """Learns from a recording what is passable, or scores a photograph with a `model`.

  Args:
    file: a ROS 1 bag, a ROS 2 bag's folder, an MCAP or SQLite file, or a PNG or JPEG image.
    out: the folder for the overlay, the map and the model.
    model: an earlier call's `out`, or its `model` folder.
    settings: other flags by name, such as `{"robot": "jackal", "command_topic": "/cmd_vel"}`.
  """
  from xnav.runs.traversability.traverse import traverse as run

  return run(_path(file), _path(out), None if model is None else _path(model), settings or {})


@_command("recording")
def record(file: Place, **settings: Any) -> None:
  """Writes a simulated outdoor drive as a sample bag. It takes `seconds`, `seed` and `compressed`.

  A name that ends in `.bag` is ROS 1, one in `.mcap` is MCAP, and any other a ROS 2 folder.
  """
  from xnav.runs.traversability.record import Recording
  from xnav.runs.traversability.record import record as run

  run(_path(file), override(Recording(), settings))


@_command("retargeting")
def retarget(
  motions: Place, out: Place, *, settings: Mapping[str, Any] | None = None
) -> list[Metrics]:
  """Fits a folder of BVH clips to the humanoid, animates them, and returns a row for each."""
  from xnav.runs.skills.retarget import retarget as run

  return run(_path(motions), _path(out), settings or {})


def check_task(task: str, command: str = "") -> None:
  tasks = (*_PACKAGES, "traversability") if command == "evaluate" else _PACKAGES
  if task not in tasks:
    raise InputError(f"the task must be one of {', '.join(tasks)}, not {task!r}")


def _check(task: str, scenes: object = (), command: str = "") -> None:
  check_task(task, command)
  if scenes and task != "navigation":
    raise InputError(f"{task} takes no scenes")


def keep_compiled() -> None:
  """Has JAX keep compiled programs, unless the user has told it where."""
  import jax
  import platformdirs

  if jax.config.jax_compilation_cache_dir is None:
    jax.config.update(
      "jax_compilation_cache_dir", str(platformdirs.user_cache_path("xnav") / "jax")
    )
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)  # Small ones add up.


def _module(task: str, command: str) -> Any:
  return importlib.import_module(f"xnav.runs.{_PACKAGES[task]}.{command}")


def _path(place: Place) -> Path:
  return Path(place).expanduser()


def _name(place: Place | None) -> str | None:
  return None if place is None else os.fspath(place)


def _names(scenes: Place | Sequence[Place]) -> list[str]:
  return [
    os.fspath(scene) for scene in ([scenes] if isinstance(scenes, str | os.PathLike) else scenes)
  ]
