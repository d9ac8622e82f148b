"""From an observation to candidate paths and their values.

Weights are a dict. `base` is the pre-trained actor. A post-trained policy adds `tuned`, which
takes over the low-noise steps, `critic`, and the `embodiment` that those two share.
A `vit` policy also has `eyes`, which serve them all.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from xnav import geometry
from xnav.navigation import diffusion, guidance, memory, paths
from xnav.navigation.denoiser import Context, NetworkConfig
from xnav.navigation.embodiment import Conditioning, Embodiment
from xnav.navigation.eyes import Eyes, Tokens
from xnav.navigation.networks import Actor, Critic, Input
from xnav.navigation.observation import observe
from xnav.navigation.pilot import DrivingConfig
from xnav.navigation.vision import Vision
from xnav.robots.bodies import DINGO
from xnav.settings import compiled_in, setting
from xnav.types import InputError, Tree

_STEERING_GAIN = 5.0  # From the size of actions to that of noise.


@dataclasses.dataclass(frozen=True)
class PolicyConfig:
  """All that must be known to run a set of weights."""

  network: NetworkConfig = NetworkConfig()
  driving: DrivingConfig = DrivingConfig()
  tuned_steps: int = setting(8, "Low-noise steps that post-training changes.", 1, diffusion.STEPS)
  steering: float = setting(0.0, "DSRL: the most by which the tuned actor shifts the first noise.")

  def check(self) -> None:
    network = self.network
    if paths.WAYPOINTS % network.waypoints_per_token:
      raise InputError(f"waypoints_per_token must divide 24, not be {network.waypoints_per_token}")
    if self.driving.safety and self.driving.memory == "frames":
      raise InputError("the safety stop needs remembered points, so memory must be `points`")
    tower = network.eyes.tower
    if (
      tower.size % tower.patch
      or tower.width % tower.heads
      or tower.width % network.eyes.fusion_heads
    ):
      raise InputError("a tower's patch must divide its size, and all heads its width")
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
  config: PolicyConfig = compiled_in()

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

  @property
  def vision(self) -> Vision | None:
    network = self.config.network
    eyes = Eyes(network.eyes, network.width, network.scene_tokens)
    return Vision(eyes) if network.encoder == "vit" else None

  def init(self, key: jax.Array) -> Tree:
    """Random weights of a policy that is yet to be pre-trained."""
    weights = {"base": self.actor.init(key, *self._example())["params"]}
    if (vision := self.vision) is not None:
      seen = vision.blank_glimpse(DINGO.body.form)
      weights["eyes"] = vision.eyes.init(jax.random.fold_in(key, 1), seen)["params"]
    return weights

  def branch(self, key: jax.Array, weights: Tree) -> Tree:
    """Adds the tuned actor and the critic, both copied from the base, unless they are there."""
    base, (observation, actions) = weights["base"], self._example()
    critic_key, body_key = jax.random.split(key)
    conditioning, embodiment = self.embodiment.init_with_output(body_key, observation.form)
    critic = self.critic.init(critic_key, observation, conditioning, actions)["params"]
    critic = {
      name: base[name] if name == "encoder" else {**part, "trunk": base["denoiser"]["trunk"]}
      for name, part in critic.items()
    }
    return {"tuned": base, "critic": critic, "embodiment": embodiment.get("params", {}), **weights}

  def conditioning(self, weights: Tree, observation: Input) -> Conditioning:
    return self.embodiment.apply({"params": weights.get("embodiment", {})}, observation.form)  # type: ignore[return-value]

  def actions(self, candidates: jax.Array) -> jax.Array:
    """`[C, 24, 2]` paths as the networks take them."""
    return jax.vmap(paths.to_action, (0, None))(candidates, self.config.network.heading_scale)

  def contexts(
    self, actor: Tree, observation: Input, conditioning: Conditioning = Conditioning()
  ) -> tuple[Context, Context]:
    return self.actor.apply({"params": actor}, observation, conditioning, method="contexts")  # type: ignore[return-value]

  def base_network(self, weights: Tree, observation: Input, goal: bool = True) -> diffusion.Network:
    return self.network(weights["base"], self.contexts(weights["base"], observation)[not goal])

  def noise_shift(self, weights: Tree, observation: Input) -> jax.Array:
    """What a `steering` policy adds to the first noise: how far its tuned actor has moved."""
    given, most = (jnp.zeros((1, paths.WAYPOINTS, 3)), jnp.int32(0)), self.config.steering
    tuned, base = self.tuned_network(weights, observation), self.base_network(weights, observation)
    return most * jnp.tanh(_STEERING_GAIN * (tuned(*given) - base(*given)) / most)

  def tuned_network(self, weights: Tree, observation: Input) -> diffusion.Network:
    conditioning, actor = self.conditioning(weights, observation), weights["tuned"]
    return self.network(actor, self.contexts(actor, observation, conditioning)[0])

  def network(self, actor: Tree, context: Context) -> diffusion.Network:
    return functools.partial(self.actor.apply, {"params": actor}, context, method="denoise")  # type: ignore[return-value]

  def safety(
    self, actor: Tree, context: Context, observation: Input, actions: jax.Array
  ) -> jax.Array:
    return self.actor.apply({"params": actor}, context, observation, actions, method="safety")  # type: ignore[return-value]

  def twin_values(self, weights: Tree, observation: Input, actions: jax.Array) -> jax.Array:
    conditioning = self.conditioning(weights, observation)
    return self.critic.apply({"params": weights["critic"]}, observation, conditioning, actions)  # type: ignore[return-value]

  def sample(
    self, weights: Tree, key: jax.Array, observation: Input, count: int, goal: bool = True
  ) -> jax.Array:
    return self.sample_from(weights, draw_noise(key, count), observation, goal)

  def sample_from(
    self,
    weights: Tree,
    noise: jax.Array,
    observation: Input,
    goal: bool = True,
    guide: guidance.Guide | None = None,
  ) -> jax.Array:
    """Smoothed paths `[C, 24, 2]` from the goal branch, or from the frozen no-goal branch."""
    base, is_tuned = self.base_network(weights, observation, goal), goal and "tuned" in weights
    steered = is_tuned and self.config.steering > 0
    tuned = self.tuned_network(weights, observation) if is_tuned and not steered else base
    x, predicts = noise[diffusion.STEPS], self.config.network.predicts
    x = x + self.noise_shift(weights, observation) if steered else x
    split = self.config.tuned_steps if guide or tuned is not base else 0

    def pull(clean: jax.Array) -> jax.Array:
      assert guide is not None
      return guidance.strengths(len(x))[:, None, None] * guide.weights * (guide.target - clean)

    if split < diffusion.STEPS:
      x = diffusion.denoise(base, predicts, noise, x, diffusion.STEPS - 1, split, ddim=steered)
    if split:
      x = diffusion.denoise(tuned, predicts, noise, x, split - 1, 0, guide and pull, steered)
    sampled = jax.vmap(paths.from_action)(x)
    if goal and self.config.driving.reverse_cut:
      sampled = jax.vmap(paths.reverse_cut)(sampled)
    return jax.vmap(paths.smooth)(sampled)

  def score(self, weights: Tree, observation: Input, candidates: jax.Array) -> jax.Array:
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
    observation: Input,
    count: int,
    source: str = "denoiser",
    guide: guidance.Guide | None = None,
    goal: str = "point",
    cost: Callable[[jax.Array], jax.Array] | None = None,
  ) -> Plan:
    """`source` is `denoiser`, or one of two baselines: `random` smooth paths, or `straight`.

    Post-training knows only point goals, so any other `goal` is planned by the base alone.
    A path's `cost` is taken off its value.
    """
    sample_key, flip_key, choice_key = jax.random.split(key, 3)
    weights = weights if goal == "point" else {"base": weights["base"]}
    if source == "denoiser":
      noise = draw_noise(sample_key, count)
      candidates = self.sample_from(weights, noise, observation, goal != "none", guide)
    elif source == "random":
      candidates = jax.vmap(paths.random_path)(jax.random.split(sample_key, count))
    else:
      candidates = paths.straight_path(observation.goal)[None]
    stuck = False if guide is None else guide.stuck
    if self.config.driving.safety and source == "denoiser":
      candidates = jnp.where(stuck, _flip_half(flip_key, candidates), candidates)
    values = self.score(weights, observation, candidates)
    if cost is not None:
      values -= jax.vmap(cost)(candidates)
    if goal == "none":  # Standing still is always the safest, so NavDP charges for it.
      values -= 10.0 * (geometry.safe_norm(candidates[:, -1]) < 1.0)
    anyone = jax.random.randint(choice_key, (), 0, len(values))
    return Plan(candidates, values, jnp.where(stuck, anyone, jnp.argmax(values)))

  def require_goal(self, goal: str) -> None:
    if goal not in ("point", "none") and self.vision is None:
      raise InputError(f"{goal} goals need a `vit` policy, such as navigation-vit")

  def _example(self) -> tuple[Input, jax.Array]:
    network, form, actions = (
      self.config.network,
      DINGO.body.form,
      jnp.zeros((1, paths.WAYPOINTS, 3)),
    )
    seen = observe(memory.blank(1), form, jnp.zeros(3), jnp.ones(2), jnp.zeros(4))
    if self.vision is None:
      return seen, actions
    slots, scene = (jnp.zeros((count, network.width)) for count in (3, network.scene_tokens))
    return Tokens(slots, scene, seen.goal, seen.form, seen), actions


def _flip_half(key: jax.Array, candidates: jax.Array) -> jax.Array:
  """Exploration's flip, on every other path. The safety stop may leave no way out but backwards."""
  keys, odd = jax.random.split(key, len(candidates)), jnp.arange(len(candidates)) % 2 == 1
  flipped = jax.vmap(paths.cap_reverse)(keys, candidates * jnp.array([-1, 1]))
  return jnp.where(odd[:, None, None], flipped, candidates)


def draw_noise(key: jax.Array, count: int) -> jax.Array:
  """What each diffusion step adds to `count` samples, then what they start from."""
  return jax.random.normal(key, (diffusion.STEPS + 1, count, paths.WAYPOINTS, 3), jnp.float32)
