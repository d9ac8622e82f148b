"""Other cameras, and faults the robot is not told of: python -m experiments.robustness_table"""

from absl import app, flags

from experiments import tables

_POLICY = flags.DEFINE_string("policy", "navigation", "A shipped policy's name or a folder.")
_ROBOT = flags.DEFINE_string("robot", "dingo", "A name or a file.")
_ROWS = {
  "As built": {},
  "60 degrees of view": {"field_of_view": 60},
  "110 degrees of view": {"field_of_view": 110},
  "Camera 0.25 m high": {"camera_height": 0.25},
  "Camera 1.3 m high": {"camera_height": 1.3},
  "30% holes": {"holes": 0.3},
  "200 ms latency": {"latency": 0.2},
  "2% odometry drift": {"drift": 0.02},
  "No odometry": {"odometry": False},
}


def main(_: list[str]) -> None:
  table = tables.Table()
  for title, changes in _ROWS.items():
    table.row(title, _POLICY.value, {"robot": _ROBOT.value, **changes})


if __name__ == "__main__":
  tables.define_flags(episodes=100)
  app.run(main)
