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
  rng, model = np.random.default_rng(seed), scene_spec(rig.robot, linear_servos=True).compile()
  data, floor = mujoco.MjData(model), model.geom("floor").id
  addresses, (low, high) = model.jnt_qposadr[rig.joints], model.jnt_range[rig.joints].T
  batch = mujoco.batch.Batch(model, len(CASES) * count)
  for index, case in enumerate(np.repeat(CASES, count)):
    angles = {"face up": (0, -90), "face down": (0, 90), "on a side": (rng.choice([-90, 90]), 0)}
    turned = Rotation.from_euler(
      "xy", angles.get(case.split(",")[0], (0, 0)) + rng.uniform(-10, 10, 2), degrees=True
    )
    turned = Rotation.from_quat(rng.normal(size=4)) if case == "dropped" else turned
    data.qpos = rig.home_qpos
    data.qpos[2:7] = 5, *turned.as_quat(scalar_first=True)
    if "random" in case:
      data.qpos[addresses] = rng.uniform(low, high)
    mujoco.mj_kinematics(model, data)
    gaps = (
      mujoco.mj_geomDistance(model, data, floor, model.geom(n).id, 99, None) for n in rig.shapes
    )
    data.qpos[2] += (_DROP if case == "dropped" else 0.005) - min(gaps)
    batch.qpos[index], batch.ctrl[index] = data.qpos, data.qpos[addresses]
  batch.step(np.arange((len(CASES) - 1) * count), round(0.6 / TIMESTEP))
  return np.array(batch.qpos, np.float32).reshape(len(CASES), count, -1)
