"""Has JAX 0.10, the last for Python 3.11, keep compiled programs that call C MuJoCo.

Its runtime can load such a program with new callbacks, but only later versions of JAX ask it to.
"""

import dataclasses
from typing import Any

import jax
from jax._src import compiler


@dataclasses.dataclass(frozen=True, eq=False)
class _WithCallbacks:
  """A back end that adds the callbacks itself, so that the cache sees a program with none."""

  backend: Any
  callbacks: Any

  def __getattr__(self, name: str) -> Any:
    return getattr(self.backend, name)

  @property
  def platform_version(self) -> str:
    """It is part of the cache's key, so JAX on its own never loads these programs."""
    return f"{self.backend.platform_version} with callbacks"

  def compile_and_load(self, *arguments: Any, **named: Any) -> Any:
    return self.backend.compile_and_load(*arguments, **named, host_callbacks=self.callbacks)

  def deserialize_executable(self, *arguments: Any) -> Any:
    return self.backend.deserialize_executable(*arguments, self.callbacks)


def install() -> None:
  stock: Any = compiler.compile_or_get_cached

  def cached(backend: Any, module: Any, devices: Any, options: Any, calls: Any, *rest: Any) -> Any:
    if calls and backend.platform == "cpu":
      backend, calls = _WithCallbacks(backend, calls), ()
    return stock(backend, module, devices, options, calls, *rest)

  if jax.__version_info__[:2] == (0, 10):
    compiler.compile_or_get_cached = cached  # type: ignore[assignment]
