"""A multilayer perceptron with running input normalisation, optionally mirror-symmetric.

Symmetry is built into the weights: mirroring the input reverses every hidden layer and mirrors the
output. That halves what must be learned and costs nothing to run.
"""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from xnav import replicas
from xnav.types import Tree

CLIP = 10.0  # Normalised inputs are held within this many deviations.
_LEAST_VARIANCE = 1e-3


def init(key: jax.Array, sizes: Sequence[int], last_scale: float) -> Tree:
  layers = {}
  for index, shape in enumerate(itertools.pairwise(sizes)):
    scale = last_scale if index == len(sizes) - 2 else 1.4
    kernel = jax.random.normal(jax.random.fold_in(key, index), shape) * scale / shape[0] ** 0.5
    layers[f"layer{index}"] = {"kernel": kernel, "bias": jnp.zeros(shape[1])}
  return layers


def in_order(layers: Tree) -> list[Tree]:
  return [layers[f"layer{index}"] for index in range(len(layers))]


def apply(layers: Tree, statistics: Tree, x: jax.Array) -> jax.Array:
  return forward(layers, normalised(statistics, x))


def normalised(statistics: Tree, x: jax.Array) -> jax.Array:
  return jnp.clip((x - statistics["mean"]) * inverse_deviation(statistics), -CLIP, CLIP)


def forward(layers: Tree, x: jax.Array) -> jax.Array:
  *hidden, last = in_order(layers)
  for layer in hidden:
    x = jax.nn.silu(x @ layer["kernel"] + layer["bias"])
  return x @ last["kernel"] + last["bias"]


def symmetrised(layers: Tree, input_mirror: np.ndarray, output_mirror: np.ndarray) -> Tree:
  """The nearest weights for which mirrored inputs give mirrored outputs."""
  result = {}
  for index, layer in enumerate(in_order(layers)):
    kernel = input_mirror @ layer["kernel"] if index == 0 else layer["kernel"][::-1]
    image = {"kernel": kernel, "bias": layer["bias"]}
    is_last = index == len(layers) - 1
    image = {name: x @ output_mirror if is_last else x[..., ::-1] for name, x in image.items()}
    result[f"layer{index}"] = {name: (layer[name] + image[name]) / 2 for name in layer}
  return result


def init_statistics(size: int) -> Tree:
  return {"count": jnp.full(1, 1e-3), "mean": jnp.zeros(size), "variance": jnp.ones(size)}


def inverse_deviation(statistics: Tree) -> jax.Array:
  return jax.lax.rsqrt(statistics["variance"] + _LEAST_VARIANCE)


def update_statistics(statistics: Tree, batch: jax.Array, mirror: np.ndarray | None) -> Tree:
  """Adds `[N, size]` inputs, and with a `mirror` their mirror images, by Chan's pairwise rule."""
  mean, added = replicas.mean(batch.mean(0)), len(batch) * replicas.count()
  mean = mean if mirror is None else (mean + mean @ mirror) / 2
  variance = replicas.mean(jnp.mean((batch - mean) ** 2, axis=0))
  variance = variance if mirror is None else (variance + variance @ abs(mirror)) / 2
  count = statistics["count"] + added
  share, shift = added / count, mean - statistics["mean"]
  variance = (1 - share) * (statistics["variance"] + share * shift**2) + share * variance
  return {"count": count, "mean": statistics["mean"] + share * shift, "variance": variance}
