"""A map tiled to ten million cells beside a flat: python -m experiments.benchmarks.large_map"""

import tempfile
import time
from pathlib import Path

import numpy as np
from absl import app, flags

from experiments.benchmarks.inputs import write_map
from xnav.formats import ros_map
from xnav.formats.scenes import open_scenes
from xnav.navigation import suite
from xnav.runs.navigation.evaluate import Driver, Options
from xnav.world.atlas import build_atlas

_MAP = flags.DEFINE_string("map", None, "The ROS map to tile.", required=True)
_FLAT = flags.DEFINE_string("flat", "home", "The small scene to compare with.")
_SIDE = flags.DEFINE_integer("side", 3163, "Cells along each side of the tiled map.")


def tile(source: Path, folder: Path, side: int) -> Path:
  grid = ros_map.read_map(source)
  free = np.pad(grid.cells == ros_map.FREE, [(0, side)] * 2, mode="wrap")[:side, :side]
  write_map(folder / "tiled.yaml", free, grid.resolution)
  return folder / "tiled.yaml"


def measure(name: str, source: str) -> float:
  driver = Driver.open("navigation", Options(seed=7))
  task, body = driver.task, driver.robot.body
  began = time.perf_counter()
  (scene,) = open_scenes(source, "test", 7, 1)
  scene.clearance(body.height)
  indexing = time.perf_counter()
  build_atlas([scene], body.camera.reach)
  loaded = time.perf_counter()
  trials = suite.sample_trials([scene], driver.robot, 32, (5, 15), 7)
  for _ in range(2):  # The first pass compiles.
    driving = time.perf_counter()
    results = driver.drive(name, trials)
    seconds = time.perf_counter() - driving - (loaded - indexing)
  step = seconds / np.ceil(max(result.seconds for result in results) / task.config.plan_seconds)
  print(
    f"{name}: {scene.size[0]:.0f} x {scene.size[1]:.0f} m, {len(scene.obstacles.solid):,} boxes, "
    f"loads in {loaded - began:.1f} s; 32 robots sense, plan and drive in {step * 1e3:.0f} ms"
  )
  return float(step)


def main(_: list[str]) -> None:
  with tempfile.TemporaryDirectory() as folder:
    flat = measure("flat", _FLAT.value)
    large = measure("large", str(tile(Path(_MAP.value), Path(folder), _SIDE.value)))
  print(f"A step takes {large / flat:.2f}x as long.")


if __name__ == "__main__":
  app.run(main)
