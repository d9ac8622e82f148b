"""The teacher's networks: encoders of the scan, the make-up and the history, and the estimator."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from xnav import geometry
from xnav.nets import mlp
from xnav.parkour import observation
from xnav.parkour.observation import FRAMES, PARTS
from xnav.settings import setting
from xnav.types import Tree

TERRAIN_CODE, ADAPTATION_CODE = 32, 20
ACTOR_PARTS = ("proprio", "scan", "explicit", "privileged")
TRUNK_INPUT = PARTS["proprio"] + TERRAIN_CODE + PARTS["explicit"] + ADAPTATION_CODE
_WINDOWS = 2 * np.arange(4)[:, None] + np.arange(4), np.arange(3)[:, None] + np.arange(2)


@dataclasses.dataclass(frozen=True)
class EncoderConfig:
  width: int = setting(64, "Width of the estimator's and the scan's first layers.", low=16)
  critic_history: bool = setting(False, "The critic reads the history too.")


def normalised(statistics: Tree, part: str, x: jax.Array) -> jax.Array:
  """One of the `ACTOR_PARTS`, by the statistics of the actor's observation."""
  begin = sum(PARTS[name] for name in ACTOR_PARTS[: ACTOR_PARTS.index(part)])
  own = {name: statistics[name][begin : begin + PARTS[part]] for name in ("mean", "variance")}
  return mlp.normalised(own, x)


def terrain_code(actor: Tree, statistics: Tree, scan: jax.Array) -> jax.Array:
  return jnp.tanh(mlp.forward(actor["scan"], normalised(statistics, "scan", scan)))


def privileged_code(actor: Tree, statistics: Tree, privileged: jax.Array) -> jax.Array:
  return jax.nn.elu(
    mlp.forward(actor["privileged"], normalised(statistics, "privileged", privileged))
  )


def history_code(layers: Tree, statistics: Tree, history: jax.Array) -> jax.Array:
  """Of `[..., FRAMES, 53]`: a layer on each frame, two convolutions over time, and a last layer."""
  x = jax.nn.elu(mlp.forward(layers["frame"], normalised(statistics, "proprio", history)))
  for name, windows in zip(("first", "second"), _WINDOWS, strict=True):
    gathered = x[..., windows, :]
    x = jax.nn.elu(mlp.forward(layers[name], gathered.reshape(*gathered.shape[:-2], -1)))
  return jax.nn.elu(mlp.forward(layers["last"], x.reshape(*x.shape[:-2], -1)))


def estimate(layers: Tree, statistics: Tree, proprio: jax.Array) -> jax.Array:
  """The `explicit` part. It does not read the bearings, which a student only guesses."""
  masked = normalised(statistics, "proprio", observation.with_bearings(proprio, 0.0))
  return mlp.forward(layers, masked) * (np.arange(PARTS["explicit"]) < 3)


def action(
  trunk: Tree, statistics: Tree, proprio: jax.Array, terrain: jax.Array, explicit: jax.Array,
  adaptation: jax.Array,
) -> jax.Array:  # fmt: skip
  proprio, explicit = (
    normalised(statistics, name, x) for name, x in (("proprio", proprio), ("explicit", explicit))
  )
  return mlp.forward(trunk, jnp.concatenate([proprio, terrain, explicit, adaptation], axis=-1))


def adapt(weights: Tree, proprio: jax.Array, history: jax.Array) -> tuple[jax.Array, jax.Array]:
  """What a robot can work out about itself: its `explicit` part and its adaptation code."""
  statistics = weights["statistics"]["actor"]
  return (
    estimate(weights["estimator"], statistics, proprio),
    history_code(weights["history"], statistics, history),
  )


def fresh_helpers(config: EncoderConfig, key: jax.Array) -> Tree:
  """The two networks that no policy gradient reaches."""
  estimator_key, *keys = jax.random.split(key, 5)
  sizes = {"frame": (53, 30), "first": (120, 20), "second": (40, 10), "last": (30, ADAPTATION_CODE)}
  assert _WINDOWS[0].max() == FRAMES - 1
  return {
    "estimator": mlp.init(estimator_key, [53, config.width, 64, PARTS["explicit"]], 0.1),
    "history": {
      name: mlp.init(key, size, 1.0) for key, (name, size) in zip(keys, sizes.items(), strict=True)
    },
  }


@dataclasses.dataclass(frozen=True)
class TeacherActor:
  """For PPO. Observations also hold the history's code, and whether to act on it."""

  config: EncoderConfig
  regulariser: jax.Array | float = 0.0

  def init(self, key: jax.Array, sizes: Sequence[int]) -> Tree:
    scan_key, privileged_key, trunk_key = jax.random.split(key, 3)
    return {
      "scan": mlp.init(scan_key, [PARTS["scan"], self.config.width, 64, TERRAIN_CODE], 0.3),
      "privileged": mlp.init(privileged_key, [PARTS["privileged"], 64, ADAPTATION_CODE], 0.1),
      "trunk": mlp.init(trunk_key, [TRUNK_INPUT, *sizes[1:]], 0.01),
    }

  def apply(self, actor: Tree, statistics: Tree, seen: Tree) -> tuple[jax.Array, jax.Array]:
    ends = np.cumsum([PARTS[name] for name in ACTOR_PARTS[:-1]])
    proprio, scan, explicit, privileged = jnp.split(seen["actor"], ends, axis=-1)
    known = privileged_code(actor, statistics, privileged)
    code = jnp.where(seen["uses_history"][..., None], seen["history_code"], known)
    terrain = terrain_code(actor, statistics, scan)
    # The history's code is data here, so this moves only the privileged one.
    penalty = self.regulariser * geometry.safe_norm(known - seen["history_code"]).mean()
    return action(actor["trunk"], statistics, proprio, terrain, explicit, code), penalty

  def symmetrised(self, actor: Tree, mirrors: dict[str, np.ndarray]) -> Tree:
    parts = observation.mirrors()
    terrain, adaptation = np.eye(TERRAIN_CODE)[::-1], np.eye(ADAPTATION_CODE)[::-1]
    joined = scipy.linalg.block_diag(parts["proprio"], terrain, parts["explicit"], adaptation)
    return {
      "scan": mlp.symmetrised(actor["scan"], parts["scan"], terrain),
      "privileged": mlp.symmetrised(actor["privileged"], parts["privileged"], adaptation),
      "trunk": mlp.symmetrised(actor["trunk"], joined, mirrors["action"]),
    }
