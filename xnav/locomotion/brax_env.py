"""The gait tasks as Brax `Env`s. They need the `brax` extra."""

import contextlib
import io

import jax
import jax.numpy as jnp

from xnav.formats.legged_robots import open_robot
from xnav.legged.rig import Rig
from xnav.locomotion.recover import Recover
from xnav.locomotion.walk import Walk, WalkConfig, Walker
from xnav.types import Metrics

with contextlib.redirect_stdout(io.StringIO()):  # It announces that the optional Warp is missing.
  from brax.envs import base


class WalkEnv(base.Env):
  """Observations are `state` and `privileged_state`. Brax's wrappers add time limits and resets."""

  def __init__(
    self,
    robot: str = "go2",
    physics: str = "mjx",
    rough: bool = False,
    level: float = 0.5,
    config: WalkConfig = WalkConfig(),
  ) -> None:
    """`level` holds the curriculum at a point from 0 to 1, since Brax's resets cannot carry it."""
    self.task, self._level = Walk(config, Rig(open_robot(robot), rough, False), physics), level

  def reset(self, rng: jax.Array) -> base.State:
    begin_key, observe_key, rng = jax.random.split(rng, 3)
    task, walker, zero = self.task, self._begin(begin_key), jnp.float32(0)
    shapes = jax.eval_shape(task.step, rng, walker, walker.action)[1].metrics
    metrics: Metrics = dict.fromkeys(shapes, zero)
    return base.State(walker, self._observe(observe_key, walker), zero, zero, metrics, {"rng": rng})

  def step(self, state: base.State, action: jax.Array) -> base.State:
    step_key, observe_key, rng = jax.random.split(state.info["rng"], 3)
    walker, outcome = self.task.step(step_key, state.pipeline_state, action)
    return state.replace(
      pipeline_state=walker,
      obs=self._observe(observe_key, walker),
      reward=outcome.reward,
      done=jnp.float32(outcome.terminated),
      metrics=state.metrics | jax.tree.map(jnp.float32, outcome.metrics),
      info=state.info | {"rng": rng},
    )

  @property
  def observation_size(self) -> dict[str, tuple[int, ...]]:
    return {name: x.shape for name, x in jax.eval_shape(self.reset, jax.random.key(0)).obs.items()}

  @property
  def action_size(self) -> int:
    return self.task.action_size

  @property
  def backend(self) -> str:
    return self.task.engine

  def _begin(self, key: jax.Array) -> Walker:
    (begin_key, command_key), task, level = jax.random.split(key), self.task, self._level
    return task.command(
      command_key, task.begin(begin_key, level, level * task.config.randomisation, level)
    )

  def _observe(self, key: jax.Array, walker: Walker) -> dict[str, jax.Array]:
    observation = self.task.observe(key, walker)
    return {"state": observation["actor"], "privileged_state": observation["critic"]}


class RecoverEnv(WalkEnv):
  """Half of the episodes start fallen or crouched, and a fall ends nothing."""

  def __init__(
    self, robot: str = "microduck", physics: str = "mjx", config: WalkConfig = WalkConfig()
  ) -> None:
    self.task = Recover(config, Rig(open_robot(robot), False, True), physics, lying_share=0.5)

  def _begin(self, key: jax.Array) -> Walker:
    return self.task.reset(key)
