"""Fits each robot's `reduced` model to its rigid body: python -m experiments.fit_reduced"""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import scipy.optimize
import scipy.signal
from absl import app, flags

from xnav import geometry
from xnav.navigation.legs import Legs, mover
from xnav.robots.bodies import CONTROL_DT, ROBOTS, Robot
from xnav.world.scene import make_obstacles

_ROBOTS = flags.DEFINE_list("robots", list(ROBOTS), "Built-in robots.")
_RUNS, _HOLDS, _HOLD_STEPS = 16, 12, 12


def drive(robot: Robot) -> tuple[np.ndarray, np.ndarray, object]:
  """Commands that jump about at random, the moves that follow, and the states."""
  rng, body, moving = np.random.default_rng(0), robot.body, mover(robot, "mujoco")
  commands = rng.uniform([-0.3, -1], 1, (_RUNS, _HOLDS, 2)) * [body.max_speed, body.max_turn]
  commands = np.repeat(commands * (rng.random(commands.shape) < 0.75), _HOLD_STEPS, axis=1)
  nothing = jax.device_put(make_obstacles([1e3, 1e3], 0, radius=0.1))

  def step(state: object, command: jax.Array) -> tuple[object, object]:
    after = moving.step(body, nothing, state, command)
    return after, (geometry.between(moving.read(state).pose, moving.read(after).pose), after)

  def run(key: jax.Array, commands: jax.Array) -> object:
    return jax.lax.scan(step, moving.spawn(key, jnp.zeros(3)), commands)[1]

  keys = jax.random.split(jax.random.key(0), _RUNS)
  return commands, *jax.device_get(jax.jit(jax.vmap(run))(keys, commands.astype(np.float32)))


def fit_lag(commands: np.ndarray, speeds: np.ndarray) -> tuple[float, float]:
  """The time constant that best explains each step's mean speed, and the error that is left."""

  def error(lag: float) -> float:
    kept = np.exp(-CONTROL_DT / lag)
    before = scipy.signal.lfilter([0, 1 - kept], [1, -kept], commands)
    return np.std(commands + (before - commands) * (1 - kept) * lag / CONTROL_DT - speeds)

  best = scipy.optimize.minimize_scalar(error, bounds=(0.02, 1))
  return best.x, best.fun


def envelope(robot: Robot, states: object) -> np.ndarray:
  """The least and greatest x, y and z that any limb reached, in the body's planar frame."""
  rig = Legs(robot.name, "mujoco").walk.rig
  data, ends = mujoco.MjData(rig.model), []
  geoms = [rig.model.geom(name).id for name in rig.shapes]
  radius, half = rig.model.geom_size[geoms, :1], rig.model.geom_size[geoms, 1:2]
  for data.qpos in states.walker.body.physics.qpos.reshape(-1, rig.model.nq):
    mujoco.mj_kinematics(rig.model, data)
    pose = np.append(data.qpos[:2], geometry.angles(data.xmat[1].reshape(3, 3))[2])
    for sign in (1, -1):
      end = data.geom_xpos[geoms] + sign * half * data.geom_xmat[geoms][:, 2::3]
      end[:, :2] = geometry.to_frame(pose, end[:, :2])
      ends += [end - radius, end + radius]
  return np.array([np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1))])


def main(_: list[str]) -> None:
  for robot in (ROBOTS[name] for name in _ROBOTS.value):
    commands, moves, states = drive(robot)
    speed, turn = (fit_lag(commands[..., i], moves[..., 2 * i] / CONTROL_DT) for i in range(2))
    print(f"{robot.name}: speed lag {speed[0]:.2f} s, leaving {speed[1]:.3f} m/s;", end=" ")
    print(f"turn lag {turn[0]:.2f} s, leaving {turn[1]:.3f} rad/s")
    if robot.legged:
      print(f"  limbs reach from and to {envelope(robot, states).round(2).tolist()} m")


if __name__ == "__main__":
  app.run(main)
