"""Writing files so that a kill never leaves half of one."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from xnav.types import InputError


def write_whole(path: Path, content: bytes | str) -> None:
  partial = path.with_name(f".{path.name}.partial")
  partial.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
  partial.replace(path)


def write_json(path: Path, value: Any) -> None:
  write_whole(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
  text = io.StringIO()
  csv.writer(text).writerows([columns, *rows])
  write_whole(path, text.getvalue())


def inert(name: str) -> str:
  """Keeps a spreadsheet from taking a file's name for a formula. It still names the same file."""
  return f"./{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def read_versioned(path: Path, version: int) -> dict[str, Any]:
  """A JSON object that xnav wrote, in format `version` or an earlier one."""
  try:
    value = json.loads(path.read_bytes())
  except (OSError, ValueError, RecursionError) as error:
    raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
  found = value.get("format_version") if isinstance(value, dict) else None
  if found not in range(1, version + 1):
    raise InputError(f"{path} has format_version {found!r}, but this xnav reads up to {version}")
  return dict(value)
