"""The bodies that a policy is trained on."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from xnav.robots.bodies import GROUND_CLEARANCE, ROBOTS, Body, Part, Robot, realsense
from xnav.types import Tree

ANY = "any"  # The name for random bodies, among them the built-in ones.
_BUILT_IN_SHARE = 0.6
_OWN_CAMERA_SHARE = 0.7


@dataclasses.dataclass(frozen=True)
class Squad:
  """Robots that one compiled step can move: any mix on `reduced`, else a single model."""

  robots: Sequence[Robot] = ()  # With none, bodies are random.

  def draw(self, rng: np.random.Generator) -> Body:
    if self.robots:
      return self.robots[int(rng.integers(len(self.robots)))].body
    if rng.random() > _BUILT_IN_SHARE:
      return random_body(rng)
    body = list(ROBOTS.values())[rng.integers(len(ROBOTS))].body
    if rng.random() < _OWN_CAMERA_SHARE:
      return body
    return body.with_camera(_random_camera(rng, body.chassis))


def random_body(rng: np.random.Generator) -> Body:
  def spread(low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))

  width = rng.uniform(0.22, 0.65)
  length = min(width * spread(0.75, 2.2), 1.0)
  offset = length * rng.uniform(-0.25, 0.25) * (rng.random() < 0.25)
  rounding = min(width, length) * rng.choice([0, 0.1, 0.25, 0.5])
  chassis = Part(offset, length, width, rounding, GROUND_CLEARANCE, spread(0.15, 1.5))
  speed, lag = spread(0.3, 2.0), spread(0.05, 0.3)
  turn = float(np.clip(speed * spread(0.6, 2.5), 0.4, 2.5))
  camera = _random_camera(rng, chassis)
  return Body.build(chassis, camera, speed, turn, speed_lag=lag, turn_lag=lag * spread(0.4, 1))


def _random_camera(rng: np.random.Generator, chassis: Part) -> Tree:
  height, front = rng.uniform(0.2, 1.35), chassis.x + chassis.length / 2
  x = front if height < chassis.top else front - chassis.length * rng.uniform(0, 0.4)
  camera = realsense(x, height, rng.uniform(0, 8 + 20 * height))
  holes = rng.choice([0.02, 0.3], p=[0.85, 0.15])
  return camera.zoomed(math.radians(rng.uniform(58, 112))).replace(holes=holes)


def over_squads(
  step: Callable[..., tuple[Tree, ...]], key: jax.Array, states: Sequence[Tree], *others: Sequence
) -> tuple[Tree, ...]:
  """Maps `step(*others, key, state)` over every robot of every squad.

  Returns the squads' new states, then each further output with all squads in one batch.
  """
  results = []
  for number, (state, *fixed) in enumerate(zip(states, *others, strict=True)):
    keys = jax.random.split(jax.random.fold_in(key, number), len(jax.tree.leaves(state)[0]))
    results.append(jax.vmap(lambda *row, fixed=fixed: step(*fixed, *row))(keys, state))
  joined = jax.tree.map(lambda *parts: jnp.concatenate(parts), *(rest for _, *rest in results))
  return tuple(state for state, *_ in results), *joined


def numbers(robots: int, squads: int) -> tuple[jax.Array, ...]:
  """Deals the numbers of the robots among the squads."""
  return tuple(jnp.arange(first, robots, squads, dtype=jnp.int32) for first in range(squads))
