"""Self-bootstrapped perturbation: exploring by bending goal samples with no-goal samples."""

import dataclasses

import jax
import jax.numpy as jnp

from xnav import geometry
from xnav.control import reference
from xnav.navigation import paths
from xnav.robots.bodies import Form
from xnav.settings import setting


@dataclasses.dataclass(frozen=True)
class PerturbationConfig:
  straight: float = setting(0.1, "Chance of starting from a straight line instead.", high=1)
  mixing: float = setting(0.5, "Largest share of a no-goal path added or subtracted.")
  subtracting: float = setting(0.5, "Chance that it is subtracted, which extrapolates.", high=1)
  no_goal: float = setting(0.15, "Chance of taking the no-goal path itself.", high=1)
  flip: float = setting(0.12, "Chance of negating x and, separately, y.", high=1)
  stretch: float = setting(0.25, "Largest relative change of x and of y.", high=1)
  rotation: float = setting(0.25, "Scale in radians of a heavy-tailed turn; not in the paper.")
  keep: float = setting(0.0, "Chance of undoing all of the above.", high=1)
  reverse_cap: float = setting(0.4, "Chance of shortening a path that starts backwards.", high=1)
  gaussian: float = setting(0.0, "Metres of noise on each waypoint, for comparison only.")
  turn_limit: bool = setting(False, "Push paths out of the robot's turning circles.")


def perturb(
  config: PerturbationConfig, form: Form, key: jax.Array, path: jax.Array, no_goal: jax.Array
) -> jax.Array:
  """One perturbed version of a smoothed goal path, given a smoothed no-goal path."""
  draw_key, turn_key, cap_key, noise_key = jax.random.split(key, 4)
  draws = jax.random.uniform(draw_key, (10,))
  straight, length, mixing, replace, keep, cap = draws[:6]
  flips, stretches = draws[6:8], draws[8:]

  # Paths that leave in opposite directions would cancel.
  no_goal = no_goal.at[:, 0].multiply(jnp.where(path[1, 0] * no_goal[1, 0] < 0, -1, 1))
  line = paths.straight_path(jnp.array([1.5 + 2 * length, 0]))
  new = jnp.where(straight < config.straight, line, path)
  same_length = reference.length(path) / jnp.maximum(reference.length(no_goal), 1e-6)
  below = config.subtracting
  share = (mixing - below) / jnp.where(mixing < below, below, 1 - below)
  new += config.mixing * share * same_length * no_goal
  new = jnp.where(replace < config.no_goal, no_goal, new)
  new *= jnp.where(flips < config.flip, -1, 1) * (1 + config.stretch * (2 * stretches - 1))
  new = geometry.rotate(new, config.rotation * jax.random.cauchy(turn_key))
  new = jnp.where(keep < config.keep, path, new)
  new = jnp.where(cap < config.reverse_cap, paths.cap_reverse(cap_key, paths.reverse_cut(new)), new)
  new = paths.smooth(paths.turn_limit(form, new) if config.turn_limit else new)
  return new + config.gaussian * jax.random.normal(noise_key, new.shape)
