"""The local cost map: scores fused over frames, for the ground and for what stands on it."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from xnav import geometry

CELL, SIDE = 0.1, 128  # m, and cells each way round the robot.
RAISED = 0.08  # m above the plane underfoot.
_MEMORY = 0.7  # Share of a cell's past that outlasts a new sighting.
_NEAR = 1.5  # m. Sightings from further off count for much less.
_SPREAD, _SLACK = 20, 0.5  # Cells over which a score spreads, and the most by which it lifts one.
_PRIOR = 1.0  # The weight of knowing nothing, against about 9 for one near sighting.
_SOURCE, _SURE, _DOUBTFUL = 0.7, 0.55, 0.35


class Tally(NamedTuple):
  """Layers are the ground, then what is raised."""

  sums: jax.Array  # [2, 2, SIDE, SIDE] the weighted scores, and the weights.
  corner: jax.Array  # [2] whole cells from the odometry's origin.


class Terrain(NamedTuple):
  """Scores round a robot, from 0 to 1 with the threshold at a half. NaN is unseen."""

  ground: jax.Array  # [SIDE, SIDE]
  raised: jax.Array
  origin: jax.Array  # [3] the pose of the grid's corner in the robot's frame.

  def read(self, layer: jax.Array, points: jax.Array) -> jax.Array:
    """One of the layers at `[..., 2]` body-frame points."""
    index = jnp.floor(geometry.to_frame(self.origin, points) / CELL).astype(jnp.int32)
    inside = ((index >= 0) & (index < SIDE)).all(-1)
    return jnp.where(inside, layer[index[..., 0], index[..., 1]], jnp.nan)

  def yields(self, points: jax.Array) -> jax.Array:
    """Whether what stands at each point is confidently passable."""
    return self.read(self.raised, points) > _SURE

  @property
  def hazards(self) -> tuple[jax.Array, jax.Array]:
    """Every cell's body-frame centre `[N, 2]`, and whether its ground is confidently bad."""
    centres = (jnp.indices((SIDE, SIDE)).reshape(2, -1).T + 0.5) * CELL
    return geometry.from_frame(self.origin, centres), self.ground.ravel() < _DOUBTFUL


def blank() -> Tally:
  return Tally(jnp.zeros((2, 2, SIDE, SIDE)), jnp.zeros(2, jnp.int32))


def fuse(
  tally: Tally, position: jax.Array, places: jax.Array, heights: jax.Array, scores: jax.Array
) -> Tally:
  """Centres the map on the robot, and adds a frame's `[N]` scores at `[N, 2]` places, or NaN."""
  corner = jnp.floor(position / CELL).astype(jnp.int32) - SIDE // 2
  x, y = (corner - tally.corner)[:, None] + jnp.arange(SIDE)
  kept = ((x >= 0) & (x < SIDE))[:, None] & (y >= 0) & (y < SIDE)
  sums = tally.sums[:, :, x % SIDE][..., y % SIDE] * kept
  index = jnp.floor(places / CELL) - corner
  valid = ((index >= 0) & (index < SIDE)).all(1)
  i, j = jnp.where(valid[:, None], index, 0).astype(jnp.int32).T
  layer, rows = (heights > RAISED).astype(jnp.int32), jnp.stack([scores * valid, valid], 1)
  total, count = jnp.moveaxis(jnp.zeros((2, SIDE, SIDE, 2)).at[layer, i, j].add(rows), -1, 0)
  apart = jnp.hypot(*(jnp.indices((SIDE, SIDE)) - SIDE // 2)) * CELL
  weight = (count > 0) * (_NEAR / jnp.maximum(apart, _NEAR)) ** 4
  seen = jnp.stack([weight * total / jnp.maximum(count, 1), weight])
  return Tally(_MEMORY**weight * sums + seen, corner)


def around(tally: Tally, pose: jax.Array) -> Terrain:
  """Each cell takes the mean of its neighbourhood.

  The far side of a belt of grass is seen badly. So a good score spreads through what is joined to
  it, the less the better that has been seen.
  """
  total, weight = _over_box(jnp.add, tally.sums, 1)
  raised = total[1] / weight[1]
  ground = jnp.where(weight[0] > 0, (total[0] + _PRIOR / 2) / (weight[0] + _PRIOR), jnp.nan)
  most = jnp.nan_to_num(raised + _SLACK / (1 + weight[1] / 10))

  def spread(_: int, score: jax.Array) -> jax.Array:
    return jnp.minimum(jnp.maximum(score, _over_box(jnp.maximum, score, 1) - 0.005), most)

  sources = jnp.where((raised > _SOURCE) & (weight[1] > _PRIOR / 2), raised, 0.0)
  spread_out = jax.lax.fori_loop(0, _SPREAD, spread, sources)
  raised = jnp.maximum(jnp.minimum(raised, 0.5), spread_out)  # Nothing else counts as sure.
  return Terrain(ground, raised, geometry.between(pose, jnp.append(tally.corner * CELL, 0.0)))


@jax.jit
def way_ahead(terrain: Terrain) -> jax.Array:
  """A body-frame goal that keeps to the middle of the passable ground, for following a path."""
  blocked = terrain.raised < 0.5
  good = jnp.where(blocked, 0.0, jnp.nan_to_num(terrain.ground, nan=0.35))
  roomy = _over_box(jnp.add, good, 4) / 81
  along, bends = jnp.linspace(0.25, 3.0, 12), jnp.linspace(-0.3, 0.3, 5)
  headings = jnp.linspace(-1.0, 1.0, 21)[:, None, None] + bends[:, None] * along / 2
  arcs = (along[:, None] * jnp.stack([jnp.cos(headings), jnp.sin(headings)], -1)).reshape(-1, 12, 2)
  worth = jnp.nan_to_num(terrain.read(roomy, arcs)).sum(1) - 0.1 * abs(arcs[:, -1, 1])
  return arcs[worth.argmax(), 7]


def _over_box(join: Callable[..., jax.Array], x: jax.Array, reach: int) -> jax.Array:
  padded, shifts = jnp.pad(x, [(0, 0)] * (x.ndim - 2) + [(reach, reach)] * 2), range(2 * reach + 1)
  rows = functools.reduce(join, (padded[..., n : n + SIDE, :] for n in shifts))
  return functools.reduce(join, (rows[..., n : n + SIDE] for n in shifts))
