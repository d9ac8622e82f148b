"""Gradients from the denoiser's weights to the task's cost, and the other ways to post-train."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from conftest import doc_blocks
from test_training import KEY, assert_lowers_without_callbacks, courses_for, stages

from experiments.gradients import cost_by_parts, draw_states
from xnav.navigation import diffusion, gqrm, policy
from xnav.navigation.differentiable import CostConfig
from xnav.navigation.legs import mover
from xnav.navigation.task import Task
from xnav.nets.activations import gelu
from xnav.robots.bodies import DINGO
from xnav.runs.placement import call, run_chunk


def in_float64(tree):
  return jax.tree.map(lambda x: np.float64(x) if jnp.result_type(x) == "float32" else x, tree)


@functools.cache
def problem(engine):
  """Driving states; then one at rest at its goal, and one that starts against a wall."""
  loaded, courses = policy.load("navigation-pretrained"), courses_for(DINGO)
  planner, weights = loaded.planner, loaded.weights
  task = Task(planner.config.driving, mover(DINGO, engine))
  draw = functools.partial(draw_states, planner, task, weights, courses)
  noise, seen, at = jax.jit(jax.vmap(draw))(jax.random.split(KEY, 6))
  poses = at.pose.at[4, :2].set(courses.goal[at.course[4]]).at[5].set([0.374, 2.0, np.pi])
  seen = seen.replace(goal=seen.goal.at[4].set(0.0))
  at = at._replace(pose=poses, state=jax.vmap(task.mover.spawn, (None, 0))(KEY, poses))
  return *cost_by_parts(planner, task, weights, CostConfig(seconds=1.5)), courses, (noise, seen, at)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["reduced", "mjx"])
def test_gradients_match_float64_finite_differences_and_are_finite_at_rest_and_in_contact(engine):
  cost, parts, courses, states = problem(engine)
  with jax.enable_x64():
    parts, (noise, seen, at), rng = in_float64(parts), states, np.random.default_rng(0)
    states = in_float64(noise), seen, in_float64(at)
    both = jax.jit(jax.vmap(jax.value_and_grad(cost), (None, None, 0)))
    gradients = both(parts, courses, states)[1]
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(gradients))
    for name, size in (("encoder", 1e-8), ("denoiser", 1e-8), ("tracker", 1e-5)):
      way = jax.tree.map(lambda x: rng.normal(size=x.shape), parts[name])
      up, down = (
        both(parts | {name: optax.tree.add_scale(parts[name], step, way)}, courses, states)[0]
        for step in (size, -size)
      )
      slopes = jax.vmap(optax.tree.vdot, (0, None))(gradients[name], way)
      np.testing.assert_allclose(slopes[:4], ((up - down) / (2 * size))[:4], rtol=1e-3, atol=1e-8)
      assert (abs(slopes[:4]) > 1e-7).sum() >= 3


def test_ddim_keeps_the_noise_that_a_sample_holds():
  clean, noise = np.random.default_rng(0).normal(size=(2, 5))
  share = np.append(1.0, diffusion.ALPHA_BAR)
  for step in range(diffusion.STEPS):
    after, before = (s**0.5 * clean + (1 - s) ** 0.5 * noise for s in share[step : step + 2])
    mean, sigma = diffusion.posterior(clean, jnp.asarray(before), step, ddim=True)
    np.testing.assert_allclose(mean, after, atol=1e-5)
    assert sigma == 0


def test_batch_statistics_starve_a_hard_state_and_per_state_ones_do_not():
  values = jnp.array([[0.0, 1, 2, 3], [-20, -19, -18, -17]])
  by_state, by_batch = (
    gqrm.reweight(gqrm.GqrmConfig(normaliser=name, top_k=1), values, 1.0)[1][:, 0]
    for name in ("released", "batch")
  )
  assert by_state[0] == pytest.approx(by_state[1]) and by_batch[0] > 30 * by_batch[1]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["dppo", "dsrl", "gqrm+gradient"])
def test_each_method_moves_only_the_tuned_actor_and_lowers_on_mjx(method):
  (pre, post), courses = stages(method=method), [courses_for(DINGO)]
  weights = call(pre.planner, "init", KEY)
  state = jax.tree.map(jnp.copy, call(post, "init", courses, KEY, weights))
  state, metrics = run_chunk(post, 8, courses, KEY, 0, state)
  after = post.weights(state)
  change = optax.tree.norm(optax.tree.sub(after["tuned"], weights["base"]))
  assert 0 < change < 1 and np.isfinite(metrics["actor_loss"]).all()
  assert jax.tree.all(jax.tree.map(np.array_equal, after["base"], weights["base"]))
  assert_lowers_without_callbacks(stages("mjx", method=method)[1], courses, weights)


@pytest.mark.slow
def test_the_manuals_gradient_matches_a_finite_difference():
  (snippet,) = doc_blocks("gradients.md", "python")
  exec(snippet, names := {})
  way_left = jax.jit(names["way_left"])
  weights = {"position": 10.0, "speed": 0.05}
  for name, weight in weights.items():
    # One-sided, because the distance jumps by 0.1 mm at a position weight of about 10.1.
    change = way_left(weights) - way_left(weights | {name: 0.98 * weight})
    np.testing.assert_allclose(names["slopes"][name], change / (0.02 * weight), rtol=0.1)


def test_gelu_and_its_slope_match_jaxs():
  x, stock = jnp.linspace(-9, 9, 181), functools.partial(jax.nn.gelu, approximate=False)
  ours, theirs = (jax.vmap(jax.value_and_grad(f))(x) for f in (gelu, stock))
  np.testing.assert_allclose(ours, theirs, atol=3e-6)
