"""One humanoid performing a latent: its starts, its senses, its step and what ends an episode."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from flax import struct

from xnav import geometry
from xnav.robots import rigid
from xnav.robots.state import State
from xnav.skills import observation
from xnav.skills.clips import Library
from xnav.skills.decoder import decode
from xnav.skills.encoder import Encoder
from xnav.skills.humanoid import ANKLES, BODIES, LAG, RATE, SUBSTEPS
from xnav.types import Tree

ACTION_SCALE = 0.4  # rad.
VEER_SECONDS = 0.5
_FORESIGHT = 7  # Steps.
_LOWEST_PELVIS, _LOWEST_LIMB = 0.45, 0.1  # m. Below either, it has fallen.
_ABOVE_FEET = np.array([x for name, x in BODIES.items() if not name.endswith(("ankle", "toe"))])


class Intent(NamedTuple):
  state: jax.Array  # For the next step.
  later: jax.Array  # `_FORESIGHT` steps ahead.
  offset: jax.Array  # The part of the latent that no clip explains.


class Performer(struct.PyTreeNode):
  physics: State
  latent: jax.Array
  clip: jax.Array  # Sets the pace of the phase, and where it loops.
  frame: jax.Array
  states: jax.Array  # [window, S], the newest last.
  phases: jax.Array
  pose: jax.Array
  positions: jax.Array  # [24, 3]
  veer: jax.Array  # rad/s. The smoothed turn rate beyond the intended one.
  intent: Intent

  @property
  def fallen(self) -> jax.Array:
    heights = self.positions[:, 2]
    upright = (heights[0] > _LOWEST_PELVIS) & (heights[_ABOVE_FEET] > _LOWEST_LIMB).all()
    return ~(upright & self.physics.is_sound)


class Errors(NamedTuple):
  """Mean distances of the 24 bodies from the reference's, in m."""

  relative: jax.Array  # With the pelvises at one place, but not turned to face the same way.
  world: jax.Array

  @classmethod
  def between(cls, positions: jax.Array, reference: jax.Array) -> "Errors":
    apart = positions - reference
    return cls(*(((x**2).sum(-1) ** 0.5).mean(-1) for x in (apart - apart[..., :1, :], apart)))


@dataclasses.dataclass(frozen=True)
class Senses:
  """All of the policy that is not its actor. With no `decoder` it intends only to stand."""

  encoder: Encoder
  decoder: Tree

  def intent(self, latent: jax.Array, phase: jax.Array, pace: jax.Array) -> Intent:
    """`pace` is how much the phase grows in a step."""
    if self.decoder is None:
      still = jnp.zeros(observation.state_size(self.encoder.humanoid))
      return Intent(still, still, latent)
    phases = jnp.minimum(phase + pace * np.array([1, _FORESIGHT]), 1.0)
    (next_, later), (offset, _) = jax.vmap(decode, (None, None, 0))(self.decoder, latent, phases)
    return Intent(next_, later, offset)

  def observe(
    self, state: jax.Array, phase: jax.Array, latent: jax.Array, veer: jax.Array, intent: Intent
  ) -> jax.Array:
    if self.decoder is None:
      return jnp.append(self.encoder.sight(state, phase), latent)
    feet = self.encoder.humanoid.skeleton(observation.angles(state, 0 * phase)).positions[ANKLES]
    wanted = intent.state - state, intent.later
    return jnp.hstack([state, *wanted, feet.ravel(), feet[:, 2] + state[0], veer, intent.offset])

  @property
  def mirror(self) -> np.ndarray:
    """Of what is observed with a decoder. Turning shows on a latent's first axis."""
    swap, state = np.eye(2)[::-1], observation.mirror(self.encoder.humanoid)
    turning = np.diag([-1, -1] + [1] * (self.encoder.config.latent - 1))
    feet = np.kron(swap, np.diag([1, -1, 1]))
    return scipy.linalg.block_diag(state, state, state, feet, swap, turning)

  def targets(self, intent: Intent, action: jax.Array) -> jax.Array:
    """The servos' damping would hold the joints `LAG` behind, so the targets lead by as much."""
    wanted = observation.parts(intent.state)
    return wanted.angles + (LAG - 0.5 / RATE) * wanted.speeds + ACTION_SCALE * action

  def veer(self, veer: jax.Array, state: jax.Array, intended: jax.Array) -> jax.Array:
    return veer + (observation.turn_rate(state) - intended - veer) / (VEER_SECONDS * RATE)


@dataclasses.dataclass(frozen=True)
class Studio:
  """The floor, and the clips that a performer starts from."""

  senses: Senses
  library: Library
  engine: str

  def begin(
    self, clip: jax.Array, frame: jax.Array, latent: jax.Array, nudge: jax.Array | float = 0.0
  ) -> Performer:
    """In a reference state, plus `nudge`."""
    library, encoder = self.library, self.senses.encoder
    states, phases = library.window(clip, frame, max(encoder.config.window, 2))
    row, states = library.row(clip, frame), states + nudge
    qpos, qvel = observation.to_physics(states[-1], library.poses[row])
    physics = rigid.at_rest(encoder.humanoid.model, qpos).replace(qvel=qvel)
    intent = self.senses.intent(latent, phases[-1], library.phase(clip, 1))
    placed = library.poses[row], library.positions[row]
    return Performer(physics, latent, clip, frame, states, phases, *placed, jnp.zeros(()), intent)

  def observe(self, it: Performer) -> jax.Array:
    return self.senses.observe(it.states[-1], it.phases[-1], it.latent, it.veer, it.intent)

  def advance(self, it: Performer, action: jax.Array, loops: jax.Array | bool) -> Performer:
    senses, library, humanoid = self.senses, self.library, self.senses.encoder.humanoid
    targets = jnp.tile(senses.targets(it.intent, action), (SUBSTEPS, 1))
    physics, _ = rigid.simulate(self.engine, humanoid.model, {}, it.physics, targets)
    state, pose = observation.from_physics(physics.qpos, physics.qvel)
    pose = pose.at[2].set(it.pose[2] + geometry.wrap(pose[2] - it.pose[2]))
    again = loops & (it.frame + 1 >= library.loop_end[it.clip])
    frame = jnp.where(again, library.loop_begin[it.clip], it.frame + 1)
    return it.replace(
      physics=physics,
      frame=frame,
      states=jnp.vstack([it.states[1:], state]),
      phases=library.phase(it.clip, frame + np.arange(1 - len(it.phases), 1)),
      pose=pose,
      positions=observation.positions(humanoid, state, pose),
      veer=senses.veer(it.veer, state, observation.turn_rate(it.intent.state)),
      intent=senses.intent(it.latent, library.phase(it.clip, frame), library.phase(it.clip, 1)),
    )

  def errors(self, it: Performer) -> Errors:
    return Errors.between(it.positions, self.library.positions[self.library.row(it.clip, it.frame)])
