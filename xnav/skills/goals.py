"""The downstream task: a high-level policy reaches goals by choosing latents for the frozen one."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from xnav import geometry
from xnav.rl.ppo import Outcome, Ppo, PpoConfig, PpoState, act
from xnav.skills import observation
from xnav.skills.clips import Clip
from xnav.skills.discovery import Grounds
from xnav.skills.encoder import Encoder
from xnav.skills.humanoid import RATE
from xnav.skills.task import Performer, Senses, Studio
from xnav.skills.vmf import unit
from xnav.types import Metrics, Tree

STYLES = {"free": "walk", "side": "side", "backward": "backward"}  # And the group that each is in.
HOLD = 10  # Control steps for which a latent is held.
ARENA, RADIUS = 20.0, 0.5  # m. The side of the square, and how near to a goal is there.
REACH = 0.14  # How far one unit of action moves the latent from its style's.
_EPISODE_SECONDS = 20.0


class Styles(NamedTuple):
  """Those of `STYLES` for which there is a clip."""

  kind: jax.Array  # Index into `STYLES`.
  clip: jax.Array
  bearing: jax.Array  # Of its travel, from straight ahead.
  speed: jax.Array

  @classmethod
  def among(cls, clips: Sequence[Clip]) -> "Styles | None":
    """Each style's clip is the straightest of its group that travels without running."""
    rows = []
    for kind, group in enumerate(STYLES.values()):
      fit = [i for i, x in enumerate(clips) if x.group == group and 0.1 < np.hypot(*x.travel) < 2]
      if fit:
        best = min(fit, key=lambda index: abs(clips[index].turn))
        ahead, left = clips[best].travel
        rows.append((kind, best, np.arctan2(left, ahead), np.hypot(ahead, left)))
    return cls(*map(jnp.array, zip(*rows, strict=True))) if rows else None


class Basis(NamedTuple):
  grounds: Grounds
  skills: Tree
  styles: Styles


class Errand(struct.PyTreeNode):
  performer: Performer
  style: jax.Array  # Row of `Styles`.
  goal: jax.Array
  seconds: jax.Array
  arrived: jax.Array


@dataclasses.dataclass(frozen=True)
class Arena:
  encoder: Encoder
  engine: str
  basis: Basis

  mirrors = None

  @property
  def action_size(self) -> int:
    return self.encoder.config.latent

  @property
  def studio(self) -> Studio:
    grounds = self.basis.grounds
    return Studio(Senses(self.encoder, grounds.decoder), grounds.library, self.engine)

  def begin(self, key: jax.Array, style: jax.Array, near: jax.Array | float = 1.0) -> Errand:
    """From the middle of the arena. The goal is anywhere in it, drawn `near` to the start."""
    grounds, clip = self.basis.grounds, self.basis.styles.clip[style]
    goal = near * ARENA * (jax.random.uniform(key, (2,)) - 0.5)
    goal *= jnp.maximum(1, 2 * RADIUS / (geometry.safe_norm(goal) + 1e-6))
    performer = self.studio.begin(clip, jnp.int32(0), grounds.directions[clip])
    return Errand(performer, style, goal, jnp.float32(0), jnp.array(False))

  def reset(self, key: jax.Array, previous: Errand | None = None) -> Errand:
    """A slow style gets nearer goals, or it would seldom practise arriving."""
    (style_key, goal_key), styles = jax.random.split(key), self.basis.styles
    style = jax.random.randint(style_key, (), 0, len(styles.kind))
    return self.begin(goal_key, style, jnp.minimum(styles.speed[style], 1.0))

  def observe(self, key: jax.Array | None, errand: Errand) -> dict[str, jax.Array]:
    it, (distance, off) = errand.performer, self._aim(errand)
    kind = jax.nn.one_hot(self.basis.styles.kind[errand.style], len(STYLES))
    aim = jnp.sin(off), jnp.cos(off), off, jnp.exp(-0.25 * distance), 1 / (1 + distance)
    body = it.veer, it.states[-1, : observation.ROOT], observation.waves(it.phases[-1], 4)
    return dict.fromkeys(("actor", "critic"), jnp.hstack([*aim, kind, *body]))

  def step(
    self, key: jax.Array | None, errand: Errand, action: jax.Array
  ) -> tuple[Errand, Outcome]:
    studio, own = self.studio, self.basis.grounds.directions[errand.performer.clip]
    latent = unit(own + REACH * action)

    def follow(errand: Errand, _: None) -> tuple[Errand, None]:
      it = errand.performer
      after = studio.advance(it, act(self.basis.skills, studio.observe(it)), loops=True)
      there = ~after.fallen & (geometry.safe_norm(errand.goal - after.pose[:2]) < RADIUS)
      moved = errand.replace(performer=after, seconds=errand.seconds + 1 / RATE, arrived=there)
      return geometry.select(it.fallen | errand.arrived, errand, moved), None

    errand = errand.replace(performer=errand.performer.replace(latent=latent))
    errand, _ = jax.lax.scan(follow, errand, length=HOLD)
    (distance, off), fallen = self._aim(errand), errand.performer.fallen
    style = jnp.exp(-8 * (1 - latent @ own)) * (self.basis.styles.kind[errand.style] > 0)
    # The paper's two terms, one for facing the right way, which is felt from afar, and a prize.
    reward = jnp.exp(-0.25 * distance) + style + 2 * (1 - abs(off) / jnp.pi) + 10 * errand.arrived
    metrics = {"arrivals": errand.arrived, "falls": fallen, "off_course": abs(off)}
    over = errand.arrived | (errand.seconds >= _EPISODE_SECONDS)
    metrics = {name: jnp.nan_to_num(1.0 * x) for name, x in metrics.items()}
    return errand, Outcome(jnp.where(fallen, 0.0, 0.05 * reward), fallen, over, metrics)

  def _aim(self, errand: Errand) -> tuple[jax.Array, jax.Array]:
    """The goal's distance, and its angle from the way in which the style travels."""
    goal = geometry.to_frame(errand.performer.pose, errand.goal)
    off = geometry.bearing(*goal) - self.basis.styles.bearing[errand.style]
    return geometry.safe_norm(goal), geometry.wrap(off)


@dataclasses.dataclass(frozen=True)
class Steering:
  config: PpoConfig
  encoder: Encoder
  engine: str

  def fresh_weights(self, key: jax.Array, basis: Basis) -> Tree:
    return self._ppo(basis).fresh_weights(key)

  def init(self, basis: Basis, key: jax.Array, weights: Tree) -> PpoState:
    return self._ppo(basis).init(None, key, weights)

  def weights(self, state: PpoState) -> Tree:
    return state.learner.weights | {"statistics": state.statistics}

  def update(self, basis: Basis, key: jax.Array, state: PpoState) -> tuple[PpoState, Metrics]:
    return self._ppo(basis).update(None, key, state)

  def _ppo(self, basis: Basis) -> Ppo:
    return Ppo(self.config, Arena(self.encoder, self.engine, basis))
