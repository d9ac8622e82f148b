"""Pollen Robotics' Microduck. Link figures are from their model; the shapes are our own."""

import itertools
import math

import mujoco

from xnav.robots.legged.robot import Gait, LeggedRobot, Link, Shape, build_spec, mirrored

BACKLASH = math.radians(1)  # Each way.


def _degrees(low: float, high: float) -> tuple[float, float]:
  return math.radians(low), math.radians(high)


_TRUNK = Link(
  "trunk_base", (0, 0, 0), (0, 0, 1), (0, 0), 199.2, (-22.6, 0, 2.8),
  (1239.7, 1459.3, 1153.5, 0.7, -206.9, 1.3),
  (Shape("left_flank", 21, (-26, 12, 14), (14, 12, 14)),
   Shape("right_flank", 21, (-26, -12, 14), (14, -12, 14)),
   Shape("battery", 14, (-36, 0, -28), (-36, 0, 16))),
)  # fmt: skip
# The corners of a 54 x 41 mm sole, tilted to lie flat when the foot is rolled by 5 degrees.
_SOLE = tuple(
  Shape(f"left_sole{index}", 4, (x, 50.4 + y, -101.3 + y * math.tan(math.radians(5))))
  for index, (x, y) in enumerate(((-49.8, 18), (-49.8, -18), (0.2, 18), (0.2, -18)))
)
_LEFT = [
  Link("left_hip_yaw", (6, 17.5, -5), (0, 0, -1), _degrees(-25, 30), 23.0,
       (7.0, 17.5, -21.9), (34.2, 42.0, 23.3, 0, 0.5, 0)),
  Link("left_hip_roll", (22.5, 17.5, -17.5), (1, 0, 0), _degrees(-22, 22), 6.2,
       (14.2, 32.3, -17.5), (6.5, 8.6, 11.6, 3.9, 0, 0)),
  Link("left_hip_pitch", (4, 42.5, -17.5), (0, 1, 0), _degrees(-90, 90), 48.2,
       (-18.9, 56.0, -24.3), (103.7, 198.3, 168.8, -3.9, -44.2, -2.3),
       (Shape("left_thigh", 15, (0, 56, -17.5), (-31.8, 56, -33)),)),
  Link("left_knee", (-31.8, 38.5, -39.5), (0, -1, 0), _degrees(-90, 90), 21.6,
       (-31.8, 48.0, -71.4), (52.5, 43.4, 21.6, 0, 0, 7.7),
       (Shape("left_shin", 11, (-31.8, 48, -50), (-31.8, 48, -80)),)),
  Link("left_ankle", (-31.8, 64.5, -81.5), (0, 1, 0), _degrees(-90, 90), 30.0,
       (-25.6, 48.8, -95.2), (59.2, 77.4, 111.5, -0.8, 2.1, 0.6), _SOLE),
]  # fmt: skip
_NECK = [
  Link("neck_pitch", (26, 14.5, 32.4), (0, -1, 0), _degrees(-90, 60), 36.8,
       (26.0, 0.3, 57.4), (172.9, 163.7, 31.3, 0, 0, 0),
       (Shape("neck", 12, (26, 0, 40), (26, 0, 78)),)),
  Link("head_pitch", (26, 14.5, 82.4), (0, 1, 0), _degrees(-90, 90), 5.7,
       (26.0, 0, 94.1), (10.9, 5.1, 9.7, 0, 0, 0)),
  Link("head_yaw", (26, 0, 101.1), (0, 0, 1), _degrees(-170, 170), 48.6,
       (25.8, -5.0, 118.9), (69.8, 81.0, 95.8, 3.2, -0.3, 3.4)),
  Link("head_roll", (8.1, 0, 115.6), (-1, 0, 0), _degrees(-25, 25), 188.8,
       (40.6, 1.2, 120.2), (1498.8, 2541.0, 3208.1, -41.8, -65.7, -6.3),
       (Shape("left_cheek", 27, (-5, 19, 123), (62, 19, 120)),
        Shape("right_cheek", 27, (-5, -19, 123), (62, -19, 120)))),
]  # fmt: skip
_CHAINS = [_LEFT, _NECK, mirrored(_LEFT, "left", "right", flip_pitch=True)]
_JOINTS = tuple(link.name for chain in _CHAINS for link in chain)
_LEG_HOME = (0.0, -0.0873, -0.4579, -0.0049, 0.4530)


def _spec() -> mujoco.MjSpec:
  """Each servo drives its link through a second, unpowered hinge that is the gears' play."""
  spec = build_spec(_TRUNK, _CHAINS, armature=0.001808)
  for name in _JOINTS:
    spec.body(name).add_joint(
      name=f"passive_{name}_backlash",
      axis=spec.joint(name).axis,
      range=[-BACKLASH, BACKLASH],
      damping=0.01,
      armature=0.001,
      solref_limit=[0.01, 1],
      solimp_limit=[0.95, 0.999, 0.0001, 0.5, 2],
    )
  return spec


MICRODUCK = LeggedRobot(
  name="microduck",
  spec=_spec,
  joints=_JOINTS,
  home=(*_LEG_HOME, 0.3491, 0.3491, 0.0, 0.0, *(-angle for angle in _LEG_HOME)),
  feet=tuple(tuple(f"{side}_sole{index}" for index in range(4)) for side in ("left", "right")),
  gait=Gait(frequency=2.5, offsets=(0, 0.5), swing_height=0.015, sway_seconds=0.3),
  forward_range=(-0.4, 0.4),
  max_sideways=0.3,
  max_turn=1.0,
  action_scale=1.0,
  stiffness=(0.55,) * 14,
  damping=(0.053,) * 14,
  effort=(0.96,) * 14,
  servo="bam",
  delay=(3, 6),
  observation=("gyro", "gravity", "position", "speed", "action", "twist", "head", "body"),
  head=(5, 6, 7, 8),
  head_range=(1.10, 1.10, 1.40, 0.31),
  self_contacts=(
    ("left_shin", "right_shin"),
    *itertools.product(
      ("left_cheek", "right_cheek"), ("left_flank", "right_flank", "left_thigh", "right_thigh")
    ),
  ),
)
