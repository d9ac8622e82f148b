"""DPPO (Ren et al. 2024) and DSRL (Wagenmaker et al. 2025), in place of GQRM's actor update.

Both keep the twin critics, so they too choose among candidates when tested. Neither perturbs.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from xnav.navigation import diffusion, paths
from xnav.navigation.courses import Courses
from xnav.navigation.exploration import Exploration, Explorer, Group, Transition
from xnav.navigation.networks import Input
from xnav.navigation.planner import draw_noise
from xnav.navigation.posttraining import Posttraining, PosttrainingState
from xnav.nets.linear import halved
from xnav.rl import ppo
from xnav.settings import setting
from xnav.types import Tree

_SPAN = 4  # Successive plans that an advantage is estimated from.


@dataclasses.dataclass(frozen=True)
class DppoConfig:
  clip: float = setting(0.01, "How far the probability ratio of one coordinate may move.")
  least_noise: float = setting(0.1, "Least deviation of a diffusion step in training.", low=1e-3)
  trace_decay: float = setting(0.95, "Lambda of the advantage estimate.", high=1)
  step_discount: float = setting(0.99, "Discount for each diffusion step.", high=1)


@dataclasses.dataclass(frozen=True)
class DsrlConfig:
  prior: float = setting(0.01, "Weight of the pull of the chosen noise towards zero.")


@dataclasses.dataclass(frozen=True)
class OnPolicy(Exploration):
  """Drives its first sample."""

  def propose(
    self, weights: Tree, key: jax.Array, observation: Input, counts: tuple[int, int, int]
  ) -> Group:
    return self.scored(
      weights, observation, self.planner.sample(weights, key, observation, counts[0])
    )

  def choose(
    self, key: jax.Array, values: jax.Array, warm: jax.Array
  ) -> tuple[jax.Array, jax.Array]:
    return jnp.int32(0), jnp.int32(0)


class _Chain(NamedTuple):
  samples: jax.Array  # [tuned steps + 1, 24, 3] of the driven path, the clean one first.
  log_densities: jax.Array  # [tuned steps]
  outcome: ppo.Outcome | None = None


@dataclasses.dataclass(frozen=True)
class ChainExploration(OnPolicy):
  """Keeps each step of the denoising, which DPPO takes as an action of its own."""

  dppo: DppoConfig

  def distribution(
    self, network: diffusion.Network, noisy: jax.Array, step: jax.Array
  ) -> tuple[jax.Array, jax.Array]:
    clean = diffusion.clean_estimate(network, self.planner.config.network.predicts, noisy, step)
    mean, sigma = diffusion.posterior(clean, noisy, step)
    return mean, jnp.maximum(sigma, self.dppo.least_noise)

  def propose(
    self, weights: Tree, key: jax.Array, observation: Input, counts: tuple[int, int, int]
  ) -> Group:
    planner, noise = self.planner, draw_noise(key, counts[0])
    base, split = planner.base_network(weights, observation), planner.config.tuned_steps
    tuned, predicts = planner.tuned_network(weights, observation), planner.config.network.predicts
    start = diffusion.denoise(base, predicts, noise, noise[-1], diffusion.STEPS - 1, split)

    def step_back(noisy: jax.Array, step: jax.Array) -> tuple[jax.Array, Tree]:
      mean, sigma = self.distribution(tuned, noisy, step)
      sample = mean + sigma * noise[step]
      return sample, (sample[0], _log_density(sample[0], mean[0], sigma))

    clean, (samples, densities) = jax.lax.scan(step_back, start, jnp.arange(split), reverse=True)
    candidates = jax.vmap(lambda action: paths.smooth(paths.from_action(action)))(clean)
    chain = _Chain(jnp.concatenate([samples, start[:1]]), densities)
    return self.scored(weights, observation, candidates).replace(notes=chain)

  def note(self, group: Group, before: Explorer, step: Transition) -> Tree:
    return group.notes._replace(outcome=ppo.Outcome(step.reward, step.terminated, ~step.valid, {}))


@dataclasses.dataclass(frozen=True)
class Dppo(Posttraining):
  """PPO on the last few plans. A state's value is the mean Q of the policy's samples there."""

  exploration: ChainExploration

  def actor_loss(
    self, courses: Sequence[Courses], state: PosttrainingState, key: jax.Array, actor: Tree
  ) -> jax.Array:
    dppo, planner = self.exploration.dppo, self.exploration.planner
    run = state.groups.sample(key, self.config.batch, _SPAN)
    values = jnp.stack([group.values.mean(1) for group in run])
    outcome = jax.tree.map(lambda *x: jnp.stack(x), *(group.notes.outcome for group in run[:-1]))
    # After a cut, the next row is another episode's, so the state stands in for its successor.
    later = jnp.where(outcome.truncated, values[:-1], values[1:])
    rates = ppo.PpoConfig(discount=self.config.discount, trace_decay=dppo.trace_decay)
    advantage = ppo.standardised(ppo.advantages(rates, outcome, values[:-1], later)[0])
    steps = jnp.arange(planner.config.tuned_steps)

    def surrogate(group: Group, advantage: jax.Array) -> jax.Array:
      network, chain = planner.tuned_network(actor, group.observation), group.notes

      def log_density(step: jax.Array) -> jax.Array:
        mean, sigma = self.exploration.distribution(network, chain.samples[step + 1][None], step)
        return _log_density(chain.samples[step], mean[0], sigma)

      change = jax.vmap(log_density)(steps) - chain.log_densities
      return ppo.clipped_surrogate(change, advantage * dppo.step_discount**steps, dppo.clip)

    # Undoes the mean over coordinates, under which Adam's epsilon would swallow the gradient.
    return 3 * paths.WAYPOINTS * jax.vmap(surrogate)(run[0], advantage).mean()


def _log_density(sample: jax.Array, mean: jax.Array, sigma: jax.Array) -> jax.Array:
  """Up to a constant, and for one coordinate on average, as in DPPO's code."""
  return -0.5 * jnp.mean(((sample - mean) / sigma) ** 2)


@dataclasses.dataclass(frozen=True)
class Dsrl(Posttraining):
  """The denoiser is frozen, and the actor chooses the noise that it starts from.

  DSRL distils Q into a critic of noises. Here Q's gradient passes through the denoiser, which is
  what that critic approximates.
  """

  dsrl: DsrlConfig

  def actor_loss(
    self, courses: Sequence[Courses], state: PosttrainingState, key: jax.Array, actor: Tree
  ) -> jax.Array:
    planner, (sample_key, noise_key) = self.exploration.planner, jax.random.split(key)
    (batch,) = state.transitions.sample(sample_key, self.config.batch)
    weights = {**halved(state.frozen), **actor}
    critic = halved(state.learning.critic.weights)

    def loss(key: jax.Array, observation: Input) -> jax.Array:
      value = planner.score(critic, observation, planner.sample(weights, key, observation, 1))[0]
      return self.dsrl.prior * jnp.mean(planner.noise_shift(weights, observation) ** 2) - value

    return jax.vmap(loss)(jax.random.split(noise_key, self.config.batch), batch.observation).mean()
