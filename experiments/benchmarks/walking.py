"""Go2's time to 0.10 m/s, beside Playground's recipe.

Clocks include compiling and leave out the evaluations, which all use the same commands.
"""

import dataclasses
import functools
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp

from experiments.benchmarks import playground
from experiments.benchmarks.measure import Race
from xnav.legged.rig import Rig
from xnav.locomotion import evaluation
from xnav.locomotion.config import PRESETS
from xnav.locomotion.walk import Walk
from xnav.rl.ppo import Ppo, act
from xnav.robots.legged.go2 import GO2
from xnav.runs.placement import run_chunk
from xnav.types import Tree

_TARGET = 0.10  # m/s of mean velocity error.
_LIMIT = 1800  # Seconds after which one of our runs fails.
_PATIENCE = 2.5  # The baseline is stopped after so many times our seconds.
_QUICK = PRESETS["quick"]
_PPO = _QUICK.ppo if playground.ON_CPU else dataclasses.replace(_QUICK.ppo, robots=2048)
_TEST = Walk(_QUICK.walk, Rig(GO2, rough=False, whole_body=True), "mujoco")


def our_error(weights: Tree, twists: jax.Array) -> jax.Array:
  return evaluation.run(_TEST, 0, 0, 20.0, weights, jax.random.key(7), twists)[
    0
  ].velocity_error.mean()


@jax.jit
def baseline_error(weights: Tree, twists: jax.Array) -> jax.Array:
  """In the baseline's own simulator, so that no change of physics counts against it."""
  task = playground.Baseline()

  def episode(key: jax.Array, twist: jax.Array) -> jax.Array:
    def step(robot: playground.Joystick, key: jax.Array) -> tuple[playground.Joystick, jax.Array]:
      robot = task.advance(robot, act(weights, task.observe(key, robot)["actor"]))
      return robot, jnp.linalg.norm(robot.velocity[:2] - twist[:2])

    return jax.lax.scan(step, task.reset(key).replace(twist=twist), jax.random.split(key, 1000))[1]

  return jax.vmap(episode)(jax.random.split(jax.random.key(7), len(twists)), twists).mean()


def race(
  stage: Ppo, error: Callable[[Tree], jax.Array], every: int, limit: float
) -> tuple[float, float]:
  """Trains until the target or the limit. Returns the seconds, and the error then."""
  began, key, step = time.perf_counter(), jax.random.key(7), 0
  state = jax.jit(lambda: stage.init(None, key, stage.fresh_weights(key)))()
  state = jax.tree.map(lambda x: jnp.array(x, x.dtype), state)
  while True:
    state, _ = jax.block_until_ready(run_chunk(stage, 5, None, key, jnp.int32(step), state))
    step, seconds = step + 5, time.perf_counter() - began
    if step % every and seconds < limit:
      continue
    now, began = float(error(stage.weights(state))), time.perf_counter() - seconds
    print(f"iteration {step}: {now:.3f} m/s after {seconds:.0f} s")
    if now <= _TARGET or seconds >= limit:
      return seconds, now


def to_target(engine: str) -> Race:
  twists = jax.vmap(_TEST.draw_twist)(jax.random.split(jax.random.key(7), 48))
  walk = dataclasses.replace(_TEST, rig=Rig(GO2, rough=False, whole_body=False), engine=engine)
  ours, error = race(Ppo(_PPO, walk), functools.partial(our_error, twists=twists), 25, _LIMIT)
  if error > _TARGET:
    raise RuntimeError(f"the error was still {error:.2f} m/s after {ours:.0f} s")
  yield ours
  stage = Ppo(playground.PPO, playground.Baseline())
  theirs, error = race(
    stage, functools.partial(baseline_error, twists=twists), 50, _PATIENCE * ours
  )
  yield f"Playground's recipe, at {error:.2f} m/s", theirs
