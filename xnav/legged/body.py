"""One legged body in motion: its randomised make-up, its servos, and one control step."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from xnav.legged import ground
from xnav.legged.rig import CONTROL_DT, SUBSTEPS, Rig
from xnav.robots import pool, rigid
from xnav.robots.legged import bam
from xnav.robots.state import State

Fields = dict[str, jax.Array]  # Some of the model's, by name.


class MakeUp(struct.PyTreeNode):
  """What differs from one robot to the next. Scales are 1 on the nominal robot."""

  friction: jax.Array
  trunk_mass: jax.Array  # Scale.
  trunk_shift: jax.Array  # [3] of the centre of mass, in trunk heights.
  strength: jax.Array  # Scale of the servos' gain or the battery's voltage.
  gear_friction: jax.Array  # Scale; BAM servos only, like the next.
  sag: jax.Array  # V/(N m).
  delay: jax.Array  # Physics steps.
  relief: jax.Array  # m between the lowest and the highest block.
  layout: jax.Array  # [2]

  @property
  def gains(self) -> tuple[jax.Array, jax.Array]:
    """Scales of a PD servo's stiffness and damping, for all joints or for each."""
    return self.strength, self.strength

  @classmethod
  def draw(
    cls, rig: Rig, key: jax.Array, spread: jax.Array | float, relief: jax.Array | float
  ) -> "MakeUp":
    """`spread` runs from 0, the nominal robot, to 1. The delay is always drawn."""
    scale_key, delay_key, layout_key = jax.random.split(key, 3)
    u = spread * jax.random.uniform(scale_key, (8,), minval=-1, maxval=1)
    return cls(
      friction=0.9 + 0.4 * u[0],
      trunk_mass=1 + 0.15 * u[1],
      trunk_shift=0.04 * u[2:5],
      strength=1 + 0.12 * u[5],
      gear_friction=1 + 0.1 * u[6],
      sag=0.1 + 0.1 * u[7],
      delay=jax.random.randint(delay_key, (), rig.robot.delay[0], rig.robot.delay[1] + 1),
      relief=jnp.float32(relief * rig.rough),
      layout=jax.random.randint(layout_key, (2,), 0, 64),
    )


class Body(struct.PyTreeNode):
  physics: State
  make_up: MakeUp
  targets: jax.Array  # [history, J] rad, the newest first.
  feet: jax.Array  # [F, 3] in the world.
  foot_velocity: jax.Array  # [F, 3]
  torque: jax.Array  # [J] from the motors.
  load: jax.Array  # [J] on BAM servos from outside.

  @property
  def rotation(self) -> jax.Array:
    """From the trunk's frame to the world's."""
    w, x, y, z = self.physics.qpos[3:7]
    return 2 * jnp.array(
      [
        [0.5 - y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y],
      ]
    )

  @property
  def velocity(self) -> jax.Array:
    """In the trunk's frame, like `gyro` and `gravity`."""
    return jnp.sum(self.rotation * self.physics.qvel[:3, None], axis=0)

  @property
  def gyro(self) -> jax.Array:
    return self.physics.qvel[3:6]

  @property
  def twist(self) -> jax.Array:
    """Forward and sideways speed, and turn rate."""
    return jnp.append(self.velocity[:2], self.gyro[2])

  @property
  def gravity(self) -> jax.Array:
    return -self.rotation[2]


def spawn(rig: Rig, make_up: MakeUp, offsets: jax.Array) -> Body:
  """At rest over the origin, facing along x, with the joints `[J]` radians from home."""
  home, feet = jnp.array(rig.robot.home), jnp.asarray(rig.home_feet)
  corners = feet[:, None, :2] + 0.2 * rig.height * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
  lift = ground_height(rig, make_up, corners).max() + 0.02 * rig.height
  qpos = (
    jnp.asarray(rig.home_qpos).at[2].add(lift).at[rig.model.jnt_qposadr[rig.joints]].add(offsets)
  )
  history = 1 + math.ceil(rig.robot.delay[1] / SUBSTEPS)
  targets, idle = jnp.tile(home, (history, 1)), jnp.zeros_like(home)
  return Body(
    rigid.at_rest(rig.model, qpos), make_up, targets, feet.at[:, 2].add(lift), 0 * feet, idle, idle
  )


def read_encoders(rig: Rig, physics: State) -> tuple[jax.Array, jax.Array]:
  """Joint angles and speeds `[J]`."""
  angles, speeds = rig.encoders
  return (
    jnp.matmul(angles, physics.qpos, precision="highest"),
    jnp.matmul(speeds, physics.qvel, precision="highest"),
  )


def ground_height(rig: Rig, make_up: MakeUp, points: jax.Array) -> jax.Array:
  if not rig.rough:
    return jnp.zeros(points.shape[:-1])
  return ground.height(rig.block_side, make_up.relief, make_up.layout, points)


