"""What a legged robot is, and how one is built from a table of links."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

Vector = tuple[float, float, float]
WITH_CLOCK = ("velocity", "gyro", "gravity", "position", "speed", "action", "twist", "clock")
_FLIP_Y = np.array([1.0, -1.0, 1.0])


@dataclasses.dataclass(frozen=True)
class Gait:
  frequency: float  # Strides a second.
  offsets: tuple[float, ...]  # Of each foot, as a share of the stride.
  swing_height: float  # m.
  track: float = 1.0  # How far apart the feet go, as a share of their distance at home.
  sway_seconds: float = 0.0  # A robot that must waddle is judged by its twist averaged over this.


@dataclasses.dataclass(frozen=True, eq=False)
class LeggedRobot:
  """Tuples about joints are in the order of `joints`, which is the order of actions."""

  name: str
  spec: Callable[[], mujoco.MjSpec]  # A free body with named collision geoms, and no actuators.
  joints: tuple[str, ...]
  home: tuple[float, ...]  # rad.
  feet: tuple[tuple[str, ...], ...]  # The geoms of each foot.
  gait: Gait
  forward_range: tuple[float, float]  # m/s. Commands are drawn from these three.
  max_sideways: float
  max_turn: float  # rad/s.
  action_scale: float  # rad of target for a unit of action.
  stiffness: tuple[float, ...]  # N m/rad.
  damping: tuple[float, ...]  # N m s/rad.
  effort: tuple[float, ...]  # N m.
  servo: str = "pd"  # Or "bam", for which the three above are only a linear stand-in.
  delay: tuple[int, int] = (0, 2)  # Least and most physics steps before a target takes effect.
  observation: tuple[str, ...] = WITH_CLOCK
  head: tuple[int, ...] = ()  # Joints that follow commands of their own.
  head_range: tuple[float, ...] = ()
  self_contacts: tuple[tuple[str, str], ...] = ()  # Pairs of its own geoms that may meet.


class Shape(NamedTuple):
  """A capsule between two points, or a sphere at one, in mm."""

  name: str
  radius: float
  begin: Vector
  end: Vector | None = None


class Link(NamedTuple):
  """A rigid link, and the hinge that moves it, in the trunk's frame with every joint at zero."""

  name: str
  anchor: Vector  # mm.
  axis: Vector
  limits: tuple[float, float]  # rad.
  mass: float  # g.
  centre: Vector  # mm.
  inertia: tuple[float, ...]  # g cm^2 about the centre: xx, yy, zz, xy, xz, yz.
  shapes: tuple[Shape, ...] = ()


def mirrored(chain: Sequence[Link], left: str, right: str, flip_pitch: bool = False) -> list[Link]:
  """The right-hand twin of a chain. Its axes stay as they are, unless `flip_pitch` turns y ones."""

  def flip(point: Vector) -> Vector:
    return point[0], -point[1], point[2]

  def twin(link: Link) -> Link:
    same_sense = link.axis[1] != 0 and not flip_pitch
    xx, yy, zz, xy, xz, yz = link.inertia
    return Link(
      name=link.name.replace(left, right),
      anchor=flip(link.anchor),
      axis=flip(link.axis) if flip_pitch else link.axis,
      limits=link.limits if same_sense else (-link.limits[1], -link.limits[0]),
      mass=link.mass,
      centre=flip(link.centre),
      inertia=(xx, yy, zz, -xy, xz, -yz),
      shapes=tuple(
        Shape(s.name.replace(left, right), s.radius, flip(s.begin), s.end and flip(s.end))
        for s in link.shapes
      ),
    )

  return [twin(link) for link in chain]


def build_spec(trunk: Link, chains: Sequence[Sequence[Link]], armature: float) -> mujoco.MjSpec:
  """A free trunk from which serial chains hang. Each link's body and joint take its name."""
  spec = mujoco.MjSpec()
  spec.compiler.degree = False
  root = _add_link(spec.worldbody, np.zeros(3), trunk)
  root.add_freejoint()
  for chain in chains:
    body, origin = root, np.zeros(3)
    for link in chain:
      body, origin = _add_link(body, origin, link), np.array(link.anchor)
      body.add_joint(name=link.name, axis=link.axis, range=link.limits, armature=armature)
  return spec


def find_mirror(
  model: mujoco.MjModel, data: mujoco.MjData, joints: np.ndarray
) -> np.ndarray | None:
  """The signed permutation `[J, J]` that mirrors joint angles; None for a lopsided robot.

  `data` holds the kinematics of the robot in its home pose, upright over the origin.
  """
  # An axis is a line: its direction, which mirrors as a pseudo-vector, and its moment.
  axes = data.xaxis[joints]
  moments = np.cross(data.xanchor[joints], axes) / model.stat.extent
  lines, images = np.hstack([axes, moments]), np.hstack([-axes * _FLIP_Y, moments * _FLIP_Y])
  centres = data.xipos[model.jnt_bodyid[joints]]
  mirror = np.zeros((len(joints), len(joints)))
  for index, image in enumerate(images):
    misfit = np.array([abs(lines - sign * image).max(1) for sign in (1, -1)])
    # Left and right pitch axes may be one line; the links they move tell them apart.
    apart = np.linalg.norm(centres - centres[index] * _FLIP_Y, axis=1)
    sign, twin = np.unravel_index(np.where(misfit < 0.02, apart, np.inf).argmin(), misfit.shape)
    mirror[index, twin] = (1, -1)[sign] * (misfit[sign, twin] < 0.02)
  return mirror if np.array_equal(mirror @ mirror, np.eye(len(joints))) else None


def _add_link(parent: mujoco.MjsBody, origin: np.ndarray, link: Link) -> mujoco.MjsBody:
  def local(point: Vector) -> np.ndarray:
    return (np.array(point) - link.anchor) / 1000

  body = parent.add_body(
    name=link.name,
    pos=(link.anchor - origin) / 1000,
    mass=link.mass / 1000,
    ipos=local(link.centre),
    fullinertia=np.array(link.inertia) * 1e-7,
    explicitinertial=True,
  )
  for shape in link.shapes:
    geom = body.add_geom(name=shape.name, size=[shape.radius / 1000, 0, 0])
    if shape.end is None:
      geom.pos = local(shape.begin)
    else:
      geom.type = mujoco.mjtGeom.mjGEOM_CAPSULE
      geom.fromto = np.append(local(shape.begin), local(shape.end))
  return body
