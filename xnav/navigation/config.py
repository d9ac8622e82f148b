"""Everything that decides a navigation training run, and the presets."""

import dataclasses

from xnav.navigation.baselines import DppoConfig, DsrlConfig
from xnav.navigation.evaluation import EvaluationConfig
from xnav.navigation.exploration import ExplorationConfig
from xnav.navigation.first_order import GradientConfig
from xnav.navigation.fleet import ANY
from xnav.navigation.gqrm import GqrmConfig
from xnav.navigation.planner import PolicyConfig
from xnav.navigation.posttraining import PosttrainingConfig
from xnav.navigation.pretraining import PretrainingConfig
from xnav.robots.physics import ENGINES
from xnav.settings import override, setting
from xnav.types import MAX_SEED, InputError


@dataclasses.dataclass(frozen=True)
class Config:
  seed: int = setting(
    0, "Seed of the scenes, the weights and every random draw.", high=MAX_SEED, traced=True
  )
  robot: str = setting(
    ANY, "Robots' names or files, joined by commas; `any` is random bodies and the built-in ones."
  )
  physics: str = setting("reduced", "The engine to train on.", choices=ENGINES)
  layouts: int = setting(800, "Training scenes made by each generator.", low=1, high=10_000)
  goals: int = setting(
    12_000, "Goals shared among all scenes; each takes 74 kB.", low=1, high=50_000
  )
  episodes: int = setting(60, "Test episodes for each scene or generator.", low=1, high=10_000)
  method: str = setting(
    "gqrm",
    "How to post-train. `gradient` descends the task's cost, and the last four are baselines.",
    choices=("gqrm", "gqrm+gradient", "gradient", "dpmd", "dppo", "dsrl", "sft"),
  )
  policy: PolicyConfig = PolicyConfig()
  pretraining: PretrainingConfig = PretrainingConfig()
  posttraining: PosttrainingConfig = PosttrainingConfig()
  exploration: ExplorationConfig = ExplorationConfig()
  gqrm: GqrmConfig = GqrmConfig()
  gradient: GradientConfig = GradientConfig()
  dppo: DppoConfig = DppoConfig()
  dsrl: DsrlConfig = DsrlConfig()
  evaluation: EvaluationConfig = EvaluationConfig()

  def check(self) -> None:
    """Refuses settings that are fine alone but not together."""
    self.policy.check()
    is_vit = self.policy.network.encoder == "vit"
    if is_vit and self.posttraining.mirror:
      raise InputError("posttraining.mirror must be off with the vit encoder")
    if self.pretraining.rgb_weights and not is_vit:
      raise InputError("pretraining.rgb_weights needs the vit encoder")
    if self.method == "dppo" and self.posttraining.warmup_steps < 3:
      raise InputError("dppo learns from four plans in a row, so warmup_steps must be at least 3")
    group = (
      self.posttraining.fresh_candidates or self.exploration.samples + self.exploration.perturbed
    )
    if self.gqrm.top_k > group:
      raise InputError(f"gqrm.top_k is {self.gqrm.top_k}, but a state has only {group} candidates")


