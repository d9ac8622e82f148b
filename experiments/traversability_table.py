"""Sub-samplers and features on the same drives: python -m experiments.traversability_table"""

import zlib

import jax
import numpy as np
from absl import app, flags

import xnav
from xnav import settings
from xnav.robots.bodies import DINGO
from xnav.runs.traversability import trials
from xnav.runs.traversability.outing import Outing
from xnav.traversability.features import FeatureConfig, Features
from xnav.traversability.scout import ScoutConfig
from xnav.world import outdoor

_SCENES = flags.DEFINE_integer("scenes", 10, "Scenes, each with its own looks.")
_SEED = flags.DEFINE_integer("seed", 2027, "Seed of the scenes.")
_VARIANTS = {
  "Clusters, the default": {},
  "SLIC": {"segments": "slic"},
  "Random cells": {"segments": "random"},
  "Confidence off": {"learning.confidence": False},
  "The STEGO head": {"features.stego": "stego-dinov2-small"},
  "Mean colour": {"features.backbone": "colour", "segments": "slic"},
}
_SEEN: dict[tuple[str, int], jax.Array] = {}


class Shared(Features):
  """Runs the backbone once for all the scouts that see a frame."""

  def raw(self, rgb: np.ndarray) -> jax.Array:
    if (key := (self.config.backbone, zlib.crc32(rgb))) not in _SEEN:
      _SEEN[key] = super().raw(rgb)
    return _SEEN[key]


def main(_: list[str]) -> None:
  xnav.keep_compiled()
  changes = [{"seed": _SEED.value, **x} for x in _VARIANTS.values()]
  kinds: list[FeatureConfig] = [settings.override(ScoutConfig(), x).features for x in changes]
  features, scores = {kind: Shared(kind) for kind in set(kinds)}, []
  for number in range(_SCENES.value):
    outing = Outing(outdoor.generate("outdoor", "test", _SEED.value, number), DINGO, "mujoco")
    pairs = zip(changes, kinds, strict=True)
    scouts = [xnav.Scout(settings=x, features=features[kind]) for x, kind in pairs]
    trials.teach(outing, scouts, 60.0)
    views = trials.unseen_views(outing, 24, np.random.default_rng([_SEED.value, number]))
    counts = (trials.tally(scout, views) for scout in scouts)
    scores.append(
      [[trials.balanced_accuracy(x, solids) for solids in (False, True)] for x in counts]
    )
    _SEEN.clear()
  print("| | Without trunks and rocks | With them |\n|---|---|---|")
  for title, (soft, everything) in zip(_VARIANTS, np.mean(scores, 0), strict=True):
    print(f"| {title} | {soft:.1%} | {everything:.1%} |")


if __name__ == "__main__":
  app.run(main)
