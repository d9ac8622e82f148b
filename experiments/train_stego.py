"""Trains a STEGO head without labels: python -m experiments.train_stego --out DIR [--images DIR]"""

from pathlib import Path

import jax
import numpy as np
import PIL.Image
from absl import app, flags

import xnav
from xnav.robots.bodies import DINGO
from xnav.runs.traversability.outing import Outing
from xnav.runs.traversability.trials import unseen_views
from xnav.traversability import stego
from xnav.traversability.features import FeatureConfig, Features
from xnav.world import outdoor

_OUT = flags.DEFINE_string("out", None, "The head's folder.", required=True)
_IMAGES = flags.DEFINE_string(
  "images", None, "A folder of photographs; by default simulated views."
)
_BACKBONE = flags.DEFINE_string("backbone", FeatureConfig().backbone, "A name or a folder.")
_STEPS = flags.DEFINE_integer("steps", 300, "Gradient steps.")


def simulated() -> list[np.ndarray]:
  rng, scenes = (
    np.random.default_rng(0),
    (outdoor.generate("outdoor", "train", 1, n) for n in range(40)),
  )
  return [view.rgb for x in scenes for view in unseen_views(Outing(x, DINGO, "reduced"), 6, rng)]


def main(_: list[str]) -> None:
  xnav.keep_compiled()
  features = Features(FeatureConfig(_BACKBONE.value))
  found = sorted(Path(_IMAGES.value).iterdir()) if _IMAGES.value else []
  images = (np.asarray(PIL.Image.open(x).convert("RGB")) for x in found) if found else simulated()
  tokens = np.stack([features.raw(image).reshape(-1, features.width) for image in images])
  weights, losses = jax.jit(stego.train, static_argnums=2)(jax.random.key(0), tokens, _STEPS.value)
  command = f"python -m experiments.train_stego --steps={_STEPS.value}"
  stego.save(Path(_OUT.value), weights, _BACKBONE.value, command)
  print(f"The loss went from {losses[:10].mean():.4f} to {losses[-10:].mean():.4f}.")


if __name__ == "__main__":
  app.run(main)
