"""A legged robot made ready to simulate: its ground, servos and sensors, and where each one is."""

import dataclasses
import functools

import mujoco
import numpy as np

from xnav.legged import ground
from xnav.robots import pool
from xnav.robots.legged import bam
from xnav.robots.legged.robot import LeggedRobot, find_mirror

TIMESTEP = 0.005  # s.
SUBSTEPS = 4
CONTROL_DT = TIMESTEP * SUBSTEPS


def scene_spec(robot: LeggedRobot, linear_servos: bool) -> mujoco.MjSpec:
  """The robot, with an actuator for each joint, on a floor that its whole body can touch."""
  spec = robot.spec()
  option = spec.option
  option.timestep, option.integrator = TIMESTEP, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
  option.cone, option.impratio = mujoco.mjtCone.mjCONE_PYRAMIDAL, 1.0
  option.iterations, option.ls_iterations, option.tolerance = 10, 10, 1e-5
  for geom in spec.geoms:
    geom.contype, geom.conaffinity = int(bool(geom.contype or geom.conaffinity)), 0
  spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
  for first, second in robot.self_contacts:
    spec.add_pair(geomname1=first, geomname2=second, condim=1)
  for name, kp, kv, effort in zip(
    robot.joints, robot.stiffness, robot.damping, robot.effort, strict=True
  ):
    motor = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    if linear_servos:
      motor.set_to_position(kp=kp, kv=kv)
      motor.forcerange = [-effort, effort]
    if robot.servo == "bam":
      joint = spec.joint(name)
      joint.frictionloss = 0.0048
      joint.damping[0] = 0.0 if linear_servos else bam.VISCOUS
      # Stiff, or a loaded servo would creep.
      joint.solref_friction, joint.solimp_friction = [-5e4, -200], [0.99, 0.9999, 0.001, 0.5, 2]
  return spec


