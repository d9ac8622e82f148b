"""The rigid-body model of a differential-drive robot."""

import functools
import math

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from xnav.robots import footing, pool, rigid
from xnav.robots.bodies import CONTROL_DT, Body, Robot
from xnav.robots.state import State
from xnav.world.scene import Obstacles

TIMESTEP = 0.01  # s.
_SINKAGE = 2e-4  # m. How far the wheels rest in the floor.
_BUMPER = 0.055  # m. Radius of the capsules round the chassis.
_RING_SPACING = 0.2  # m, at most. No shelf is thin enough to pass between two rings of them.


def capsules(body: Body) -> np.ndarray:
  """Rows of two end points and a radius, from the floor: rings of four bumpers, then the mast."""
  chassis, mast = body.chassis, body.mast
  radius = min(_BUMPER, (chassis.top - chassis.bottom) / 2, chassis.width / 3, chassis.length / 3)
  x, y = chassis.length / 2 - radius, chassis.width / 2 - radius
  low, high = chassis.bottom + radius, chassis.top - radius
  rows = []
  for z in np.linspace(low, high, 1 + math.ceil((high - low) / _RING_SPACING - 1e-6)):
    corners = [(chassis.x + i * x, j * y, z) for i, j in ((1, 1), (-1, 1), (-1, -1), (1, -1))]
    rows += [(*corners[i - 1], *corners[i], radius) for i in range(4)]
  if mast.top - mast.rounding > mast.bottom:
    rows += [(mast.x, 0, mast.bottom, mast.x, 0, mast.top - mast.rounding, mast.rounding)]
  return np.array(rows)


def body_spec(robot: Robot) -> mujoco.MjSpec:
  """The robot on a floor. Its capsules are named `body0`, `body1` and so on."""
  spec = mujoco.MjSpec()
  spec.option.timestep = TIMESTEP
  spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
  spec.option.iterations, spec.option.ls_iterations = 8, 8
  spec.default.geom.contype = spec.default.geom.conaffinity = 0  # Only listed pairs collide.
  shapes, radius = mujoco.mjtGeom, robot.wheel_radius
  spec.worldbody.add_geom(name="floor", type=shapes.mjGEOM_PLANE, size=[0, 0, 1])
  base = spec.worldbody.add_body(name="base")
  base.add_freejoint()
  wheel_mass, chassis = 0.05 * robot.mass, robot.body.chassis
  base.add_geom(
    type=shapes.mjGEOM_BOX,
    pos=[0, 0, radius],
    size=[chassis.length / 2.5, chassis.width / 2.5, 0.04],
    mass=robot.mass - 2 * wheel_mass + robot.payload,
  )
  for index, row in enumerate(capsules(robot.body)):
    base.add_geom(
      name=f"body{index}", type=shapes.mjGEOM_CAPSULE, fromto=row[:6], size=[row[6], 0, 0], mass=0
    )
  for name, side in (("left", 1), ("right", -1)):
    wheel = base.add_body(pos=[0, side * robot.track / 2, radius])
    wheel.add_joint(name=name, axis=[0, 1, 0], armature=0.005)
    wheel.add_geom(name=name, size=[radius, 0, 0], mass=wheel_mass)
    spec.add_pair(geomname1="floor", geomname2=name, friction=[1, 1, 0, 0, 0])
    # Motors are sized to the robot: 7 m/s^2 at most, and a lag of about 0.06 s.
    torque = 3.6 * robot.mass * radius
    motor = spec.add_actuator(
      target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, forcerange=[-torque, torque]
    )
    motor.set_to_velocity(kv=17.6 * robot.mass * radius**2)
  # Frictionless casters under the corners, a hair off the floor so that the wheels bear the weight.
  for index, (x, y) in enumerate(capsules(robot.body)[:4, :2]):
    base.add_geom(name=f"caster{index}", pos=[x, y, 0.0205], size=[0.02, 0, 0], mass=0)
    spec.add_pair(geomname1="floor", geomname2=f"caster{index}", condim=1)
  return spec


@functools.cache
def pooled_model(robot: Robot) -> mujoco.MjModel:
  spec = body_spec(robot)
  pool.add_to(spec, [f"body{index}" for index in range(len(capsules(robot.body)))])
  return spec.compile()


@functools.cache
def bare_model(robot: Robot) -> mujoco.MjModel:
  return body_spec(robot).compile()


def spawn(robot: Robot, pose: jax.Array) -> State:
  x, y, yaw = pose
  qpos = jnp.array([x, y, -_SINKAGE, jnp.cos(yaw / 2), 0, 0, jnp.sin(yaw / 2), 0, 0], pose.dtype)
  return rigid.at_rest(bare_model(robot), qpos)


def read(state: State) -> tuple[jax.Array, jax.Array]:
  w, x, y, z = state.qpos[3:7]
  yaw = jnp.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
  forward = state.qvel[0] * jnp.cos(yaw) + state.qvel[1] * jnp.sin(yaw)
  return jnp.append(state.qpos[:2], yaw), jnp.stack([forward, state.qvel[5]])


def wheel_rates(robot: Robot, command: jax.Array) -> jax.Array:
  return (command[0] + jnp.array([-0.5, 0.5]) * robot.track * command[1]) / robot.wheel_radius


def step(
  engine: str, robot: Robot, obstacles: Obstacles | None, state: State, command: jax.Array
) -> State:
  ctrl = jnp.tile(wheel_rates(robot, command), (round(CONTROL_DT / TIMESTEP), 1))
  if obstacles is None:
    return rigid.simulate(engine, bare_model(robot), {}, state, ctrl)[0]
  model = pooled_model(robot)
  pose = read(state)[0]
  fields = pool.fields(model, capsules(robot.body), obstacles, pose)
  friction, drag = (x.astype(pose.dtype) for x in footing.under(obstacles, pose[:2]))
  tyres = np.flatnonzero(np.isin(model.pair_geom2, [model.geom(x).id for x in ("left", "right")]))
  fields["pair_friction"] = fields["pair_friction"].at[tyres, :2].set(friction)
  fields["dof_damping"] = rigid.changed(model, "dof_damping", slice(2), drag * robot.mass)
  after, sensors = rigid.simulate(engine, model, fields, state, ctrl)
  return after.replace(touching=(sensors > 0).any())
