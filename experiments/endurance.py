"""Memory over long use: python -m experiments.endurance

The server takes 10,000 requests, and the scout drives for an hour at 10 Hz. The scout's backbone,
which keeps no state, sees only the first lap's frames. It reads /proc, so it needs Linux.
"""

import time

import numpy as np
from absl import app

import xnav
from experiments.benchmarks import serving
from experiments.benchmarks.measure import gigabytes
from experiments.traversability_table import Shared
from xnav.robots.bodies import DINGO
from xnav.runs.traversability.outing import Outing
from xnav.traversability.features import FeatureConfig
from xnav.world import outdoor


def serve() -> None:
  with serving.session(1) as (step, process):
    for number in range(1, 6):
      moments = [(step(), time.perf_counter())[1] for _ in range(2000)]
      median, tail = 1e3 * np.percentile(np.diff(moments), [50, 99])
      print(
        f"{2000 * number:,} requests: {gigabytes('VmRSS', process):.2f} GB; "
        f"{median:.1f} ms at the median, {tail:.1f} ms at the 99th percentile"
      )


def drive_for_an_hour() -> None:
  outing = Outing(outdoor.generate("outdoor", "test", 0, 0), DINGO, "reduced")
  lap = [
    (now, outing.photograph() if n % 10 == 0 else None) for n, now in enumerate(outing.tour(60))
  ]
  scout = xnav.Scout(features=Shared(FeatureConfig()))
  for minute in range(60):
    for now, seen in lap:
      pose = now.pose + np.array([30 * minute, 0, 0])
      scout.odometry(60 * minute + now.seconds, pose, now.velocity[0], now.command[0])
      if seen:
        scout.frame(60 * minute + now.seconds, seen.rgb, seen.depth)
    if minute % 10 == 9:
      print(f"{minute + 1} minutes, {scout.steps} steps: {gigabytes('VmRSS'):.2f} GB", flush=True)


def main(_: list[str]) -> None:
  xnav.keep_compiled()
  serve()
  drive_for_an_hour()


if __name__ == "__main__":
  app.run(main)
