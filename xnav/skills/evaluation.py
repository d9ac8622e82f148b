"""Scores a skill policy: its imitation, the variety round each clip, and its way to goals."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from xnav.robots.physics import choose_engine
from xnav.skills import scores
from xnav.skills.clips import GROUPS, Clip, Library
from xnav.skills.config import Test
from xnav.skills.discovery import Grounds
from xnav.skills.goals import STYLES, Basis, Styles
from xnav.skills.policy import Policy, stages
from xnav.skills.trials import Examiner, Journey, Take
from xnav.skills.vmf import VonMisesFisher
from xnav.types import Metrics

JUDGED = ("walk", "side", "backward", "punch")  # The groups behind the headline figures.
_CONCENTRATION = 50.0  # Of the latents that are drawn round a clip, as published.
_STARTS = 3  # Rollouts of each of those.
_NEW_TURN = np.radians(20)  # From the net turn of every clip in the group.
_IN_STYLE = np.radians(30)


class Variations(NamedTuple):
  latents: np.ndarray
  takes: list[Take]  # `_STARTS` for each latent in turn.


class Assessment(NamedTuple):
  metrics: Metrics
  groups: dict[str, Metrics]
  rows: list[Metrics]  # One for each clip, like the next two.
  takes: list[list[Take]]
  directions: np.ndarray
  variations: dict[int, Variations]  # By clip.
  journeys: list[Journey]


@dataclasses.dataclass(frozen=True)
class _Sitting:
  policy: Policy
  clips: Sequence[Clip]
  test: Test
  tell: Callable[[str], None]

  @functools.cached_property
  def examiner(self) -> Examiner:
    return Examiner(stages(self.policy.config)[0], choose_engine(self.test.physics))

  @functools.cached_property
  def embedded(self) -> tuple[Grounds, np.ndarray]:
    """Also each frame's cosine with its clip's direction."""
    encoder, weights = self.examiner.encoder, jax.device_put(self.policy.weights)
    library = jax.device_put(Library.of(encoder.humanoid, self.clips))
    directions, cosines = jax.jit(encoder.embed)(weights["encoder"], library)
    grounds = Grounds(library, weights["encoder"], directions, weights.get("decoder"))
    return grounds, np.asarray(cosines)

  def key(self, purpose: int) -> jax.Array:
    return jax.random.fold_in(jax.random.key(self.test.seed), 1000 + purpose)

  def perform(self, key: jax.Array, clips: Sequence[int], latents: np.ndarray) -> list[list[Take]]:
    """`latents` are `[clips, rollouts, size]`."""
    count, skills = latents.shape[1], self.policy.weights["skills"]
    trials = np.repeat(clips, count).astype(np.int32), np.vstack(list(latents))
    takes = self.examiner.perform(
      self.embedded[0], skills, *trials, key, lambda: self.tell("rollouts")
    )
    return [takes[first : first + count] for first in range(0, len(takes), count)]

  def draw(self, key: jax.Array, clips: Sequence[int], kappa: float, count: int) -> np.ndarray:
    about = np.asarray(self.embedded[0].directions)[list(clips)]
    return np.asarray(_drawn(key, about, kappa, count)).swapaxes(0, 1)

  def best_latent(self, index: int) -> np.ndarray:
    """A baseline has no latent of a clip's own. The one that is chosen is then run afresh."""
    draw_key, key = jax.random.split(jax.random.fold_in(self.key(0), index))
    latents = self.draw(draw_key, [index], 0.0, self.test.latents)
    (takes,) = self.perform(key, [index], latents)
    humanoid, clip = self.examiner.encoder.humanoid, self.clips[index]
    return latents[0, np.argmin([scores.fidelity(humanoid, clip, x)["error_cm"] for x in takes])]


@functools.partial(jax.jit, static_argnums=3)
def _drawn(key: jax.Array, about: jax.Array, kappa: float, count: int) -> jax.Array:
  return VonMisesFisher(about, kappa).sample(seed=key, sample_shape=count)


