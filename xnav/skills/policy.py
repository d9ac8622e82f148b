"""A skill policy on disk: its networks, and a catalogue of the clips that it learned from."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from xnav import geometry, settings
from xnav.policies import folder as folders
from xnav.robots.physics import choose_engine
from xnav.skills import observation
from xnav.skills.clips import LEAST_FRAMES, MAX_CLIPS, Clip, Library
from xnav.skills.config import Config
from xnav.skills.decoder import Decoding, decode
from xnav.skills.discovery import Discovery, Grounds
from xnav.skills.encoder import Encoder
from xnav.skills.goals import Basis, Steering, Styles
from xnav.skills.humanoid import RATE, SUBSTEPS, Humanoid
from xnav.skills.landmarks import LONGEST
from xnav.types import InputError, Tree

SHAPE = ("method", "humanoid", "encoder.", "decoding.width", "skills.width", "skills.depth",
         "goals.width", "goals.depth")  # fmt: skip
CREDITS = "CREDITS.md"


class Entry(NamedTuple):
  """A clip's name and timing. Its frames are not stored."""

  name: str
  frames: int
  loop_end: int
  loop_begin: int


@dataclasses.dataclass(frozen=True, eq=False)
class Policy:
  config: Config  # Only what is in `SHAPE` is the run's.
  weights: Tree  # Always `encoder`, `directions` and `skills`; perhaps `decoder` and `goals`.
  catalogue: Sequence[Entry]
  from_gait: bool  # The clips were recorded from the shipped G1 gait.
  command: str
  credits: str = ""
  sha256: str = ""

  def recollect(self) -> list[Clip]:
    """The clips as the decoder gives them back."""
    frames = [entry.frames for entry in self.catalogue]
    latents = np.repeat(self.weights["directions"], frames, 0)
    phases = np.hstack([np.linspace(0, 1, count, dtype=np.float32) for count in frames])
    decoded = jax.jit(jax.vmap(decode, (None, 0, 0)))(self.weights["decoder"], latents, phases)
    clips = []
    for entry, states in zip(
      self.catalogue, np.split(np.asarray(decoded[0]), np.cumsum(frames)[:-1]), strict=True
    ):
      yaw = _integral(observation.turn_rate(states))
      place = _integral(geometry.rotate(observation.parts(states).velocity[:, :2], yaw))
      clips.append(Clip(entry.name, states, np.column_stack([place, yaw])))
    return clips


def _integral(rates: np.ndarray) -> np.ndarray:
  return (np.cumsum(rates, 0) - (rates + rates[0]) / 2) / RATE


def catalogue(clips: Sequence[Clip]) -> list[Entry]:
  return [Entry(clip.name, len(clip.states), *clip.loop) for clip in clips]


def stages(config: Config) -> tuple[Encoder, Discovery, Steering]:
  encoder, engine = (
    Encoder(config.encoder, Humanoid(config.humanoid)),
    choose_engine(config.physics),
  )
  discovery = Discovery(config.skills, config.discovery, encoder, config.method, engine)
  return encoder, discovery, Steering(config.goals, encoder, engine)


def _interface(humanoid: Humanoid) -> dict[str, Any]:
  return {
    "task": "skills",
    "robot": f"{humanoid.name} humanoid",
    "observation": {"joint order": humanoid.joints},
    "units": folders.UNITS,
    "rates": {"control_hz": RATE, "physics_hz": RATE * SUBSTEPS},
  }


def save(folder: Path, policy: Policy) -> None:
  fields = _interface(Humanoid(policy.config.humanoid))
  fields["observation"] |= {"clips": list(policy.catalogue), "from gait": policy.from_gait}
  config = settings.named(policy.config, SHAPE)
  manifest = folders.Manifest(**fields, config=config, command=policy.command)
  folders.save(folder, manifest, policy.weights)
  if policy.credits:
    (folder / CREDITS).write_text(policy.credits, "utf-8")


def load(name: str | Path) -> Policy:
  stored = folders.load(name)
  stored.require({"task": "skills"})
  config, listed = stored.configure(Config()), stored.manifest.observation.get("clips")
  stored.require(_interface(Humanoid(config.humanoid)))
  if not (
    isinstance(listed, list) and 2 <= len(listed) <= MAX_CLIPS and all(map(_is_entry, listed))
  ):
    raise InputError(f"the manifest in {stored.folder} has no valid list of clips")
  expected = jax.eval_shape(lambda: _fresh(config, len(listed), "decoder" in stored.weights))
  optional = {"decoder", "goals"} - stored.weights.keys()
  stored.check_shapes({part: x for part, x in expected.items() if part not in optional})
  from_gait, credits = stored.manifest.observation.get("from gait"), stored.folder / CREDITS
  return Policy(
    config, stored.weights, [Entry(*row) for row in listed], bool(from_gait),
    stored.manifest.command, credits.read_text("utf-8") if credits.exists() else "", stored.sha256,
  )  # fmt: skip


def _is_entry(row: Any) -> bool:
  if not isinstance(row, list) or list(map(type, row)) != [str, int, int, int]:
    return False
  return LEAST_FRAMES <= row[1] <= LONGEST * RATE + 1


def _fresh(config: Config, count: int, decodes: bool) -> Tree:
  """Weights of the right shapes, for so many clips."""
  (encoder, discovery, steering), key = stages(config), jax.random.key(0)
  states = np.zeros((LEAST_FRAMES, observation.state_size(encoder.humanoid)), np.float32)
  clips = [Clip("", states, states[:, :3])] * count
  library = jax.tree.map(jax.numpy.asarray, Library.of(encoder.humanoid, clips))
  weights = {"encoder": encoder.fresh_weights(key, library)}
  weights["directions"] = directions = encoder.embed(weights["encoder"], library)[0]
  weights["decoder"] = Decoding(config.decoding).fresh_weights(key, library, directions)
  grounds = Grounds(
    library, weights["encoder"], directions, weights["decoder"] if decodes else None
  )
  weights["skills"] = discovery.fresh_weights(key, grounds)
  styles = Styles(*(jax.numpy.zeros(1, kind) for kind in (int, int, float, float)))
  return weights | {"goals": steering.fresh_weights(key, Basis(grounds, weights["skills"], styles))}
