"""NavDP's pre-norm transformer decoder, with the memory's keys and values computed once."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange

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

  def setup(self) -> None:
    self.self_norm, self.cross_norm, self.feed_norm = layer_norm(), layer_norm(), layer_norm()
    self.self_query, self.self_key = nn.Dense(self.width), nn.Dense(self.width)
    self.self_value, self.self_out = nn.Dense(self.width), nn.Dense(self.width)
    self.cross_query, self.cross_key = nn.Dense(self.width), nn.Dense(self.width)
    self.cross_value, self.cross_out = nn.Dense(self.width), nn.Dense(self.width)
    self.feed_in, self.feed_out = nn.Dense(self.hidden), nn.Dense(self.width)

  def remember(self, tokens: jax.Array) -> Memory:
    return self.cross_key(tokens), self.cross_value(tokens)

  def __call__(self, x: jax.Array, memory: Memory, causal: bool) -> jax.Array:
    """Updates `[C, T, width]`: C sequences of T tokens that all read one memory."""
    normed = self.self_norm(x)
    mixed = self.self_value(normed)
    if x.shape[1] > 1:  # A lone token can only attend to itself.
      mixed = jax.vmap(lambda *qkv: attend(qkv[0], qkv[1], qkv[2], self.heads, causal))(
        self.self_query(normed), self.self_key(normed), mixed
      )
    x += self.self_out(mixed)
    query = self.cross_query(self.cross_norm(x)).reshape(-1, self.width)
    x += self.cross_out(attend(query, *memory, self.heads).reshape(x.shape))
    return x + self.feed_out(nn.gelu(self.feed_in(self.feed_norm(x)), approximate=False))
