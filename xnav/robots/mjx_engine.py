"""MJX's collisions and dynamics, with a constraint solver that is quicker and differentiable."""

import contextlib
import functools
import io
import warnings

import jax
import jax.numpy as jnp
import mujoco

from xnav.robots import contact_solver
from xnav.robots.state import State
from xnav.types import InputError

with contextlib.redirect_stdout(io.StringIO()):  # It announces that the optional Warp is missing.
  from mujoco import mjx

# MJX appends body numbers to an int32 array. They fit the type that NumPy says it will move to.
warnings.filterwarnings("ignore", "np.append converted", FutureWarning, r"mujoco\.mjx")


def simulate(
  model: mujoco.MjModel, fields: dict[str, jax.Array], state: State, ctrl: jax.Array
) -> tuple[State, jax.Array]:
  """As `rigid.simulate`."""
  device_model, blank = _on_device(model, state.qpos.dtype)
  device_model = device_model.replace(**fields)
  tolerance = model.opt.tolerance * model.stat.meaninertia * model.nv  # As MuJoCo scales it.

  @jax.checkpoint
  def step(state: State, ctrl: jax.Array) -> tuple[State, jax.Array]:
    data = blank.replace(qpos=state.qpos, qvel=state.qvel, ctrl=ctrl)
    for stage in (mjx.fwd_position, mjx.fwd_velocity, mjx.fwd_actuation, mjx.fwd_acceleration):
      data = stage(device_model, data)
    problem = _problem(device_model, data)
    qacc = contact_solver.solve(problem, state.warmstart, model.opt.iterations, tolerance)
    data = data.tree_replace({"qacc": qacc, "_impl.efc_force": problem.forces(qacc)})
    sensed = jax.lax.stop_gradient(data)
    for stage in (mjx.sensor_pos, mjx.sensor_vel, mjx.sensor_acc):
      sensed = stage(jax.lax.stop_gradient(device_model), sensed)
    damped = problem.mass + model.opt.timestep * _damping(device_model, data)
    data = data.replace(qacc=contact_solver.solve_definite(damped, problem.mass @ qacc))
    data = mjx.euler(device_model, data)
    return state.replace(qpos=data.qpos, qvel=data.qvel, warmstart=qacc), sensed.sensordata

  with jax.default_matmul_precision("highest"):
    return jax.lax.scan(step, state, ctrl)


def _problem(model: mjx.Model, data: mjx.Data) -> contact_solver.Problem:
  rows = data._impl
  friction = rows.efc_frictionloss[: rows.ne + rows.nf].at[: rows.ne].set(jnp.inf)
  return contact_solver.Problem(
    mjx.full_m(model, data), data.qfrc_smooth, rows.efc_J, rows.efc_D, rows.efc_aref, friction
  )


def _damping(model: mjx.Model, data: mjx.Data) -> jax.Array:
  """In C MuJoCo a servo at its force limit damps nothing. MJX overlooks that."""
  low, high = model.actuator_forcerange.T
  inside = (low < data.actuator_force) & (data.actuator_force < high)
  biases = model.actuator_biasprm * (inside | (model.actuator_forcelimited == 0))[:, None]
  return -mjx.deriv_smooth_vel(model.replace(actuator_biasprm=biases), data)


@functools.cache
def _on_device(model: mujoco.MjModel, dtype: jnp.dtype) -> tuple[mjx.Model, mjx.Data]:
  del dtype  # Only a key: MJX takes its precision from JAX's x64 switch.
  with jax.ensure_compile_time_eval():
    placed, blank = mjx.put_model(model, impl="jax"), mjx.make_data(model, impl="jax")
  if placed._impl.ncap:
    raise InputError("mjx cannot simulate tendons with capstan friction; use --physics mujoco")
  flags = placed.opt.disableflags | mjx.DisableBit.EULERDAMP  # `simulate` has done the damping.
  return placed.tree_replace({"opt.disableflags": flags}), blank
