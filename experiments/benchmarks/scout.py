"""The scout's learning step beside stock PyTorch: python -m experiments.benchmarks.scout [--hour]

With `--hour` it instead drives for an hour at 10 Hz, and prints its memory as it goes. The
backbone, which keeps no state, then sees only the first lap's frames.
"""

import resource
import timeit
from collections.abc import Callable

import jax
import numpy as np
from absl import app, flags

import xnav
from experiments.traversability_table import Shared
from xnav.robots.bodies import DINGO
from xnav.runs.traversability.outing import Outing
from xnav.traversability import mission, network
from xnav.traversability.features import FeatureConfig
from xnav.world import outdoor

_HOUR = flags.DEFINE_bool("hour", False, "Watch memory over an hour of driving.")
_WIDTH, _FRAMES = 384, 100


def stock_step(features: np.ndarray, targets: np.ndarray) -> Callable[[], object]:
  """The published network and loss."""
  import torch
  from torch import nn

  trunk = nn.Sequential(nn.Linear(_WIDTH, 256), nn.ReLU(), nn.Linear(256, 32), nn.ReLU())
  model = nn.Sequential(trunk, nn.Linear(32, 1 + _WIDTH))
  optimiser = torch.optim.Adam(model.parameters(), 1e-3)
  stored, labels = torch.tensor(features, dtype=torch.float32), torch.tensor(targets)

  def step() -> None:
    chosen = torch.randint(_FRAMES, (8,))
    x, target = stored[chosen].flatten(0, 1), labels[chosen].flatten()
    out, driven = model(x), target < mission.UNKNOWN
    score, error = out[:, 0].sigmoid(), (out[:, 1:] - x).square().mean(1)
    usual = error[driven].detach()
    doubt = 1 - (-((error.detach() - usual.mean()).clip(0) / (2 * usual.std())).square() / 2).exp()
    scoring = torch.where(driven, (score - target).square(), doubt * score.square()).mean()
    optimiser.zero_grad()
    (0.03 * scoring + 0.5 * error[driven].mean()).backward()
    optimiser.step()

  return step


def our_step(features: np.ndarray, targets: np.ndarray) -> Callable[[], object]:
  config, key = network.LearningConfig(), jax.random.key(0)
  nodes = jax.device_put(mission.Nodes(features, np.ones_like(targets), targets))
  model, learn = network.init(key, config, _WIDTH), jax.jit(network.learn, static_argnums=0)
  return lambda: jax.block_until_ready(learn(config, model, nodes, key))


def time_steps() -> None:
  rng = np.random.default_rng(0)
  for segments in (20, 100):
    features = rng.normal(size=(_FRAMES, segments, _WIDTH)).astype(np.float16)
    targets = rng.choice(
      np.float32([0.01, 0.99, mission.UNKNOWN]), features.shape[:2], p=[0.05, 0.15, 0.8]
    )
    theirs, ours = (
      min(timeit.repeat(make(features, targets), number=100, repeat=4)) * 10
      for make in (stock_step, our_step)
    )
    print(f"{segments} segments: PyTorch {theirs:.2f} ms, xnav {ours:.2f} ms, {theirs / ours:.1f}x")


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
      peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
      print(f"{minute + 1} minutes, {scout.steps} steps: {peak:.3f} GB", flush=True)


def main(_: list[str]) -> None:
  xnav.keep_compiled()
  drive_for_an_hour() if _HOUR.value else time_steps()


if __name__ == "__main__":
  app.run(main)