def assess(
  policy: Policy, clips: Sequence[Clip], test: Test, tell: Callable[[str], None]
) -> Assessment:
  sitting, every = _Sitting(policy, clips, test, tell), range(len(clips))
  (grounds, cosines), grounded = sitting.embedded, policy.config.method == "rgsd"
  directions = np.array(grounds.directions if grounded else [sitting.best_latent(i) for i in every])
  takes = sitting.perform(sitting.key(1), every, directions[:, None].repeat(test.episodes, 1))
  rows, groups = _imitation(sitting, takes)
  judged = [groups[name] for name in JUDGED if name in groups] or list(groups.values())
  metrics: Metrics = {
    "method": policy.config.method,
    "physics": sitting.examiner.engine,
    "episodes": test.episodes,
    "cartesian_error_cm": max(row["error_cm"] for row in judged),
    "completion": min(row["completion"] for row in judged),
    "travel_error": max(row["travel_error"] for row in judged),
  }
  variations, journeys = dict[int, Variations](), list[Journey]()
  if grounded:
    nearest = (directions @ directions.T - 2 * np.eye(len(clips))).max()
    metrics |= {"alignment": float(cosines.mean()), "nearest_clips_cosine": float(nearest)}
    varied = [i for i in every if clips[i].group in JUDGED] or list(every)
    latents = sitting.draw(sitting.key(2), varied, _CONCENTRATION, max(2, test.episodes // 2))
    drawn = sitting.perform(sitting.key(3), varied, latents.repeat(_STARTS, 1))
    variations = dict(zip(varied, map(Variations, latents, drawn), strict=True))
    for group in dict.fromkeys(clips[i].group for i in varied):
      groups[group] |= _variety(sitting, group, variations)
    metrics["drawn_fall_rate"] = max(row.get("drawn_fall_rate", 0.0) for row in groups.values())
  if "goals" in policy.weights and (styles := Styles.among(clips)):
    basis = Basis(grounds, policy.weights["skills"], styles)
    journeys = sitting.examiner.travel(
      basis, policy.weights["goals"], test.episodes, sitting.key(4), lambda: tell("goals")
    )
    metrics |= _downstream(journeys)
  metrics |= {f"{group}_{name}": x for group, row in groups.items() for name, x in row.items()}
  return Assessment(metrics, groups, rows, takes, directions, variations, journeys)


def _means(rows: Sequence[Metrics]) -> Metrics:
  numbers = [name for name, value in rows[0].items() if isinstance(value, float)]
  return {name: float(np.mean([row[name] for row in rows])) for name in numbers}


def _imitation(
  sitting: _Sitting, takes: Sequence[Sequence[Take]]
) -> tuple[list[Metrics], dict[str, Metrics]]:
  """By clip and by group. Each clip counts the same, however long it is."""
  humanoid, clips, rows, groups = sitting.examiner.encoder.humanoid, sitting.clips, [], {}
  for clip, own in zip(clips, takes, strict=True):
    still = scores.fidelity(humanoid, clip, scores.standing_still(clip))
    row = _means([scores.fidelity(humanoid, clip, take) for take in own])
    row |= {f"standing_{name}": still[name] for name in ("error_cm", "global_error_cm")}
    rows.append({"clip": clip.name, "group": clip.group} | row)
    sitting.tell("errors")
  for group in GROUPS:
    if members := [index for index, clip in enumerate(clips) if clip.group == group]:
      own = [take for index in members for take in takes[index]]
      fid = scores.motion_fid(humanoid, [clips[index] for index in members], own)
      groups[group] = _means([rows[index] for index in members]) | {"fid": fid}
  return rows, groups


def _variety(sitting: _Sitting, group: str, variations: dict[int, Variations]) -> Metrics:
  members = [index for index in variations if sitting.clips[index].group == group]
  clips, rows = [sitting.clips[index] for index in members], []
  for takes in (variations[index].takes for index in members):
    ends = np.reshape([take.poses[-1] for take in takes], (-1, _STARTS, 3))
    fallen = np.reshape([take.fallen for take in takes], ends.shape[:2])
    # A latent's turn is new only if every one of its rollouts makes it, and stays up.
    new = abs(ends[..., 2:] - [clip.turn for clip in clips]).min(-1) > _NEW_TURN
    row = {"drawn_fall_rate": fallen.mean(), "new_turns": (new & ~fallen).all(1).mean()}
    for name, values in (("heading_deg", np.degrees(ends[..., 2:])), ("position", ends[..., :2])):
      row[f"{name}_within"], row[f"{name}_between"] = scores.spreads(values)
    rows.append(row)
  takes = [take for index in members for take in variations[index].takes]
  fid = scores.motion_fid(sitting.examiner.encoder.humanoid, clips, takes)
  return _means(rows) | {"drawn_fid": fid}


def _downstream(journeys: Sequence[Journey]) -> Metrics:
  """Success is arriving in time, and in a style also having travelled that style's way."""
  metrics: Metrics = {}
  for style in STYLES:
    rows = [
      {
        "success": float(x.arrived and (style == "free" or x.slip < _IN_STYLE)),
        "fall_rate": float(x.fallen),
        "slip_deg": float(np.degrees(x.slip)),
      }
      for x in journeys
      if x.style == style
    ]
    metrics |= {f"downstream_{style}_{k}": x for k, x in _means(rows).items()} if rows else {}
  worst = min(x for name, x in metrics.items() if name.endswith("success"))
  return {"downstream_success": worst} | metrics
