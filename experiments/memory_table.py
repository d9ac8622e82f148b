"""What post-training keeps on a device, by shapes: python -m experiments.memory_table"""

import math

import jax
from absl import app

from xnav.navigation import methods
from xnav.navigation.config import PRESETS
from xnav.navigation.courses import build_courses
from xnav.navigation.fleet import Squad
from xnav.navigation.planner import Planner
from xnav.navigation.task import Task
from xnav.robots.bodies import DINGO
from xnav.robots.physics import Planar
from xnav.types import Tree
from xnav.world.generators import generate


def size(tree: Tree) -> int:
  return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))


def main(_: list[str]) -> None:
  courses = [build_courses(Squad([DINGO]), [generate("home", "train", 0, 0)], 1, 0)]
  print("| Preset | Weights and optimisers | Goals | A robot | A transition | In all |")
  print("|---|---|---|---|---|---|")
  for name, config in PRESETS.items():
    planner, key, sizes = Planner(config.policy), jax.random.key(0), config.posttraining
    stage = methods.posttraining(config, planner, (Task(config.policy.driving, Planar()),))
    state = jax.eval_shape(stage.init, courses, key, jax.eval_shape(planner.init, key))
    goals, robot = config.goals * size(courses[0].fields), size((state.explorers, state.groups))
    print(
      f"| `{name}` | {size(state.learned) / 1e6:,.0f} MB | {goals / 1e6:,.0f} MB "
      f"| {robot / sizes.robots / 1e3:,.0f} kB "
      f"| {size(state.transitions) / sizes.robots / sizes.replay / 1e3:,.1f} kB "
      f"| {(size(state) + goals) / 1e9:.1f} GB |"
    )


if __name__ == "__main__":
  app.run(main)
