"""Sub-sampling: from a frame's dense features to at most a hundred mean ones."""

import jax
import jax.numpy as jnp
import numpy as np

from xnav.traversability.features import GRID, dense, resized

_SEGMENTS, _CLUSTERS, _ROUNDS = 100, 20, 8
COUNTS = {"slic": _SEGMENTS, "random": _SEGMENTS, "clusters": _CLUSTERS}


def segment(kind: str, rng: np.random.Generator, rgb: np.ndarray, tokens: jax.Array) -> np.ndarray:
  """Each cell's segment, `[GRID * GRID]`. A number of its kind's count or more is none."""
  if kind == "clusters":
    return np.asarray(_cluster(tokens, rng.choice(len(tokens) ** 2, _CLUSTERS, replace=False)))
  if kind == "slic":
    from skimage.segmentation import slic

    numbers = slic(resized(rgb, GRID), _SEGMENTS, compactness=10, start_label=0)
    return numbers.astype(np.int32).ravel()
  return rng.permutation(GRID**2).astype(np.int32)


def means(tokens: jax.Array, segments: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
  """Each segment's mean feature `[count, width]`, and its number of cells."""
  members = jax.nn.one_hot(segments, count)
  # Pulling the masks back to the tokens costs a twelfth of spreading the tokens over the cells.
  like = jnp.zeros((*tokens.shape[:2], count))
  (shares,), sizes = jax.linear_transpose(dense, like)(members), members.sum(0)
  return jnp.einsum("ijs,ijw->sw", shares, tokens) / jnp.maximum(sizes, 1)[:, None], sizes


@jax.jit
def _cluster(tokens: jax.Array, first: jax.Array) -> jax.Array:
  """k-means by cosine, on this frame alone."""
  flat = tokens.reshape(-1, tokens.shape[-1])

  def improve(centres: jax.Array, _: None) -> tuple[jax.Array, None]:
    sums = jax.nn.one_hot((flat @ centres.T).argmax(1), _CLUSTERS).T @ flat + 1e-3 * centres
    return sums / jnp.linalg.norm(sums, axis=1, keepdims=True), None

  centres = jax.lax.scan(improve, flat[first], length=_ROUNDS)[0]
  return dense(tokens @ centres.T).argmax(1).astype(jnp.int32)
