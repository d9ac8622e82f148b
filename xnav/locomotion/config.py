"""Everything that decides a walking run, and the presets."""

import dataclasses
from collections.abc import Mapping

from xnav.legged import setup as legged
from xnav.locomotion.velstand import CloningConfig
from xnav.locomotion.walk import WalkConfig
from xnav.rl.ppo import PpoConfig
from xnav.settings import override, setting


@dataclasses.dataclass(frozen=True)
class Setup(legged.Setup):
  robot: str = setting("go2", "go2, g1, microduck, or a robot's .yaml file.")
  ground: str = setting("flat", "A plane, or blocks of random heights.", choices=("flat", "rough"))
  episodes: int = setting(200, "Test episodes with random commands.", low=1, high=10_000)


@dataclasses.dataclass(frozen=True)
class Config(Setup):
  whole_body: bool = setting(False, "Train with all of the body's contacts, as evaluation has.")
  walk: WalkConfig = WalkConfig()
  ppo: PpoConfig = PpoConfig()

  def check(self) -> None:
    self.ppo.check("ppo")


@dataclasses.dataclass(frozen=True)
class VelstandConfig(Config):
  """`walk` and `ppo` make the walking teacher, whose network the final policy starts from."""

  getup: PpoConfig = PpoConfig(
    steps=400, robots=128, horizon=16, discount=0.94, trace_decay=0.85, entropy=0.0, noise=1.5,
    rate=5e-3, target_kl=0.05, hinted_steps=0,
  )  # fmt: skip
  velstand: PpoConfig = PpoConfig(
    steps=400,
    epochs=2,
    entropy=0.0,
    noise=0.04,
    rate=3e-5,
    mirror=False,
    target_kl=0.0,
    hinted_steps=0,
  )
  cloning: CloningConfig = CloningConfig()


_PAPER = {  # The sizes of MuJoCo Playground's recipe.
  "ppo.steps": 1220,
  "ppo.robots": 8192,
  "ppo.horizon": 20,
  "ppo.epochs": 4,
  "ppo.minibatches": 32,
  "ppo.width": 512,
  "ppo.depth": 3,
  "ppo.trace_decay": 0.95,
  "ppo.entropy": 0.01,
  "ppo.rate": 3e-4,
  "ppo.target_kl": 0.0,
  "ppo.mirror": False,
  "ppo.hinted_steps": 0,
}
PRESETS = {
  "quick": override(Config(), {"ppo.steps": 500}),
  "default": override(Config(), {"ppo.steps": 1200, "ground": "rough"}),
  "paper": override(Config(), _PAPER),
}
_DUCK = override(VelstandConfig(), {"robot": "microduck", "ppo.steps": 1400, "ppo.width": 384})
_PUBLISHED = {
  "robots": 4096,
  "epochs": 5,
  "width": 512,
  "depth": 3,
  "discount": 0.99,
  "mirror": False,
}
VELSTAND_PRESETS = {
  "quick": override(_DUCK, {"ppo.steps": 700, "getup.steps": 250, "velstand.steps": 150}),
  "default": _DUCK,
  "paper": override(
    _DUCK,
    {f"{stage}.{k}": v for stage in ("ppo", "getup", "velstand") for k, v in _PUBLISHED.items()}
    | {"ppo.steps": 4000, "getup.steps": 9750, "velstand.steps": 4000, "ground": "rough"}
    | {"cloning.rate": 3e-4, "cloning.epochs": 5, "cloning.check_every": 250},
  ),
}
TASK_PRESETS: dict[str, Mapping[str, Config]] = {"walk": PRESETS, "velstand": VELSTAND_PRESETS}
