"""Stage 2: one policy imitates the clips and discovers skills near them. Also the two baselines."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from flax import struct

from xnav import geometry
from xnav.rl.learner import Learner, adam
from xnav.rl.ppo import Outcome, Ppo, PpoConfig, PpoState, shuffled_batches
from xnav.settings import setting
from xnav.skills.clips import Library
from xnav.skills.encoder import Encoder
from xnav.skills.humanoid import RATE
from xnav.skills.task import Performer, Senses, Studio
from xnav.skills.vmf import VonMisesFisher, unit
from xnav.types import Metrics, Tree

METHODS = ("rgsd", "diayn", "metra")
_SLACK, _FIRST_MULTIPLIER = 1e-3, 30.0  # Of METRA's constraint, as published.


@dataclasses.dataclass(frozen=True)
class DiscoveryConfig:
  imitation: float = setting(0.7, "Share of the episodes that imitate a clip.", high=1)
  anchor: float = setting(0.5, "Weight of keeping the trainable encoder near the frozen one.")
  concentration: float = setting(40.0, "Of discovery's latents about a clip's; 0 is uniform.")
  turning: float = setting(0.6, "How far a turn of 1 rad/s moves the trainable encoder's mean.")
  turning_gain: float = setting(12.0, "Weight of that move in the reward.")
  encoder_rate: float = setting(1e-5, "Learning rate of the trainable encoder.")
  episode_seconds: float = setting(6.0, "Length of an episode of discovery.", low=0.1)
  stray: float = setting(0.2, "Root-relative error, in m, that ends an imitation.", low=0.01)
  stray_world: float = setting(0.12, "The same in the world's frame, at the start.", low=0.01)
  stray_growth: float = setting(0.12, "And for each metre that the reference has moved since.")
  from_start: float = setting(0.15, "Share of the episodes that begin at a clip's start.", high=1)
  retry: float = setting(0.5, "Chance that a failed clip is tried again at once.", high=1)


class Grounds(NamedTuple):
  """What stays fixed. For a baseline the encoder is untrained, and there is no decoder."""

  library: Library
  encoder: Tree
  directions: jax.Array
  decoder: Tree


class Episode(struct.PyTreeNode):
  performer: Performer
  imitates: jax.Array
  steps: jax.Array
  failed: jax.Array


class DiscoveryState(struct.PyTreeNode):
  ppo: PpoState
  encoder: Learner


@dataclasses.dataclass(frozen=True)
class _Practice:
  """The task as PPO sees it, under one iteration's trainable encoder."""

  owner: "Discovery"
  grounds: Grounds
  trainable: Tree

  @property
  def mirrors(self) -> dict[str, np.ndarray]:
    encoder = self.owner.encoder
    actor = Senses(encoder, None).mirror
    critic = scipy.linalg.block_diag(actor, np.diag([1, 1, -1, -1, 1, 1]))
    return {"actor": actor, "critic": critic, "action": encoder.humanoid.mirror}

  @property
  def action_size(self) -> int:
    return len(self.owner.encoder.humanoid.joints)

  @property
  def studio(self) -> Studio:
    senses = Senses(self.owner.encoder, self.grounds.decoder)
    return Studio(senses, self.grounds.library, self.owner.engine)

  def reset(self, key: jax.Array, previous: Episode | None = None) -> Episode:
    rules, library = self.owner.rules, self.grounds.library
    draw_key, latent_key = jax.random.split(key)
    which, when, mode, early, again = jax.random.uniform(draw_key, (5,))
    clip = (which * len(library.frames)).astype(jnp.int32)
    if previous is not None:
      clip = jnp.where(previous.failed & (again < rules.retry), previous.performer.clip, clip)
    grounded, own = self.owner.method == "rgsd", self.grounds.directions[clip]
    imitates = grounded & (mode < rules.imitation)
    last = jnp.where(imitates, library.frames[clip] - 1, library.loop_end[clip])
    frame = ((early >= rules.from_start) * when * last).astype(jnp.int32)
    drawn = VonMisesFisher(own, grounded * rules.concentration).sample(seed=latent_key)
    performer = self.studio.begin(clip, frame, jnp.where(imitates, own, drawn))
    return Episode(performer, imitates, jnp.int32(0), jnp.array(False))

  def observe(self, key: jax.Array, episode: Episode) -> dict[str, jax.Array]:
    it, library, seen = (
      episode.performer,
      self.grounds.library,
      self.studio.observe(episode.performer),
    )
    strayed = geometry.between(it.pose, library.poses[library.row(it.clip, it.frame)])
    standing = episode.imitates * jnp.hstack([1, strayed, *self.studio.errors(it)])
    return {
      "actor": seen,
      "critic": jnp.append(seen, standing),
      **{name: getattr(it, name) for name in ("states", "phases", "latent", "veer")},
      "imitates": episode.imitates,
      "moved": episode.steps > 0,
    }

  def step(self, key: jax.Array, episode: Episode, action: jax.Array) -> tuple[Episode, Outcome]:
    rules, imitates = self.owner.rules, episode.imitates
    it = self.studio.advance(episode.performer, action, ~imitates)
    errors, steps = self.studio.errors(it), episode.steps + 1
    library = self.grounds.library
    then, now = library.poses[library.row(it.clip, it.frame - np.array([1, 0]) * steps), :2]
    # One leash for all would be too long for a side-step, or too short for a run.
    leash = rules.stray_world + rules.stray_growth * geometry.safe_norm(now - then)
    strayed = imitates & ((errors.relative > rules.stray) | (errors.world > leash))
    failed = it.fallen | strayed
    ended = it.frame >= library.frames[it.clip] - 1
    over = jnp.where(imitates, ended, steps >= RATE * rules.episode_seconds)
    score = jnp.where(failed, -1.0, self._score(it, imitates))
    counted = imitates & ~failed
    metrics = {
      "falls_per_second": RATE * it.fallen,
      "strays_per_second": RATE * strayed,
      "imitating": counted,
      "errors_cm": jnp.where(counted, 100 * errors.relative, 0.0),
      "cosines": jnp.where(counted, score, 0.0),
    }
    # Never negative, or falling would pay.
    reward = jnp.maximum(1 + score, 0) / (2 * RATE)
    return Episode(it, imitates, steps, failed), Outcome(reward, failed, over, metrics)

  def _score(self, it: Performer, imitates: jax.Array) -> jax.Array:
    """The paper's reward over kappa, less its constant."""
    owner, window = self.owner, (it.states, it.phases)
    if owner.method == "metra":
      return jnp.clip(owner.stride(self.trainable, *window) @ it.latent, -1, 1)
    mean = owner.encoder.encode(self.trainable, *window)
    if owner.method == "diayn":
      return mean @ it.latent
    turned = owner.turned(mean, it.veer) - mean
    discovered = (mean + owner.rules.turning_gain * turned) @ it.latent
    frozen = owner.encoder.encode(self.grounds.encoder, *window) @ it.latent
    return jnp.where(imitates, frozen, discovered)


