"""The scout's learning step beside stock PyTorch."""

from collections.abc import Callable

import jax
import numpy as np

from experiments.benchmarks.measure import Race
from xnav.traversability import mission, network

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


def learning_step(segments: int) -> Race:
  rng, config, key = np.random.default_rng(0), network.LearningConfig(), jax.random.key(0)
  features = rng.normal(size=(_FRAMES, segments, _WIDTH)).astype(np.float16)
  targets = rng.choice(
    np.float32([0.01, 0.99, mission.UNKNOWN]), features.shape[:2], p=[0.05, 0.15, 0.8]
  )
  nodes = jax.device_put(mission.Nodes(features, np.ones_like(targets), targets))
  model, learn = network.init(key, config, _WIDTH), jax.jit(network.learn, static_argnums=0)
  yield lambda: learn(config, model, nodes, key)
  yield "Stock PyTorch", stock_step(features, targets)
