"""Runs a command or a race in a new process, and measures it from within and without.

A race is a generator. It yields xnav's call, and then each peer's name and call. In a call's
place it may yield seconds that it has measured itself.
"""

import importlib
import json
import os
import re
import resource
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

Race = Iterator[Any]
_ROOT, _REPORT = Path(__file__).parents[2], "measured.json"
_WARNING = re.compile(r"warning|^[EWI]\d{4} ", re.IGNORECASE)


class Measured(NamedTuple):
  seconds: float
  silence: float  # The longest time between two lines.
  warnings: list[str]
  compiling: float  # Tracing too.
  gigabytes: float
  first_result: float  # The rest are a race's.
  steady: float
  peers: dict[str, float]


def measure(line: str, folder: Path) -> Measured:
  """`line` is `xnav` or `race`, and its arguments. Compiled code is kept in the `folder`."""
  env = os.environ | {"XDG_CACHE_HOME": str(folder), "PYTHONPATH": str(_ROOT)}
  env["PYTHONUNBUFFERED"] = "1"
  env.pop("JAX_COMPILATION_CACHE_DIR", None)
  moments, lines = [time.time()], []
  command = [sys.executable, "-m", __name__, str(moments[0]), *shlex.split(line)]
  with subprocess.Popen(
    command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
    text=True,
  ) as process:  # fmt: skip
    for printed in process.stdout:
      moments.append(time.time())
      lines.append(printed)
  if process.returncode:
    raise RuntimeError(f"{line} failed:\n{''.join(lines[-30:])}")
  moments.append(time.time())
  return Measured(
    seconds=moments[-1] - moments[0],
    silence=max(map(float.__sub__, moments[1:], moments)),
    warnings=list(filter(_WARNING.search, lines)),
    **json.loads((folder / _REPORT).read_text()),
  )


def _median_seconds(call: Callable[[], object], budget: float = 3.0) -> float:
  times: list[float] = []
  # A call that compiles late must not use up the budget.
  while len(times) < 2 or len(times) * min(times) < budget:
    began = time.perf_counter()
    call()
    times.append(time.perf_counter() - began)
  return statistics.median(times)


def _covered(spans: list[tuple[float, float]]) -> float:
  """Spans nest, since tracing one function traces those that it calls."""
  total = reached = 0.0
  for begin, end in sorted(spans):
    total, reached = total + max(end - max(begin, reached), 0), max(reached, end)
  return total


def gigabytes(field: str, process: int | str = "self") -> float:
  """`VmRSS` is held now and `VmHWM` the peak, to which `getrusage` would add the parent's."""
  status = Path(f"/proc/{process}/status").read_text()
  return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1e6


def _run(spawned: str, kind: str, *words: str) -> dict[str, Any]:
  spans: list[tuple[float, float]] = []
  if "--help" not in words:  # Which never loads JAX.
    import jax

    jax.monitoring.register_event_time_span_listener(lambda _, *span, **__: spans.append(span))
  race, first_result, steady = iter(()), 0.0, 0.0

  def timed(entrant: Any) -> tuple[float, float]:
    """When it first answered, and its time from then on."""
    if not callable(entrant):
      return time.time(), entrant
    jax.block_until_ready(entrant())
    return time.time(), _median_seconds(lambda: jax.block_until_ready(entrant()))

  if kind == "race":
    module, function, *arguments = (int(x) if x.isdecimal() else x for x in words)
    race = getattr(importlib.import_module(f"{__package__}.{module}"), function)(*arguments)
    first_result, steady = timed(next(race))
  elif status := importlib.import_module("xnav.cli.main").main(words):
    sys.exit(status)
  compiling, own = _covered(spans), gigabytes("VmHWM")
  return {
    "compiling": compiling,
    "first_result": first_result - float(spawned),
    "steady": steady,
    "peers": {name: timed(entrant)[1] for name, entrant in race},
    "gigabytes": max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6),
  }


if __name__ == "__main__":
  Path(_REPORT).write_text(json.dumps(_run(*sys.argv[1:])))
