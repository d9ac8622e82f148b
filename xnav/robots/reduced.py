"""A planar body with the robot's true outline, for bulk training."""

import math

import jax
import jax.numpy as jnp

from xnav.control import ilqr
from xnav.robots.bodies import CONTROL_DT, Robot
from xnav.robots.state import State
from xnav.world import prisms
from xnav.world.scene import Obstacles


def spawn(robot: Robot, pose: jax.Array) -> State:
  del robot
  rest, no = jnp.zeros(2, pose.dtype), jnp.array(False)
  return State(pose, rest, rest[:0], no, no)


def step(robot: Robot, obstacles: Obstacles, state: State, command: jax.Array) -> State:
  """Follows the command with a first-order lag. A move into an obstacle does not happen."""
  lags = robot.speed_lag, robot.turn_lag
  remaining = jnp.array([math.exp(-CONTROL_DT / lag) for lag in lags])
  error = state.qvel - command
  mean = command + error * (1 - remaining) * jnp.array(lags) / CONTROL_DT
  moved = jnp.stack(ilqr.advance(state.qpos, mean, CONTROL_DT))
  before, after = jax.vmap(lambda at: prisms.gaps(robot.outline.placed(at), obstacles.shape).min())(
    jnp.stack([state.qpos, moved])
  )
  blocked = (after < 0) & (after < before)
  return state.replace(
    qpos=jnp.where(blocked, state.qpos, moved),
    qvel=jnp.where(blocked, 0.0, command + error * remaining),
    touching=after < 0,
  )


def read(state: State) -> tuple[jax.Array, jax.Array]:
  return state.qpos, state.qvel
