"""Gradients through sampling, the MPC and Dingo on MJX: python -m experiments.gradients

Prints how many states give each part a gradient, what descending it does on other states, and what
a gradient costs.
"""

import dataclasses
import resource
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import app, flags

import xnav
from xnav import settings
from xnav.navigation import policy
from xnav.navigation.courses import Courses, build_courses
from xnav.navigation.differentiable import CostConfig, Situation, plan_cost
from xnav.navigation.fleet import Squad
from xnav.navigation.planner import Planner, draw_noise
from xnav.navigation.task import Task
from xnav.robots.bodies import DINGO
from xnav.robots.physics import Planar, Wheels
from xnav.types import Tree
from xnav.world.generators import FURNISHED, generate

_POLICY = flags.DEFINE_string("policy", "navigation-pretrained", "A policy's name or folder.")
_BATCH = flags.DEFINE_integer("batch", 256, "States in a gradient.")
_SEEN, _UNSEEN = 3, 3  # Batches to descend on, and to hold out.
_STEPS = {"encoder": 3e-5, "denoiser": 3e-6, "tracker": 0.3}  # Root mean square, for a weight.
_TRIED = (1 / 3, 1, 3)  # Times that. The states that gave the gradient choose among them.


def draw_states(
  planner: Planner, task: Task, weights: Tree, courses: Courses, key: jax.Array
) -> Tree:
  """The noise, observation and situation of a robot at rest where two plans have taken it."""
  rough, keys = dataclasses.replace(task, mover=Planar()), jax.random.split(key, 5)
  course, episode = courses.draw(rough, keys[0])

  def plan(episode: Tree, key: jax.Array) -> Tree:
    episode, observation, _ = rough.sense(courses.atlas, key, episode)
    path = planner.sample(weights, key, observation, 1)[0]
    return rough.drive(courses.atlas, episode, path)[0], (observation, episode.pose)

  observation, pose = jax.tree.map(lambda x: x[-1], jax.lax.scan(plan, episode, keys[1:4])[1])
  situation = Situation(course, pose, task.mover.spawn(key, pose), jnp.zeros(2))
  return draw_noise(keys[4], 1), observation, situation


def cost_by_parts(
  planner: Planner, task: Task, weights: Tree, config: CostConfig = CostConfig()
) -> tuple[Callable[..., jax.Array], Tree]:
  """The cost as a function of the encoder, the denoiser and the tracker's log weights."""
  template, tracker = settings.split(task.config.tracker)

  def cost(parts: Tree, courses: Courses, state: Tree) -> jax.Array:
    tuned = settings.join(template, list(jnp.exp(parts["tracker"])))
    driven = dataclasses.replace(task, config=dataclasses.replace(task.config, tracker=tuned))
    actor = weights["base"] | {name: parts[name] for name in ("encoder", "denoiser")}
    return plan_cost(config, planner, driven, courses, {"base": actor}, *state)

  parts = {name: weights["base"][name] for name in ("encoder", "denoiser")}
  return cost, parts | {"tracker": np.log(np.float32(tracker))}


def timed(call: Callable[..., Tree], *arguments: Tree) -> tuple[Tree, float]:
  began = time.process_time()
  return jax.block_until_ready(call(*arguments)), time.process_time() - began


def main(_: list[str]) -> None:
  xnav.keep_compiled()
  loaded = policy.load(_POLICY.value)
  planner, weights = loaded.planner, jax.device_put(loaded.weights)
  task = Task(planner.config.driving, Wheels(DINGO, "mjx"))
  scenes = [generate(kind, "test", 2027, number) for number in range(16) for kind in FURNISHED]
  courses = build_courses(Squad([DINGO]), scenes, 256, 0)
  draw = jax.jit(jax.vmap(draw_states, (None, None, None, None, 0)), static_argnums=(0, 1))
  keys = jax.random.split(jax.random.key(0), (_SEEN + _UNSEEN, _BATCH.value))
  batches = [draw(planner, task, weights, courses, row) for row in keys]
  seen, unseen = batches[:_SEEN], batches[_SEEN:]
  cost, parts = cost_by_parts(planner, task, weights)
  forward = jax.jit(jax.vmap(cost, (None, None, 0))).lower(parts, courses, seen[0]).compile()

  def costs(parts: Tree, batches: list[Tree]) -> np.ndarray:
    return np.concatenate([forward(parts, courses, states) for states in batches])

  def gradients(parts: Tree, courses: Courses, states: Tree) -> Tree:
    each = jax.vmap(jax.grad(cost), (None, None, 0))(parts, courses, states)
    lengths = {name: jax.vmap(optax.tree.norm)(part) for name, part in each.items()}
    # No state counts for more than the median one.
    shares = {name: 1 / jnp.maximum(x, jnp.median(x)) for name, x in lengths.items()}
    summed = {
      name: jax.tree.map(lambda x, name=name: jnp.tensordot(shares[name], x, 1), each[name])
      for name in each
    }
    return summed, lengths

  backward = jax.jit(gradients).lower(parts, courses, seen[0]).compile()
  before, forward_seconds = timed(costs, parts, unseen)
  found, backward_seconds = timed(lambda: [backward(parts, courses, states) for states in seen])
  summed, lengths = jax.tree.map(lambda *xs: np.stack(xs), *found)
  print("| Weights | States with a gradient | Other states: cheaper | Mean change of cost |")
  print("|---|---|---|---|")
  for name, step in _STEPS.items():
    slope = jax.tree.map(lambda x: x.sum(0), summed[name])
    unit = step * optax.tree.size(slope) ** 0.5 / float(optax.tree.norm(slope))
    tries = [parts | {name: optax.tree.add_scale(parts[name], -x * unit, slope)} for x in _TRIED]
    change = costs(min(tries, key=lambda moved: costs(moved, seen[:1]).mean()), unseen) - before
    half = 1.96 * change.std(ddof=1) / np.sqrt(len(change))
    shares = f"{np.mean(lengths[name] > 0):.1%} | {np.mean(change < 0):.1%}"
    print(f"| {name} | {shares} | {change.mean():.4f} ± {half:.4f} |")
  sizes, peak = backward.memory_analysis(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
  held = sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + sizes.output_size_in_bytes
  ratio = backward_seconds / _SEEN / (forward_seconds / _UNSEEN)
  print(f"Mean cost {before.mean():.3f}. A gradient takes {ratio:.1f} forward passes and holds")
  print(f"{held / 2**30:.1f} GB. With the compiler, the process peaks at {peak / 2**20:.1f} GB.")


if __name__ == "__main__":
  app.run(main)
