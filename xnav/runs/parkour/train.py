"""`xnav train parkour`."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax

from xnav import settings as configs
from xnav.parkour import policy as policies
from xnav.parkour.config import PRESETS, Config
from xnav.parkour.courses import OBSTACLES
from xnav.parkour.student import Student
from xnav.robots.physics import choose_engine
from xnav.runs.html import Report
from xnav.runs.loop import History, Job, Outcome
from xnav.runs.parkour.evaluate import assess_and_write
from xnav.runs.placement import call
from xnav.runs.recipe import Jobs, Memo, Request, add_curves, inherit, means
from xnav.types import InputError, Metrics

_STUDENTS_OWN = ("episodes", "student.", "camera.", "vision.")
_FINE_TUNING = {
  "teacher.hinted_steps": 0,
  "task.course.first_level": 0.4,
  "adaptation.ramp_from": 0,
}


class Recipe:
  headline: tuple[str, ...] = ("teacher_progress", "student_progress")

  def __init__(self, request: Request, memo: Memo) -> None:
    self.request, config = request, configs.choose(PRESETS, request.preset)
    self._initial = initial = policies.load(request.policy) if request.policy else None
    if initial is not None:
      if initial.student:
        config = configs.override(config, configs.named(initial.config, policies.STUDENT_SHAPE))
      config = inherit(
        configs.override(config, _FINE_TUNING),
        configs.named(initial.config, policies.TEACHER_SHAPE),
        request.settings,
      )
    self.config: Config = configs.override(config, request.settings)
    self.config.check()
    if initial is None and not self.config.teacher.steps:
      raise InputError("with teacher.steps 0 there is no teacher to distil; give one with --policy")

  @functools.cached_property
  def identity(self) -> dict[str, Any]:
    return {
      **configs.flatten(self.config),
      "task": self.request.task,
      "physics": choose_engine(self.config.physics),
      "policy": self._initial and self._initial.sha256,
    }

  def check_shares(self, devices: int) -> None:
    configs.divide(self.config, devices).check()

  def digest(self, history: History) -> Metrics:
    logged = means(history, ("waypoints_per_second",))
    levels = {
      f"{name}_level": logged.pop(f"{name}_levels") / max(logged.pop(f"{name}_robots"), 1e-9)
      for name in OBSTACLES
    }
    return {"level": sum(levels.values()) / len(levels)} | logged | levels

  def jobs(self) -> Jobs:
    config, initial, stage = self.config, self._initial, policies.teaching(self.config)
    init_key, teach_key, pupil_key, study_key = jax.random.split(jax.random.key(config.seed), 4)
    weights = initial.teacher if initial else call(stage, "fresh_weights", init_key)
    taught = yield Job("teacher", stage, lambda: None, teach_key, weights, _STUDENTS_OWN)
    if config.student.steps:
      course = dataclasses.replace(
        config.task.course,
        sideways=config.student.sideways,
        first_level=config.student.first_level,
        top_level=min(config.student.top_level, config.task.course.top_level),
      )
      task = dataclasses.replace(stage.task, config=dataclasses.replace(config.task, course=course))
      pupil = Student(config.student, config.deployed, task)
      weights = self._kept_student or call(pupil, "fresh_weights", pupil_key, taught.weights)
      if self._earlier_student:  # What it has learned to see serves a changed teacher too.
        weights = weights | {"vision": self._earlier_student["vision"]}
      yield Job("student", pupil, lambda: taught.weights, study_key, weights, ("episodes",))

  def conclude(self, outcomes: Mapping[str, Outcome]) -> Metrics:
    out, command, studied = self.request.out, self.request.command, outcomes.get("student")
    student = studied.weights if studied and studied.steps else self._kept_student
    policy = policies.Policy(self.config, outcomes["teacher"].weights, student, command)
    policies.save(out / "policy", policy)
    report = Report(command)
    add_curves(report, self.digest, outcomes, "iterations")
    finished = all(outcome.finished for outcome in outcomes.values())
    return assess_and_write(out, policy, self.config, report, {"finished": finished})

  @property
  def _kept_student(self) -> Any:
    return None if self.config.teacher.steps else self._earlier_student

  @property
  def _earlier_student(self) -> Any:
    """The starting policy's, unless its shape is to change."""
    if self._initial is None:
      return None
    old, new = (
      configs.named(c, policies.STUDENT_SHAPE) for c in (self._initial.config, self.config)
    )
    return self._initial.student if old == new else None
