"""A legged robot that follows velocity commands on its learned gait, among obstacles."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from xnav import geometry
from xnav.formats.legged_robots import open_robot
from xnav.legged import rig as rigs
from xnav.locomotion import policy as gaits
from xnav.locomotion.walk import Walk, WalkConfig, Walker
from xnav.rl.ppo import act
from xnav.robots import physics, pool
from xnav.robots.bodies import CONTROL_DT, Body, Robot
from xnav.types import Tree
from xnav.world.scene import Obstacles

_STEPS = round(CONTROL_DT / rigs.CONTROL_DT)
_SWING = 0.06  # m by which a limb may be higher or lower than at home.
_SMOOTHING = 0.4  # Share of a step's mean velocity that is taken in; the trunk sways in stride.


class Strider(struct.PyTreeNode):
  walker: Walker
  velocity: jax.Array  # [2]
  key: jax.Array  # Raw, of the gait's sensor noise.


@dataclasses.dataclass(frozen=True)
class Legs:
  """A `physics.Mover`. A fall counts as a failed simulation."""

  name: str
  engine: str

  @property
  def walk(self) -> Walk:
    return _open(self.name, self.engine)[0]

  def spawn(self, key: jax.Array, pose: jax.Array) -> Strider:
    begin_key, noise_key = jax.random.split(key)
    walker = self.walk.begin(begin_key, level=0.0, spread=0.0, roughness=0.0)
    body, (x, y, yaw) = walker.body, pose
    place = jnp.array([x, y, body.physics.qpos[2], jnp.cos(yaw / 2), 0, 0, jnp.sin(yaw / 2)])
    body = body.replace(
      physics=body.physics.replace(qpos=body.physics.qpos.at[:7].set(place)),
      feet=body.feet.at[:, :2].set(geometry.from_frame(pose, body.feet[:, :2])),
    )
    return Strider(walker.replace(body=body), jnp.zeros(2), jax.random.key_data(noise_key))

  def step(self, body: Body, near: Obstacles, state: Strider, command: jax.Array) -> Strider:
    walk, weights = _open(self.name, self.engine)
    limbs = walk.rig.capsules + _SWING * np.eye(7)[6]
    surroundings = pool.fields(walk.rig.model, limbs, near, self.read(state).pose)

    def stride(walker: Walker, key: jax.Array) -> tuple[Walker, Tree]:
      walker = walk.advance(walker, act(weights, walk.observe(key, walker)["actor"]), surroundings)
      return walker, (walker.body.twist[::2], walker.body.physics.touching)

    keys = jax.random.split(jax.random.wrap_key_data(state.key), _STEPS + 1)
    walker = state.walker.replace(twist=jnp.array([command[0], 0, command[1]]))
    walker, (velocities, touching) = jax.lax.scan(stride, walker, keys[1:])
    after = walker.body.physics.replace(touching=touching.any(), failed=walk.has_fallen(walker))
    walker = walker.replace(
      body=walker.body.replace(physics=physics.checked(state.walker.body.physics, after))
    )
    velocity = state.velocity + _SMOOTHING * (velocities.mean(0) - state.velocity)
    return Strider(walker, velocity, jax.random.key_data(keys[0]))

  def read(self, state: Strider) -> physics.Reading:
    body = state.walker.body
    roll, pitch, yaw = geometry.angles(body.rotation)
    # The trunk leans about its own centre, not about the floor.
    shift = jnp.array([0, 0, body.physics.qpos[2]])
    shift -= geometry.rotation(roll, pitch, 0.0)[:, 2] * self.walk.rig.height
    pose, lean = jnp.append(body.physics.qpos[:2], yaw), jnp.array([roll, pitch, *shift])
    return physics.Reading(pose, state.velocity, lean, body.physics.touching, body.physics.failed)


def mover(robot: Robot | None, engine: str) -> physics.Mover:
  """What moves a robot on an engine. Only `reduced` needs no particular robot."""
  if engine == "reduced" or robot is None:
    return physics.Planar()
  return Legs(robot.name, engine) if robot.legged else physics.Wheels(robot, engine)


@functools.cache
def _open(name: str, engine: str) -> tuple[Walk, Tree]:
  rig = rigs.Rig(open_robot(name), rough=False, whole_body=False, among_obstacles=True)
  walk = Walk(WalkConfig(), rig, engine)
  return walk, gaits.load(f"walk-{name}", walk).weights
