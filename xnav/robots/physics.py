"""One pure physics interface over three engines. Batch it with `vmap`."""

import dataclasses
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from xnav.robots import reduced, wheeled
from xnav.robots.bodies import Body, Robot
from xnav.robots.state import State
from xnav.world.scene import Obstacles

ENGINES = ("mjx", "mujoco", "reduced")


def choose_engine(name: str = "auto") -> str:
  """`auto` is the faster rigid-body engine on this machine."""
  if name != "auto":
    return name
  return "mujoco" if jax.default_backend() == "cpu" else "mjx"


def slots(on_cpu: int) -> int:
  """Robots to test at once. An accelerator steps thousands nearly as fast as one."""
  return on_cpu if jax.default_backend() == "cpu" else 32 * on_cpu


class Reading(NamedTuple):
  pose: jax.Array  # [3]
  velocity: jax.Array  # [2] forward and turning.
  lean: jax.Array  # [5] as `Camera.carried` takes it.
  touching: jax.Array  # Some part touched an obstacle during the last step.
  failed: jax.Array  # The simulation has diverged.


class Mover(Protocol):
  """Turns velocity commands into motion. Its state is any pytree."""

  def spawn(self, key: jax.Array, pose: jax.Array, /) -> Any:
    """The robot at rest in a `[3]` pose."""

  def step(self, body: Body, near: Obstacles, state: Any, command: jax.Array, /) -> Any:
    """Holds a `[2]` command (m/s, rad/s) for `CONTROL_DT`, among `Atlas.in_touch`'s obstacles."""

  def read(self, state: Any, /) -> Reading: ...


@dataclasses.dataclass(frozen=True)
class Planar:
  """The `reduced` engine, which moves any body."""

  def spawn(self, key: jax.Array, pose: jax.Array) -> State:
    return reduced.spawn(pose)

  def step(self, body: Body, near: Obstacles, state: State, command: jax.Array) -> State:
    return checked(state, reduced.step(body, near, state, command))

  def read(self, state: State) -> Reading:
    return Reading(state.qpos, state.qvel, jnp.zeros(5), state.touching, state.failed)


@dataclasses.dataclass(frozen=True)
class Wheels:
  robot: Robot
  engine: str
  open_floor: bool = False  # Leaves out collisions, which are most of what a gradient compiles.

  def spawn(self, key: jax.Array, pose: jax.Array) -> State:
    return wheeled.spawn(self.robot, pose)

  def step(self, body: Body, near: Obstacles, state: State, command: jax.Array) -> State:
    obstacles = None if self.open_floor else near
    return checked(state, wheeled.step(self.engine, self.robot, obstacles, state, command))

  def read(self, state: State) -> Reading:
    return Reading(*wheeled.read(state), jnp.zeros(5), state.touching, state.failed)


def checked(before: State, after: State) -> State:
  """Marks a state as failed once it has stopped being finite."""
  finite = jnp.isfinite(after.qpos).all() & jnp.isfinite(after.qvel).all()
  return after.replace(failed=before.failed | after.failed | ~finite)