@dataclasses.dataclass(frozen=True)
class Discovery:
  config: PpoConfig
  rules: DiscoveryConfig
  encoder: Encoder
  method: str
  engine: str

  def fresh_weights(self, key: jax.Array, grounds: Grounds) -> Tree:
    trainable = {"layers": grounds.encoder["layers"], "multiplier": jnp.log(_FIRST_MULTIPLIER)}
    return self._ppo(grounds, None).fresh_weights(key) | {"trainable": trainable}

  def init(self, grounds: Grounds, key: jax.Array, weights: Tree) -> DiscoveryState:
    own = {name: x for name, x in weights.items() if name != "trainable"}
    learner = Learner.create(adam(0.0, 1.0, 1e-8), weights["trainable"])
    return DiscoveryState(self._ppo(grounds, None).init(None, key, own), learner)

  def weights(self, state: DiscoveryState) -> Tree:
    return self._ppo(None, None).weights(state.ppo) | {"trainable": state.encoder.weights}

  def update(
    self, grounds: Grounds, key: jax.Array, state: DiscoveryState
  ) -> tuple[DiscoveryState, Metrics]:
    ppo_key, order_key = jax.random.split(key)
    ppo, seen, metrics = self._ppo(grounds, state.encoder.weights).iterate(ppo_key, state.ppo)
    seen = {name: x for name, x in seen.items() if name not in ("actor", "critic")}

    def descend(learner: Learner, chosen: jax.Array) -> tuple[Learner, Metrics]:
      def loss(trainable: Tree) -> tuple[jax.Array, Metrics]:
        batch = jax.tree.map(lambda x: x[chosen], seen)
        each = jax.vmap(lambda one: self.encoder_loss(grounds, trainable, one))(batch)
        return (total := jnp.mean(each * batch["moved"])), {"encoder_loss": total}

      return learner.descend(adam(self.rules.encoder_rate, 1.0, 1e-8), loss)

    count = self.config.minibatches
    batches = shuffled_batches(order_key, len(seen["veer"]), 1, count)
    # A grounded encoder only has to follow, for which a quarter of the samples is plenty.
    kept = max(1, batches.shape[1] // (4 if self.method == "rgsd" else 1))
    learner, losses = jax.lax.scan(descend, state.encoder, batches[:, :kept])
    return DiscoveryState(ppo, learner), metrics | jax.tree.map(jnp.mean, losses)

  def encoder_loss(self, grounds: Grounds, trainable: Tree, seen: Tree) -> jax.Array:
    weights, window = grounds.encoder | trainable, (seen["states"], seen["phases"])
    if self.method == "metra":
      stride, multiplier = self.stride(weights, *window), jnp.exp(trainable["multiplier"])
      room, held = jnp.minimum(_SLACK, 1 - stride @ stride), jax.lax.stop_gradient
      return -stride @ seen["latent"] - held(multiplier) * room + multiplier * held(room)
    kappa, mean = self.encoder.config.concentration, self.encoder.encode(weights, *window)
    if self.method == "diayn":
      return -VonMisesFisher(mean, kappa).log_prob(seen["latent"])
    learned = VonMisesFisher(self.turned(mean, seen["veer"] * ~seen["imitates"]), kappa)
    frozen = VonMisesFisher(self.encoder.encode(grounds.encoder, *window), kappa)
    anchor = self.rules.anchor * learned.kl_divergence(frozen)
    return jnp.where(seen["imitates"], anchor, -learned.log_prob(seen["latent"]))

  def turned(self, mean: jax.Array, veer: jax.Array) -> jax.Array:
    """A prior: turning shows along the latent's first axis. Unaided, arms and head are cheaper."""
    return unit(mean.at[0].add(self.rules.turning * jnp.tanh(veer)))

  def stride(self, weights: Tree, states: jax.Array, phases: jax.Array) -> jax.Array:
    """METRA's step in its latent space. It sees single frames, and not their phase."""
    size = self.encoder.config.window
    before, after = (
      self.encoder.features(weights, jnp.tile(state, (size, 1)), 0 * phases)
      for state in states[-2:]
    )
    return after - before

  def _ppo(self, grounds: Tree, trainable: Tree) -> Ppo:
    return Ppo(self.config, _Practice(self, grounds, trainable and grounds.encoder | trainable))
