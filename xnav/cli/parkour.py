"""The parkour commands: parse, call, print."""

import functools

from xnav.cli import legged, training
from xnav.parkour.config import PRESETS, Test
from xnav.parkour.courses import OBSTACLES
from xnav.types import Metrics


def _show(metrics: Metrics) -> None:
  for who in ("teacher", "student"):
    if f"{who}_progress" in metrics:
      each = ", ".join(f"{name} {metrics[f'{who}_progress_{name}']:.2f}" for name in OBSTACLES)
      overall = metrics[f"{who}_progress_all"]
      print(f"{who}'s progress at difficulty 0.45: {each}; at all difficulties {overall:.2f}")


train = functools.partial(training.train, presets=PRESETS, show=_show)
grid = functools.partial(training.grid, presets=PRESETS)
evaluate = functools.partial(legged.evaluate, options=Test(), show=_show)
export = legged.export
