"""Our humanoid: 24 bodies in SMPL's layout, 1.75 m and 67 kg, standing with its arms down.

`full` has three hinges in each of the 23 joints. `light` keeps 23 of the 69 and welds the rest.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import mujoco
import numpy as np

from xnav import geometry
from xnav.robots.legged.robot import Vector

RATE, SUBSTEPS = 30, 3  # Control steps a second, and physics steps in each.
LAG = 0.06  # s. Each servo's damping over its stiffness.
SOLES = np.array([[x, y, -0.055] for x in (-0.05, 0.14) for y in (-0.04, 0.04)])  # From the ankle.
SOLE_RADIUS = 0.025
_AXES = "yxz"  # The order of a joint's hinges.
_STIFF = ((-0.2, 0.2),) * 3


class _Part(NamedTuple):
  """The trunk's or the left side's."""

  name: str
  parent: str
  offset: Vector
  bone: Vector  # The far end of its capsule.
  radius: float
  mass: float
  stiffness: float  # N m/rad.
  effort: float  # N m.
  limits: tuple[tuple[float, float], ...] = _STIFF  # rad about y, x and z.
  light: str = ""  # The hinges that the light humanoid keeps.


_TRUNK = (
  _Part("pelvis", "", (0, 0, 0), (0, 0, -0.04), 0.11, 10.0, 0, 0),
  _Part("torso", "pelvis", (0, 0, 0.1), (0, 0, 0.08), 0.09, 5.0, 800, 300,
        ((-0.6, 1.2), (-0.6, 0.6), (-1.0, 1.0)), "yxz"),
  _Part("spine", "torso", (0, 0, 0.12), (0, 0, 0.06), 0.1, 6.0, 800, 300, ((-0.4, 0.4),) * 3),
  _Part("chest", "spine", (0, 0, 0.1), (0, 0, 0.06), 0.11, 9.0, 800, 300, ((-0.4, 0.4),) * 3),
  _Part("neck", "chest", (0, 0, 0.18), (0, 0, 0.07), 0.045, 1.0, 100, 50, ((-0.6, 0.6),) * 3),
  _Part("head", "neck", (0, 0, 0.09), (0, 0, 0.065), 0.09, 4.5, 100, 50, ((-0.6, 0.6),) * 3),
)  # fmt: skip
_LEG = (
  _Part("hip", "pelvis", (0, 0.09, -0.07), (0, 0, -0.43), 0.065, 7.5, 600, 350,
        ((-2.2, 0.9), (-0.7, 1.0), (-1.1, 1.1)), "yxz"),
  _Part("knee", "hip", (0, 0, -0.43), (0, 0, -0.41), 0.048, 3.3, 600, 350,
        ((-0.1, 2.7), *_STIFF[1:]), "y"),
  _Part("ankle", "knee", (0, 0, -0.42), (0.12, 0, -0.05), 0.03, 1.0, 400, 220,
        ((-0.9, 0.9), (-0.6, 0.6), (-0.4, 0.4)), "yx"),
  _Part("toe", "ankle", (0.14, 0, -0.055), (0.04, 0, 0), 0.02, 0.2, 50, 30,
        ((-1.0, 0.4), *_STIFF[1:])),
)  # fmt: skip
_ARM = (
  _Part("collar", "chest", (0, 0.06, 0.12), (0, 0.12, 0), 0.05, 0.5, 400, 150),
  _Part("shoulder", "collar", (0, 0.12, 0), (0, 0, -0.28), 0.042, 1.9, 150, 120,
        ((-3.2, 1.6), (-0.7, 1.45), (-1.9, 1.6)), "yxz"),
  _Part("elbow", "shoulder", (0, 0, -0.28), (0, 0, -0.26), 0.035, 1.1, 100, 80,
        ((-2.7, 0.0), *_STIFF[1:]), "y"),
  _Part("wrist", "elbow", (0, 0, -0.26), (0, 0, -0.08), 0.03, 0.3, 30, 20, ((-0.8, 0.8),) * 3),
  _Part("hand", "wrist", (0, 0, -0.08), (0, 0, -0.05), 0.025, 0.1, 10, 10, ((-0.8, 0.8),) * 3),
)  # fmt: skip


def _on_side(part: _Part, side: str) -> _Part:
  parent = part.parent if part.parent in ("pelvis", "chest") else f"{side}_{part.parent}"
  part = part._replace(name=f"{side}_{part.name}", parent=parent)
  if side == "left":
    return part
  offset, bone = ((x, -y, z) for x, y, z in (part.offset, part.bone))
  limits = part.limits[0], *((-high, -low) for low, high in part.limits[1:])
  return part._replace(offset=offset, bone=bone, limits=limits)


SIDES = ("left", "right")
# Depth first, which is MuJoCo's order.
_PARTS = (*_TRUNK, *(_on_side(x, side) for limb in (_ARM, _LEG) for side in SIDES for x in limb))
BODIES = {part.name: index for index, part in enumerate(_PARTS)}
OFFSETS = {part.name: np.array(part.offset) for part in _PARTS}
ANKLES = np.array([BODIES["left_ankle"], BODIES["right_ankle"]])


class Skeleton(NamedTuple):
  """A pose, in the world's axes and from the pelvis."""

  positions: Any  # [..., 24, 3]
  frames: Any  # [..., 24, 3, 3]; a row is one of the body's axes.
  axes: Any  # [..., 3 + J, 3] of the hinges.


