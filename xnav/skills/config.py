"""Everything that decides a run of skill discovery, and the presets."""

import dataclasses

from xnav.legged.setup import Setup
from xnav.rl.ppo import PpoConfig
from xnav.settings import override, setting
from xnav.skills.decoder import DecodingConfig
from xnav.skills.discovery import METHODS, DiscoveryConfig
from xnav.skills.encoder import EncoderConfig, GroundingConfig
from xnav.types import InputError


@dataclasses.dataclass(frozen=True)
class Test(Setup):
  motions: str = setting("", "A folder of BVH clips, each of one skill.")
  episodes: int = setting(32, "Test rollouts of each clip, and goals in each style.", 1, 1000)
  latents: int = setting(500, "Latents of which a baseline's best is scored.", 1, 10_000)


@dataclasses.dataclass(frozen=True)
class Body:
  humanoid: str = setting("light", "With 23 hinges, or the paper's 69.", choices=("light", "full"))


@dataclasses.dataclass(frozen=True)
class Config(Body, Test):
  method: str = setting("rgsd", "What to train.", choices=METHODS)
  encoder: EncoderConfig = EncoderConfig()
  grounding: GroundingConfig = GroundingConfig()
  decoding: DecodingConfig = DecodingConfig(steps=100, batch=256)
  skills: PpoConfig = PpoConfig(
    steps=4500, epochs=3, width=384, depth=3, discount=0.96, entropy=0.003, noise=0.25,
    rate=1.5e-3, target_kl=0.04, hinted_steps=0,
  )  # fmt: skip
  discovery: DiscoveryConfig = DiscoveryConfig()
  goals: PpoConfig = PpoConfig(
    steps=200, robots=96, horizon=16, width=64, discount=0.93, trace_decay=0.8, entropy=0.0,
    noise=0.8, hinted_steps=0, mirror=False,
  )  # fmt: skip

  def check(self) -> None:
    self.skills.check("skills")
    self.goals.check("goals")
    if self.method == "rgsd" and self.decoding.steps and not self.grounding.steps:
      raise InputError("with grounding.steps 0 the latents name no clips; set decoding.steps to 0")


BASELINE = {
  "grounding.steps": 0,
  "decoding.steps": 0,
  "goals.steps": 0,
  "discovery.encoder_rate": 3e-4,
}
_PAPER = {
  "humanoid": "full",
  "episodes": 500,
  "encoder.window": 5,
  "encoder.width": 1024,
  "encoder.depth": 4,
  "encoder.harmonics": 0,
  "grounding.steps": 60,
  "grounding.batch": 256,
  "grounding.rate": 1e-4,
  "grounding.last_rate": 1e-4,
  "grounding.spoiled": False,
  "decoding.steps": 0,
  "skills.steps": 10_000,
  "skills.robots": 4096,
  "skills.horizon": 32,
  "skills.epochs": 5,
  "skills.width": 2048,
  "skills.depth": 4,
  "skills.discount": 0.99,
  "skills.trace_decay": 0.95,
  "skills.rate": 2e-5,
  "skills.target_kl": 0.0,
  "discovery.concentration": 0.0,
  "discovery.turning": 0.0,
  "discovery.encoder_rate": 1e-4,
  "discovery.stray": 0.5,
  "discovery.stray_world": 0.5,
  "discovery.stray_growth": 0.0,
  "discovery.from_start": 0.0,
  "discovery.retry": 0.0,
  "goals.robots": 1024,
}
_DEFAULT = override(Config(), {"episodes": 8})
_QUICK = {"grounding.steps": 60, "decoding.steps": 40, "skills.steps": 500, "goals.steps": 30}
PRESETS = {
  "quick": override(_DEFAULT, _QUICK),
  "default": _DEFAULT,
  "paper": override(_DEFAULT, _PAPER),
}
