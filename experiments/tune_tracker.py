"""Tunes the MPC through MJX for a loaded, lagging robot: python -m experiments.tune_tracker

Tracking error is the robot's mean distance from its path. A robot could lessen that by standing
still, so the cost also charges for the way left undone, and the table shows the way made.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import app, flags

import xnav
from xnav import geometry, settings
from xnav.navigation import paths
from xnav.navigation.pilot import TrackerWeights

_ROBOT = flags.DEFINE_string("robot", "jackal", "A wheeled robot's name or file.")
_PAYLOAD = flags.DEFINE_float("payload", 20.0, "Kilograms that it carries.")
_LATENCY = flags.DEFINE_float("latency", 0.4, "Seconds before a command takes effect.")
_SPEED = flags.DEFINE_float("max_speed", 0.8, "Its speed limit.")
_STEPS = flags.DEFINE_integer("steps", 20, "Gradient steps.")
_PATHS = flags.DEFINE_integer("paths", 16, "Fresh paths in each step.")

PUBLISHED = TrackerWeights(heading=0.0)
_TESTS, _HASTE = 128, 0.03
_OFFSET = np.float32([0, 0.3, 0, 0])  # Lets the heading's weight start from 0 on a log scale.


def winding_path(key: jax.Array) -> jax.Array:
  along = jnp.linspace(0, 1, paths.WAYPOINTS)
  waves = jnp.sin(jnp.pi * jnp.outer(jnp.array([0.5, 1.5, 2.5]), along))
  heading = jax.random.uniform(key, (3,), minval=-0.7, maxval=0.7) @ waves
  return geometry.running_sum(paths.SPACING * jnp.stack([jnp.cos(heading), jnp.sin(heading)], 1))


def weights_of(logs: jax.Array) -> TrackerWeights:
  return settings.join(settings.split(PUBLISHED)[0], list(jnp.exp(logs) - _OFFSET))


def follow(logs: jax.Array, key: jax.Array) -> jax.Array:
  """The tracking error on one path, and the way made along it."""
  path, weights = winding_path(key), settings.flatten(weights_of(logs))
  trial = {"payload": _PAYLOAD.value, "latency": _LATENCY.value, "max_speed": _SPEED.value}
  poses = xnav.track(path, weights, _ROBOT.value, **trial)
  passed, apart = jax.vmap(paths.nearest, (None, 0))(path, poses[:, :2])
  return jnp.array([apart.mean(), passed[-1]])


def main(_: list[str]) -> None:
  xnav.keep_compiled()
  scores = jax.vmap(follow, (None, 0))

  @jax.jit
  @functools.partial(jax.grad, has_aux=True)
  def slope(logs: jax.Array, keys: jax.Array) -> tuple[jax.Array, jax.Array]:
    rows = scores(logs, keys)
    return jnp.mean(rows[:, 0] - _HASTE * rows[:, 1]), rows

  def logs_of(weights: TrackerWeights) -> jax.Array:
    return jnp.log(jnp.array(settings.split(weights)[1]) + _OFFSET + 1e-7)

  rate = optax.linear_schedule(0.4, 0.05, _STEPS.value)
  optimiser, logs = optax.chain(optax.zero_nans(), optax.adam(rate, 0.5, 0.9)), logs_of(PUBLISHED)
  state, (train_key, test_key) = optimiser.init(logs), jax.random.split(jax.random.key(0))
  for keys in jax.random.split(train_key, (_STEPS.value, _PATHS.value)):
    change, state = optimiser.update(slope(logs, keys)[0], state)
    logs = jnp.maximum(logs + change, jnp.log(_OFFSET + 1e-7))
  print(
    "| Weights | Position, heading, speed, turn | Tracking error | Way made |\n|---|---|---|---|"
  )
  tests = jax.random.split(test_key, (_TESTS // _PATHS.value, _PATHS.value))
  rows = {"Published": logs_of(PUBLISHED), "xnav's": logs_of(TrackerWeights()), "Tuned": logs}
  for title, given in rows.items():
    error, way = np.vstack([slope(given, keys)[1] for keys in tests]).mean(0)
    shown = ", ".join(f"{x:.2f}" for x in settings.split(weights_of(given))[1])
    print(f"| {title} | {shown} | {100 * error:.2f} cm | {way:.2f} m |", flush=True)


if __name__ == "__main__":
  app.run(main)
