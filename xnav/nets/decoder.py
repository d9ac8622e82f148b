"""NavDP's transformer decoder, with the memory's keys and values computed once."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange

from xnav.nets.activations import gelu
from xnav.nets.linear import Linear

Memory = tuple[jax.Array, jax.Array]  # Keys and values of one layer, each [S, width].


def attend(
  query: jax.Array, keys: jax.Array, values: jax.Array, heads: int, causal: bool = False
) -> jax.Array:
  """Multi-head attention of `[T, width]` queries over `[S, width]` keys and values."""
  query, keys, values = (rearrange(x, "t (h d) -> h t d", h=heads) for x in (query, keys, values))
  logits = jnp.einsum("hsd,htd->hst", keys, query) * query.shape[-1] ** -0.5
  if causal:
    logits = jnp.where(jnp.tri(logits.shape[-1], dtype=bool).T, logits, -1e30)
  mixed = jnp.einsum("hst,hsd->htd", jax.nn.softmax(logits, axis=1), values)
  return rearrange(mixed, "h t d -> t (h d)")


def layer_norm() -> nn.LayerNorm:
  return nn.LayerNorm(epsilon=1e-5)


class DecoderLayer(nn.Module):
  width: int
  heads: int
  hidden: int
  post_norm: bool = False  # With ReLU, as PyTorch's layer is by default; else pre-norm with GELU.

  def setup(self) -> None:
    self.self_norm, self.cross_norm, self.feed_norm = layer_norm(), layer_norm(), layer_norm()
    self.self_query, self.self_key = Linear(self.width), Linear(self.width)
    self.self_value, self.self_out = Linear(self.width), Linear(self.width)
    self.cross_query, self.cross_key = Linear(self.width), Linear(self.width)
    self.cross_value, self.cross_out = Linear(self.width), Linear(self.width)
    self.feed_in, self.feed_out = Linear(self.hidden), Linear(self.width)

  def remember(self, tokens: jax.Array) -> Memory:
    return self.cross_key(tokens), self.cross_value(tokens)

  def __call__(self, x: jax.Array, memory: Memory, causal: bool) -> jax.Array:
    """Updates `[C, T, width]`: C sequences of T tokens that all read one memory."""

    def among_themselves(x: jax.Array) -> jax.Array:
      mixed = self.self_value(x)
      if x.shape[1] > 1:  # A lone token can only attend to itself.
        mixed = jax.vmap(lambda *qkv: attend(qkv[0], qkv[1], qkv[2], self.heads, causal))(
          self.self_query(x), self.self_key(x), mixed
        )
      return self.self_out(mixed)

    def to_memory(x: jax.Array) -> jax.Array:
      query = self.cross_query(x).reshape(-1, self.width)
      return self.cross_out(attend(query, *memory, self.heads).reshape(x.shape))

    def feed(x: jax.Array) -> jax.Array:
      x = self.feed_in(x)
      return self.feed_out(nn.relu(x) if self.post_norm else gelu(x))

    norms = self.self_norm, self.cross_norm, self.feed_norm
    for norm, branch in zip(norms, (among_themselves, to_memory, feed), strict=True):
      x = norm(x + branch(x)) if self.post_norm else x + branch(norm(x))
    return x
