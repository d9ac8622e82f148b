"""Labels in hindsight: what the robot later swept through takes the score that it got there.

The supervision graph is a ring of sweeps. The mission graph is a fixed store of frames' segments,
of which the newest also keep the place of each cell, so that they can still be labelled.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from xnav.traversability import segments as segmenting
from xnav.traversability.features import GRID
from xnav.types import Tree

RECENT, _SWEEPS = 64, 64
UNKNOWN = 2.0  # Above every score.
_BELOW = 0.15  # m under the robot's feet that still count as its ground.
_LEAST_COVER, _ENOUGH = 0.2, 10  # Share of a segment that must be labelled, or cells.


class Sweep(NamedTuple):
  """The space between two places on the ground, in the odometry frame."""

  begin: jax.Array  # [3]
  end: jax.Array
  width: jax.Array
  height: jax.Array
  score: jax.Array


class Views(NamedTuple):
  places: jax.Array  # [3, cells] in the odometry frame; NaN where there is none.
  measured: jax.Array  # By depth. Otherwise they are where rays meet the plane underfoot.
  segments: jax.Array  # [cells]
  labels: jax.Array  # [cells]
  node: jax.Array  # Its row in the store.


class Nodes(NamedTuple):
  features: jax.Array  # [N, segments, width] float16.
  sizes: jax.Array  # [N, segments] in cells; 0 for a segment that a frame lacks.
  targets: jax.Array  # [N, segments]

  @property
  def labelled(self) -> jax.Array:
    return (self.targets < UNKNOWN).any(1)


class Mission(struct.PyTreeNode):
  sweeps: Sweep
  swept: jax.Array
  views: Views
  viewed: jax.Array
  nodes: Nodes


def blank(nodes: int, segments: int, width: int) -> Mission:
  cells, shape = (RECENT, GRID**2), (nodes, segments)
  places = jnp.full((RECENT, 3, GRID**2), jnp.nan, jnp.float32)
  sweeps = Sweep(*(jnp.zeros((_SWEEPS, *size)) for size in ((3,), (3,), (), (), ())))
  views = Views(
    places,
    jnp.zeros(RECENT, bool),
    jnp.zeros(cells, jnp.int32),
    jnp.full(cells, UNKNOWN, jnp.float32),
    jnp.full(RECENT, nodes, jnp.int32),
  )
  targets = jnp.full(shape, UNKNOWN, jnp.float32)
  store = Nodes(jnp.zeros((*shape, width), jnp.float16), jnp.zeros(shape), targets)
  return Mission(sweeps, jnp.int32(0), views, jnp.int32(0), store)


def add_sweep(mission: Mission, sweep: Sweep) -> Mission:
  views = mission.views
  labels = jnp.minimum(views.labels, jax.vmap(stamp, (None, 0))(sweep, views.places))
  views = views._replace(labels=labels)
  return mission.replace(
    sweeps=_put(mission.sweeps, mission.swept % _SWEEPS, sweep),
    swept=mission.swept + 1,
    views=views,
    nodes=_retargeted(mission.nodes, views),
  )


def add_view(
  mission: Mission, tokens: jax.Array, segments: jax.Array, places: jax.Array, measured: jax.Array
) -> Mission:
  """In a full store it replaces a frame that was never labelled, or else a random one.

  Frames that hold a low score are rare, so they go last.
  """
  nodes, slot = mission.nodes, mission.viewed % RECENT
  worth = jax.random.uniform(jax.random.key(mission.viewed), (len(nodes.sizes),))
  worth += 2.0 * nodes.sizes.any(1) + 2.0 * nodes.labelled + 0.05 * (nodes.targets < 0.5).any(1)
  node = worth.at[mission.views.node].set(jnp.inf, mode="drop").argmin().astype(jnp.int32)
  labels = jax.vmap(stamp, (0, None))(mission.sweeps, places).min(0)
  view = Views(places, measured, segments, labels, node)
  features, sizes = segmenting.means(tokens, segments, nodes.sizes.shape[1])
  row = Nodes(features.astype(jnp.float16), sizes, targets(view, sizes))
  return mission.replace(
    views=_put(mission.views, slot, view), viewed=mission.viewed + 1, nodes=_put(nodes, node, row)
  )


def stamp(sweep: Sweep, places: jax.Array) -> jax.Array:
  """The sweep's score for each of `[3, N]` places that lies in it."""
  (dx, dy, dz), (x, y, z) = sweep.end - sweep.begin, places - sweep.begin[:, None]
  length = jnp.sqrt(dx**2 + dy**2 + 1e-12)
  along, across = (x * dx + y * dy) / length, (y * dx - x * dy) / length
  above = z - dz * along / length
  # The overlap closes the wedge that a turn opens between two sweeps.
  inside = (along > -0.02) & (along < length + 0.02) & (abs(across) < sweep.width / 2)
  return jnp.where(inside & (above > -_BELOW) & (above < sweep.height), sweep.score, UNKNOWN)


def targets(view: Views, sizes: jax.Array) -> jax.Array:
  """Each segment's mean label.

  Depth settles what hides what. Without it, a cell counts only if all below it in the image were
  swept too: the line of sight then ran over the track, where no trunk can have stood.
  """
  known = view.labels < UNKNOWN
  clear = jax.lax.cummin(known.reshape(GRID, GRID).astype(jnp.int8), reverse=True).ravel() > 0
  known &= view.measured | clear
  rows = jnp.stack([known, known * view.labels], 1)
  count, total = jnp.zeros((len(sizes), 2)).at[view.segments].add(rows, mode="drop").T
  return jnp.where(
    count > jnp.minimum(_LEAST_COVER * sizes, _ENOUGH), total / jnp.maximum(count, 1), UNKNOWN
  )


def _retargeted(nodes: Nodes, views: Views) -> Nodes:
  fresh = jax.vmap(targets)(views, nodes.sizes[views.node])
  return nodes._replace(targets=nodes.targets.at[views.node].set(fresh, mode="drop"))


def _put(rows: Tree, index: jax.Array, row: Tree) -> Tree:
  return jax.tree.map(lambda column, x: column.at[index].set(x), rows, row)
