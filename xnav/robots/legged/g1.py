"""Unitree G1. Offsets, masses, inertias and limits are Unitree Robotics' published figures.

The waist and arms are held in `HELD_POSE`, so pelvis, torso and arms are one link.
"""

from xnav.robots.legged.robot import Gait, LeggedRobot, Link, Shape, build_spec, mirrored

HELD_POSE = {  # rad; every other joint above the pelvis is at zero.
  "left_shoulder_pitch_joint": 0.2,
  "left_shoulder_roll_joint": 0.15,
  "left_elbow_joint": 1.28,
  "right_shoulder_pitch_joint": 0.2,
  "right_shoulder_roll_joint": -0.15,
  "right_elbow_joint": 1.28,
}
_UPPER_BODY = Link(
  "trunk", (0, 0, 0), (0, 0, 1), (0, 0), 20740.1, (-6.22, 0.12, 133.93),
  (7532800, 5303110, 2586540, -1042, -89750, -1774),
  (
    Shape("pelvis", 75, (0, -30, -70), (0, 30, -70)),
    Shape("waist", 75, (0, 0, 40), (0, 0, 170)),
    Shape("chest", 85, (0, -55, 245), (0, 55, 245)),
    Shape("head", 70, (10, 0, 420), (10, 0, 458)),
    Shape("left_arm", 40, (-3, 140, 289), (-24, 174, 109)),
    Shape("right_arm", 40, (-3, -140, 289), (-24, -174, 109)),
    Shape("left_forearm", 35, (-24, 174, 109), (-5, 220, -175)),
    Shape("right_forearm", 35, (-24, -174, 109), (-5, -220, -175)),
  ),
)  # fmt: skip
_SOLE = tuple(
  Shape(f"left_sole{index}", 5, (x, 118.51 + y, -786.86))
  for index, (x, y) in enumerate(((-50, 25), (-50, -25), (120, 30), (120, -30)))
)
_LEFT = [
  Link("left_hip_pitch_joint", (0, 64.45, -102.7), (0, 1, 0), (-2.5307, 2.8798), 1350,
       (2.74, 112.24, -128.76), (18110, 14193, 12812, 368, -344, 1710)),
  Link("left_hip_roll_joint", (0, 116.45, -133.16), (0.98474, 0, 0.17401), (-0.5236, 2.9671), 1520,
       (44.66, 115.41, -214.57), (24895, 24123, 15473, -69, -2441, 175),
       (Shape("left_hip", 55, (10, 116, -135), (45, 116, -230)),)),
  Link("left_hip_yaw_joint", (46.22, 116.45, -251.04), (-0.17401, 0, 0.98474), (-2.7576, 2.7576),
       1702, (15.63, 105.47, -409.56), (65185, 76124, 24079, -4098, -17994, -7906),
       (Shape("left_thigh", 55, (46, 116, -260), (5, 116, -430)),)),
  Link("left_knee_joint", (0, 118.6, -439.3), (0, 1, 0), (-0.087267, 2.8798), 1932,
       (5.45, 122.56, -560.04), (113290, 112770, 15168, 482, -449, -7146),
       (Shape("left_shin", 42, (5, 118, -460), (0, 118, -700)),)),
  Link("left_ankle_pitch_joint", (0, 118.51, -739.31), (0, 1, 0), (-0.87267, 0.5236), 74,
       (-7.27, 118.51, -728.17), (84, 189, 126, 0, -29, 0)),
  Link("left_ankle_roll_joint", (0, 118.51, -756.86), (1, 0, 0), (-0.2618, 0.2618), 608,
       (26.5, 118.51, -773.29), (2231, 16161, 16667, 2, 891, -1),
       (Shape("left_instep", 22, (-35, 118.51, -762), (105, 118.51, -762)), *_SOLE)),
]  # fmt: skip
_LEGS = [_LEFT, mirrored(_LEFT, "left", "right")]

G1 = LeggedRobot(
  name="g1",
  spec=lambda: build_spec(_UPPER_BODY, _LEGS, armature=0.01),
  joints=tuple(link.name for leg in _LEGS for link in leg),
  home=(-0.3, 0.0, 0.0, 0.6, -0.3, 0.0) * 2,
  feet=tuple(tuple(f"{side}_sole{index}" for index in range(4)) for side in ("left", "right")),
  gait=Gait(frequency=2.0, offsets=(0, 0.5), swing_height=0.08, track=0.7),
  forward_range=(-0.5, 0.8),
  max_sideways=0.3,
  max_turn=1.0,
  action_scale=0.5,
  stiffness=(100.0, 100.0, 100.0, 150.0, 40.0, 40.0) * 2,
  damping=(3.0, 3.0, 3.0, 4.0, 2.0, 2.0) * 2,
  effort=(88.0, 88.0, 88.0, 139.0, 50.0, 50.0) * 2,
  self_contacts=tuple((f"left_{part}", f"right_{part}") for part in ("thigh", "shin", "instep")),
)
