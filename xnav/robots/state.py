"""The state that every engine takes and returns."""

import jax
from flax import struct

_BLOWN_UP = 1e3  # m/s or rad/s. Such a state would spoil the running statistics.


class State(struct.PyTreeNode):
  """One robot. On `reduced`, `qpos` is the pose and `qvel` is (v, w); else they are MuJoCo's."""

  qpos: jax.Array
  qvel: jax.Array
  warmstart: jax.Array  # The solver's last accelerations.
  touching: jax.Array  # Some part touched an obstacle during the last step.
  failed: jax.Array  # The simulation has diverged since the robot was spawned.

  @property
  def is_sound(self) -> jax.Array:
    return (abs(self.qvel) < _BLOWN_UP).all() & ~self.failed
