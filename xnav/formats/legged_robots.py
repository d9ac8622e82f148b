"""What `--robot` may name for a gait: a built-in robot, or a YAML file that points at an MJCF."""

import math
from pathlib import Path

import mujoco
import numpy as np

from xnav.formats.yaml_keys import Keys
from xnav.robots.legged.g1 import G1
from xnav.robots.legged.go2 import GO2
from xnav.robots.legged.microduck import MICRODUCK
from xnav.robots.legged.robot import Gait, LeggedRobot
from xnav.types import InputError

ROBOTS = {robot.name: robot for robot in (GO2, G1, MICRODUCK)}
_OPTIONAL = ("stiffness", "damping", "max_speed")


def open_robot(name: str) -> LeggedRobot:
  if name in ROBOTS:
    return ROBOTS[name]
  if Path(name).suffix.lower() not in (".yaml", ".yml"):
    raise InputError(
      f"the robot {name!r} is neither one of {', '.join(ROBOTS)} nor a .yaml file that gives "
      "mjcf, feet and home"
    )
  return _read_robot(Path(name).expanduser())


def _read_robot(path: Path) -> LeggedRobot:
  keys = Keys.read(path, ("mjcf", "feet", "home"), _OPTIONAL)
  mjcf = (path.parent / keys.text("mjcf")).absolute()
  try:
    spec = mujoco.MjSpec.from_file(str(mjcf))
    for index, geom in enumerate(spec.geoms):
      geom.name = geom.name or f"unnamed{index}"
    model = spec.compile()
  except ValueError as error:
    raise InputError(f"{path}: cannot load {mjcf}: {error}") from error
  joints = _driven_joints(mjcf, model)
  data = mujoco.MjData(model)
  data.qpos[:7] = 0, 0, 0, 1, 0, 0, 0
  data.qpos[model.jnt_qposadr[joints]] = home = _home(keys, model, joints)
  mujoco.mj_kinematics(model, data)
  feet = [_foot_geoms(path, model, name) for name in keys.texts("feet")]
  if len(feet) < 2:
    raise InputError(f"{path}: it needs two or more feet")
  places = np.array([data.geom_xpos[foot].mean(0) for foot in feet])
  if (height := -places[:, 2].mean()) <= 0:
    raise InputError(f"{path}: at home the feet must be below the trunk")

  # Stiffness scales with weight times leg length, and speeds and rates with a pendulum's.
  weight, rate = 9.81 * model.body_subtreemass[model.jnt_bodyid[0]], math.sqrt(9.81 / height)
  is_servo = model.actuator_biasprm[:, 1] < 0
  stiffness = np.where(is_servo, -model.actuator_biasprm[:, 1], 0.6 * weight * height)
  if "stiffness" in keys:
    stiffness[:] = keys.number("stiffness", 1e-4, 1e5)
  damping = np.where(
    model.actuator_biasprm[:, 2] < 0, -model.actuator_biasprm[:, 2], stiffness / 40
  )
  if "damping" in keys:
    damping[:] = keys.number("damping", 0, 1e4)
  speed = (
    keys.number("max_speed", 0.01, 10) if "max_speed" in keys else min(0.5 * height * rate, 0.8)
  )
  return LeggedRobot(
    name=spec.modelname,
    spec=lambda: _bare(spec, mjcf),
    joints=tuple(model.joint(joint).name for joint in joints),
    home=tuple(home),
    feet=tuple(tuple(model.geom(geom).name for geom in foot) for foot in feet),
    gait=Gait(0.42 * rate, _alternating(places), min(0.25 * height, 0.08)),
    forward_range=(-speed, speed),
    max_sideways=speed / 2,
    max_turn=1.0,
    action_scale=0.5,
    stiffness=tuple(stiffness),
    damping=tuple(damping),
    effort=tuple(_efforts(model, joints, ~is_servo, 2 * weight * height)),
  )


