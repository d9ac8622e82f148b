"""Scenes from MuJoCo's MJCF: every geom, standing still where it is."""

from pathlib import Path

import mujoco
import numpy as np

from xnav.formats.solids import Solid, scene_from_solids
from xnav.types import InputError
from xnav.world.scene import Scene

_SIZES = {  # The kind of solid, and which of a geom's sizes are its half sizes.
  mujoco.mjtGeom.mjGEOM_PLANE: ("plane", [0, 1, 2]),
  mujoco.mjtGeom.mjGEOM_BOX: ("box", [0, 1, 2]),
  mujoco.mjtGeom.mjGEOM_ELLIPSOID: ("ellipsoid", [0, 1, 2]),
  mujoco.mjtGeom.mjGEOM_SPHERE: ("ellipsoid", [0, 0, 0]),
  mujoco.mjtGeom.mjGEOM_CYLINDER: ("cylinder", [0, 0, 1]),
  mujoco.mjtGeom.mjGEOM_CAPSULE: ("capsule", [0, 0, 1]),
}


def load_scene(path: Path) -> Scene:
  try:
    model = mujoco.MjModel.from_xml_path(str(path))
  except ValueError as error:
    raise InputError(f"cannot load {path} as MJCF: {error!s:.300}") from error
  if model.nu or model.nflex:
    raise InputError(f"{path} has actuators or soft bodies; a scene holds only fixed obstacles")
  data = mujoco.MjData(model)
  mujoco.mj_kinematics(model, data)
  return scene_from_solids(path, [_solid(path, model, data, geom) for geom in range(model.ngeom)])


def _solid(path: Path, model: mujoco.MjModel, data: mujoco.MjData, number: int) -> Solid:
  geom, pose = model.geom(number), np.eye(4)
  name, shape = f"the geom {geom.name or number}", mujoco.mjtGeom(geom.type[0])
  pose[:3, :3], pose[:3, 3] = data.geom_xmat[number].reshape(3, 3), data.geom_xpos[number]
  if shape == mujoco.mjtGeom.mjGEOM_MESH:
    mesh = model.mesh(geom.dataid[0])
    faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
    kind, size = "mesh", model.mesh_vert[mesh.vertadr[0] + faces].astype(float)
  elif shape in _SIZES:
    kind, size = _SIZES[shape][0], geom.size[_SIZES[shape][1]]
  else:
    raise InputError(f"{path}: {name} is a {shape.name.partition('_')[2].lower()}: not supported")
  paired = number in model.pair_geom1 or number in model.pair_geom2
  return Solid(name, kind, size, pose, bool(geom.contype[0] or geom.conaffinity[0] or paired))
