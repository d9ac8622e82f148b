"""Steps any MuJoCo model on either rigid-body engine."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco

from xnav.robots.state import State


def simulate(
  engine: str, model: mujoco.MjModel, fields: dict[str, jax.Array], state: State, ctrl: jax.Array
) -> tuple[State, jax.Array]:
  """Takes a physics step for each row of `[steps, nu]` controls.

  Args:
    engine: `mjx` or `mujoco`.
    model: what all robots share.
    fields: this robot's own values of some of the model's fields. Pass the same ones each time.
    state: before the first step.
    ctrl: the actuators' controls.

  Returns:
    The state after the last step, and the sensors `[steps, n]` as each step began.
  """
  if engine == "mjx":  # MJX takes a second to import.
    from xnav.robots.mjx_engine import simulate as run
  else:
    from xnav.robots.mujoco_engine import simulate as run
  return run(model, fields, state, ctrl)


def at_rest(model: mujoco.MjModel, qpos: jax.Array) -> State:
  rest, no = jnp.zeros(model.nv, qpos.dtype), jnp.array(False)
  return State(qpos, rest, rest, no, no)


def changed(model: mujoco.MjModel, name: str, where: Any, value: jax.Array) -> jax.Array:
  """One of the model's fields, with some entries replaced."""
  return jnp.asarray(getattr(model, name), value.dtype).at[where].set(value)
