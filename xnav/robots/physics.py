"""One pure physics interface over three engines. Batch it with `vmap`."""

import jax
import jax.numpy as jnp
from flax import struct

from xnav.robots import reduced, wheeled
from xnav.robots.bodies import Robot
from xnav.robots.state import State
from xnav.world.scene import Obstacles

ENGINES = ("mjx", "mujoco", "reduced")


def choose_engine(name: str = "auto") -> str:
  """`auto` is the faster rigid-body engine on this machine."""
  if name != "auto":
    return name
  return "mujoco" if jax.default_backend() == "cpu" else "mjx"


class Model(struct.PyTreeNode):
  engine: str = struct.field(pytree_node=False)
  robot: Robot = struct.field(pytree_node=False)
  obstacles: Obstacles  # The solid ones near the robot, as `Atlas.in_touch` gives them.


def spawn(engine: str, robot: Robot, pose: jax.Array) -> State:
  """The robot at rest in a `[3]` pose."""
  if engine == "reduced":
    return reduced.spawn(robot, pose)
  return wheeled.spawn(robot, pose)


def step(model: Model, state: State, command: jax.Array) -> State:
  """Holds a `[2]` command (m/s, rad/s) for `CONTROL_DT`."""
  if model.engine == "reduced":
    after = reduced.step(model.robot, model.obstacles, state, command)
  else:
    after = wheeled.step(model.engine, model.robot, model.obstacles, state, command)
  finite = jnp.isfinite(after.qpos).all() & jnp.isfinite(after.qvel).all()
  return after.replace(failed=state.failed | after.failed | ~finite)


def read(engine: str, state: State) -> tuple[jax.Array, jax.Array]:
  """The body's `[3]` pose and its `[2]` forward and turning speeds."""
  if engine == "reduced":
    return reduced.read(state)
  return wheeled.read(state)
