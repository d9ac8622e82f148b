"""The walking commands: parse, call, print."""

from collections.abc import Sequence

from xnav.cli import legged, training
from xnav.locomotion.config import TASK_PRESETS, Setup
from xnav.types import Metrics

export = legged.export


def train(task: str, arguments: Sequence[str]) -> None:
  training.train(task, arguments, TASK_PRESETS[task], _show)


def grid(task: str, arguments: Sequence[str]) -> None:
  training.grid(task, arguments, TASK_PRESETS[task])


def evaluate(task: str, arguments: Sequence[str]) -> None:
  legged.evaluate(task, arguments, Setup(robot=TASK_PRESETS[task]["default"].robot), _show)


def _show(metrics: Metrics) -> None:
  print(
    "velocity error {velocity_error:.3f} m/s, turn error {turn_error:.3f} rad/s, falls "
    "{fall_rate:.1%} ({episodes} episodes, {ground} ground, {physics})".format(**metrics)
  )
  if "getup_trials" in metrics:
    print("{getup_failures} of {getup_trials} get-up and push trials failed".format(**metrics))
