"""From an observation to candidate paths and their values.

Weights are a dict. `base` is the pre-trained actor. A post-trained policy adds `tuned`, which
takes over the low-noise steps, and `critic`.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from xnav.navigation import diffusion, memory, paths
from xnav.navigation.denoiser import Context, NetworkConfig
from xnav.navigation.networks import TWINS, Actor, Critic
from xnav.navigation.task import DrivingConfig
from xnav.robots.bodies import Robot
from xnav.settings import setting
from xnav.types import InputError, Tree


@dataclasses.dataclass(frozen=True)
class PolicyConfig:
  """All that must be known to run a set of weights."""

  network: NetworkConfig = NetworkConfig()
  driving: DrivingConfig = DrivingConfig()
  tuned_steps: int = setting(8, "Low-noise steps that post-training changes.", 1, diffusion.STEPS)

  def check(self) -> None:
    network = self.network
    if paths.WAYPOINTS % network.waypoints_per_token:
      raise InputError(f"waypoints_per_token must divide 24, not be {network.waypoints_per_token}")
    if network.width % (2 * network.heads):
      raise InputError(
        f"width {network.width} must be a multiple of twice the {network.heads} heads"
      )


class Plan(NamedTuple):
  candidates: jax.Array  # [C, 24, 2] body-frame waypoints.
  values: jax.Array  # [C]

  @property
  def path(self) -> jax.Array:
    return self.candidates[jnp.argmax(self.values)]


@dataclasses.dataclass(frozen=True)
class Planner:
  config: PolicyConfig
  robot: Robot

  @property
  def actor(self) -> Actor:
    return Actor(self.config.network, self.robot)

  @property
  def critic(self) -> Critic:
    return Critic(self.config.network, self.robot)

  def init(self, key: jax.Array) -> Tree:
    """Random weights of a policy that is yet to be pre-trained."""
    return {"base": self.actor.init(key, *self._example())["params"]}

  def branch(self, key: jax.Array, weights: Tree) -> Tree:
    """Adds the tuned actor and the critic, both copied from the base, unless they are there."""
    base = weights["base"]
    critic = self.critic.init(key, *self._example())["params"]
    twins = {twin: {**critic[twin], "trunk": base["denoiser"]["trunk"]} for twin in TWINS}
    return {"tuned": base, "critic": {"encoder": base["encoder"], **twins}, **weights}

  def actions(self, candidates: jax.Array) -> jax.Array:
    """`[C, 24, 2]` paths as the networks take them."""
    return jax.vmap(paths.to_action, (0, None))(candidates, self.config.network.heading_scale)

  def contexts(self, actor: Tree, observation: memory.Observation) -> tuple[Context, Context]:
    return self.actor.apply({"params": actor}, observation, method="contexts")  # type: ignore[return-value]

  def network(self, actor: Tree, context: Context) -> diffusion.Network:
    return functools.partial(self.actor.apply, {"params": actor}, context, method="denoise")  # type: ignore[return-value]

  def safety(
    self, actor: Tree, context: Context, observation: memory.Observation, actions: jax.Array
  ) -> jax.Array:
    return self.actor.apply({"params": actor}, context, observation, actions, method="safety")  # type: ignore[return-value]

  def twin_values(
    self, critic: Tree, observation: memory.Observation, actions: jax.Array
  ) -> jax.Array:
    return self.critic.apply({"params": critic}, observation, actions)  # type: ignore[return-value]

  def sample(
    self,
    weights: Tree,
    key: jax.Array,
    observation: memory.Observation,
    count: int,
    goal: bool = True,
  ) -> jax.Array:
    """Smoothed paths `[count, 24, 2]` from the goal branch, or from the frozen no-goal branch."""
    start_key, step_key = jax.random.split(key)
    x = jax.random.normal(start_key, (count, paths.WAYPOINTS, 3), jnp.float32)
    split = self.config.tuned_steps if goal and "tuned" in weights else 0
    for name, first, last in (("base", diffusion.STEPS - 1, split), ("tuned", split - 1, 0)):
      if first >= last:
        context = self.contexts(weights[name], observation)[0 if goal else 1]
        network = self.network(weights[name], context)
        x = diffusion.denoise(network, self.config.network.predicts, step_key, x, first, last)
    sampled = jax.vmap(paths.from_action)(x)
    if goal and self.config.driving.reverse_cut:
      sampled = jax.vmap(paths.reverse_cut)(sampled)
    return jax.vmap(paths.smooth)(sampled)

  def score(
    self, weights: Tree, observation: memory.Observation, candidates: jax.Array
  ) -> jax.Array:
    """Values `[C]` of paths: the lesser Q once post-trained, and until then the safety score."""
    actions = self.actions(candidates)
    if "critic" in weights:
      return self.twin_values(weights["critic"], observation, actions).min(0)
    context, _ = self.contexts(weights["base"], observation)
    return self.safety(weights["base"], context, observation, actions)

  def plan(
    self, weights: Tree, key: jax.Array, observation: memory.Observation, count: int, source: str
  ) -> Plan:
    """`source` is `denoiser`, or one of two baselines: `random` smooth paths, or `straight`."""
    if source == "denoiser":
      candidates = self.sample(weights, key, observation, count)
    elif source == "random":
      candidates = jax.vmap(paths.random_path)(jax.random.split(key, count))
    else:
      candidates = paths.straight_path(observation.goal)[None]
    return Plan(candidates, self.score(weights, observation, candidates))

  def _example(self) -> tuple[memory.Observation, jax.Array]:
    observation = memory.observe(
      memory.blank(), self.robot.camera.resized(8, 8), jnp.zeros(3), jnp.ones(2), jnp.zeros(4)
    )
    return observation, jnp.zeros((1, paths.WAYPOINTS, 3))
