"""Scores a gait over 20 s episodes that each start from rest under one command."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xnav import geometry
from xnav.legged.rig import CONTROL_DT
from xnav.locomotion.walk import Walk, Walker
from xnav.rl.ppo import act
from xnav.types import Metrics, Tree

EPISODE_SECONDS = 20.0
STARTS = 10  # For each speed of the sweep.
FILM_SECONDS = 4.0
_SLOW_SPEEDS = (0.05, 0.10, 0.15, 0.30)


class Episodes(NamedTuple):
  """A row for each episode. After a fall a robot counts as standing still."""

  twist: np.ndarray  # [N, 3] as commanded.
  achieved: np.ndarray  # [N, 3] mean.
  velocity_error: np.ndarray  # Mean length of the planar error, step by step.
  turn_error: np.ndarray
  head_error: np.ndarray
  fallen: np.ndarray
  displacement: np.ndarray  # m from the start at the end.


class Assessment(NamedTuple):
  random: Episodes  # Non-zero commands drawn evenly from the robot's ranges.
  sweep: Episodes  # Straight ahead; fields are [speeds, STARTS, ...].
  film: np.ndarray  # [steps, nq] of a robot at three quarters of its top speed.
  film_walker: Walker


def sweep_speeds(walk: Walk) -> np.ndarray:
  low, high = walk.rig.robot.forward_range
  slow = [speed for speed in _SLOW_SPEEDS if speed <= high]
  return np.unique(np.round([low, low / 2, 0, *slow, high / 2, 0.75 * high, high], 3))


def assess(walk: Walk, weights: Tree, count: int, seed: int) -> Assessment:
  """The robots are nominal, with sensor noise and command delay, and are not pushed."""
  twist_key, run_key = jax.random.split(jax.random.fold_in(jax.random.key(seed), 1))
  speeds = sweep_speeds(walk)
  straight = np.outer(np.repeat(speeds, STARTS), [1, 0, 0])
  twists = jnp.vstack([jax.vmap(walk.draw_twist)(jax.random.split(twist_key, count)), straight])
  filmed = count + STARTS * int(abs(speeds - 0.75 * speeds[-1]).argmin())
  episodes, film, walker = jax.device_get(
    run(walk, count, filmed, EPISODE_SECONDS, weights, run_key, twists)
  )
  sweep = jax.tree.map(lambda x: x[count:].reshape(len(speeds), STARTS, *x.shape[1:]), episodes)
  return Assessment(jax.tree.map(lambda x: x[:count], episodes), sweep, film, walker)


def summarise(walk: Walk, assessment: Assessment) -> Metrics:
  random, sweep, speeds = assessment.random, assessment.sweep, sweep_speeds(walk)
  standing = speeds == 0
  metrics = {
    "velocity_error": random.velocity_error.mean(),
    "turn_error": random.turn_error.mean(),
    "mean_turn_error": abs(random.achieved - random.twist)[:, 2].mean(),
    "fall_rate": np.append(random.fallen, sweep.fallen).mean(),
    "yaw_drift": abs(sweep.achieved[~standing, :, 2].mean(1)).max(),
    "standing_speed": sweep.velocity_error[standing].mean(),
    "standing_drift": sweep.displacement[standing].mean(),
    **({"head_error": random.head_error.mean()} if walk.rig.robot.head else {}),
    **{f"speed_at_{s:.2f}": x for s, x in zip(speeds, sweep.achieved[..., 0].mean(1), strict=True)},
  }
  for speed, starts in zip(speeds, sweep.achieved[..., 0], strict=True):
    if speed in _SLOW_SPEEDS:
      metrics[f"slowest_at_{speed:.2f}"] = starts.min()
  return {"episodes": random.fallen.size + sweep.fallen.size} | {
    k: float(x) for k, x in metrics.items()
  }


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def run(
  walk: Walk,
  count: int,
  filmed: int | tuple[int, ...],
  seconds: float,
  weights: Tree,
  key: jax.Array,
  twists: jax.Array,
) -> tuple[Episodes, jax.Array, Walker]:
  """An episode for each of `[N, 3]` twists; the first `count` also get head commands.

  Also returns the poses and last state of those numbered `filmed`.
  """
  steps = round(seconds / CONTROL_DT)

  def episode(key: jax.Array, twist: jax.Array, moves_head: jax.Array) -> Tree:
    begin_key, head_key, noise_key = jax.random.split(key, 3)
    walker = walk.command(head_key, walk.begin(begin_key, level=1.0, spread=0.0, roughness=1.0))
    walker = walker.replace(twist=twist, head=walker.head * moves_head)

    def step(carry: tuple[Walker, jax.Array], key: jax.Array) -> Tree:
      walker, fallen = carry
      after = walk.advance(walker, act(weights, walk.observe(key, walker)["actor"]))
      fallen |= walk.has_fallen(after)
      walker = geometry.select(fallen, walker, after)
      achieved = ~fallen * walker.body.twist
      head_error = abs(walk.head_error(walker)).sum() / max(len(walker.head), 1)
      return (walker, fallen), (achieved, head_error, walker.body.physics.qpos)

    (walker, fallen), (achieved, head_error, qpos) = jax.lax.scan(
      step, (walker, jnp.array(False)), jax.random.split(noise_key, steps)
    )
    error = achieved - twist
    errors = geometry.safe_norm(error[:, :2]).mean(), abs(error[:, 2]).mean(), head_error.mean()
    row = twist, achieved.mean(0), *errors, fallen, geometry.safe_norm(qpos[-1, :2])
    return row, qpos[: round(FILM_SECONDS / CONTROL_DT)], walker

  keys = jax.random.split(key, len(twists))
  rows, films, walkers = jax.vmap(episode)(keys, twists, jnp.arange(len(twists)) < count)
  film, walker = jax.tree.map(lambda x: x[np.array(filmed)], (films, walkers))
  return Episodes(*rows), film, walker
