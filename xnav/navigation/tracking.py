"""One path followed by the MPC on a simulated robot, as a function that `jax.grad` can pass."""

import dataclasses
from collections.abc import Mapping

import jax
import jax.numpy as jnp

from xnav import settings
from xnav.formats.bodies import open_robot
from xnav.navigation import paths
from xnav.navigation.differentiable import unguarded
from xnav.navigation.legs import mover
from xnav.navigation.pilot import DrivingConfig, TrackerWeights
from xnav.navigation.task import Faults, Task
from xnav.robots.physics import Wheels
from xnav.types import InputError
from xnav.world.atlas import build_atlas
from xnav.world.scene import Scene, make_obstacles


@dataclasses.dataclass(frozen=True)
class _Trial:
  physics: str = settings.setting("mjx", "The engine.", choices=("mjx", "reduced"))
  seconds: float = settings.setting(4.0, "How long to drive.", low=0.1, high=60)
  payload: float = settings.setting(0.0, "Kilograms that the robot carries.")
  latency: float = settings.setting(0.0, "Seconds before a command takes effect.", high=1)
  max_speed: float = settings.setting(0.0, "Its speed limit; 0 keeps the robot's own.")


def track(
  path: jax.Array,
  weights: Mapping[str, jax.Array | float] | None = None,
  robot: str = "dingo",
  **options: float | str,
) -> jax.Array:
  """Drives from rest at the origin, on an open floor. Returns x, y and yaw at each 0.1 s.

  Args:
    path: `[24, 2]` waypoints, in metres ahead and to the left.
    weights: any of the MPC's `position`, `heading`, `speed` and `turn`.
    robot: a wheeled robot's name or file.
    **options: `physics` (`mjx` or `reduced`), `seconds`, `payload`, `latency` and `max_speed`.
  """
  trial, given = settings.override(_Trial(), options), dict(weights or {})
  settings.override(TrackerWeights(), dict.fromkeys(given, 1.0))  # Checks the names.
  if jnp.shape(path) != (paths.WAYPOINTS, 2):
    raise InputError(f"a path is {paths.WAYPOINTS} waypoints of x and y, not {jnp.shape(path)}")
  with jax.ensure_compile_time_eval():
    opened = open_robot(robot)
    body = opened.body.replace(max_speed=trial.max_speed or opened.body.max_speed)
    moving = mover(dataclasses.replace(opened, body=body, payload=trial.payload), trial.physics)
    if isinstance(moving, Wheels):
      moving = dataclasses.replace(moving, open_floor=True)
    atlas = build_atlas([Scene("open floor", make_obstacles(50.0, 50.0, radius=0.1), (1, 1))], 1)
  driving, path = DrivingConfig(tracker=TrackerWeights(**given)), jnp.asarray(path)  # type: ignore[arg-type]
  task = unguarded(Task(driving, moving, Faults(latency=trial.latency)), trial.seconds)
  episode = task.begin(jax.random.key(0), body, jnp.int32(0), jnp.zeros(3), path[-1])
  return task.drive(atlas, episode, path)[1].poses
