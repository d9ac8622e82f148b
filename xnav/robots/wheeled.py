"""The rigid-body model of a wheeled robot, and the pool of obstacles that travels with it.

Each capsule of the body is paired with boxes of its own, which are moved onto its nearest
obstacles at every control step. The cost of a step so depends on neither the scene's size nor
its shapes, and both rigid engines simulate the very same model.
"""

import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from xnav.robots import rigid
from xnav.robots.bodies import CONTROL_DT, Robot
from xnav.robots.state import State
from xnav.world import prisms
from xnav.world.scene import Obstacles

TIMESTEP = 0.01  # s.
BOXES_PER_CAPSULE = 2  # Enough for a corner.
_SINKAGE = 2e-4  # m. How far the wheels rest in the floor.


def capsules(robot: Robot) -> np.ndarray:
  """Rows of two end points and a radius, from the floor: four bumpers, then the mast."""
  chassis, mast = robot.chassis, robot.mast
  x, y = chassis.length / 2 - chassis.rounding, chassis.width / 2 - chassis.rounding
  z = (chassis.bottom + chassis.top) / 2
  corners = [(x, y, z), (-x, y, z), (-x, -y, z), (x, -y, z)]
  bumpers = [(*corners[i - 1], *corners[i], chassis.rounding) for i in range(4)]
  pole = (mast.x, 0, mast.bottom, mast.x, 0, mast.top - mast.rounding, mast.rounding)
  return np.array([*bumpers, pole])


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
  wheel_mass, chassis = 0.05 * robot.mass, robot.chassis
  base.add_geom(
    type=shapes.mjGEOM_BOX,
    pos=[0, 0, radius],
    size=[chassis.length / 2.5, chassis.width / 2.5, 0.04],
    mass=robot.mass - 2 * wheel_mass,
  )
  for index, row in enumerate(capsules(robot)):
    base.add_geom(
      name=f"body{index}", type=shapes.mjGEOM_CAPSULE, fromto=row[:6], size=[row[6], 0, 0], mass=0
    )
  for name, side in (("left", 1), ("right", -1)):
    wheel = base.add_body(pos=[0, side * robot.track / 2, radius])
    wheel.add_joint(name=name, axis=[0, 1, 0], armature=0.005)
    wheel.add_geom(name=name, size=[radius, 0, 0], mass=wheel_mass)
    spec.add_pair(geomname1="floor", geomname2=name, friction=[1, 1, 0, 0, 0])
    motor = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, forcerange=[-2, 2])
    motor.set_to_velocity(kv=0.6)
  # Frictionless casters under the corners, a hair off the floor so that the wheels bear the weight.
  for index, (x, y) in enumerate(capsules(robot)[:4, :2]):
    base.add_geom(name=f"caster{index}", pos=[x, y, 0.0205], size=[0.02, 0, 0], mass=0)
    spec.add_pair(geomname1="floor", geomname2=f"caster{index}", condim=1)
  return spec


@functools.cache
def pooled_model(robot: Robot) -> mujoco.MjModel:
  """`body_spec` with the pool's boxes, each with a sensor that counts its contacts."""
  spec = body_spec(robot)
  pool = spec.worldbody.add_body(name="pool")
  for slot in range(len(capsules(robot)) * BOXES_PER_CAPSULE):
    # Off the origin and turned, or the compiler would fix the box to its body's frame.
    pool.add_geom(
      name=f"box{slot}", type=mujoco.mjtGeom.mjGEOM_BOX, size=[1, 1, 1], pos=[1, 1, -9 - slot],
      quat=[0.8, 0, 0, 0.6],
    )  # fmt: skip
    spec.add_pair(geomname1=f"body{slot // BOXES_PER_CAPSULE}", geomname2=f"box{slot}")
    spec.add_sensor(
      type=mujoco.mjtSensor.mjSENS_CONTACT,
      objtype=mujoco.mjtObj.mjOBJ_GEOM,
      objname=f"box{slot}",
      intprm=[1, 0, 1],  # Only the number found; no reduction; one slot.
    )
  return spec.compile()


def spawn(robot: Robot, pose: jax.Array) -> State:
  x, y, yaw = pose
  qpos = jnp.array([x, y, -_SINKAGE, jnp.cos(yaw / 2), 0, 0, jnp.sin(yaw / 2), 0, 0], pose.dtype)
  return rigid.at_rest(pooled_model(robot), qpos)


