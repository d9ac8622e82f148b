"""C MuJoCo behind a stateless callback, so that it runs inside `jit`, `scan` and `vmap`."""

import functools
import threading

import jax
import jax.numpy as jnp
import mujoco
import mujoco.batch
import numpy as np

from xnav.robots.state import State

_LOCK = threading.Lock()  # A Batch must not be used from two threads at once.


def simulate(
  model: mujoco.MjModel, fields: dict[str, jax.Array], state: State, ctrl: jax.Array
) -> tuple[State, jax.Array]:
  """As `rigid.simulate`."""
  sensors = jnp.zeros((len(ctrl), model.nsensordata), state.qpos.dtype)
  return jax.pure_callback(
    functools.partial(_run, model),
    (state, sensors),
    fields,
    state,
    ctrl,
    vmap_method="broadcast_all",
  )


@functools.lru_cache(maxsize=8)
def _batch(model: mujoco.MjModel, count: int) -> mujoco.batch.Batch:
  # Divergence is reported in `State.failed`; by default MuJoCo would also write a log file.
  mujoco.set_mju_user_warning(lambda message: None)
  return mujoco.batch.Batch(model, count, nthread=0 if count > 1 else 1)


def _run(
  model: mujoco.MjModel, fields: dict[str, jax.Array], state: State, ctrl: jax.Array
) -> tuple[State, np.ndarray]:
  (*lead, steps, _), dtype = ctrl.shape, ctrl.dtype
  with _LOCK:
    batch = _batch(model, int(np.prod(lead)))
    inputs = [(batch.expand(name), value) for name, value in fields.items()]
    inputs += [(batch.qpos, state.qpos), (batch.qvel, state.qvel)]
    for view, value in [*inputs, (batch.qacc_warmstart, state.warmstart)]:
      view[:] = np.asarray(value).reshape(view.shape)
    batch.warning[:] = 0
    sensors = batch.rollout(
      steps, np.asarray(ctrl).reshape(batch.nsim, steps, -1), record=("sensordata",)
    )["sensordata"]
    qpos, qvel, warmstart, sensors = (
      value.astype(dtype).reshape(*lead, *value.shape[1:])
      for value in (batch.qpos, batch.qvel, batch.qacc_warmstart, sensors)
    )
    # On NaN MuJoCo quietly puts the robot back at the origin, and only a warning tells.
    failed = batch.warning.reshape(*lead, -1).any(axis=-1)
  return state.replace(qpos=qpos, qvel=qvel, warmstart=warmstart, failed=failed), sensors
