"""Unitree Go2. Offsets, masses, inertias and limits are Unitree Robotics' published figures."""

from xnav.robots.legged.robot import Gait, LeggedRobot, Link, Shape, build_spec, mirrored

_TRUNK = Link(
  "trunk", (0, 0, 0), (0, 0, 1), (0, 0), 6921, (21.11, 0, -5.37),
  (244800, 980770, 1070000, 1217, 14848, -312),
  (Shape("back", 57, (-190, 0, 0), (280, 0, 5)), Shape("chin", 47, (293, 0, -60))),
)  # fmt: skip


def _left_leg(name: str, end: int, thigh_limits: tuple[float, float]) -> list[Link]:
  x = 193.4 * end
  hip, knee, foot = (x, 142, 0), (x, 142, -213), (x - 2, 142, -426)
  return [
    Link(f"{name}_hip_joint", (x, 46.5, 0), (1, 0, 0), (-1.0472, 1.0472), 678,
         (188 * end, 48.44, -0.11), (4800, 8840, 5960, -30 * end, 11 * end, -14),
         (Shape(f"{name}_hip", 46, (x, 115, 0)),)),
    Link(f"{name}_thigh_joint", hip, (0, 1, 0), thigh_limits, 1152,
         (x - 3.74, 119.7, -32.7), (58400, 58000, 10300, 872, -2890, 8080),
         (Shape(f"{name}_thigh", 16, hip, knee),)),
    Link(f"{name}_calf_joint", knee, (0, 1, 0), (-2.7227, -0.83776), 241.35,
         (x + 6.3, 141.38, -354.42), (14635, 14900, 533, 2, 60, 122),
         (Shape(f"{name}_calf", 12, knee, (x + 20, 142, -385)), Shape(f"{name}_foot", 22, foot))),
  ]  # fmt: skip


_FRONT, _REAR = _left_leg("FL", 1, (-1.5708, 3.4907)), _left_leg("RL", -1, (-0.5236, 4.5379))
_LEGS = [_FRONT, mirrored(_FRONT, "FL", "FR"), _REAR, mirrored(_REAR, "RL", "RR")]

GO2 = LeggedRobot(
  name="go2",
  spec=lambda: build_spec(_TRUNK, _LEGS, armature=0.01),
  joints=tuple(link.name for leg in _LEGS for link in leg),
  home=(0.0, 0.8, -1.55) * 4,
  feet=tuple((f"{leg}_foot",) for leg in ("FL", "FR", "RL", "RR")),
  gait=Gait(frequency=2.2, offsets=(0, 0.5, 0.5, 0), swing_height=0.08),
  forward_range=(-1.0, 1.0),
  max_sideways=0.5,
  max_turn=1.0,
  action_scale=0.5,
  stiffness=(35.0,) * 12,
  damping=(0.8,) * 12,
  effort=(23.7, 23.7, 45.43) * 4,
)
