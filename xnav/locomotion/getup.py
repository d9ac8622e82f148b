"""The get-up teacher's task: reach a pose from which the walker can stay up.

Getting up takes large moves held for a while. Noise that changes at every control step never finds
them, and settles for lying propped on the head. So here each action is held for several steps, and
its noise may be huge, because the walker takes over all of the balancing.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from xnav.legged.rig import CONTROL_DT
from xnav.locomotion.recover import Recover, is_up, posture
from xnav.locomotion.walk import Walk, Walker
from xnav.rl.ppo import ROLES, Outcome, act
from xnav.types import Tree

LARGEST_ACTION = 3.0  # Enough to saturate a servo anywhere in its range.
_HOLD = 4  # Control steps.
_STEADY = 0.5  # s up that count as success.


def blinkered(walk: Walk, observation: jax.Array) -> jax.Array:
  """What the teacher sees: no twist, and no last action, which would tie it to one rate."""
  return observation.at[..., walk.place("twist")].set(0).at[..., walk.place("action")].set(0)


class Attempt(struct.PyTreeNode):
  walker: Walker
  up_for: jax.Array  # s.


@dataclasses.dataclass(frozen=True)
class GetUp:
  task: Recover
  walker_weights: Tree = dataclasses.field(metadata={"traced": True})

  @property
  def action_size(self) -> int:
    return self.task.action_size

  @property
  def mirrors(self) -> dict[str, np.ndarray] | None:
    return self.task.mirrors

  def reset(self, key: jax.Array, previous: Attempt | None = None) -> Attempt:
    walker = self.task.reset(key, None if previous is None else previous.walker)
    return Attempt(walker.replace(twist=jnp.zeros(3)), jnp.float32(0))

  def observe(self, key: jax.Array, attempt: Attempt) -> dict[str, jax.Array]:
    seen = self.task.observe(key, attempt.walker)
    return {role: blinkered(self.task, seen[role]) for role in ROLES}

  def step(self, key: jax.Array, before: Attempt, action: jax.Array) -> tuple[Attempt, Outcome]:
    task, held = self.task, jnp.clip(action, -LARGEST_ACTION, LARGEST_ACTION)

    def advance(attempt: Attempt, key: jax.Array) -> tuple[Attempt, None]:
      up = is_up(*posture(task, attempt.walker))
      balancing = act(self.walker_weights, task.observe(key, attempt.walker)["actor"])
      walker = task.advance(attempt.walker, jnp.where(up, balancing, held))
      return Attempt(walker, up * (attempt.up_for + CONTROL_DT)), None

    after = jax.lax.scan(advance, before, jax.random.split(key, _HOLD))[0]
    sound, risen = after.walker.body.physics.is_sound, after.up_for >= _STEADY
    # Only a change of posture is paid, so there is nothing to earn by staying half-way.
    progress = self._potential(after.walker) - self._potential(before.walker)
    reward = jnp.where(sound, 2.0 * risen + progress - 0.002 * jnp.mean(action**2), 0.0)
    late = after.walker.seconds >= task.config.episode_seconds
    metrics = {
      "rises_per_second": risen / (_HOLD * CONTROL_DT),
      "timeouts": late,
      "non_finite": ~sound,
    }
    return after, Outcome(reward, risen | ~sound, late, metrics)

  def _potential(self, walker: Walker) -> jax.Array:
    upright, height = posture(self.task, walker)
    return 0.2 * (upright + jnp.maximum(upright, 0) * jnp.minimum(height, 1))