def _driven_joints(mjcf: Path, model: mujoco.MjModel) -> np.ndarray:
  if not model.nu:
    raise InputError(f"{mjcf} has no actuators")
  if np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE).tolist() != [0]:
    raise InputError(f"{mjcf} must have one free joint, on the trunk, before its other joints")
  joints = model.actuator_trnid[:, 0]
  for index, joint in enumerate(joints):
    on_joint = model.actuator_trntype[index] == mujoco.mjtTrn.mjTRN_JOINT
    if (
      not on_joint
      or model.jnt_type[joint] != mujoco.mjtJoint.mjJNT_HINGE
      or joint in joints[:index]
    ):
      raise InputError(f"{mjcf}: actuator {index} must drive a hinge joint of its own")
  return np.array(joints)


def _home(keys: Keys, model: mujoco.MjModel, joints: np.ndarray) -> np.ndarray:
  """From a keyframe's name, or from a list of angles in the actuators' order."""
  if keys.is_list("home"):
    home = np.array(keys.numbers("home", len(joints), -10, 10))
  elif (key := mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_KEY, keys.text("home"))) >= 0:
    home = model.key_qpos[key, model.jnt_qposadr[joints]]
  else:
    raise InputError(f"{keys.path}: the MJCF has no keyframe {keys.text('home')!r}")
  low, high = model.jnt_range[joints].T
  if (outside := model.jnt_limited[joints] & ((home < low) | (home > high))).any():
    name = model.joint(joints[outside.argmax()]).name
    raise InputError(f"{keys.path}: home puts the joint {name!r} outside its range")
  return home


def _foot_geoms(path: Path, model: mujoco.MjModel, name: str) -> list[int]:
  """A geom by name, or else all of a body's geoms that collide."""
  geom = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_GEOM, name)
  if geom >= 0 and model.geom_bodyid[geom]:
    return [geom]
  body = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, name)
  geoms = np.flatnonzero(
    (model.geom_bodyid == body) & (model.geom_contype + model.geom_conaffinity > 0)
  )
  if not len(geoms):
    raise InputError(
      f"{path}: the foot {name!r} is neither a geom of the robot nor a body that collides"
    )
  return geoms.tolist()


def _alternating(places: np.ndarray) -> tuple[float, ...]:
  """Neighbouring feet step in turn: a walk on two, a trot on four, a tripod on six."""
  left = places[:, 1] > places[:, 1].mean()
  row = ((left[:, None] == left) & (places[:, 0] > places[:, :1])).sum(1)
  return tuple(0.5 * ((row + ~left) % 2))


def _efforts(
  model: mujoco.MjModel, joints: np.ndarray, is_motor: np.ndarray, most: float
) -> np.ndarray:
  """The tightest torque limit that the file states for each joint, or else `most`."""
  gear = abs(model.actuator_gear[:, 0])
  limits = [
    np.where(model.actuator_forcelimited, gear * model.actuator_forcerange[:, 1], np.inf),
    np.where(model.actuator_ctrllimited & is_motor, gear * model.actuator_ctrlrange[:, 1], np.inf),
    np.where(model.jnt_actfrclimited[joints], model.jnt_actfrcrange[joints, 1], np.inf),
  ]
  return np.nan_to_num(np.min(limits, axis=0), posinf=most)


def _bare(spec: mujoco.MjSpec, mjcf: Path) -> mujoco.MjSpec:
  """A copy with only the robot's bodies, whose assets are found from any folder."""
  bare = spec.copy()
  bare.meshdir, bare.texturedir = (
    str(mjcf.parent / spec.meshdir),
    str(mjcf.parent / spec.texturedir),
  )
  for kind in ("keys", "sensors", "actuators", "pairs"):
    for element in getattr(bare, kind):
      bare.delete(element)
  for geom in bare.worldbody.geoms:
    bare.delete(geom)
  return bare