_QUICK = {
  "robot": "dingo",
  "layouts": 300,
  "goals": 3600,
  "episodes": 50,
  "pretraining.steps": 300,
  "posttraining.steps": 550,
}
ADDITIONS_OFF = {  # X-NavDP's method, whatever the network's size and the budget.
  "policy.network.probes": False,
  "policy.driving.plan_seconds": 3.0,
  "policy.driving.replan_seconds": 3.0,
  "policy.driving.replan_metres": 6.0,
  "policy.driving.frame_seconds": 3.0,
  "policy.driving.timing": "constant",
  "policy.driving.reverse_cut": True,
  "policy.driving.closed_loop": False,
  "policy.driving.memory": "frames",
  "policy.driving.safety": False,
  "policy.tuned_steps": 6,
  "pretraining.wander": 0.0,
  "posttraining.train_encoders": False,
  "posttraining.mirror": False,
  "exploration.samples": 8,
  "exploration.no_goal_samples": 8,
  "exploration.perturbed": 8,
  "exploration.random_choice": 0.5,
  "exploration.best_of_all": False,
  "exploration.perturbation.straight": 0.25,
  "exploration.perturbation.flip": 0.25,
  "exploration.perturbation.rotation": 0.0,
  "exploration.perturbation.keep": 0.2,
  "exploration.perturbation.reverse_cap": 1.0,
  "exploration.perturbation.turn_limit": True,
  "exploration.reward.kind": "published",
  "gqrm.top_k": 5,
  "robot": "dingo,go2,g1",
}
_SMALL_VIT = {
  "robot": "dingo",
  "layouts": 400,
  "goals": 3200,
  "policy.network.encoder": "vit",
  "policy.network.scene_tokens": 4,
  "policy.network.eyes.tower.size": 32,
  "policy.network.eyes.tower.patch": 8,
  "policy.network.eyes.tower.width": 48,
  "policy.network.eyes.tower.layers": 1,
  "policy.network.eyes.tower.heads": 2,
  "policy.network.eyes.tower.hidden": 96,
  "policy.network.eyes.frames": 3,
  "policy.network.eyes.history_seconds": 2.0,
  "policy.network.eyes.fusion_layers": 1,
  "policy.network.eyes.fusion_heads": 4,
  "policy.network.eyes.fusion_hidden": 96,
  "policy.network.eyes.goal_range": 5.0,
  "pretraining.steps": 800,
  "pretraining.robots": 128,
  "posttraining.steps": 2000,
  "posttraining.robots": 128,
  "posttraining.critic_only_updates": 1200,
  "posttraining.actor_rate": 1.5e-4,
  "exploration.perturbation.rotation": 0.1,
  "episodes": 25,
  "posttraining.mirror": False,
}
_PAPER_SIZES = {
  "policy.network.encoder": "vit",
  "policy.network.shared_trunk": True,
  "pretraining.rgb_weights": "facebook/dinov2-small",
  "pretraining.placing_weight": 0.5,
  "pretraining.robots": 64,
  "pretraining.replay": 64,  # Each lesson holds 1.5 MB of images.
  "policy.network.width": 384,
  "policy.network.layers": 16,
  "policy.network.heads": 8,
  "policy.network.hidden": 1536,
  "policy.network.waypoints_per_token": 1,
  "policy.network.scene_tokens": 128,
  "policy.network.predicts": "noise",
  "policy.network.heading_scale": 4.0,
  "policy.network.embodiment": "both",
  "policy.network.body_code": "table",
  "pretraining.batch": 64,  # One GPU's share: NavDP had 32 of them.
  "pretraining.rate": 1e-4,
  "pretraining.final_rate": 5e-5,
  "pretraining.safety_weight": 0.2,
  # 24,000 simulator steps are 800 plans; a round of 8 updates follows every 2.5 of them.
  "posttraining.steps": 800,
  "posttraining.robots": 448,
  "posttraining.replay": 250,
  "posttraining.warmup_steps": 100,
  "posttraining.critic_only_updates": 100,
  "posttraining.updates": 3,
  "posttraining.batch": 24,  # One process's share: X-NavDP had 56 of them.
  "posttraining.discount": 0.99,
  "posttraining.target_rate": 0.0025,
  "posttraining.critic_rate": 2e-5,
  "posttraining.actor_rate": 2e-5,
  "posttraining.final_rate_share": 0.88,  # Where the published 10,000-step decay has got to.
  "posttraining.noise_levels": 6,
  "posttraining.fresh_candidates": 64,
}
PRESETS = {
  "quick": override(Config(), _QUICK),
  "default": Config(),
  "vit": override(Config(), _SMALL_VIT),
  "published": override(Config(), ADDITIONS_OFF),
  "paper": override(Config(), ADDITIONS_OFF | _PAPER_SIZES),
}
# The full rates would first undo much of a policy that is already post-trained.
FINE_TUNING = {
  "posttraining.critic_rate": 1e-4,
  "posttraining.actor_rate": 5e-5,
  "posttraining.critic_only_updates": 0,
}
