"""Post-training by the gradient of the task's cost, alone or beside GQRM."""

import dataclasses
import functools
from collections.abc import Sequence

import jax

from xnav.navigation.courses import Courses
from xnav.navigation.differentiable import CostConfig, Situation, plan_cost
from xnav.navigation.exploration import Exploration, Explorer, Group, Transition
from xnav.navigation.planner import draw_noise
from xnav.navigation.posttraining import Posttraining, PosttrainingState
from xnav.nets.linear import halved
from xnav.settings import setting
from xnav.types import Tree


@dataclasses.dataclass(frozen=True)
class GradientConfig(CostConfig):
  batch: int = setting(16, "States driven again in an update.", low=1, divided=True)
  weight: float = setting(0.3, "Weight of the cost, beside GQRM's loss.")
  clip: float = setting(1.0, "Longest gradient of one state's cost by its path.")


@dataclasses.dataclass(frozen=True)
class SituatedExploration(Exploration):
  def note(self, group: Group, before: Explorer, step: Transition) -> Tree:
    return Situation.of(before.course, before.episode)


@dataclasses.dataclass(frozen=True)
class FirstOrder(Posttraining):
  """The critic learns as ever, to choose among candidates."""

  gradient: GradientConfig
  with_gqrm: bool

  def actor_loss(
    self, courses: Sequence[Courses], state: PosttrainingState, key: jax.Array, actor: Tree
  ) -> jax.Array:
    config, (gqrm_key, sample_key, noise_key) = self.gradient, jax.random.split(key, 3)
    (groups,) = state.groups.sample(sample_key, config.batch)
    noise = jax.vmap(lambda key: draw_noise(key, 1))(jax.random.split(noise_key, config.batch))
    fixed = config, self.exploration.planner, self.tasks[0], courses[0]
    weights = {**halved(state.frozen), **actor}
    cost = functools.partial(plan_cost, *fixed, weights, path_gradient=config.clip)
    loss = config.weight * jax.vmap(cost)(noise, groups.observation, groups.notes).mean()
    return loss + (super().actor_loss(courses, state, gqrm_key, actor) if self.with_gqrm else 0)
