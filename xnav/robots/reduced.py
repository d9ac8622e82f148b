"""A planar body with the robot's true outline, for bulk training."""

import jax
import jax.numpy as jnp

from xnav.control import ilqr
from xnav.robots import footing
from xnav.robots.bodies import CONTROL_DT, Body
from xnav.robots.state import State
from xnav.world import prisms
from xnav.world.scene import Obstacles

_GRIP = 6.0  # m/s^2. The most that the speed can change.


def spawn(pose: jax.Array) -> State:
  rest, no = jnp.zeros(2, pose.dtype), jnp.array(False)
  return State(pose, rest, rest[:0], no, no)


def respond(
  body: Body, velocity: jax.Array, command: jax.Array, seconds: jax.Array | float
) -> tuple[jax.Array, jax.Array]:
  """The mean and the final (v, w) while a command is held, under a first-order lag."""
  error = velocity - command
  lags = jnp.array([jnp.maximum(body.speed_lag, abs(error[0]) / _GRIP), body.turn_lag])
  remaining = jnp.exp(-seconds / lags)
  mean = command + error * (1 - remaining) * lags / jnp.maximum(seconds, 1e-6)
  return mean, command + error * remaining


def step(body: Body, obstacles: Obstacles, state: State, command: jax.Array) -> State:
  """A move into an obstacle does not happen."""
  friction, drag = footing.under(obstacles, state.qpos[:2])
  fastest = jnp.minimum(_GRIP, 9.81 * friction) / jnp.maximum(drag, 1e-3)
  command = command.at[0].set(jnp.clip(command[0], -fastest, fastest))
  mean, velocity = respond(body, state.qvel, command, CONTROL_DT)
  moved = jnp.stack(ilqr.advance(state.qpos, mean, CONTROL_DT))
  blocked = prisms.gaps(body.outline.placed(moved), obstacles.shape).min() < 0
  return state.replace(
    qpos=jnp.where(blocked, state.qpos, moved),
    qvel=jnp.where(blocked, 0.0, velocity),
    touching=blocked,
  )
