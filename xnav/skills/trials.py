"""Test episodes: a latent performed from a clip's first state, or a walk to a goal."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xnav import geometry
from xnav.rl.ppo import act
from xnav.skills import goals
from xnav.skills.clips import tolerances
from xnav.skills.discovery import Grounds
from xnav.skills.encoder import Encoder
from xnav.skills.goals import Arena, Basis, Errand
from xnav.skills.humanoid import RATE
from xnav.skills.task import Performer, Senses, Studio
from xnav.types import Tree

_BATCH, _CHUNK = 128, 10  # Trials side by side, and steps between looks at whether all have ended.
_NUDGE = 0.01  # Deviation of each entry of the first state, in tolerances.


class Take(NamedTuple):
  """A whole clip long. After a fall the body stays as it fell."""

  states: np.ndarray
  poses: np.ndarray
  fallen: bool


class Journey(NamedTuple):
  style: str
  goal: np.ndarray
  poses: np.ndarray  # One for each latent that was chosen.
  arrived: bool
  fallen: bool
  slip: float  # rad between the way it travelled, seen from its pelvis, and its style's way.


@dataclasses.dataclass(frozen=True)
class Examiner:
  encoder: Encoder
  engine: str

  def perform(
    self, grounds: Grounds, skills: Tree, clips: np.ndarray, latents: np.ndarray, key: jax.Array,
    advance: Callable[[], None],
  ) -> list[Take]:  # fmt: skip
    """`advance` is called for each `_CHUNK`."""
    takes, lengths = dict[int, Take](), np.asarray(grounds.library.frames)[clips]
    order, keys = np.argsort(lengths, kind="stable"), jax.random.split(key, len(clips))
    for batch in np.split(order, range(_BATCH, len(order), _BATCH)):
      rows = np.resize(batch, _BATCH)
      performers = self._begin(grounds, clips[rows], latents[rows], keys[rows])
      film = [jax.device_get((performers.states[:, -1:], performers.pose[:, None]))]
      falls = [np.zeros((_BATCH, 1), bool)]
      while (done := 1 + _CHUNK * (len(film) - 1)) < lengths[batch].max():
        if (falls[-1][:, -1] | (lengths[rows] <= done)).all():
          break
        performers, (*frames, fallen) = self._go_on(grounds, skills, performers)
        film, falls = [*film, jax.device_get(frames)], [*falls, np.asarray(fallen)]
        advance()
      states, poses, fallen = map(np.hstack, (*zip(*film, strict=True), falls))
      for row, trial in enumerate(batch):
        shown = np.minimum(np.arange(lengths[trial]), done - 1)
        takes[trial] = Take(states[row, shown], poses[row, shown], bool(fallen[row, shown[-1]]))
    return [takes[trial] for trial in range(len(clips))]

  def travel(
    self, basis: Basis, steering: Tree, count: int, key: jax.Array, advance: Callable[[], None]
  ) -> list[Journey]:
    """`count` goals in each style, each with 20 s and twice the time that its clip would take."""
    journeys, styles = [], jax.device_get(basis.styles)
    for row, (kind, _, bearing, speed) in enumerate(zip(*styles, strict=True)):
      errands = self._set_out(basis, jax.random.split(jax.random.fold_in(key, row), count), row)
      limits = 20 + 2 * np.linalg.norm(errands.goal, axis=1) / speed
      trail, going = [np.asarray(errands.performer.pose)], True
      while np.any(going):
        errands, fallen, going = self._steer(basis, steering, errands, limits)
        trail.append(np.asarray(errands.performer.pose))
        advance()
      ends = np.stack(trail, 1), *jax.device_get((errands.goal, errands.arrived, fallen))
      for poses, goal, arrived, down in zip(*ends, strict=True):
        ahead, left = geometry.between(poses[:-1], poses[1:])[:, :2].sum(0)
        slip = float(abs(geometry.wrap(np.arctan2(left, ahead) - bearing)))
        journeys.append(Journey(list(goals.STYLES)[kind], goal, poses, arrived, down, slip))
    return journeys

  def _studio(self, grounds: Grounds) -> Studio:
    return Studio(Senses(self.encoder, grounds.decoder), grounds.library, self.engine)

  @functools.partial(jax.jit, static_argnums=0)
  def _begin(self, grounds: Grounds, clips: Tree, latents: Tree, keys: jax.Array) -> Performer:
    def begin(clip: jax.Array, latent: jax.Array, key: jax.Array) -> Performer:
      scales = _NUDGE * tolerances(grounds.library.states.shape[1])
      nudge = jax.random.normal(key, scales.shape) * scales
      return self._studio(grounds).begin(clip, jnp.int32(0), latent, nudge)

    return jax.vmap(begin)(clips, latents, keys)

  @functools.partial(jax.jit, static_argnums=0)
  def _go_on(self, grounds: Grounds, skills: Tree, performers: Performer) -> Tree:
    studio = self._studio(grounds)

    def step(it: Performer, _: None) -> tuple[Performer, Tree]:
      after = studio.advance(it, act(skills, studio.observe(it)), loops=False)
      broken = it.replace(physics=it.physics.replace(failed=jnp.array(True)))
      it = geometry.select(it.fallen | ~after.physics.is_sound, broken, after)
      return it, (it.states[-1], it.pose, it.fallen)

    return jax.vmap(lambda it: jax.lax.scan(step, it, length=_CHUNK))(performers)

  @functools.partial(jax.jit, static_argnums=0)
  def _set_out(self, basis: Basis, keys: jax.Array, style: jax.Array) -> Errand:
    return jax.vmap(Arena(self.encoder, self.engine, basis).begin, (0, None))(
      keys, jnp.int32(style)
    )

  @functools.partial(jax.jit, static_argnums=0)
  def _steer(self, basis: Basis, steering: Tree, errands: Errand, limits: jax.Array) -> Tree:
    arena = Arena(self.encoder, self.engine, basis)

    def step(errand: Errand, limit: jax.Array) -> Tree:
      after, _ = arena.step(None, errand, act(steering, arena.observe(None, errand)["actor"]))
      in_time = errand.seconds + goals.HOLD / RATE <= limit
      errand = geometry.select(in_time, after, errand)
      fallen = errand.performer.fallen
      return errand, fallen, in_time & ~fallen & ~errand.arrived

    return jax.vmap(step)(errands, limits)
