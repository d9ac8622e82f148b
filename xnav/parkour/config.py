"""Everything that decides a parkour run, and the presets."""

import dataclasses

from xnav.legged.setup import Setup
from xnav.parkour.deployed import Deployed
from xnav.parkour.eye import EyeConfig
from xnav.parkour.networks import EncoderConfig
from xnav.parkour.rewards import RewardWeights
from xnav.parkour.student import StudentConfig
from xnav.parkour.task import TaskConfig
from xnav.parkour.teacher import AdaptationConfig
from xnav.parkour.vision import VisionConfig
from xnav.rl.ppo import PpoConfig
from xnav.settings import flatten, override, setting
from xnav.types import InputError


@dataclasses.dataclass(frozen=True)
class Test(Setup):
  episodes: int = setting(
    256, "Test episodes for each obstacle at difficulty 0.45; an eighth at each other one.", low=1,
    high=10_000,
  )  # fmt: skip


@dataclasses.dataclass(frozen=True)
class Config(Test):
  task: TaskConfig = TaskConfig()
  teacher: PpoConfig = PpoConfig(
    steps=6000, epochs=3, discount=0.98, entropy=0.008, noise=0.3, hinted_steps=100, rate=2e-3
  )
  adaptation: AdaptationConfig = AdaptationConfig()
  encoders: EncoderConfig = EncoderConfig()
  student: StudentConfig = StudentConfig()
  camera: EyeConfig = EyeConfig()
  vision: VisionConfig = VisionConfig()

  @property
  def deployed(self) -> Deployed:
    return Deployed(self.vision, self.camera)

  def check(self) -> None:
    self.teacher.check("teacher")
    task = self.task
    if task.slowest > task.fastest:
      raise InputError(f"task.slowest is {task.slowest}, above task.fastest, {task.fastest}")
    if task.course.first_level > task.course.top_level:
      raise InputError(
        f"task.course.first_level is {task.course.first_level}, above task.course.top_level"
      )
    if self.student.steps and self.student.first_level > self.student.top_level:
      raise InputError(
        f"student.first_level is {self.student.first_level}, above student.top_level"
      )


_PAPER = {
  "teacher.steps": 15_000,
  "teacher.robots": 6144,
  "teacher.epochs": 5,
  "teacher.width": 512,
  "teacher.depth": 3,
  "teacher.discount": 0.99,
  "teacher.trace_decay": 0.95,
  "teacher.entropy": 0.01,
  "teacher.noise": 0.5,
  "teacher.rate": 6e-4,
  "teacher.target_kl": 0.01,
  "teacher.hinted_steps": 0,
  "teacher.mirror": False,
  "task.patience": 20.0,
  "task.run_up": 0.0,
  "task.failure": 0.0,
  "task.course.gap_share": 0.25,
  "task.course.ramp_share": 0.25,
  **{f"task.reward.{name}": weight for name, weight in flatten(RewardWeights()).items()},
  "task.course.first_level": 0.0,
  "task.course.flat_share": 0.2,
  "adaptation.every": 20,
  "adaptation.estimator_rate": 1e-4,
  "adaptation.history_rate": 2e-4,
  "encoders.width": 128,
  "encoders.critic_history": True,
  "student.steps": 10_000,
  "student.robots": 192,
  "student.first_level": 0.0,
  "student.top_level": 1.0,
  "student.replay": 1,
  "student.updates": 1,
  "student.batch": 192,
  "student.rate": 1e-3,
  "student.last_rate": 1e-3,
  "student.trunk_rate": 1.0,
  "student.latent": 0.0,
  "student.heading": 1.0,
  "student.led": 0.0,
  "camera.pitch": 0.0,
  "vision.stride": 1,
  "vision.pool": 2,
  "vision.channels": 32,
  "vision.second_stride": 1,
  "vision.features": 32,
  "vision.memory": 512,
  "vision.relief": False,
  "vision.reckon": False,
}
_LEAPING = {  # The published costs suit two billion steps. With fewer they keep the robot timid.
  "task.reward.collision": 4.0,
  "task.reward.lin_vel_z": 0.3,
  "task.reward.ang_vel_xy": 0.025,
  "task.reward.action_rate": 0.06,
  "task.reward.dof_acc": 1.25e-7,
  "task.reward.feet_edge": 0.5,
}
_DEFAULT = override(
  Config(), {"episodes": 32, "vision.relief": True, "vision.reckon": True, **_LEAPING}
)
PRESETS = {
  "quick": override(_DEFAULT, {"teacher.steps": 600, "student.steps": 150, "episodes": 8}),
  "default": _DEFAULT,
  "paper": override(_DEFAULT, _PAPER),
}
