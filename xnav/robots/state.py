"""The state that every engine takes and returns."""

import jax
from flax import struct


class State(struct.PyTreeNode):
  """One robot. On `reduced`, `qpos` is the pose and `qvel` is (v, w); else they are MuJoCo's."""

  qpos: jax.Array
  qvel: jax.Array
  warmstart: jax.Array  # The solver's last accelerations.
  touching: jax.Array  # Some part touched an obstacle during the last step.
  failed: jax.Array  # The simulation has diverged since the robot was spawned.