@dataclasses.dataclass(frozen=True)
class Humanoid:
  name: str

  height = 1.0  # Of the pelvis.

  @functools.cached_property
  def _hinges(self) -> list[tuple[_Part, str]]:
    kept = {part: _AXES if self.name == "full" else part.light for part in _PARTS[1:]}
    return [(part, axis) for part, axes in kept.items() for axis in axes]

  @property
  def joints(self) -> list[str]:
    return [f"{part.name}_{axis}" for part, axis in self._hinges]

  @property
  def shapes(self) -> list[str]:
    return list(BODIES)

  @property
  def limits(self) -> np.ndarray:
    return np.array([part.limits[_AXES.index(axis)] for part, axis in self._hinges])

  @property
  def mirror(self) -> np.ndarray:
    """The signed permutation of the joints that swaps left and right."""
    names, other = self.joints, {"left": "right", "right": "left"}
    twins = [names.index("_".join(other.get(x, x) for x in name.split("_"))) for name in names]
    return np.eye(len(names))[twins] * [1 if axis == "y" else -1 for _, axis in self._hinges]

  @property
  def moves(self) -> np.ndarray:
    """`[24, 3 + J]`: whether each of `skeleton`'s angles turns each body."""
    rows = {"": np.arange(3 + len(self._hinges)) < 3}
    for part in _PARTS:
      own = [False] * 3 + [owner is part for owner, _ in self._hinges]
      rows[part.name] = rows[part.parent] | own
    return np.array([rows[name] for name in BODIES])

  def skeleton(self, angles: Any) -> Skeleton:
    """`angles` are `[..., 3 + J]`: the pelvis's yaw, pitch and roll, then the joints'."""
    xp = geometry.namespace(angles)
    cos, sin = xp.cos(angles)[..., None], xp.sin(angles)[..., None]
    still = xp.zeros((*angles.shape[:-1], 3), angles.dtype)
    rest = [still + row for row in np.eye(3, dtype=angles.dtype)]
    places, frames = {"": still}, {"": xp.stack(rest, -2)}
    hinges, axes = [*((_PARTS[0], axis) for axis in "zyx"), *self._hinges], list[Any]()
    # Written out entry by entry, XLA would fuse the chain and take exponential time to run it.
    times = np.matmul if xp is np else functools.partial(xp.matmul, precision="highest")
    for part in _PARTS:
      above, own = frames[part.parent], list(rest)
      steps = (size * above[..., axis, :] for axis, size in enumerate(part.offset) if size)
      places[part.name] = sum(steps, places[part.parent])
      turns = ["xyz".index(axis) for owner, axis in hinges if owner is part]
      for about in turns:
        c, s, i, j = cos[..., len(axes), :], sin[..., len(axes), :], about - 2, about - 1
        own[i], own[j] = c * own[i] + s * own[j], c * own[j] - s * own[i]
        axes.append((own[about][..., None] * above).sum(-2))
      frames[part.name] = times(xp.stack(own, -2), above) if turns else above
    return Skeleton(
      xp.stack([places[name] for name in BODIES], -2),
      xp.stack([frames[name] for name in BODIES], -3),
      xp.stack(axes, -2),
    )

  def spec(self) -> mujoco.MjSpec:
    """Only the soles touch the floor, and the limbs pass through each other."""
    spec, kinds = mujoco.MjSpec(), mujoco.mjtGeom
    spec.modelname, spec.compiler.degree, spec.compiler.fusestatic = self.name, False, True
    option = spec.option
    option.timestep = 1 / (RATE * SUBSTEPS)
    option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    option.iterations, option.ls_iterations, option.tolerance = 8, 8, 1e-4
    spec.default.geom.contype = spec.default.geom.conaffinity = 0
    spec.worldbody.add_geom(name="floor", type=kinds.mjGEOM_PLANE, size=[0, 0, 1])
    bodies = {"": spec.worldbody}
    for part in _PARTS:
      place = part.offset if part.parent else (0, 0, self.height)
      bodies[part.name] = bodies[part.parent].add_body(name=part.name, pos=place)
      bodies[part.name].add_geom(
        name=part.name, type=kinds.mjGEOM_CAPSULE, size=[part.radius, 0, 0],
        fromto=[0, 0, 0, *part.bone], mass=part.mass,
      )  # fmt: skip
    bodies["pelvis"].add_freejoint()
    for name, (part, axis), limits in zip(self.joints, self._hinges, self.limits, strict=True):
      # The armature keeps a light link steady at this long a time step.
      armature, about = part.stiffness / 6000, np.eye(3)["xyz".index(axis)]
      bodies[part.name].add_joint(name=name, axis=about, range=limits, armature=armature)
      motor = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
      motor.set_to_position(kp=part.stiffness, kv=LAG * part.stiffness)
      motor.forcerange = [-part.effort, part.effort]
    for side in SIDES:
      studs = [("ankle", point) for point in SOLES]
      studs += [("toe", np.array([0.04, 0, 0]))] * (self.name == "full")
      for index, (body, point) in enumerate(studs):
        name = f"{side}_sole{index}"
        bodies[f"{side}_{body}"].add_geom(name=name, size=[SOLE_RADIUS, 0, 0], pos=point, mass=0)
        spec.add_pair(geomname1="floor", geomname2=name, solref=[2 * option.timestep, 1])
    return spec

  @property
  def model(self) -> mujoco.MjModel:
    return _compiled(self)


@functools.cache
def _compiled(humanoid: Humanoid) -> mujoco.MjModel:
  return humanoid.spec().compile()


def clearance(skeleton: Skeleton) -> Any:
  """Height of the lowest point of the soles, from the pelvis."""
  ankles = skeleton.positions[..., ANKLES, 2:]
  return (ankles + skeleton.frames[..., 2][..., ANKLES, :] @ SOLES.T).min((-2, -1)) - SOLE_RADIUS
