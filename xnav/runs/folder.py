"""The `--out` folder: who may write to it, and which run it belongs to."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from xnav import files
from xnav.types import InputError

FORMAT_VERSION = 3
_RUN = "run.json"
_RESULTS = ("metrics.json", "report.html", "policy", "pretrained", "checkpoints")


@contextlib.contextmanager
def claim(out: Path, identity: dict[str, Any] | None = None, writes: bool = True) -> Iterator[None]:
  """Holds the folder for this process alone.

  Args:
    out: the folder, which is made if need be.
    identity: all that decides a training run, as flat JSON; None for an evaluation.
    writes: False for a further host of a run, which only checks the folder.
  """
  try:
    out.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(out / ".lock")
    held = lock.acquire(blocking=False) if writes else contextlib.nullcontext()
  except filelock.Timeout as error:
    raise InputError(f"another xnav process is writing to {out}") from error
  except OSError as error:
    raise InputError(f"cannot write to the folder {out}: {error.strerror}") from error
  with held:
    if (out / _RUN).exists():
      _check_same_run(out, identity)
    elif identity is not None:
      if taken := [name for name in _RESULTS if (out / name).exists()]:
        raise InputError(
          f"{out} already holds {taken[0]}, which training would replace; choose another --out"
        )
      if writes:
        files.write_json(out / _RUN, {"format_version": FORMAT_VERSION, "settings": identity})
    yield


def refuse_policy(out: Path) -> None:
  if (out / "weights.safetensors").exists():
    raise InputError(
      f"{out} holds a policy, whose manifest would be replaced; choose another --out"
    )


def begun_earlier(out: Path) -> dict[str, Any]:
  """The settings of a run that was begun in an earlier format, whose presets were others."""
  stored = files.read_versioned(out / _RUN, FORMAT_VERSION) if (out / _RUN).exists() else None
  if stored is None or stored["format_version"] == FORMAT_VERSION:
    return {}
  return dict(stored.get("settings", {}))


def _check_same_run(out: Path, identity: dict[str, Any] | None) -> None:
  if identity is None:
    raise InputError(
      f"{out} holds a training run, whose results would be replaced; choose another --out"
    )
  stored = files.read_versioned(out / _RUN, FORMAT_VERSION).get("settings", {})
  if earlier := begun_earlier(out):
    stored = identity | earlier  # It could not record the settings added since.
  for name, value in identity.items():
    if stored.get(name) != value:
      raise InputError(
        f"{out} holds a run with a different config: {name} is {stored.get(name)!r} there "
        f"and {value!r} here; choose another --out"
      )