def read(state: State) -> tuple[jax.Array, jax.Array]:
  w, x, y, z = state.qpos[3:7]
  yaw = jnp.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
  forward = state.qvel[0] * jnp.cos(yaw) + state.qvel[1] * jnp.sin(yaw)
  return jnp.append(state.qpos[:2], yaw), jnp.stack([forward, state.qvel[5]])


def wheel_rates(robot: Robot, command: jax.Array) -> jax.Array:
  return (command[0] + jnp.array([-0.5, 0.5]) * robot.track * command[1]) / robot.wheel_radius


def step(
  engine: str, robot: Robot, obstacles: Obstacles, state: State, command: jax.Array
) -> State:
  model = pooled_model(robot)
  fields = _pool_fields(model, *_fill_pool(robot, obstacles, read(state)[0]))
  ctrl = jnp.tile(wheel_rates(robot, command), (round(CONTROL_DT / TIMESTEP), 1))
  after, sensors = rigid.simulate(engine, model, fields, state, ctrl)
  return after.replace(touching=(sensors > 0).any())


def _fill_pool(
  robot: Robot, obstacles: Obstacles, pose: jax.Array
) -> tuple[prisms.Prisms, jax.Array]:
  """Boxes, and their friction, that stand in for each capsule's nearest obstacles."""
  rows = capsules(robot)
  first, second, radius = rows[:, :3], rows[:, 3:6], rows[:, 6]
  yaw = np.arctan2(*(second - first)[:, 1::-1].T)
  half = np.linalg.norm((second - first)[:, :2], axis=1) / 2
  heights = first[:, 2] - radius, second[:, 2] + radius
  centres = (first + second)[:, :2].T / 2
  fields = np.array([*centres, np.cos(yaw), np.sin(yaw), half, 0 * half, radius, *heights])
  parts = prisms.Prisms(*jnp.asarray(fields, pose.dtype)).placed(pose)
  _, nearest = jax.lax.top_k(-prisms.gaps(parts, obstacles.shape), BOXES_PER_CAPSULE)
  chosen = obstacles.take(nearest.ravel())
  shape, part = chosen.shape, parts.take(np.repeat(np.arange(len(rows)), BOXES_PER_CAPSULE))
  # A cylinder becomes the square round it that faces the capsule, and so has the same distance.
  along = jnp.clip(part.local(shape.x, shape.y)[0], -part.half_x, part.half_x)
  dx, dy = part.x + along * part.cos - shape.x, part.y + along * part.sin - shape.y
  span, is_round = jnp.sqrt(dx**2 + dy**2 + 1e-12), shape.radius > 0
  boxes = shape._replace(
    cos=jnp.where(is_round, dx / span, shape.cos),
    sin=jnp.where(is_round, dy / span, shape.sin),
    half_x=shape.half_x + shape.radius,
    half_y=shape.half_y + shape.radius,
  )
  return boxes, chosen.friction


def _pool_fields(
  model: mujoco.MjModel, boxes: prisms.Prisms, friction: jax.Array
) -> dict[str, jax.Array]:
  """The fields of the MuJoCo model that put the pool's boxes in place."""
  geoms = np.flatnonzero(model.geom_bodyid == model.body("pool").id)
  pairs = [np.flatnonzero((model.pair_geom1 == g) | (model.pair_geom2 == g))[0] for g in geoms]
  yaw = jnp.arctan2(boxes.sin, boxes.cos)
  size = jnp.stack([boxes.half_x, boxes.half_y, (boxes.top - boxes.bottom) / 2], axis=1)
  changed = functools.partial(rigid.changed, model)
  position = jnp.stack([boxes.x, boxes.y, (boxes.top + boxes.bottom) / 2], axis=1)
  quaternion = jnp.stack([jnp.cos(yaw / 2), 0 * yaw, 0 * yaw, jnp.sin(yaw / 2)], axis=1)
  return {
    "geom_pos": changed("geom_pos", geoms, position),
    "geom_quat": changed("geom_quat", geoms, quaternion),
    "geom_size": changed("geom_size", geoms, size),
    # Stale bounding spheres would let the robot drive through walls.
    "geom_rbound": changed("geom_rbound", geoms, jnp.linalg.norm(size, axis=1)),
    "pair_friction": changed("pair_friction", (np.array(pairs), slice(2)), friction[:, None]),
  }
