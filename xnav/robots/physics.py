"""One pure physics interface over three engines. Batch it with `vmap`."""

import jax
import jax.numpy as jnp
from flax import struct

from xnav.robots import reduced
from xnav.robots.bodies import Robot
from xnav.robots.state import State
from xnav.world.scene import Obstacles

ENGINES = ("mjx", "mujoco", "reduced")


def rigid_engine() -> str:
  """The faster rigid-body engine on this machine."""
  return "mujoco" if jax.default_backend() == "cpu" else "mjx"


@struct.dataclass
class Model:
  engine: str = struct.field(pytree_node=False)
  robot: Robot = struct.field(pytree_node=False)
  obstacles: Obstacles  # The solid ones near the robot, as `Atlas.in_touch` gives them.


def spawn(engine: str, robot: Robot, pose: jax.Array) -> State:
  """The robot at rest in a `[3]` pose."""
  if engine == "reduced":
    return reduced.spawn(robot, pose)
  from xnav.robots import wheeled  # MuJoCo is slow to import, and `reduced` does without it.

  return wheeled.spawn(robot, pose)


def step(model: Model, state: State, command: jax.Array) -> State:
  """Holds a `[2]` command (m/s, rad/s) for `CONTROL_DT`."""
  if model.engine == "reduced":
    after = reduced.step(model.robot, model.obstacles, state, command)
  else:
    from xnav.robots import wheeled

    after = wheeled.step(model.engine, model.robot, model.obstacles, state, command)
  finite = jnp.isfinite(after.qpos).all() & jnp.isfinite(after.qvel).all()
  return after.replace(failed=state.failed | after.failed | ~finite)


def read(engine: str, state: State) -> tuple[jax.Array, jax.Array]:
  """The body's `[3]` pose and its `[2]` forward and turning speeds."""
  if engine == "reduced":
    return reduced.read(state)
  from xnav.robots import wheeled

  return wheeled.read(state)
