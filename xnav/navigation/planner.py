"""From an observation to candidate paths and their values.

Weights are a dict. `base` is the pre-trained actor. A post-trained policy adds `tuned`, which
takes over the low-noise steps, `critic`, and the `embodiment` that those two share.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from xnav.navigation import diffusion, guidance, memory, paths
from xnav.navigation.denoiser import Context, NetworkConfig
from xnav.navigation.embodiment import Conditioning, Embodiment
from xnav.navigation.networks import TWINS, Actor, Critic
from xnav.navigation.observation import Observation, observe
from xnav.navigation.pilot import DrivingConfig
from xnav.robots.bodies import DINGO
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
    if self.driving.safety and self.driving.memory == "frames":
      raise InputError("the safety stop needs remembered points, so memory must be `points`")
    if network.width % (2 * network.heads):
      raise InputError(
        f"width {network.width} must be a multiple of twice the {network.heads} heads"
      )


class Plan(NamedTuple):
  candidates: jax.Array  # [C, 24, 2] body-frame waypoints.
  values: jax.Array  # [C]
  choice: jax.Array  # The best; or for a stuck robot, any.

  @property
  def path(self) -> jax.Array:
    return self.candidates[self.choice]


@dataclasses.dataclass(frozen=True)
class Planner:
  config: PolicyConfig

  @property
  def actor(self) -> Actor:
    return Actor(self.config.network)

  @property
  def critic(self) -> Critic:
    return Critic(self.config.network)

  @property
  def embodiment(self) -> Embodiment:
    network = self.config.network
    return Embodiment(network.width, network.embodiment, network.body_code)

  def init(self, key: jax.Array) -> Tree:
    """Random weights of a policy that is yet to be pre-trained."""
    return {"base": self.actor.init(key, *self._example())["params"]}

  def branch(self, key: jax.Array, weights: Tree) -> Tree:
    """Adds the tuned actor and the critic, both copied from the base, unless they are there."""
    base, (observation, actions) = weights["base"], self._example()
    critic_key, body_key = jax.random.split(key)
    conditioning, embodiment = self.embodiment.init_with_output(body_key, observation.form)
    critic = self.critic.init(critic_key, observation, conditioning, actions)["params"]
    twins = {twin: {**critic[twin], "trunk": base["denoiser"]["trunk"]} for twin in TWINS}
    critic = {"encoder": base["encoder"], **twins}
    return {"tuned": base, "critic": critic, "embodiment": embodiment.get("params", {}), **weights}

  def conditioning(self, weights: Tree, observation: Observation) -> Conditioning:
    return self.embodiment.apply({"params": weights.get("embodiment", {})}, observation.form)  # type: ignore[return-value]

  def actions(self, candidates: jax.Array) -> jax.Array:
    """`[C, 24, 2]` paths as the networks take them."""
    return jax.vmap(paths.to_action, (0, None))(candidates, self.config.network.heading_scale)

  def contexts(
    self, actor: Tree, observation: Observation, conditioning: Conditioning = Conditioning()
  ) -> tuple[Context, Context]:
    return self.actor.apply({"params": actor}, observation, conditioning, method="contexts")  # type: ignore[return-value]

  def tuned_network(self, weights: Tree, observation: Observation) -> diffusion.Network:
    conditioning, actor = self.conditioning(weights, observation), weights["tuned"]
    return self.network(actor, self.contexts(actor, observation, conditioning)[0])

  def network(self, actor: Tree, context: Context) -> diffusion.Network:
    return functools.partial(self.actor.apply, {"params": actor}, context, method="denoise")  # type: ignore[return-value]

  def safety(
    self, actor: Tree, context: Context, observation: Observation, actions: jax.Array
  ) -> jax.Array:
    return self.actor.apply({"params": actor}, context, observation, actions, method="safety")  # type: ignore[return-value]

  def twin_values(self, weights: Tree, observation: Observation, actions: jax.Array) -> jax.Array:
    conditioning = self.conditioning(weights, observation)
    return self.critic.apply({"params": weights["critic"]}, observation, conditioning, actions)  # type: ignore[return-value]

  def sample(
    self,
    weights: Tree,
    key: jax.Array,
    observation: Observation,
    count: int,
    goal: bool = True,
    guide: guidance.Guide | None = None,
  ) -> jax.Array:
    """Smoothed paths `[count, 24, 2]` from the goal branch, or from the frozen no-goal branch."""
    start_key, step_key = jax.random.split(key)
    x = jax.random.normal(start_key, (count, paths.WAYPOINTS, 3), jnp.float32)
    base = self.network(weights["base"], self.contexts(weights["base"], observation)[not goal])
    tuned = self.tuned_network(weights, observation) if goal and "tuned" in weights else base
    split, predicts = self.config.tuned_steps * goal, self.config.network.predicts

    def pull(clean: jax.Array) -> jax.Array:
      assert guide is not None
      return guidance.strengths(count)[:, None, None] * guide.weights * (guide.target - clean)

    if split < diffusion.STEPS:
      x = diffusion.denoise(base, predicts, step_key, x, diffusion.STEPS - 1, split)
    if split:
      x = diffusion.denoise(tuned, predicts, step_key, x, split - 1, 0, guide and pull)
    sampled = jax.vmap(paths.from_action)(x)
    if goal and self.config.driving.reverse_cut:
      sampled = jax.vmap(paths.reverse_cut)(sampled)
    return jax.vmap(paths.smooth)(sampled)

  def score(self, weights: Tree, observation: Observation, candidates: jax.Array) -> jax.Array:
    """Values `[C]` of paths: the lesser Q once post-trained, and until then the safety score."""
    actions = self.actions(candidates)
    if "critic" in weights:
      return self.twin_values(weights, observation, actions).min(0)
    context, _ = self.contexts(weights["base"], observation)
    return self.safety(weights["base"], context, observation, actions)

  def plan(
    self,
    weights: Tree,
    key: jax.Array,
    observation: Observation,
    count: int,
    source: str = "denoiser",
    guide: guidance.Guide | None = None,
  ) -> Plan:
    """`source` is `denoiser`, or one of two baselines: `random` smooth paths, or `straight`."""
    sample_key, choice_key = jax.random.split(key)
    if source == "denoiser":
      candidates = self.sample(weights, sample_key, observation, count, guide=guide)
    elif source == "random":
      candidates = jax.vmap(paths.random_path)(jax.random.split(sample_key, count))
    else:
      candidates = paths.straight_path(observation.goal)[None]
    values = self.score(weights, observation, candidates)
    anyone = jax.random.randint(choice_key, (), 0, len(values))
    stuck = False if guide is None else guide.stuck
    return Plan(candidates, values, jnp.where(stuck, anyone, jnp.argmax(values)))

  def _example(self) -> tuple[Observation, jax.Array]:
    observation = observe(memory.blank(1), DINGO.body.form, jnp.zeros(3), jnp.ones(2), jnp.zeros(4))
    return observation, jnp.zeros((1, paths.WAYPOINTS, 3))
