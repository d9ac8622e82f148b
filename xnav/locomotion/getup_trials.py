"""The get-up and push test: seven kinds of fall, and a sideways kick standing and walking."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xnav import geometry
from xnav.legged import falls
from xnav.legged.rig import CONTROL_DT
from xnav.locomotion import recover
from xnav.locomotion.walk import Walk, Walker
from xnav.rl.ppo import act
from xnav.types import Tree

CASES = (*falls.CASES, "kicked standing", "kicked walking")
TRIALS = 40  # Of each case.
_STEPS = round(6 / CONTROL_DT)
_KICK_STEP = round(1 / CONTROL_DT)
_HOLD_STEPS = round(1 / CONTROL_DT)


class Trials(NamedTuple):
  """Fields are `[CASES, trials, ...]`."""

  failed: jax.Array  # Not up throughout the last of the six seconds.
  seconds_down: jax.Array
  film: jax.Array  # [steps, nq] for each.


@functools.partial(jax.jit, static_argnums=(0, 2, 3))
def run(walk: Walk, weights: Tree, trials: int, seed: tuple[int, ...]) -> Trials:
  """Training draws its poses from the seed (0,), so any longer `seed` gives others."""
  poses = falls.fallen_poses(walk.rig, trials, seed).reshape(len(falls.CASES) * trials, -1)
  poses = np.vstack([poses, np.tile(walk.rig.home_qpos, (2 * trials, 1))])
  case, rng = np.repeat(CASES, trials), np.random.default_rng(seed)
  kicks = (
    np.char.startswith(case, "kicked")
    * rng.uniform(0.8, 1.2, len(case))
    * rng.choice([-1, 1], len(case))
  )
  speeds = (case == "kicked walking") * 0.2

  def trial(key: jax.Array, qpos: jax.Array, kick: jax.Array, speed: jax.Array) -> Tree:
    walker = recover.laid(walk.begin(key, level=1.0, spread=0.0, roughness=1.0), qpos)

    def step(walker: Walker, number: jax.Array) -> tuple[Walker, Tree]:
      body = walker.body
      sideways = (
        kick * body.rotation[:2, 1] / jnp.maximum(geometry.safe_norm(body.rotation[:2, 1]), 1e-6)
      )
      physics = body.physics.replace(
        qvel=body.physics.qvel.at[:2].add((number == _KICK_STEP) * sideways)
      )
      walker = walker.replace(body=body.replace(physics=physics))
      observation = walk.observe(jax.random.fold_in(key, number), walker)["actor"]
      walker = walk.advance(walker, act(weights, observation))
      up = recover.is_up(*recover.posture(walk, walker)) & ~walker.body.physics.failed
      return walker, (up, walker.body.physics.qpos)

    up, film = jax.lax.scan(
      step, walker.replace(twist=walker.twist.at[0].set(speed)), jnp.arange(_STEPS)
    )[1]
    return ~up[-_HOLD_STEPS:].all(), CONTROL_DT * jnp.sum(~up), film

  keys = jax.random.split(jax.random.key(rng.integers(2**31)), len(case))
  rows = jax.vmap(trial)(keys, jnp.asarray(poses), jnp.float32(kicks), jnp.float32(speeds))
  return Trials(*(x.reshape(len(CASES), trials, *x.shape[1:]) for x in rows))
