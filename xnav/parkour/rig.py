"""Go2 among the blocks of a course, and what touches them."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from xnav.legged import body as bodies
from xnav.legged.rig import TIMESTEP, Rig
from xnav.robots import rigid
from xnav.robots.legged.go2 import GO2
from xnav.world.blocks import Blocks

_ENDS = {"front": 0.22, "rear": -0.22}  # m ahead of the trunk's centre.
_PER_END = 2  # Blocks that each half of the robot can meet.
_FORCE, _NORMAL, _TANGENT, _STRONGEST = 2, 32, 64, 2  # Codes of MuJoCo's contact sensor.
_SLOTS = 2  # Contacts of a foot that are added up.


class MakeUp(bodies.MakeUp):
  """Here `strength` scales each joint's stiffness, `[J]`."""

  damping: jax.Array  # [J] scales.

  @property
  def gains(self) -> tuple[jax.Array, jax.Array]:
    return self.strength, self.damping


class Touch(NamedTuple):
  forces: jax.Array  # [F, 3] N on the feet, in the world.
  collisions: jax.Array  # How many of the trunk, the thighs and the calves touch something.


@dataclasses.dataclass(frozen=True)
class CourseRig(Rig):
  """Each half of the body has boxes of its own, which are moved onto its nearest blocks."""

  @property
  def trunk_mass(self) -> float:
    return float(self.model.body_mass[self.model.jnt_bodyid[0]])

  def furnish(self, spec: mujoco.MjSpec) -> None:
    for end in _ENDS:
      for slot in range(_PER_END):
        spec.worldbody.add_geom(
          name=f"{end}{slot}", type=mujoco.mjtGeom.mjGEOM_BOX, size=[1, 1, 1], pos=[1, 1, -9],
          quat=[0.8, 0.6, 0, 0], contype=0, conaffinity=0,
        )  # fmt: skip
        for name in self.shapes:
          if name == "back" or (end == "rear") == name.startswith("R"):
            spec.add_pair(geomname1=f"{end}{slot}", geomname2=name, solref=[2 * TIMESTEP, 1])
    feet = [
      (name, [_FORCE | _NORMAL | _TANGENT, _STRONGEST, _SLOTS]) for (name,) in self.robot.feet
    ]
    limbs = [(name, [1, 0, 1]) for name in self.shapes if not name.endswith(("foot", "hip"))]
    for name, codes in feet + limbs:
      spec.add_sensor(
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=mujoco.mjtObj.mjOBJ_GEOM,
        objname=name,
        intprm=codes,
      )

  def step(
    self, engine: str, body: bodies.Body, target: jax.Array, blocks: Blocks
  ) -> tuple[bodies.Body, Touch]:
    after, sensors = bodies.sensed_step(self, engine, body, target, self._fields(body, blocks))
    feet, limbs = np.cumsum([body.feet.size, body.feet.size * 3 * _SLOTS])
    local, normal, tangent = sensors[-1, feet:limbs].reshape(-1, _SLOTS, 3, 3).transpose(2, 0, 1, 3)
    axes = jnp.stack([normal, tangent, jnp.cross(normal, tangent)], axis=2)
    touched = (sensors[:, limbs:] > 0).any(0)
    trunk = touched[:2].any()  # It has two shapes.
    return after, Touch(-jnp.sum(local[..., None] * axes, axis=(1, 2)), trunk + touched[2:].sum())

  def _fields(self, body: bodies.Body, blocks: Blocks) -> bodies.Fields:
    x, ahead = body.physics.qpos[0], body.rotation[0, 0]
    near = [blocks.nearest(x + ahead * offset, _PER_END) for offset in _ENDS.values()]
    centre, half, roll = jax.tree.map(lambda *ends: jnp.concatenate(ends), *near)
    first = self.model.geom("front0").id
    values = {
      "geom_pos": centre,
      "geom_quat": jnp.stack([jnp.cos(roll / 2), jnp.sin(roll / 2), 0 * roll, 0 * roll], axis=1),
      "geom_size": half,
      "geom_rbound": jnp.linalg.norm(half, axis=1),
    }
    where = np.s_[first : first + len(roll)]
    return {name: rigid.changed(self.model, name, where, x) for name, x in values.items()}


_ROBOT = dataclasses.replace(
  GO2,
  home=(0.0, 0.72, -1.35) * 4,  # Taller than for walking, which keeps the knees off the ground.
  stiffness=(40.0,) * 12,
  damping=(1.0,) * 12,
  gait=dataclasses.replace(GO2.gait, swing_height=0.12),
  delay=(0, 7),  # A late action (20 ms) and a late reading (16 ms), which the loop adds up.
)
RIG = CourseRig(_ROBOT, rough=False, whole_body=True)
