"""The paper's network against the authors' outputs, transformers and stock PyTorch."""

import json
import zlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import xnav
from xnav import InputError
from xnav.formats.state_dicts import StateDict, load_vit
from xnav.navigation import checkpoints, policy
from xnav.navigation.config import PRESETS
from xnav.navigation.eyes import Glimpse, Tokens
from xnav.navigation.planner import Planner
from xnav.nets.linear import halved
from xnav.nets.vit import Vit, VitConfig
from xnav.robots.bodies import G1

PAPER = Planner(PRESETS["paper"].policy)


def draw(name):
  return np.random.RandomState(zlib.crc32(name.encode()))


def picture(name, count, channels):
  return draw(name).uniform(size=(count, 8, 8, channels)).repeat(28, 1).repeat(28, 2).astype("f4")


@pytest.fixture(scope="module")
def reference(data):
  """The made-up state dict that the reference outputs were computed with."""

  def tensor(key, shape):
    x = draw(key).standard_normal(shape)
    if x.ndim > 1:
      return (x / np.sqrt(np.prod(x.shape[1:]))).astype(np.float32)
    return (key.endswith(("weight", "gamma")) + 0.1 * x).astype(np.float32)

  shapes = json.loads((data / "navdp_reference/shapes.json").read_text())
  return {key: tensor(key, shape) for key, shape in shapes.items()}


@pytest.mark.slow
def test_a_converted_checkpoint_gives_the_authors_outputs(reference, data, tmp_path, monkeypatch):
  monkeypatch.setattr("xnav.nets.linear.multiplies_bfloat16", lambda: True)
  safetensors.numpy.save_file(reference, tmp_path / "navdp.safetensors")
  assert xnav.convert(tmp_path / "navdp.safetensors", tmp_path / "policy")["kind"] == "NavDP"
  loaded, expected = (
    policy.load(tmp_path / "policy"),
    np.load(data / "navdp_reference/expected.npz"),
  )
  planner, rgb, mask = loaded.planner, picture("rgb", 8, 3), np.zeros((224, 224), bool)
  mask[100:120, 60:80] = True
  depth, there = 5 * picture("depth", 1, 1)[0, ..., 0], picture("goal_image", 1, 3)[0]
  seen = Glimpse(rgb[:7], rgb[7], depth, np.float32([3, 1]), there, mask, None)
  actions = draw("actions").standard_normal((2, 24, 3)).astype(np.float32)

  @jax.jit
  def run(weights):
    scene, goals, _ = planner.vision.eyes.apply({"params": weights["eyes"]}, seen)
    tokens, base = Tokens(jnp.tile(goals[0], (3, 1)), scene, None, None), weights["base"]
    contexts = planner.contexts(base, tokens)
    both = jax.tree.map(lambda *x: jnp.stack(x), *contexts)
    noises = jax.lax.map(
      lambda c: jax.vmap(planner.network(base, c), (None, 0))(actions, jnp.arange(10)), both
    )
    names = "point_token", "image_token", "pixel_token", "noise_point", "noise_nogoal"
    critic = planner.safety(base, contexts[0], tokens, actions)
    return {"memory": scene, "critic": critic, **dict(zip(names, [*goals, *noises], strict=True))}

  outputs = run(loaded.weights)
  assert set(outputs) == set(expected)
  for name, value in outputs.items():
    np.testing.assert_allclose(value, expected[name], atol=2e-4, err_msg=name)
  rounded = jax.tree.map(lambda x: x.astype(np.float32), halved(loaded.weights))
  assert abs(run(rounded)["noise_point"] - expected["noise_point"]).mean() < 0.01


@pytest.mark.parametrize(
  ("change", "message"),
  [
    ({"decoder.layers.7.norm2.bias": None}, "lacks the tensor decoder.layers.7.norm2.bias"),
    ({"decoder.layers.16.norm2.bias": np.zeros(384)}, "unexpected tensor decoder.layers.16"),
    ({"action_head.weight": np.zeros((2, 384))}, r"action_head.weight has the shape \(2, 384\)"),
    ({"layernorm.bias": np.full(384, np.nan)}, "layernorm.bias is not finite"),
    ({"embodiment_embedding.weight": np.zeros((3, 384))}, "lacks the tensor action_head_ft"),
  ],
)
def test_a_wrong_tensor_is_refused_by_name(reference, change, message):
  tensors = {name: x for name, x in (reference | change).items() if x is not None}
  with pytest.raises(InputError, match=message):
    checkpoints.take_weights(StateDict(Path("a.ckpt"), tensors), PAPER.config.network)


def test_a_checkpoint_runs_no_code(tmp_path):
  torch = pytest.importorskip("torch")

  class Trap:
    def __reduce__(self):
      return open, (str(tmp_path / "ran"), "w")

  torch.save({"weight": Trap()}, tmp_path / "a.ckpt")
  with pytest.raises(InputError, match="holds more than tensors"):
    xnav.convert(tmp_path / "a.ckpt", tmp_path / "policy")
  assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_an_x_navdp_checkpoint_agrees_with_stock_pytorch(tmp_path):
  torch = pytest.importorskip("torch")
  from experiments.benchmarks.release import Release

  torch.manual_seed(0)
  release, memory, actions = Release().eval(), torch.randn(1, 132, 384), torch.randn(2, 24, 3)
  memory[:, :4] = memory[:, :1].clone()
  torch.save({f"module.{k}": x for k, x in release.state_dict().items()}, tmp_path / "a.ckpt")
  assert xnav.convert(tmp_path / "a.ckpt", tmp_path / "policy")["kind"] == "X-NavDP"
  weights, x = policy.load(tmp_path / "policy").weights, actions.numpy()
  tokens = Tokens(memory[0, 1:4].numpy(), memory[0, 4:].numpy(), None, G1.body.form)
  noise, values = jax.jit(
    lambda weights, tokens: (
      PAPER.tuned_network(weights, tokens)(x, 4),
      PAPER.twin_values(weights, tokens, x),
    )
  )(weights, tokens)
  with torch.no_grad():
    np.testing.assert_allclose(noise, release.noise("_ft", memory, actions, 4, robot=1), atol=2e-4)
    np.testing.assert_allclose(values.T, release.values(memory, actions, robot=1), atol=2e-4)


@pytest.mark.slow
def test_dinov2s_features_match_transformers():
  transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
  name, image = "facebook/dinov2-small", picture("rgb", 1, 3)
  ours = jax.jit(Vit(VitConfig()).apply)({"params": load_vit(name, VitConfig())}, image[0])
  with torch.no_grad():
    theirs = transformers.AutoModel.from_pretrained(name)(torch.tensor(image).permute(0, 3, 1, 2))
  np.testing.assert_allclose(ours, theirs.last_hidden_state[0, 1:], atol=2e-3)


def test_images_are_fitted_as_pytorch_would_resize_them():
  torch, image = pytest.importorskip("torch"), draw("image").uniform(size=(360, 640)).astype("f4")
  theirs = torch.nn.functional.interpolate(
    torch.tensor(image)[None, None], (126, 224), mode="bilinear"
  )
  np.testing.assert_allclose(
    PAPER.vision.fit(image), np.pad(theirs[0, 0], ((49, 49), (0, 0))), atol=1e-4
  )


def test_a_folder_without_weights_is_named(tmp_path):
  with pytest.raises(InputError, match=r"model\.safetensors: there is no such file"):
    load_vit(str(tmp_path), VitConfig())
