"""Where a stage's updates run: on one device, spread over several, or one run to a device."""

import functools
import gc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from xnav import replicas, settings
from xnav.types import Metrics, Tree


class Stage(Protocol):
  """One phase of a method, as a frozen dataclass. `data` is what stays fixed, such as the scenes.

  Its settings that are `traced` reach these methods as arrays, so changing one compiles nothing.
  """

  @property
  def config(self) -> Any: ...  # Has `steps`.

  def init(self, data: Any, key: jax.Array, weights: Tree, /) -> Any: ...

  def update(self, data: Any, key: jax.Array, state: Any, /) -> tuple[Any, Metrics]: ...

  def weights(self, state: Any, /) -> Tree: ...


class Work(NamedTuple):
  """One run's stage, ready to start."""

  stage: Stage
  data: Tree
  init_key: jax.Array
  update_key: jax.Array
  weights: Tree
  resume: Callable[[Tree], Tree]  # From a fresh state to the one to go on from.

  @property
  def program(self) -> Any:
    """Equal for works that one compiled program can run."""
    leaves, structure = jax.tree.flatten((self.data, self.weights))
    return settings.split(self.stage)[0], structure, tuple(map(np.shape, leaves))


class Placed(Protocol):
  """Works on their devices."""

  def advance(self, length: int, steps: Sequence[int]) -> list[Metrics]:
    """Takes `length` updates of each work, from its step. Returns each one's metrics."""

  def state(self, index: int) -> Tree:
    """One work's, on the host and laid out as on a single device."""


def call(owner: Any, method: str, *arguments: Tree) -> Tree:
  """Calls a method under `jit`, compiled once for all values of its owner's `traced` settings."""
  return _jitted_call(*settings.split(owner), method, *arguments)


def run_chunk(
  stage: Stage, length: int, data: Tree, key: jax.Array, first: Any, state: Tree
) -> tuple[Tree, Metrics]:
  """`length` updates, which use up `state`."""
  template, numbers = settings.split(stage)
  return _jitted_chunk(template, length, numbers, data, jax.random.key_data(key), first, state)


def forget_programs() -> None:
  """Frees what has been compiled."""
  _pmapped.cache_clear()
  jax.clear_caches()
  gc.collect()


def _call(template: Any, numbers: Tree, method: str, *arguments: Tree) -> Tree:
  return getattr(settings.join(template, numbers), method)(*arguments)


def _chunk(
  template: Stage, length: int, numbers: Tree, data: Tree, bits: Any, first: Any, state: Tree
) -> tuple[Tree, Metrics]:
  """Each update's key comes from its number, so a resumed run repeats exactly."""
  stage, key = settings.join(template, numbers), jax.random.wrap_key_data(bits)
  if replicas.count() > 1:
    key = jax.random.fold_in(key, jax.lax.axis_index(replicas.AXIS))

  def update(state: Tree, step: jax.Array) -> tuple[Tree, Metrics]:
    return stage.update(data, jax.random.fold_in(key, step), state)

  state, metrics = jax.lax.scan(update, state, first + jnp.arange(length))
  return state, replicas.mean(metrics)


_jitted_call = jax.jit(_call, static_argnums=(0, 2))
_jitted_chunk = jax.jit(_chunk, static_argnums=(0, 1), donate_argnums=6)


def _begin(work: Work) -> Tree:
  return work.resume(call(work.stage, "init", work.data, work.init_key, work.weights))


def _own_copy(x: Any) -> jax.Array:
  """Leaves that share a buffer cannot both be donated, and a weak type would compile twice."""
  return jax.device_put(x.astype(x.dtype), may_alias=False)


def _inputs(work: Work) -> Tree:
  return settings.split(work.stage)[1], work.data, jax.random.key_data(work.update_key)


class Alone:
  def __init__(self, works: Sequence[Work]) -> None:
    (self._work,) = works
    self._state = jax.tree.map(_own_copy, _begin(self._work))

  def advance(self, length: int, steps: Sequence[int]) -> list[Metrics]:
    work, first = self._work, np.int32(steps[0])
    self._state, metrics = run_chunk(
      work.stage, length, work.data, work.update_key, first, self._state
    )
    return [jax.device_get(metrics)]

  def state(self, index: int) -> Tree:
    return jax.device_get(self._state)


