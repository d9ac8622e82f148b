"""Runs a grid's cells in waves, one to a device. Each cell's folder is an ordinary run."""

import contextlib
import functools
import hashlib
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import jax

from xnav import files, settings
from xnav.runs import checkpoints, folder, placement
from xnav.runs.grid import tables
from xnav.runs.grid.cells import Axes, expand, folder_name
from xnav.runs.loop import Job, Runner, Schedule
from xnav.runs.recipe import Memo, Progress, Recipe, Request
from xnav.types import InputError, Metrics

# On a CPU each compiled program takes thousands of memory maps, of which Linux allows 65,530.
_MOST_PROGRAMS = 4


def train(
  make: Callable[[Request, Memo], Recipe],
  base: Request,
  vary: Axes | Sequence[Axes],
  schedule: Schedule,
  devices: Sequence[jax.Device],
) -> list[Metrics]:
  """Returns the rows of `grid.csv`."""
  if jax.process_count() > 1:
    raise InputError("a grid runs on one host; give each host its own cells and --out")
  cells, memo = expand(vary, base.settings), Memo()
  requests = (
    base._replace(out=base.out / "cells" / folder_name(cell), settings={**base.settings, **cell})
    for cell in cells
  )
  recipes = [make(request, memo) for request in requests]
  abreast = functools.partial(placement.Abreast, devices)
  runner = Runner(schedule, recipes[0].digest, abreast if len(devices) > 1 else placement.Alone)
  with folder.claim(base.out):
    results = {recipe: _stored_result(recipe) for recipe in recipes}
    waiting = _in_order([recipe for recipe in recipes if not results[recipe]], len(devices))
    compiled: set[object] = set()
    while True:
      rows = tables.write(base.out, cells, list(results.values()), recipes[0].headline)
      if not waiting or runner.paused:
        return rows
      wave, waiting = waiting[: len(devices)], waiting[len(devices) :]
      names = ", ".join(recipe.request.out.name for recipe in wave)
      print(f"{names} ({len(waiting)} more to come)", file=sys.stderr)
      programs = {settings.split(recipe.config)[0] for recipe in wave}
      if programs - compiled and len(compiled) >= _MOST_PROGRAMS:
        placement.forget_programs()
        compiled.clear()
      compiled |= programs
      results |= _run_wave(runner, wave)


def _in_order(recipes: Sequence[Recipe], devices: int) -> list[Recipe]:
  """Cells of one seed share their scenes. Side by side, cells must first share their program."""
  programs: dict[object, int] = {}

  def rank(recipe: Recipe) -> tuple[int, int]:
    program = settings.split(recipe.config)[0] if devices > 1 else None
    return programs.setdefault(program, len(programs)), recipe.config.seed

  return sorted(recipes, key=rank)


def _stored_result(recipe: Recipe) -> Metrics:
  """Also refuses a cell's folder that holds another run."""
  out = recipe.request.out
  if not (out / "run.json").exists():
    return {}
  with folder.claim(out, recipe.identity):
    stored = (out / "metrics.json").exists() and json.loads((out / "metrics.json").read_bytes())
    return stored if stored and stored["finished"] else {}


def _run_wave(runner: Runner, wave: Sequence[Recipe]) -> dict[Recipe, Metrics]:
  results: dict[Recipe, Metrics] = {}

  @contextlib.contextmanager
  def surviving(recipe: Recipe) -> Iterator[None]:
    try:
      yield
    except (ValueError, ArithmeticError) as error:
      results[recipe] = {"error": " ".join(str(error).split())}

  with contextlib.ExitStack() as stack:
    for recipe in wave:
      stack.enter_context(folder.claim(recipe.request.out, recipe.identity))
    cells = [Progress(recipe) for recipe in wave]
    while jobs := {cell: cell.job for cell in cells if cell.job is not None}:
      for cell, job in jobs.items():
        _borrow(cell.recipe, job)
      outcomes = runner.run([(cell.recipe.request.out, job) for cell, job in jobs.items()])
      if runner.paused:
        return results
      for (cell, job), outcome in zip(jobs.items(), outcomes, strict=True):
        _offer(cell.recipe, job)
        with surviving(cell.recipe):
          cell.complete(outcome)
    for cell in cells:
      if cell.recipe not in results:
        with surviving(cell.recipe):
          results[cell.recipe] = cell.recipe.conclude(cell.outcomes)
  return results


def _offer(recipe: Recipe, job: Job) -> None:
  """Notes a finished stage, so that cells which differ only in later ones need not repeat it."""
  if job.stage.config.steps:
    _note(recipe, job).parent.mkdir(exist_ok=True)
    files.write_whole(_note(recipe, job), recipe.request.out.name)


def _borrow(recipe: Recipe, job: Job) -> None:
  out, note, stage = recipe.request.out, _note(recipe, job), Path("checkpoints", job.name)
  if note.exists() and not (out / stage).exists():
    source = out.with_name(note.read_text()) / stage
    if (source / str(job.stage.config.steps)).is_dir():
      checkpoints.copy_finished(source, out / stage)


def _note(recipe: Recipe, job: Job) -> Path:
  deciding = {k: x for k, x in recipe.identity.items() if not k.startswith(job.unaffected_by)}
  digest = hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()[:16]
  return recipe.request.out.parent / ".finished" / f"{job.name}-{digest}"