def heights(rig: Rig, body: Body) -> tuple[jax.Array, jax.Array]:
  """The trunk's height above the ground under the feet, and each foot's `[F]` above its own."""
  under = ground_height(rig, body.make_up, body.feet[:, :2])
  return body.physics.qpos[2] - under.mean(), body.feet[:, 2] - rig.home_feet[:, 2] - under


def step(
  rig: Rig, engine: str, body: Body, target: jax.Array, surroundings: Fields | None = None
) -> Body:
  """Sends `[J]` target angles, and simulates `CONTROL_DT`. `surroundings` are a pool's fields."""
  after, sensors = sensed_step(rig, engine, body, target, surroundings)
  if rig.among_obstacles:
    touching = (sensors[:, -pool.BOXES_PER_CAPSULE * len(rig.capsules) :] > 0).any()
    after = after.replace(physics=after.physics.replace(touching=touching))
  return after


def sensed_step(
  rig: Rig, engine: str, body: Body, target: jax.Array, surroundings: Fields | None
) -> tuple[Body, jax.Array]:
  """`step`, with the sensors `[SUBSTEPS, n]` of the rig's model."""
  targets = jnp.vstack([target, body.targets[:-1]])
  late = (body.make_up.delay - jnp.arange(SUBSTEPS) + SUBSTEPS - 1) // SUBSTEPS
  servos = _run_bam if rig.robot.servo == "bam" else _run_pd
  after, sensors = servos(
    rig, engine, _fields(rig, body) | (surroundings or {}), body, targets[late]
  )
  feet = sensors[-1, : body.feet.size].reshape(-1, 3)
  speeds = (feet - body.feet) / CONTROL_DT
  return after.replace(targets=targets, feet=feet, foot_velocity=speeds), sensors


def _fields(rig: Rig, body: Body) -> Fields:
  model, make_up = rig.model, body.make_up
  trunk = model.jnt_bodyid[0]
  extra = model.body_mass[trunk] * (make_up.trunk_mass - 1)
  fields = {
    "pair_friction": rigid.changed(model, "pair_friction", np.s_[:, :2], make_up.friction),
    "body_mass": jnp.asarray(model.body_mass).at[trunk].add(extra),
    "body_subtreemass": jnp.asarray(model.body_subtreemass).at[np.array([0, trunk])].add(extra),
    "body_ipos": jnp.asarray(model.body_ipos).at[trunk].add(rig.height * make_up.trunk_shift),
  }
  if rig.rough:
    blocks = ground.nearest_blocks(rig.block_side, make_up.relief, make_up.layout, body.feet[:, :2])
    first = model.geom("block0_0").id
    fields["geom_pos"] = rigid.changed(
      model, "geom_pos", np.s_[first : first + len(blocks)], blocks
    )
  return fields


def _run_pd(
  rig: Rig, engine: str, fields: Fields, body: Body, targets: jax.Array
) -> tuple[Body, jax.Array]:
  """MuJoCo runs these servos itself, which lets it damp them implicitly."""
  robot, (stiffness, damping) = rig.robot, body.make_up.gains
  # The third of an actuator's parameters multiplies the speed.
  third = np.arange(rig.model.actuator_biasprm.shape[1]) == 2
  scales = jnp.where(third, damping[..., None], stiffness[..., None])
  gains = {
    name: scales * getattr(rig.model, name) for name in ("actuator_gainprm", "actuator_biasprm")
  }
  physics, sensors = rigid.simulate(engine, rig.model, fields | gains, body.physics, targets)
  angle, speed = read_encoders(rig, physics)
  pull = stiffness * np.array(robot.stiffness) * (targets[-1] - angle)
  torque = pull - damping * np.array(robot.damping) * speed
  effort = np.array(robot.effort)
  return body.replace(physics=physics, torque=jnp.clip(torque, -effort, effort)), sensors


def _run_bam(
  rig: Rig, engine: str, fields: Fields, body: Body, targets: jax.Array
) -> tuple[Body, jax.Array]:
  model, make_up = rig.model, body.make_up
  dofs, axes = model.jnt_dofadr[rig.joints], model.jnt_axis[rig.joints]

  def substep(body: Body, target: jax.Array) -> tuple[Body, jax.Array]:
    error, speed = target - read_encoders(rig, body.physics)[0], body.physics.qvel[dofs]
    torque = bam.motor_torque(error, speed, 7.35 * make_up.strength, make_up.sag, body.torque)
    held = make_up.gear_friction * bam.friction(torque, body.load, speed)
    friction = {"dof_frictionloss": rigid.changed(model, "dof_frictionloss", dofs, held)}
    physics, (sensors,) = rigid.simulate(
      engine, model, fields | friction, body.physics, torque[None]
    )
    # The sensors give the torque on each link from its servo, so the load is the opposite.
    load = -jnp.sum(sensors[body.feet.size :][: axes.size].reshape(-1, 3) * axes, axis=1)
    return body.replace(physics=physics, torque=torque, load=load), sensors

  return jax.lax.scan(substep, body, targets)
