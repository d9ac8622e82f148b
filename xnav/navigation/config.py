"""Everything that decides a navigation training run, and the presets."""

import dataclasses

from xnav.navigation.evaluation import EvaluationConfig
from xnav.navigation.exploration import ExplorationConfig
from xnav.navigation.gqrm import GqrmConfig
from xnav.navigation.planner import PolicyConfig
from xnav.navigation.posttraining import PosttrainingConfig
from xnav.navigation.pretraining import PretrainingConfig
from xnav.robots.physics import ENGINES
from xnav.settings import override, setting
from xnav.types import InputError

MAX_SEED = 2**31 - 1


@dataclasses.dataclass(frozen=True)
class Config:
  seed: int = setting(0, "Seed of the scenes, the weights and every random draw.", high=MAX_SEED)
  robot: str = setting("dingo", "The robot to train.")
  physics: str = setting("reduced", "The engine to train on.", choices=ENGINES)
  scenes: int = setting(600, "Training scenes made by each generator.", low=1, high=10_000)
  goals: int = setting(9600, "Goals shared among all scenes; each takes 74 kB.", low=1, high=50_000)
  policy: PolicyConfig = PolicyConfig()
  pretraining: PretrainingConfig = PretrainingConfig()
  posttraining: PosttrainingConfig = PosttrainingConfig()
  exploration: ExplorationConfig = ExplorationConfig()
  gqrm: GqrmConfig = GqrmConfig()
  evaluation: EvaluationConfig = EvaluationConfig()

  def check(self) -> None:
    """Refuses settings that are fine alone but not together."""
    self.policy.check()
    group = self.posttraining.fresh_candidates or self.exploration.samples + self.exploration.perturbed
    if self.gqrm.top_k > group:
      raise InputError(f"gqrm.top_k is {self.gqrm.top_k}, but a state has only {group} candidates")


PRESETS = {
  "quick": override(Config(), {"scenes": 200, "goals": 3200}),
  "default": Config(),
}
