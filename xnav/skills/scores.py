"""How like the clips a set of takes is, and how varied."""

from collections.abc import Sequence

import numpy as np

from xnav.skills import observation
from xnav.skills.clips import Clip, displacement
from xnav.skills.humanoid import Humanoid
from xnav.skills.task import Errors
from xnav.skills.trials import Take

_SHORTEST = 0.5  # m. A clip that travels less is taken to travel this far when errors are shares.


def fidelity(humanoid: Humanoid, clip: Clip, take: Take) -> dict[str, float]:
  own, wanted = (observation.positions(humanoid, x.states, x.poses) for x in (take, clip))
  errors = Errors.between(own, wanted)
  distance = displacement(take.poses)
  return {
    "error_cm": 100 * float(errors.relative.mean()),
    "global_error_cm": 100 * float(errors.world.mean()),
    "completion": float(not take.fallen),
    "travel_error": abs(distance - clip.distance) / max(clip.distance, _SHORTEST),
  }


def standing_still(clip: Clip) -> Take:
  """The clip's first pose, held. It needs no balance, and never falls."""
  first = np.zeros(len(clip.states), int)
  return Take(clip.states[first], clip.poses[first], fallen=False)


def motion_fid(humanoid: Humanoid, clips: Sequence[Clip], takes: Sequence[Take]) -> float:
  """Over each frame's body positions from the pelvis, in dm, and the pelvis's velocity."""

  def features(states: np.ndarray) -> np.ndarray:
    bodies = humanoid.skeleton(observation.angles(states, 0 * states[:, 0])).positions
    return np.hstack([10 * bodies.reshape(len(states), -1), observation.parts(states).velocity])

  return frechet_distance(*(np.vstack([features(x.states) for x in xs]) for xs in (clips, takes)))


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
  """Between Gaussians fitted to two sets of rows. Their covariances may be singular."""
  one, other = np.cov(first.T), np.cov(second.T)
  values, vectors = np.linalg.eigh(one)
  root = vectors * np.sqrt(values.clip(0))
  shared = np.sqrt(np.linalg.eigvalsh(root.T @ other @ root).clip(0)).sum()
  return float(np.sum((first.mean(0) - second.mean(0)) ** 2) + np.trace(one + other) - 2 * shared)


def spreads(ends: np.ndarray) -> tuple[float, float]:
  """Root-mean-square scatter of `[latents, starts, n]`, within a latent and between latents."""
  within, between = ends.var(1, ddof=1).sum(-1).mean(), ends.mean(1).var(0, ddof=1).sum()
  return float(within**0.5), float(between**0.5)
