"""The files that the benchmarks read. The number in a name is its size."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

import xnav
from xnav.runs.traversability import record

_LAP = 60  # Seconds.


def provide(line: str, folder: Path, motions: str = "") -> None:
  """Makes each input that the line names."""
  makers = {"hall": _hall, "depth": _depth, "drive": _drive, "navdp": checkpoint}
  makers["converted"] = _converted
  makers["clips"] = lambda path, count: _clips(path, count, Path(motions))
  for name, kind, size in re.findall(rf" (({'|'.join(makers)})(\d+)\S*)", line):
    if not (folder / name).exists():
      makers[kind](folder / name, int(size))


def depth_frame(width: int) -> np.ndarray:
  """A noisy wall, and a pillar before it."""
  depth = np.random.default_rng(0).uniform(3.9, 4, (width * 9 // 16, width)).astype(np.float32)
  depth[:, width // 3 : width // 2] -= 2
  return depth


def _depth(path: Path, pixels: int) -> None:
  np.save(path, depth_frame(round((pixels * 16 / 9) ** 0.5)))


def _hall(path: Path, area: int) -> None:
  """With crates on a twentieth of the floor."""
  free = np.random.default_rng(0).random([round(2 * area**0.5)] * 2) > 0.05
  write_map(path, np.kron(free, np.ones((10, 10))), 0.05)


def write_map(path: Path, free: np.ndarray, resolution: float) -> None:
  PIL.Image.fromarray(np.uint8(254 * free)).save(f"{path}.png")
  keys = "origin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.2"
  path.write_text(f"image: {path.name}.png\nresolution: {resolution}\n{keys}")


def _drive(path: Path, seconds: int) -> None:
  """One lap, repeated."""
  lap = list(record.simulate(record.Recording(min(seconds, _LAP), 8191), "reduced"))

  def later(fields: dict[str, Any], by: int) -> dict[str, Any]:
    if "sec" in fields:
      return fields | {"sec": fields["sec"] + by}
    return {k: later(x, by) if isinstance(x, dict) else x for k, x in fields.items()}

  starts = [number * (_LAP + 1) for number in range(max(seconds // _LAP, 1))]
  record.write(path, ((*x[:2], x[2] + by, later(x[3], by)) for by in starts for x in lap))


def _clips(path: Path, count: int, motions: Path) -> None:
  """The given clips in turn, each time a little slower."""
  given = sorted(motions.glob("*.bvh"))
  path.mkdir()
  for number in range(count):
    lap, source = number // len(given), given[number % len(given)]
    before, seconds, after = re.split(r"(?<=Frame Time:)\s*(\S+)", source.read_text())
    (path / f"{lap}{source.name}").write_text(f"{before} {float(seconds) * (1 + lap / 99)}{after}")


def checkpoint(path: Path, seed: int) -> None:
  """NavDP's tensors. Their values are random, which changes no timing."""
  import torch

  from experiments.benchmarks.release import Release

  torch.manual_seed(seed)
  added = ("_ft.", "_q.", "q_pool", "_heads", "embod")
  tensors = {k: x for k, x in Release().state_dict().items() if not any(map(k.count, added))}
  torch.save(tensors, path)


def _converted(path: Path, seed: int) -> None:
  checkpoint(path.with_suffix(".ckpt"), seed)
  xnav.convert(path.with_suffix(".ckpt"), path)