class Abreast:
  """A run on each device, by `pmap`. Devices left over repeat the last one."""

  def __init__(self, devices: Sequence[jax.Device], works: Sequence[Work]) -> None:
    self._devices = tuple(devices)
    self._template: Any = settings.split(works[0].stage)[0]
    self._order = np.minimum(np.arange(len(devices)), len(works) - 1)
    self._inputs = self._stacked([_inputs(work) for work in works])
    self._state = self._stacked([jax.device_get(_begin(work)) for work in works])

  def advance(self, length: int, steps: Sequence[int]) -> list[Metrics]:
    chunk, first = (
      _pmapped(self._template, length, self._devices),
      np.array(steps, np.int32)[self._order],
    )
    self._state, metrics = chunk(*self._inputs, first, self._state)
    return [self._row(metrics, index) for index in range(len(steps))]

  def state(self, index: int) -> Tree:
    return self._row(self._state, index)

  def _stacked(self, trees: Sequence[Tree]) -> Tree:
    sharding = NamedSharding(Mesh(self._devices, ("runs",)), PartitionSpec("runs"))

    def stack(*leaves: Any) -> jax.Array:
      rows = [np.array(leaves[index])[None] for index in self._order]
      shape, placed = (len(rows), *rows[0].shape[1:]), jax.device_put(rows, list(self._devices))
      return jax.make_array_from_single_device_arrays(shape, sharding, placed)

    return jax.tree.map(stack, *trees)

  @staticmethod
  def _row(tree: Tree, index: int) -> Tree:
    return jax.tree.map(lambda x: np.array(x.addressable_data(index))[0], tree)


@functools.cache
def _pmapped(template: Any, length: int, devices: tuple[jax.Device, ...]) -> Callable[..., Any]:
  return jax.pmap(functools.partial(_chunk, template, length), devices=devices, donate_argnums=4)


class Spread:
  """One run whose robots and batches are divided among devices, by `shard_map`."""

  def __init__(self, devices: Sequence[jax.Device], works: Sequence[Work]) -> None:
    (work,) = works
    mesh, share = Mesh(devices, (replicas.AXIS,)), settings.divide(work.stage, len(devices))
    given = work.data, work.init_key, work.weights
    whole, part = (jax.eval_shape(stage.init, *given) for stage in (work.stage, share))
    specs, everywhere = jax.tree.map(_spec, whole, part), PartitionSpec()
    shardings = jax.tree.map(lambda spec: NamedSharding(mesh, spec), specs)
    self._inputs = jax.tree.map(lambda x: _put(x, NamedSharding(mesh, everywhere)), _inputs(work))
    (template, numbers), data = settings.split(work.stage), self._inputs[1]
    init = jax.jit(_call, static_argnums=(0, 2), out_shardings=shardings)
    state = work.resume(init(template, numbers, "init", data, *given[1:]))
    self._state = jax.tree.map(_put, state, shardings)

    @functools.cache
    def chunk(length: int) -> Callable[..., Any]:
      local = functools.partial(_chunk, settings.split(share)[0], length)
      ins, outs = (*[everywhere] * 4, specs), (specs, everywhere)
      mapped = jax.shard_map(local, mesh=mesh, in_specs=ins, out_specs=outs, check_vma=False)
      return jax.jit(mapped, donate_argnums=4)

    self._chunk = chunk

  def advance(self, length: int, steps: Sequence[int]) -> list[Metrics]:
    self._state, metrics = self._chunk(length)(*self._inputs, np.int32(steps[0]), self._state)
    return [jax.device_get(metrics)]

  def state(self, index: int) -> Tree:
    if jax.process_count() == 1:
      return jax.device_get(self._state)
    return multihost_utils.process_allgather(self._state, tiled=True)


def _spec(whole: jax.ShapeDtypeStruct, part: jax.ShapeDtypeStruct) -> PartitionSpec:
  """An axis that shrinks with a device's share of the robots is the one to divide."""
  sizes = zip(whole.shape, part.shape, strict=True)
  return PartitionSpec(*(None if a == b else replicas.AXIS for a, b in sizes))


def _put(x: Any, sharding: NamedSharding) -> jax.Array:
  if isinstance(x, jax.Array) and x.sharding.is_equivalent_to(sharding, x.ndim):
    return jnp.array(x, x.dtype)
  x = np.asarray(x)
  return jax.make_array_from_callback(x.shape, sharding, lambda index: x[index].copy())
