"""Go2's time to 0.10 m/s, beside Playground's recipe: python -m experiments.benchmarks.walking

Clocks include compiling and leave out the evaluations, which all use the same commands.
"""

import dataclasses
import functools
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
from absl import app, flags

from experiments.benchmarks import playground
from xnav.legged.rig import Rig
from xnav.locomotion import evaluation
from xnav.locomotion.config import PRESETS
from xnav.locomotion.walk import Walk
from xnav.rl.ppo import Ppo, act
from xnav.robots.legged.go2 import GO2
from xnav.runs.placement import run_chunk
from xnav.types import Tree

_TARGET = flags.DEFINE_float("target", 0.10, "Mean velocity error in m/s.")
_LIMIT = flags.DEFINE_float("limit", 1800, "Seconds after which one of our runs is stopped.")
_QUICK = PRESETS["quick"]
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
  name: str, stage: Ppo, error: Callable[[Tree], jax.Array], every: int, limit: float
) -> float:
  """Trains until the target or the limit, evaluating after each `every` iterations."""
  began, key, step = time.perf_counter(), jax.random.key(7), 0
  state = jax.jit(lambda: stage.init(None, key, stage.fresh_weights(key)))()
  state = jax.tree.map(lambda x: jnp.array(x, x.dtype), state)
  while True:
    state, _ = jax.block_until_ready(run_chunk(stage, 5, None, key, jnp.int32(step), state))
    step, seconds = step + 5, time.perf_counter() - began
    if step % every and seconds < limit:
      continue
    now, began = float(error(stage.weights(state))), time.perf_counter() - seconds
    steps = step * stage.config.robots * stage.config.horizon
    print(f"{name}: {now:.3f} m/s after {seconds:.0f} s and {steps / 1e6:.2f} M steps", flush=True)
    if now <= _TARGET.value or seconds >= limit:
      return seconds


def main(_: list[str]) -> None:
  twists = jax.vmap(_TEST.draw_twist)(jax.random.split(jax.random.key(7), 48))
  seconds = {}
  for engine in ("mujoco", "mjx"):
    walk = dataclasses.replace(_TEST, rig=Rig(GO2, rough=False, whole_body=False), engine=engine)
    error = functools.partial(our_error, twists=twists)
    seconds[engine] = race(f"xnav on {engine}", Ppo(_QUICK.ppo, walk), error, 25, _LIMIT.value)
  limit = max(2 * seconds["mjx"], 5 * seconds["mujoco"])
  error = functools.partial(baseline_error, twists=twists)
  baseline = race("baseline", Ppo(playground.PPO, playground.Baseline()), error, 100, limit)
  for engine, ours in seconds.items():
    print(f"The baseline ran {baseline / ours:.1f}x as long as xnav on {engine}.")


if __name__ == "__main__":
  app.run(main)
