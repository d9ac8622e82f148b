"""`xnav traverse`: learn from a recorded drive, or score a photograph with what was learned."""

import dataclasses
import io
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageOps

from xnav import files
from xnav import settings as configs
from xnav.formats import drives
from xnav.progress import progress
from xnav.runs import folder
from xnav.runs.charts import to_gif
from xnav.runs.traversability import drawing
from xnav.runs.traversability.survey import Survey
from xnav.settings import setting
from xnav.traversability.lenses import Lens
from xnav.traversability.scout import Scout, ScoutConfig
from xnav.types import InputError, Metrics

_PHOTOGRAPHS = (".png", ".jpg", ".jpeg")
_MOST_SHOWN = 300  # Frames in the overlay. A longer drive is shown faster.


@dataclasses.dataclass(frozen=True)
class Options(ScoutConfig, drives.Topics):
  robot: str = setting("dingo", "Whose size the footprint has: a built-in name or a .yaml file.")


def traverse(file: Path, out: Path, model: Path | None, settings: Mapping[str, Any]) -> Metrics:
  options, known = configs.override(Options(), settings), configs.flatten(ScoutConfig())
  own = {name: value for name, value in settings.items() if name in known}
  model = model / "model" if model and (model / "model").is_dir() else model
  if file.suffix.lower() in _PHOTOGRAPHS:
    if model is None:
      raise InputError("a photograph is scored with a --model, which `xnav traverse BAG` writes")
    return _score(_open_photograph(file), out, Scout(options.robot, model=model, settings=own))
  if (out / "model").exists() and not (model and model.resolve() == (out / "model").resolve()):
    raise InputError(f"{out} holds a model; give it as --model to go on, or choose another --out")
  with progress("opening the recording"):
    drive = drives.Drive(file, options)
    lenses = {name: Lens(**drives.lens_numbers(x)) for name, x in drive.cameras.items()}
    scout = Scout(options.robot, lenses, model=model, settings=own)
  command = shlex.join(["xnav", "traverse", file.name, *(f"--{k}={x}" for k, x in own.items())])
  with folder.claim(out):
    try:
      metrics = _learn(drive, scout, out)
    finally:
      if scout.steps:
        scout.save(out / "model", command)
    if not scout.steps:
      raise InputError(
        f"nothing was learned from {file}: the robot was never commanded over ground that a camera "
        f"had seen{f' ({drive.messages.damage})' * bool(drive.messages.damage)}"
      )
    files.write_json(out / "metrics.json", metrics)
  return metrics


def _learn(drive: drives.Drive, scout: Scout, out: Path) -> Metrics:
  survey, shown, stride, frames = Survey(), list[PIL.Image.Image](), 1, 0
  first, last = np.inf, -np.inf
  with progress("learning") as advance:
    for event in drive.play():
      first, last = min(first, event.seconds), max(last, event.seconds)
      if isinstance(event, drives.Motion):
        scout.odometry(*event)
      elif (sight := scout.frame(event.seconds, event.rgb, event.depth, event.camera)) is not None:
        if frames % stride == 0:
          picture = drawing.overlay(event.rgb, sight.score)
          shown.append(picture.resize(shown[0].size) if shown else picture)
          shown, stride = (shown[::2], 2 * stride) if len(shown) > _MOST_SHOWN else (shown, stride)
        frames += 1
        survey.add(*scout.ground)
        advance(0, f"{last - first:.0f} s of the recording")
  if scout.steps and shown:
    survey.write(out)
    pace = float(np.clip((last - first) / len(shown), 0.05, 0.3))
    files.write_whole(out / "overlay.gif", to_gif(shown, pace))
  damage = drive.messages.damage
  return {
    "seconds": last - first,
    "frames": frames,
    "learning_steps": scout.steps,
    "damage": damage,
  }


def _open_photograph(file: Path) -> np.ndarray:
  try:
    with PIL.Image.open(file, formats=("PNG", "JPEG")) as picture:
      if picture.width * picture.height > drives.MAX_PIXELS:
        raise InputError(f"{file} has more than {drives.MAX_PIXELS:,} pixels")
      return np.asarray(PIL.ImageOps.exif_transpose(picture).convert("RGB"))
  except (OSError, PIL.Image.DecompressionBombError) as error:
    raise InputError(f"cannot read the photograph {file}: {error}") from error


def _score(rgb: np.ndarray, out: Path, scout: Scout) -> Metrics:
  score = scout.score(rgb).score
  pictures = {
    "overlay.png": drawing.overlay(rgb, score, min(rgb.shape[1], 800)),
    "score.png": PIL.Image.fromarray(np.round(255 * score).astype(np.uint8)),
  }
  with folder.claim(out):
    for name, picture in pictures.items():
      picture.save(content := io.BytesIO(), "png")
      files.write_whole(out / name, content.getvalue())
  return {"passable_share": float(np.mean(score > 0.5))}
