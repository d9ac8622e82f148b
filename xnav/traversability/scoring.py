"""How passable the ground underfoot is, going by how well the robot keeps to its command."""

import dataclasses
import math
from collections.abc import Sequence

from xnav.settings import setting

_PERIOD = 0.1  # s. The filter's variances are for samples so far apart.
_HUBER = 0.5


@dataclasses.dataclass(frozen=True)
class ScoreConfig:
  relative: bool = setting(True, "The error is a share of the command, so a slow stall counts.")
  least_command: float = setting(0.05, "A slower command, in m/s, gives no relative score.")
  process: float = setting(1.0, "Variance that the Kalman filter adds in 0.1 s.")
  measurement: float = setting(10.0, "Variance of an error sampled at 10 Hz.", low=1e-6)
  slope: float = setting(20.0, "Steepness of the score.", high=200)
  midpoint: float = setting(0.25, "The filtered error at which the score is a half.", high=2)


PUBLISHED = ScoreConfig(relative=False, process=0.1)


@dataclasses.dataclass
class Scorer:
  config: ScoreConfig
  error: float = 0.0
  variance: float = 0.1

  def update(
    self, command: Sequence[float], velocity: Sequence[float], seconds: float = _PERIOD
  ) -> float | None:
    """Takes body-frame x and y velocities, `seconds` after the last. Any rate lags alike."""
    config, speed = self.config, math.hypot(*command)
    if config.relative and speed < max(config.least_command, 1e-6):
      return None
    missed = math.dist(command, velocity)
    surprise = (min(missed / speed, 1) ** 2 if config.relative else missed**2 / 2) - self.error
    self.variance += config.process * seconds / _PERIOD
    noise = config.measurement * _PERIOD / seconds
    trust = min(1, _HUBER * config.measurement**0.5 / max(abs(surprise), 1e-12))
    gain = trust * self.variance / (self.variance + noise)
    self.error, self.variance = self.error + gain * surprise, (1 - gain) * self.variance
    return max(1 / (1 + math.exp(min(config.slope * (self.error - config.midpoint), 50))), 1e-3)
