import json
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from xnav.navigation import diffusion
from xnav.navigation.config import PRESETS
from xnav.navigation.denoiser import Denoiser


def reference_weights(shapes):
  """The made-up state dict that the reference outputs were computed with, in our layout."""

  def tensor(key):
    x = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shapes[key])
    if x.ndim > 1:
      return (x / np.sqrt(np.prod(x.shape[1:]))).astype(np.float32)
    return (key.endswith("weight") + 0.1 * x).astype(np.float32)

  def dense(name):
    return {"kernel": tensor(f"{name}.weight").T, "bias": tensor(f"{name}.bias")}

  def norm(name):
    return {"scale": tensor(f"{name}.weight"), "bias": tensor(f"{name}.bias")}

  def layer(name):
    weights = {"feed_in": dense(f"{name}.linear1"), "feed_out": dense(f"{name}.linear2")}
    weights |= {
      f"{ours}_norm": norm(f"{name}.norm{i + 1}")
      for i, ours in enumerate(("self", "cross", "feed"))
    }
    for ours, theirs in (("self", "self_attn"), ("cross", "multihead_attn")):
      kernels, biases = (
        np.split(tensor(f"{name}.{theirs}.in_proj_{part}"), 3) for part in ("weight", "bias")
      )
      for role, kernel, bias in zip(("query", "key", "value"), kernels, biases, strict=True):
        weights[f"{ours}_{role}"] = {"kernel": kernel.T, "bias": bias}
      weights[f"{ours}_out"] = dense(f"{name}.{theirs}.out_proj")
    return weights

  trunk = {
    "embed": dense("input_embed"),
    "norm": norm("layernorm"),
    "action_position": tensor("out_pos_embed.position_embedding.weight"),
    "memory_position": tensor("cond_pos_embed.position_embedding.weight"),
    **{f"layers_{i}": layer(f"decoder.layers.{i}") for i in range(16)},
  }
  return {"trunk": trunk, "action_head": dense("action_head"), "safety_head": dense("critic_head")}


def test_the_paper_sized_denoiser_matches_the_authors_outputs(data):
  folder = data / "navdp_reference"
  expected, shapes = (
    np.load(folder / "expected.npz"),
    json.loads((folder / "shapes.json").read_text()),
  )
  weights, denoiser = (
    jax.device_put(reference_weights(shapes)),
    Denoiser(PRESETS["paper"].policy.network),
  )
  actions = (
    np.random.RandomState(zlib.crc32(b"actions")).standard_normal((2, 24, 3)).astype(np.float32)
  )

  @jax.jit
  def run(weights, goal):
    bound = denoiser.bind({"params": weights})
    context = bound.remember(jnp.tile(goal, (3, 1)), expected["memory"])
    noise = jax.vmap(lambda step: denoiser.apply({"params": weights}, context, actions, step))(
      jnp.arange(10)
    )
    return noise, bound.safety(context, actions)

  for name, goal in (
    ("noise_point", expected["point_token"]),
    ("noise_nogoal", np.zeros(384, np.float32)),
  ):
    noise, safety = run(weights, goal)
    np.testing.assert_allclose(noise, expected[name], atol=2e-4)
    np.testing.assert_allclose(safety, expected["critic"], atol=2e-4)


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
  samples = diffusion.denoise(ideal, predicts, jax.random.key(1), noise, 9, 0)
  assert np.mean(abs(abs(samples) - 0.5) < 0.02) > 0.9  # The last step gives a mean, not a draw.
  assert np.mean(samples > 0) == pytest.approx(0.7, abs=0.03)
  assert diffusion.loss(ideal, predicts, jnp.full_like(noise, 0.5), noise, 0).mean() < 0.05
