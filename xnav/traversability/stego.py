"""STEGO (Hamilton et al. 2022): a head that learns, without labels, codes which form clusters."""

from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from xnav.policies import folder as folders
from xnav.rl.learner import Learner
from xnav.types import Tree

WIDTH = 90
_BATCH, _SAMPLES, _NEIGHBOURS = 16, 121, 7
# For an image against itself, a like one and a random one: the weight, and the likeness of
# features below which codes are pushed apart. These are the paper's for ViT-S.
_PAIRS = ((0.67, 0.08), (0.25, 0.02), (0.63, 0.66))


class Head(nn.Module):
  @nn.compact
  def __call__(self, x: jax.Array) -> jax.Array:
    return nn.Dense(WIDTH)(x) + nn.Dense(WIDTH)(nn.relu(nn.Dense(x.shape[-1])(x)))


def codes(weights: Tree, features: jax.Array) -> jax.Array:
  return jnp.asarray(Head().apply({"params": weights}, features))


def train(key: jax.Array, features: jax.Array, steps: int) -> tuple[Tree, jax.Array]:
  """From `[images, tokens, width]` features, a head and its loss at each step."""
  optimiser, (init_key, key) = optax.adam(5e-4), jax.random.split(key)
  wholes = features.mean(1)
  neighbours = jax.lax.top_k(_cosines(wholes, wholes), _NEIGHBOURS + 1)[1][:, 1:]

  def loss_of_one(weights: Tree, key: jax.Array) -> jax.Array:
    image_key, near_key, token_key = jax.random.split(key, 3)
    image, other = jax.random.randint(image_key, (2,), 0, len(features))
    images = jnp.array([image, image, jax.random.choice(near_key, neighbours[image]), other])
    tokens = jax.random.randint(token_key, (4, _SAMPLES), 0, features.shape[1])
    given = features[images[:, None], tokens]
    coded, total = codes(weights, given), jnp.float32(0)
    for index, (weight, shift) in enumerate(_PAIRS, 1):
      likeness = _cosines(given[0], given[index])
      centred = likeness - likeness.mean(1, keepdims=True) + likeness.mean()
      total -= weight * jnp.mean((centred - shift) * nn.relu(_cosines(coded[0], coded[index])))
    return total

  def step(learner: Learner, key: jax.Array) -> tuple[Learner, Tree]:
    def loss(weights: Tree) -> Tree:
      value = jax.vmap(loss_of_one, (None, 0))(weights, jax.random.split(key, _BATCH)).mean()
      return value, value

    return learner.descend(optimiser, loss)

  learner = Learner.create(optimiser, Head().init(init_key, features[0])["params"])
  learner, losses = jax.lax.scan(step, learner, jax.random.split(key, steps))
  return learner.weights, losses


def save(folder: Path, weights: Tree, backbone: str, command: str) -> None:
  manifest = folders.Manifest("stego", "any", {}, {"backbone": backbone}, {}, {}, command)
  folders.save(folder, manifest, jax.tree.map(jnp.float16, weights))


def load(name: str, width: int) -> Tree:
  stored = folders.load(name)
  stored.require({"task": "stego"})
  stored.check_shapes(jax.eval_shape(Head().init, jax.random.key(0), jnp.zeros(width))["params"])
  return jax.tree.map(jnp.float32, stored.weights)


def _cosines(a: jax.Array, b: jax.Array) -> jax.Array:
  a, b = (x * jax.lax.rsqrt(jnp.sum(x**2, -1, keepdims=True) + 1e-12) for x in (a, b))
  return a @ b.T
