"""MJX, reverse-differentiable at any number of solver iterations.

MJX's solver is a `while_loop`, which has no reverse mode. So it runs without gradients, and the
derivative of its answer comes from the condition that the answer meets:

    M qacc = f_smooth + J^T D (aref - J qacc),   with D zero on rows that carry no force.

That holds for contacts in pyramidal cones, limits and equalities, but not for joint friction.
"""

import contextlib
import functools
import io

import jax
import jax.numpy as jnp
import mujoco

from xnav.robots.state import State

with contextlib.redirect_stdout(io.StringIO()):  # It announces that the optional Warp is missing.
  from mujoco import mjx


def simulate(
  model: mujoco.MjModel, fields: dict[str, jax.Array], state: State, ctrl: jax.Array
) -> tuple[State, jax.Array]:
  """As `rigid.simulate`."""
  device_model, blank = _on_device(model, state.qpos.dtype)
  device_model = device_model.replace(**fields)

  @jax.checkpoint
  def step(state: State, ctrl: jax.Array) -> tuple[State, jax.Array]:
    data = blank.replace(
      qpos=state.qpos, qvel=state.qvel, qacc_warmstart=state.warmstart, ctrl=ctrl
    )
    for stage in (mjx.fwd_position, mjx.fwd_velocity, mjx.fwd_actuation, mjx.fwd_acceleration):
      data = stage(device_model, data)
    solved = jax.lax.stop_gradient(data)
    for stage in (mjx.sensor_pos, mjx.sensor_vel, mjx.solve, mjx.sensor_acc):
      solved = stage(jax.lax.stop_gradient(device_model), solved)
    mass, rows = mjx.full_m(device_model, data), data._impl
    stiffness = jnp.where(solved._impl.efc_force != 0, rows.efc_D, 0.0)
    qacc = _equilibrium(solved.qacc, mass, rows.efc_J, stiffness, rows.efc_aref, data.qfrc_smooth)
    data = data.replace(qacc=qacc, qfrc_constraint=mass @ qacc - data.qfrc_smooth)
    # Adding nothing makes the integrator's factorisation wait for the solver's. Two large LAPACK
    # batches at once each wait on the other's thread, which hangs a machine with two cores.
    data = data.tree_replace({"_impl.M": rows.M + 0 * solved.qacc[0]})
    data = mjx.implicit(device_model, data)
    after = state.replace(qpos=data.qpos, qvel=data.qvel, warmstart=qacc)
    return after, solved.sensordata

  with jax.default_matmul_precision("highest"):
    return jax.lax.scan(step, state, ctrl)


@functools.cache
def _on_device(model: mujoco.MjModel, dtype: jnp.dtype) -> tuple[mjx.Model, mjx.Data]:
  del dtype  # Only a key: MJX takes its precision from JAX's x64 switch.
  with jax.ensure_compile_time_eval():
    return mjx.put_model(model, impl="jax"), mjx.make_data(model, impl="jax")


@jax.custom_jvp
def _equilibrium(qacc: jax.Array, *terms: jax.Array) -> jax.Array:
  """Returns the solver's `qacc`, as a function of M, J, D, aref and f_smooth."""
  del terms
  return qacc


@_equilibrium.defjvp
def _equilibrium_jvp(
  primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
  qacc, mass, jacobian, stiffness, *_ = primals

  def imbalance(*terms: jax.Array) -> jax.Array:
    mass, jacobian, stiffness, aref, smooth = terms
    return smooth + jacobian.T @ (stiffness * (aref - jacobian @ qacc)) - mass @ qacc

  with jax.default_matmul_precision("highest"):
    _, push = jax.jvp(imbalance, primals[1:], tangents[1:])
    return qacc, jnp.linalg.solve(mass + (jacobian.T * stiffness) @ jacobian, push)
