"""Outdoor colour: patterns dealt at random to the materials, under a sun and clouds."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xnav.world.camera import Camera, Surfaces
from xnav.world.scene import Material

_PATTERNS = 8
_OUTDOORS = [Material.FLOOR, *range(Material.GRASS, len(Material))]


class Looks(NamedTuple):
  """The first four have a row for each `Material`."""

  pattern: Any
  period: Any  # m.
  angle: Any
  colour: Any  # All lie near one hue, and drift over the ground by as much as they differ.
  sun: Any  # [3] towards it.
  light: Any  # [3]
  sky: Any  # [3]

  @classmethod
  def draw(cls, rng: np.random.Generator) -> "Looks":
    count, pattern = len(Material), np.zeros(len(Material), np.int32)
    pattern[_OUTDOORS] = rng.permutation(_PATTERNS)
    colour = rng.uniform([0.35, 0.38, 0.22], [0.5, 0.52, 0.38]) + rng.normal(0, 0.05, (count, 3))
    azimuth, height = rng.uniform([0, 0.4], [2 * np.pi, 1.3])
    sun = np.cos(height) * np.cos(azimuth), np.cos(height) * np.sin(azimuth), np.sin(height)
    light, sky = (
      rng.uniform(0.8, 1.25) * rng.uniform(0.9, 1.1, 3),
      rng.uniform([0.5, 0.65, 0.8], 0.9),
    )
    numbers = rng.uniform(0.14, 0.3, count), rng.uniform(0, np.pi, count), colour, sun, light, sky
    return cls(pattern, *(np.array(x, np.float32) for x in numbers))


def paint(looks: Looks, camera: Camera, seen: Surfaces) -> jax.Array:
  """Colour `[H, W, 3]` from 0 to 1."""
  kind, (x, y, z) = seen.material, seen.places
  pattern, period, cos, sin = (
    jnp.asarray(column)[kind]
    for column in (looks.pattern, looks.period, jnp.cos(looks.angle), jnp.sin(looks.angle))
  )
  upright = seen.normals[2] < 0.5
  along, across = jnp.where(upright, x + y, x), jnp.where(upright, z, y)
  u, v = (cos * along + sin * across) / period, (cos * across - sin * along) / period
  u, v = u + 0.5 * _noise(u / 2, v / 2), v + 0.5 * _noise(v / 2 + 9, u / 2)
  # Detail finer than a pixel fades, as it would through a lens.
  pixel = seen.depth / (camera.fx * camera.fy) ** 0.5 / jnp.sqrt(seen.facing + 0.02)
  texture = (_pattern(pattern, u, v) - 0.5) * jnp.exp(-((1.5 * pixel / period) ** 2))
  drift = jnp.stack([_noise(x / 2.5 + 7 * n, y / 2.5 + kind) - 0.5 for n in range(3)], -1)
  colour = (jnp.asarray(looks.colour)[kind] + 0.16 * drift) * (1 + 0.8 * texture[..., None])
  sunlit = jnp.maximum(sum(n * s for n, s in zip(seen.normals, looks.sun, strict=True)), 0)
  clouds = jnp.clip(4 * _noise(x / 4 + 31, y / 4) - 0.8, 0.3, 1)
  colour *= looks.light * (0.7 + 0.5 * sunlit * clouds)[..., None]
  return jnp.where(seen.depth[..., None] > 0, colour, looks.sky).clip(0, 1)


def _pattern(number: jax.Array, u: jax.Array, v: jax.Array) -> jax.Array:
  """From 0 to 1, with a period of about 1."""
  du, dv = abs(u % 1 - 0.5), abs(v % 1 - 0.5)
  edges = [
    du - 0.25,  # Stripes.
    4 * (du - 0.25) * (dv - 0.25),  # Checks.
    jnp.hypot(du, dv) - 0.3,  # Spots.
    0.4 - jnp.maximum(du, dv),  # Paving.
    abs((u + 2 * dv) % 1 - 0.5) - 0.25,  # Zigzags.
    _noise(1.3 * u, 1.3 * v) - 0.5,  # Blotches.
    0.3 * (_noise(5 * u, 5 * v) - 0.5),  # Grain.
    abs(_noise(1.2 * u, 1.2 * v) - 0.5) - 0.05,  # Cracks.
  ]
  return jnp.clip(0.5 + 6 * jax.lax.select_n(number, *edges), 0, 1)


def _noise(x: jax.Array, y: jax.Array) -> jax.Array:
  """Smooth value noise from 0 to 1."""

  def corner(i: int, j: int) -> jax.Array:
    bits = (jnp.floor(x).astype(jnp.int32) + i) * 374761393 + (
      jnp.floor(y).astype(jnp.int32) + j
    ) * 668265263
    bits = (bits ^ (bits >> 13)) * 1274126177
    return ((bits ^ (bits >> 16)) & 0xFFFF) / 0xFFFF

  a, b = (share**2 * (3 - 2 * share) for share in (x % 1, y % 1))
  return (1 - b) * ((1 - a) * corner(0, 0) + a * corner(1, 0)) + b * (
    (1 - a) * corner(0, 1) + a * corner(1, 1)
  )
