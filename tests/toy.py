"""A task that compiles at once: robots at random places, and a weight that learns their mean."""

import dataclasses
import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

from xnav import files, settings
from xnav.rl.learner import Learner
from xnav.runs import devices, recipe
from xnav.runs.grid.train import train as train_grid
from xnav.runs.loop import Job, Schedule
from xnav.settings import setting


@dataclasses.dataclass(frozen=True)
class Sizes:
  steps: int = setting(20, "")
  robots: int = setting(8, "", divided=True)
  ballast: int = setting(1, "Values that each robot carries, to make saving slow.")
  rate: float = setting(0.1, "")
  noise: float = setting(1.0, "")


@dataclasses.dataclass(frozen=True)
class Config:
  seed: int = setting(0, "")
  label: str = setting("", "")
  first: Sizes = Sizes()
  second: Sizes = Sizes()


@dataclasses.dataclass(frozen=True)
class Averaging:
  config: Sizes

  def init(self, data, key, weights):
    places = jax.random.normal(key, (self.config.ballast, self.config.robots))
    return Learner.create(optax.sgd(1.0), weights), places, jnp.zeros(0)

  def update(self, data, key, state):
    learner, places, nothing = state
    places = 0.9 * places + data + self.config.noise * jax.random.normal(key, places.shape)

    def loss(weights):
      error = jnp.mean((weights["x"] - places) ** 2)
      return error, {"loss": error}

    learner, metrics = learner.descend(optax.sgd(self.config.rate), loss)
    return (learner, places, nothing), metrics

  def weights(self, state):
    return state[0].weights


class Toy:
  headline = ("x",)

  def __init__(self, request, memo):
    self.request, self.config = request, settings.override(Config(), request.settings)
    self.identity = settings.flatten(self.config)

  def check_shares(self, count):
    settings.divide(self.config, count)

  def digest(self, history):
    return {"loss": float(history["loss"].mean())}

  def jobs(self):
    weights, key = {"x": np.zeros((), np.float32)}, jax.random.key(self.config.seed)
    for name, ignored in (("first", ("second.", "label")), ("second", ())):
      stage = Averaging(getattr(self.config, name))
      weights = (yield Job(name, stage, lambda: np.float32(0.5), key, weights, ignored)).weights

  def conclude(self, outcomes):
    last, losses = outcomes["second"], [o.history.get("loss", []) for o in outcomes.values()]
    metrics = {"x": float(last.weights["x"]), "losses": float(np.concatenate(losses).sum())}
    metrics |= {"steps": sum(o.steps for o in outcomes.values()), "finished": last.finished}
    files.write_json(self.request.out / "metrics.json", metrics)
    return metrics


def run(out, changes=None, vary=None, count=1, hosts=None, **schedule):
  devices.Hosts(**hosts or {}).join()
  request, chosen = recipe.Request("toy", Path(out), "", changes or {}, None), devices.choose(count)
  if vary is not None:
    return train_grid(Toy, request, vary, Schedule(**schedule), chosen)
  return recipe.train(Toy(request, None), recipe.Memo(), Schedule(**schedule), chosen)


def command(*runs):
  """For a process of its own, which prints a line of JSON for each run's keyword arguments."""
  return [sys.executable, __file__, json.dumps(runs, default=str)]


if __name__ == "__main__":
  for given in json.loads(sys.argv[1]):
    print(json.dumps(run(**given)), flush=True)
