"""Poses of a fallen robot, made on the host by letting it settle under its own weight."""

import functools

import mujoco
import mujoco.batch
import numpy as np
from scipy.spatial.transform import Rotation

from xnav.legged.rig import TIMESTEP, Rig, scene_spec

LYING = ("face up", "face down", "on a side")
CASES = (*LYING, *(f"{case}, random joints" for case in LYING), "dropped")
_DROP = 0.12  # m under the lowest point.


@functools.cache
def fallen_poses(rig: Rig, count: int, seed: tuple[int, ...]) -> np.ndarray:
  """`qpos` `[CASES, count, nq]` on a flat floor. A dropped robot is still in the air."""
  rng, (model, data) = np.random.default_rng(seed), _plain(rig)
  addresses, (low, high) = model.jnt_qposadr[rig.joints], model.jnt_range[rig.joints].T
  batch = mujoco.batch.Batch(model, len(CASES) * count)
  for index, case in enumerate(np.repeat(CASES, count)):
    angles = {"face up": (0, -90), "face down": (0, 90), "on a side": (rng.choice([-90, 90]), 0)}
    roll_pitch = rng.uniform(-10, 10, 2) + np.array(angles.get(case.split(",")[0], (0, 0)))
    turned = Rotation.from_euler("xy", roll_pitch, degrees=True)
    turned = Rotation.from_quat(rng.normal(size=4)) if case == "dropped" else turned
    data.qpos = rig.home_qpos
    if "random" in case:
      data.qpos[addresses] = rng.uniform(low, high)
    _set_down(rig, data, turned, _DROP if case == "dropped" else 0.005)
    batch.qpos[index], batch.ctrl[index] = data.qpos, data.qpos[addresses]
  batch.step(np.arange((len(CASES) - 1) * count), round(0.6 / TIMESTEP))
  return np.array(batch.qpos, np.float32).reshape(len(CASES), count, -1)


@functools.cache
def halfway_poses(rig: Rig, count: int) -> np.ndarray:
  """`qpos` `[count, nq]` from standing to deeply crouched and leaning.

  Starting from these, a robot learns the end of getting up before it can do the beginning.
  """
  rng, (model, data) = np.random.default_rng(0), _plain(rig)
  addresses, (low, high) = model.jnt_qposadr[rig.joints], model.jnt_range[rig.joints].T
  crouch = rig.inverse_jacobian[:, 2::4].sum(1)
  poses = np.empty((count, model.nq), np.float32)
  for pose, depth in zip(poses, rng.random(count), strict=True):
    bend = depth * (1.4 * crouch / abs(crouch).max() + rng.normal(0, 0.25, len(crouch)))
    data.qpos = rig.home_qpos
    data.qpos[addresses] = np.clip(data.qpos[addresses] + bend, low, high)
    _set_down(rig, data, Rotation.from_euler("xy", depth * rng.normal(0, [0.15, 0.45])), 0.002)
    pose[:] = data.qpos
  return poses


def _plain(rig: Rig) -> tuple[mujoco.MjModel, mujoco.MjData]:
  model = scene_spec(rig.robot, linear_servos=True).compile()
  return model, mujoco.MjData(model)


def _set_down(rig: Rig, data: mujoco.MjData, turned: Rotation, gap: float) -> None:
  """Turns the trunk, and puts the body's lowest point `gap` above the floor."""
  model = data.model
  data.qpos[2:7] = 5, *turned.as_quat(scalar_first=True)
  mujoco.mj_kinematics(model, data)
  floor, shapes = model.geom("floor").id, (model.geom(name).id for name in rig.shapes)
  data.qpos[2] += gap - min(mujoco.mj_geomDistance(model, data, floor, g, 99, None) for g in shapes)
