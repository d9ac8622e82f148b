"""The ways to post-train, all on one simulator, one pair of networks and one budget."""

from xnav.navigation.baselines import ChainExploration, Dppo, Dsrl, OnPolicy
from xnav.navigation.config import Config
from xnav.navigation.exploration import Exploration
from xnav.navigation.first_order import FirstOrder, SituatedExploration
from xnav.navigation.planner import Planner
from xnav.navigation.posttraining import Posttraining
from xnav.navigation.pretraining import Pretraining
from xnav.navigation.task import Task
from xnav.robots.physics import Planar, Wheels
from xnav.settings import override
from xnav.types import InputError

_STEERING = 1.5  # DSRL's usual bound on the noise.


def settle(config: Config) -> Config:
  """Sets what a method implies."""
  if config.policy.steering and config.method != "dsrl":
    raise InputError("a policy with policy.steering is trained only by the method dsrl")
  implied: dict[str, dict[str, object]] = {
    "dpmd": {"gqrm.normaliser": "batch"},
    "dsrl": {"policy.steering": config.policy.steering or _STEERING},
  }
  return override(config, implied.get(config.method, {}))


def posttraining(
  config: Config, planner: Planner, tasks: tuple[Task, ...]
) -> Posttraining | Pretraining:
  budget, exploring = config.posttraining, (config.exploration, planner)
  if config.method in ("gqrm", "dpmd"):
    return Posttraining(budget, config.gqrm, Exploration(*exploring), tasks)
  if config.method == "sft":
    sizes = {name: getattr(budget, name) for name in ("steps", "robots", "updates", "batch")}
    rates = {"rate": budget.actor_rate, "final_rate": budget.actor_rate * budget.final_rate_share}
    return Pretraining(override(config.pretraining, sizes | rates), planner, tasks)
  if config.method == "dppo":
    return Dppo(budget, config.gqrm, ChainExploration(*exploring, config.dppo), tasks)
  if config.method == "dsrl":
    return Dsrl(budget, config.gqrm, OnPolicy(*exploring), tasks, config.dsrl)
  mover = tasks[0].mover
  if len(tasks) > 1 or not isinstance(mover, Planar | Wheels) or config.physics == "mujoco":
    raise InputError(f"{config.method} needs --physics reduced, or one wheeled robot on mjx")
  exploration, mixed = SituatedExploration(*exploring), config.method != "gradient"
  return FirstOrder(budget, config.gqrm, exploration, tasks, config.gradient, mixed)
