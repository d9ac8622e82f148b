"""The student as it runs on a robot. Training, evaluation and export all call these functions."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp

from xnav.parkour import eye, networks, observation, reckoning
from xnav.parkour.vision import Vision, VisionConfig
from xnav.types import Tree


class Sight(NamedTuple):
  """What the last image left."""

  memory: jax.Array
  terrain: jax.Array
  bearings: jax.Array


def felt(weights: Tree, proprio: jax.Array, explicit: jax.Array) -> jax.Array:
  """The depth encoder's other input. The bearings are masked, so they must come from images."""
  statistics = weights["statistics"]["actor"]
  masked = networks.normalised(statistics, "proprio", observation.with_bearings(proprio, 0.0))
  velocity = networks.normalised(statistics, "explicit", explicit)[..., :3]
  return jnp.concatenate([masked, velocity], axis=-1)


def trunk_action(
  weights: Tree, proprio: jax.Array, adapted: tuple[jax.Array, jax.Array], terrain: jax.Array,
  bearings: jax.Array,
) -> jax.Array:  # fmt: skip
  steered = observation.with_bearings(proprio, bearings)
  return networks.action(
    weights["trunk"], weights["statistics"]["actor"], steered, terrain, *adapted
  )


@dataclasses.dataclass(frozen=True)
class Deployed:
  config: VisionConfig
  camera: eye.EyeConfig

  def fresh_weights(self, key: jax.Array, teacher: Tree) -> Tree:
    """All but the depth encoder starts as the teacher's."""
    kept = {name: teacher[name] for name in ("estimator", "history")}
    kept |= {"statistics": {"actor": teacher["statistics"]["actor"]}}
    inputs = self.blank.memory, *map(jnp.zeros, [(eye.HEIGHT, eye.WIDTH), 3, 56, 3])
    vision = Vision(self.config).init(key, *inputs)["params"]
    return {**kept, "trunk": teacher["actor"]["trunk"], "vision": vision}

  @property
  def blank(self) -> Sight:
    memory = jnp.zeros(self.config.memory + len(reckoning.PARTS) * self.config.reckon)
    return Sight(memory, jnp.zeros(networks.TERRAIN_CODE), jnp.zeros(2))

  def prepare(
    self, weights: Tree, depth: jax.Array, proprio: jax.Array, history: jax.Array
  ) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The encoded image, which way was up in it, and the motion since the last."""
    image = eye.encode(eye.filled(depth) if self.config.relief else depth)
    return image, eye.upward(self.camera, history), reckoning.motion(weights, proprio, history)

  def see(
    self, weights: Tree, memory: jax.Array, depth: jax.Array, proprio: jax.Array, history: jax.Array
  ) -> Sight:
    """Ten times a second, with depth in metres."""
    explicit = networks.estimate(weights["estimator"], weights["statistics"]["actor"], proprio)
    image, up, motion = self.prepare(weights, depth, proprio, history)
    inputs = memory, image, up, felt(weights, proprio, explicit), motion
    return Sight(*Vision(self.config).apply({"params": weights["vision"]}, *inputs))

  def act(
    self, weights: Tree, proprio: jax.Array, history: jax.Array, terrain: jax.Array,
    bearings: jax.Array,
  ) -> jax.Array:  # fmt: skip
    """Fifty times a second."""
    adapted = networks.adapt(weights, proprio, history)
    return trunk_action(weights, proprio, adapted, terrain, bearings)
