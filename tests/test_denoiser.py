import jax
import jax.numpy as jnp
import numpy as np
import pytest

from xnav import settings
from xnav.navigation import diffusion, guidance, memory, paths
from xnav.navigation.observation import observe
from xnav.navigation.pilot import DrivingConfig, Pilot
from xnav.navigation.planner import Planner, PolicyConfig, draw_noise
from xnav.robots.bodies import G1, JACKAL


def test_the_schedule_is_the_published_one():
  np.testing.assert_allclose(
    diffusion.ALPHA_BAR[[0, 4, 8, 9]], [0.972093, 0.493844, 0.024092, 2.409e-5], rtol=1e-3
  )


@pytest.mark.parametrize("predicts", ["action", "noise"])
def test_the_ideal_denoiser_samples_a_two_point_distribution(predicts):
  def ideal(x, step):  # For actions of +0.5 with probability 0.7, and else -0.5.
    kept = jnp.asarray(diffusion.ALPHA_BAR)[step]
    clean = 0.5 * jnp.tanh(0.5 * kept**0.5 * x / (1 - kept) + 0.5 * np.log(0.7 / 0.3))
    return clean if predicts == "action" else (x - kept**0.5 * clean) / (1 - kept) ** 0.5

  noise = jax.random.normal(jax.random.key(0), (200, 24, 3))
  samples = diffusion.denoise(ideal, predicts, draw_noise(jax.random.key(1), 200), noise, 9, 0)
  assert np.mean(abs(abs(samples) - 0.5) < 0.02) > 0.9  # The last step gives a mean, not a draw.
  assert np.mean(samples > 0) == pytest.approx(0.7, abs=0.04)
  assert diffusion.loss(ideal, predicts, jnp.full_like(noise, 0.5), noise, 0).mean() < 0.05


@pytest.mark.parametrize("method", ["film", "concat"])
def test_only_film_starts_exactly_at_the_pre_trained_policy(method):
  sizes = {"width": 16, "layers": 1, "hidden": 16, "channels": 4, "embodiment": method}
  planner = Planner(
    settings.override(PolicyConfig(), {f"network.{k}": v for k, v in sizes.items()})
  )
  key = jax.random.key(0)
  base = jax.jit(planner.init)(key)
  weights = jax.jit(planner.branch)(key, base)

  @jax.jit
  def denoise(weights, form):
    seen = observe(memory.blank(1), form, jnp.zeros(3), jnp.ones(2), jnp.zeros(4))
    before = planner.network(base["base"], planner.contexts(base["base"], seen)[0])
    noisy = draw_noise(key, 2)[0]
    return before(noisy, 3), planner.tuned_network(weights, seen)(noisy, 3)

  assert np.allclose(*denoise(weights, G1.body.form), atol=1e-6) == (method == "film")
  weights["embodiment"] = jax.tree.map(lambda x: x + 0.1, weights["embodiment"])
  assert not np.allclose(denoise(weights, G1.body.form)[1], denoise(weights, JACKAL.body.form)[1])


def test_guidance_has_the_published_weights_and_aims_at_the_rest_of_the_plan():
  u = (12 - np.arange(4, 12)) / 8
  expected = np.r_[np.ones(4), u * (np.exp(u) - 1) / (np.e - 1), np.zeros(12)]
  np.testing.assert_allclose(guidance.weights(jnp.float32(12)), expected, atol=1e-6)
  pilot, line = Pilot(DrivingConfig()), paths.straight_path(jnp.array([2.4, 0]))
  fresh = pilot.begin(jnp.zeros(3))
  mind, half_way = pilot.adopt(fresh, line, jnp.zeros(3)), jnp.array([1.2, 0, np.pi / 2])
  guide = guidance.guide(mind, half_way)
  np.testing.assert_allclose(guide.weights[:, 0], expected, atol=1e-6)
  np.testing.assert_allclose(guide.target[:12], [[0, -0.4, 0]] * 12, atol=1e-4)
  for unguided in (fresh, mind.replace(anchored_for=jnp.float32(9))):
    assert not guidance.guide(unguided, half_way).weights.any()


def test_a_pull_goes_through_the_networks_jacobian():
  def last_step(pull):
    zeros = jnp.zeros((11, 1, 24, 3))
    return diffusion.denoise(lambda x, _: 0.3 * x, "action", zeros, zeros[0] + 1, 0, 0, pull)

  moved = last_step(lambda clean: 0.8 - clean) - last_step(None)
  np.testing.assert_allclose(moved, diffusion.ALPHA_BAR[0] ** 0.5 * 0.3 * 0.5, rtol=1e-5)