@dataclasses.dataclass(frozen=True)
class Rig:
  robot: LeggedRobot
  rough: bool
  whole_body: bool  # Otherwise only the feet touch the ground, which is faster.
  among_obstacles: bool = False  # Every limb can meet the boxes of a `pool`.

  @functools.cached_property
  def model(self) -> mujoco.MjModel:
    """Its sensors are each foot's position, for BAM servos each joint's torque, then the pool's."""
    robot, kinds = self.robot, mujoco.mjtSensor
    spec = scene_spec(robot, linear_servos=robot.servo == "pd")
    soles = {name for foot in robot.feet for name in foot}
    touching = [name for name in self.shapes if name not in soles]
    for geom in spec.geoms:
      geom.contype = geom.conaffinity = 0
    for pair in () if self.whole_body else spec.pairs:
      spec.delete(pair)
    for name in touching if self.whole_body else ():
      spec.add_pair(geomname1="floor", geomname2=name)
    for index, foot in enumerate(robot.feet):
      supports = [f"block{index}_{k}" for k in range(ground.BLOCKS_PER_FOOT)] if self.rough else []
      for name in supports:
        spec.worldbody.add_geom(
          name=name, type=mujoco.mjtGeom.mjGEOM_BOX, size=[self.block_side / 2] * 3, pos=[0, 0, -9],
          contype=0, conaffinity=0,
        )  # fmt: skip
      for support in supports or ["floor"]:
        for name in foot:
          spec.add_pair(geomname1=support, geomname2=name, solref=[2 * TIMESTEP, 1])
      middle = np.mean([spec.geom(name).pos for name in foot], axis=0)
      site = spec.geom(foot[0]).parent.add_site(name=f"xnav_foot{index}", pos=middle)
      spec.add_sensor(
        type=kinds.mjSENS_FRAMEPOS, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=site.name
      )
    for name in robot.joints if robot.servo == "bam" else ():
      site = spec.joint(name).parent.add_site(name=f"xnav_{name}")
      spec.add_sensor(type=kinds.mjSENS_TORQUE, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=site.name)
    self.furnish(spec)
    return spec.compile()

  def furnish(self, spec: mujoco.MjSpec) -> None:
    """Adds what the robot moves among, and the last sensors."""
    if self.among_obstacles:
      pool.add_to(spec, self._limbs)

  @property
  def _limbs(self) -> list[str]:
    """The geoms that meet obstacles: all but the studs under a sole."""
    studs = {name for foot in self.robot.feet if len(foot) > 1 for name in foot}
    return [name for name in self.shapes if name not in studs]

  @functools.cached_property
  def capsules(self) -> np.ndarray:
    """Two end points and a radius for each of those geoms, at home."""
    model, data = self._standing
    rows = []
    for name in self._limbs:
      (radius, half, _), placed = model.geom(name).size, data.geom(name)
      axis = half * placed.xmat.reshape(3, 3)[:, 2]
      rows.append([*(placed.xpos - axis), *(placed.xpos + axis), radius])
    return np.array(rows)

  @functools.cached_property
  def shapes(self) -> list[str]:
    """The names of the robot's collision geoms."""
    return [geom.name for geom in self.robot.spec().geoms if geom.contype or geom.conaffinity]

  @functools.cached_property
  def _standing(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
    """The kinematics of the home pose, with the lowest foot just on the floor."""
    model = scene_spec(self.robot, linear_servos=True).compile()
    data = mujoco.MjData(model)
    data.qpos[:7] = 0, 0, 10, 1, 0, 0, 0
    data.qpos[model.jnt_qposadr[model.actuator_trnid[:, 0]]] = self.robot.home
    mujoco.mj_kinematics(model, data)
    soles, floor = (
      [model.geom(n).id for foot in self.robot.feet for n in foot],
      model.geom("floor").id,
    )
    data.qpos[2] -= min(
      mujoco.mj_geomDistance(model, data, floor, sole, 99, None) for sole in soles
    )
    mujoco.mj_kinematics(model, data)
    return model, data

  @property
  def home_qpos(self) -> np.ndarray:
    return np.array(self._standing[1].qpos, np.float32)

  @property
  def height(self) -> float:
    """Of the trunk at home. Lengths in rewards and terrain scale with it."""
    return float(self.home_qpos[2])

  @property
  def home_feet(self) -> np.ndarray:
    """Where the feet's sensors are at home, `[F, 3]`."""
    data = self._standing[1]
    return np.array(
      [np.mean([data.geom(n).xpos for n in foot], 0) for foot in self.robot.feet], np.float32
    )

  @property
  def block_side(self) -> float:
    return max(0.45, 0.75 * self.height)

  @property
  def joints(self) -> np.ndarray:
    return np.array(self.model.actuator_trnid[:, 0])

  @functools.cached_property
  def encoders(self) -> tuple[np.ndarray, np.ndarray]:
    """Matrices from `qpos` and `qvel` to what the encoders read, which includes any backlash."""
    model, names = self.model, self.robot.joints
    angles, speeds = (np.zeros((len(names), size), np.float32) for size in (model.nq, model.nv))
    for row, name in enumerate(names):
      for hinge in (name, f"passive_{name}_backlash"):
        if (joint := mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, hinge)) >= 0:
          angles[row, model.jnt_qposadr[joint]] = speeds[row, model.jnt_dofadr[joint]] = 1
    return angles, speeds

  @functools.cached_property
  def inverse_jacobian(self) -> np.ndarray:
    """From small moves of the feet (x, y, z and yaw each) at home to joint angles, `[J, 4 F]`."""
    model, data = self._standing
    mujoco.mj_comPos(model, data)
    blocks = []
    for foot, point in zip(self.robot.feet, self.home_feet.astype(float), strict=True):
      linear, angular = np.zeros((2, 3, model.nv))
      mujoco.mj_jac(model, data, linear, angular, point, model.geom(foot[0]).bodyid[0])
      blocks.append(np.vstack([linear, angular[::-1]])[:, model.jnt_dofadr[self.joints]])
    # A leg with joints to spare also keeps its sole level, and turns it.
    lever = 0.3 * self.height * (len(self.joints) > 3 * len(blocks))
    weights = np.tile([1, 1, 1, lever, lever, lever / 10], len(blocks))
    inverse = np.linalg.pinv(weights[:, None] * np.vstack(blocks), rcond=0.02) * weights
    return inverse[:, np.arange(len(weights)) % 6 < 4].astype(np.float32)

  @functools.cached_property
  def mirrors(self) -> tuple[np.ndarray, np.ndarray] | None:
    """Signed permutations of the joints and of the feet; None unless the robot is symmetric."""
    joints, feet = find_mirror(*self._standing, self.joints), self.home_feet
    twins = np.linalg.norm(feet[:, None] - feet * [1, -1, 1], axis=-1) < 0.03 * self.height
    return None if joints is None or (twins.sum(1) != 1).any() else (joints, twins.astype(float))
