"""How the tuned denoiser and the critic are told which body they serve. Both share the weights."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from xnav.nets.activations import gelu
from xnav.robots.bodies import KINDS, Form

_GAIN = 0.3  # The critic's large steps also move the actor through these weights.


class Conditioning(NamedTuple):
  """The defaults change nothing."""

  offset: jax.Array | float = 0.0  # Added to every action token.
  scale: jax.Array | float = 0.0  # FiLM, after the last norm: (1 + scale) h + shift.
  shift: jax.Array | float = 0.0
  token: jax.Array | None = None  # [width] appended to the memory.


def body_vector(form: Form) -> jax.Array:
  """Numbers of about unit size over the bodies that training draws."""
  part = form.footprint
  sizes = [5 * (part.length - 0.55), 8 * (part.width - 0.45), 10 * part.x, 12 * part.rounding - 0.7]
  ratios = [part.top / 0.6, form.max_speed, form.max_turn, form.lag / 0.12, 0.3 + form.blind_range]
  return jnp.array(
    [*sizes, *(1.7 * jnp.log(x + 1e-3) for x in ratios), 5 * (form.half_view - 0.85)]
  )


class Embodiment(nn.Module):
  width: int
  method: str  # film, concat, both or none.
  source: str  # The body vector, or X-NavDP's table of three robots.

  @nn.compact
  def __call__(self, form: Form) -> Conditioning:
    if self.method == "none":
      return Conditioning()
    if self.source == "table":
      code = self.param("table", nn.initializers.normal(1.0), (len(KINDS), self.width))
      code = jnp.asarray(code)[form.kind.astype(jnp.int32)]
    else:
      code = _GAIN * nn.gelu(nn.Dense(self.width, name="code")(2 * body_vector(form)))
    token = None if self.method == "film" else code
    if self.method == "concat":
      return Conditioning(token=token)
    hidden = gelu(nn.Dense(self.width, name="offset_in")(code))
    offset = nn.Dense(self.width, kernel_init=nn.initializers.zeros, name="offset_out")(hidden)
    film = nn.Dense(2 * self.width, kernel_init=nn.initializers.zeros, name="film")(code)
    return Conditioning(offset, film[: self.width], film[self.width :], token)
