"""C MuJoCo behind a stateless callback, so that it runs inside `jit`, `scan` and `vmap`."""

import functools
import threading
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import mujoco.batch
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from xnav.robots.state import State
from xnav.types import Tree

_LOCK = threading.Lock()  # A Batch must not be used from two threads at once.


def simulate(
  model: mujoco.MjModel, fields: dict[str, jax.Array], state: State, ctrl: jax.Array
) -> tuple[State, jax.Array]:
  """As `rigid.simulate`."""
  results = state, jnp.zeros((len(ctrl), model.nsensordata), state.qpos.dtype)
  run, given = functools.partial(_run, model), (fields, state, ctrl)
  if jax.default_backend() != "cpu":
    return jax.pure_callback(run, results, *given, vmap_method="broadcast_all")

  def in_place(_: Any, out: Tree, *given: Tree) -> None:
    jax.tree.map(lambda buffer, x: np.copyto(np.asarray(buffer), x), out, run(*given))

  # A pure callback has another thread copy its inputs, which is slower, and hangs on one core.
  return buffer_callback(in_place, results, vmap_method="broadcast_all")(*given)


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
