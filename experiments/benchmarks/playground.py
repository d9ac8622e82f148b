"""The baseline for walking: MuJoCo Playground's Go1 joystick recipe, on our Go2 with stock MJX.

Physics settings, servos, observations, commands, rewards and randomisation have Playground's
published values (Zakka et al. 2025). On a CPU its batch is a sixteenth as large.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct

from xnav.legged.rig import CONTROL_DT, Rig
from xnav.rl.ppo import Outcome, PpoConfig
from xnav.robots.legged.go2 import GO2
from xnav.robots.mjx_engine import mjx

ON_CPU = jax.default_backend() == "cpu"
PPO = PpoConfig(
  steps=10**6, robots=512 if ON_CPU else 8192, minibatches=8 if ON_CPU else 32,
  horizon=20, epochs=4, width=512, depth=3,
  trace_decay=0.95, clip=0.3, entropy=0.01, noise=0.69, rate=3e-4, target_kl=0.0, mirror=False,
)  # fmt: skip
_RIG = Rig(dataclasses.replace(GO2, damping=(0.5,) * 12), rough=False, whole_body=False)
_HOME = np.array(GO2.home, np.float32)
_NOISE = np.repeat([0.1, 0.2, 0.05, 0.03, 1.5, 0, 0], [3, 3, 3, 12, 12, 12, 3])


@functools.cache
def _stock() -> tuple[Any, Any]:
  model = _RIG.model
  model.opt.timestep, model.opt.iterations, model.opt.ls_iterations = 0.004, 1, 5
  model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
  model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP
  model.pair_solref[:] = 0.02, 1
  with jax.ensure_compile_time_eval():
    return mjx.put_model(model, impl="jax"), mjx.make_data(model, impl="jax")


class Joystick(struct.PyTreeNode):
  data: Any
  friction: jax.Array
  masses: jax.Array
  twist: jax.Array
  action: jax.Array
  foot_velocity: jax.Array
  air_time: jax.Array
  peak: jax.Array
  seconds: jax.Array

  @property
  def velocity(self) -> jax.Array:
    return self.data.qvel[:3] @ self.data.xmat[1]

  @property
  def contact(self) -> jax.Array:
    return self.data.site_xpos[:, 2] < 0.022


@dataclasses.dataclass(frozen=True)
class Baseline:
  action_size = 12
  mirrors = None

  def reset(self, key: jax.Array, previous: Joystick | None = None) -> Joystick:
    model, data = _stock()
    keys, zeros = jax.random.split(key, 4), jnp.zeros(4)
    masses = model.body_mass * jax.random.uniform(keys[0], (model.nbody,), minval=0.9, maxval=1.1)
    upright = data.xmat.at[1].set(jnp.eye(3))
    return Joystick(
      data.replace(
        qpos=jnp.asarray(_RIG.home_qpos), xmat=upright, site_xpos=jnp.asarray(_RIG.home_feet)
      ),
      friction=jax.random.uniform(keys[1], minval=0.4, maxval=1.0),
      masses=masses.at[1].add(jax.random.uniform(keys[2], minval=-1, maxval=1)),
      twist=jax.random.uniform(keys[3], (3,), minval=-1, maxval=1) * jnp.array([1.5, 0.8, 1.2]),
      action=jnp.zeros(12),
      foot_velocity=jnp.zeros((4, 3)),
      air_time=zeros,
      peak=zeros,
      seconds=jnp.float32(0),
    )

  def observe(self, key: jax.Array, robot: Joystick) -> dict[str, jax.Array]:
    data = robot.data
    own = [robot.velocity, data.qvel[3:6], -data.xmat[1, 2], data.qpos[7:] - _HOME, data.qvel[6:]]
    clean = jnp.concatenate([*own, robot.action, robot.twist])
    noisy = clean + _NOISE * jax.random.uniform(key, clean.shape, minval=-1, maxval=1)
    extra = [data.actuator_force, robot.contact, robot.foot_velocity.ravel(), robot.air_time]
    return {"actor": noisy, "critic": jnp.concatenate([noisy, *own, *extra])}

  def advance(self, robot: Joystick, action: jax.Array) -> Joystick:
    model = _stock()[0]
    friction = model.pair_friction.at[:, :2].set(robot.friction)
    model = model.replace(body_mass=robot.masses, pair_friction=friction)
    data = robot.data.replace(ctrl=_HOME + 0.5 * jnp.tanh(action))
    data = jax.lax.scan(lambda d, _: (mjx.step(model, d), None), data, length=5)[0]
    foot_velocity = (data.site_xpos - robot.data.site_xpos) / CONTROL_DT
    return robot.replace(data=data, action=jnp.tanh(action), foot_velocity=foot_velocity)

  def step(self, key: jax.Array, before: Joystick, action: jax.Array) -> tuple[Joystick, Outcome]:
    robot = self.advance(before, action)
    data, twist, contact = robot.data, robot.twist, robot.contact
    angle, torque, height = data.qpos[7:] - _HOME, data.actuator_force, data.site_xpos[:, 2]
    moving, fallen = jnp.linalg.norm(twist) > 0.01, ~(data.xmat[1, 2, 2] > 0)
    landing, peak = contact & (robot.air_time > 0), jnp.maximum(robot.peak, height)
    foot_speed = jnp.linalg.norm(robot.foot_velocity[:, :2], axis=1)
    low, high = _RIG.model.jnt_range[1:].T
    error = jnp.linalg.norm(robot.velocity[:2] - twist[:2])
    terms = [
      jnp.exp(-(error**2) / 0.25),
      0.5 * jnp.exp(-((data.qvel[5] - twist[2]) ** 2) / 0.25),
      -0.5 * data.qvel[2] ** 2 - 0.05 * jnp.sum(data.qvel[3:5] ** 2),
      -5 * jnp.sum(data.xmat[1, :2, 2] ** 2),
      0.5 * jnp.exp(-jnp.sum(np.tile([1, 1, 0.1], 4) * angle**2)),
      -jnp.sum(
        jnp.maximum(0.95 * low - data.qpos[7:], 0) + jnp.maximum(data.qpos[7:] - 0.95 * high, 0)
      ),
      -abs(angle).sum() * ~moving,
      -2e-4 * (jnp.linalg.norm(torque) + abs(torque).sum())
      - 1e-3 * abs(torque * data.qvel[6:]).sum(),
      -0.01 * jnp.sum((robot.action - before.action) ** 2),
      0.1 * moving * jnp.sum((robot.air_time + CONTROL_DT - 0.1) * landing),
      -0.1 * moving * jnp.sum(contact * foot_speed**2),
      -2 * jnp.sum(abs(height - 0.1) * jnp.sqrt(foot_speed)),
      -0.2 * moving * jnp.sum((peak / 0.1 - 1) ** 2 * landing),
      -1.0 * fallen,
    ]
    change, keep, non_zero, value = jax.random.uniform(key, (4, 3))
    drawn = (2 * value - 1) * np.array([1.5, 0.8, 1.2]) * (non_zero < np.array([0.9, 0.25, 0.5]))
    robot = robot.replace(
      twist=jnp.where((change[0] < CONTROL_DT / 5) & (keep > 0.5), drawn, twist),
      air_time=(robot.air_time + CONTROL_DT) * ~contact,
      peak=peak * ~contact,
      seconds=robot.seconds + CONTROL_DT,
    )
    reward = jnp.nan_to_num(CONTROL_DT * jnp.maximum(sum(terms), 0))
    return robot, Outcome(reward, fallen, robot.seconds >= 20, {"velocity_error": error})
