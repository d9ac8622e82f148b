"""The published courses: six obstacles and eight waypoints along x, sized by a difficulty."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xnav.settings import setting
from xnav.world.blocks import Blocks

OBSTACLES = ("hurdle", "step", "gap", "ramp")
KINDS = (*OBSTACLES, "flat")
HURDLE, STEP, GAP, RAMP, FLAT = range(len(KINDS))
WAYPOINTS = 8
START = 1.0  # m along x.
VANISHING = -0.25  # Below difficulty 0 the obstacles shrink, and here they are gone.
_PLATFORM = 2.5  # m of level ground before the first obstacle.
_COUNT = 6
_HALF_TILE = 2.0  # m.
_TREADS = np.array([1, 2, 3, 3, 2, 1])


@dataclasses.dataclass(frozen=True)
class CourseConfig:
  sideways: float = setting(0.4, "How far an obstacle may lie off the centre line, in m.", high=0.4)
  flat_share: float = setting(0.06, "Share of the robots whose courses are flat.", high=1)
  gap_share: float = setting(0.4, "Share of the others that have gaps.", high=0.5)
  ramp_share: float = setting(0.26, "And ramps. Hurdles and steps share the rest.", high=0.5)
  first_level: float = setting(
    -0.15, "Difficulty at the start. The published courses run from 0 to 1.", low=VANISHING, high=1
  )
  top_level: float = setting(1.0, "Highest difficulty.", low=VANISHING, high=1)
  promotion: float = setting(0.03, "Level gained for each obstacle that is passed.", high=1)
  demotion: float = setting(0.07, "Level lost for a course that is not finished.", high=1)


class Course(NamedTuple):
  kind: jax.Array
  difficulty: jax.Array
  ground: jax.Array  # Height of the start. The floor, at 0, is the bottom of any pit.
  blocks: Blocks  # The start, the obstacles and the end.
  waypoints: jax.Array  # [WAYPOINTS, 2]


class _Layout(NamedTuple):
  """The obstacles' `[6]` extents, with heights from the start's, and the waypoints' x."""

  begin: jax.Array
  end: jax.Array
  y: jax.Array
  half_width: jax.Array
  top: jax.Array
  slope: jax.Array
  waypoints: jax.Array
  shore: jax.Array  # x at which the pit ends; 0 if there is none.


def step_height(difficulty: jax.Array | float) -> jax.Array | float:
  return 0.1 + 0.35 * difficulty


def gap_width(difficulty: jax.Array | float) -> jax.Array | float:
  return 0.1 + 0.7 * difficulty


def make(
  key: jax.Array, kind: jax.Array, difficulty: jax.Array, sideways: jax.Array | float
) -> Course:
  draws = jax.random.uniform(key, (4, _COUNT + 1))
  spacing, sizes, (width, pit, length, side, *_) = draws[0], draws[1, :_COUNT], draws[3]
  d, scale = jnp.maximum(difficulty, 0.0), 1 - jnp.minimum(difficulty, 0.0) / VANISHING
  y, one = sideways * (2 * draws[2, :_COUNT] - 1), jnp.ones(_COUNT)

  def between(low: jax.Array | float, high: jax.Array | float, draw: jax.Array) -> jax.Array:
    return low + (high - low) * draw

  def hurdles(low: float, high: float, tops: jax.Array) -> _Layout:
    gaps = between(low, high, spacing)
    x, half = _PLATFORM + jnp.cumsum(gaps), (0.1 + 0.3 * d) / 2
    goals = jnp.hstack([_PLATFORM, (x - gaps / 2)[:-1], x[-1]])
    halves = between(0.4, 0.8, width) * one
    return _Layout(x[:-1] - half, x[:-1] + half, y, halves, tops, 0 * one, goals, 0 * d)

  def steps() -> _Layout:
    treads = step_height(d) + between(0.3, 1.5, spacing)
    x, tops = _PLATFORM + jnp.cumsum(treads), scale * step_height(d) * _TREADS
    goals = jnp.hstack([_PLATFORM - 1, (x - treads / 2)[:-1], x[-1]])
    halves = between(0.5, 1.0, width) * one
    return _Layout((x - treads)[:-1], x[:-1], y, halves, tops, 0 * one, goals, 0 * d)

  def gaps() -> _Layout:
    gap = scale * gap_width(d)
    spans = gap + between(0.8, 1.5, spacing)
    x = _PLATFORM + jnp.cumsum(spans)
    goals = jnp.hstack([_PLATFORM, (x - spans / 2)[:-1], x[-1]])
    begin, halves = jnp.hstack([_PLATFORM, x[:-2] + gap / 2]), between(0.6, 1.2, width) * one
    return _Layout(begin, x[:-1] - gap / 2, y, halves, 0 * one, 0 * one, goals, x[-2] + gap / 2)

  def ramps() -> _Layout:
    stone = 0.2 * jnp.round(between(0.9 - 0.3 * d, 1 - 0.2 * d, length) / 0.2)
    spans = stone + between(-0.1, 0.1 + 0.3 * d, spacing)
    x = _PLATFORM + stone / 2 + jnp.cumsum(spans) - spans[0]
    sides = jnp.where(side < 0.5, 1, -1) * (-1) ** np.arange(_COUNT)
    halves = (stone / 2 * one).at[-1].set(0.8)
    slope = sides * scale * (0.5 * d * one).at[-1].set(0.2 + 0.3 * d)
    goals = jnp.hstack([_PLATFORM - stone / 2, x[:-1], x[-1] + spans[-1]])
    offsets, x = sides * between(0.2, 0.3 + 0.1 * d, sizes), x[:-1]
    return _Layout(x - halves, x + halves, offsets, one / 2, 0 * one, slope, goals, x[-1] + 0.85)

  heights = scale * between(0.1 + 0.1 * d, 0.15 + 0.25 * d, sizes)
  layouts = hurdles(1.2, 2.2, heights), steps(), gaps(), ramps(), hurdles(1.5, 2.4, -one)
  layout = jax.tree.map(lambda *each: jax.lax.select_n(kind, *each), *layouts)
  has_pit = layout.shore > 0
  ground = has_pit * between(0.2, 1.0, pit)
  land = jnp.where(has_pit, ground, -1.0)  # With no pit, both ends are buried behind the start.
  blocks = Blocks.from_tops(
    begin=jnp.hstack([-3.0, layout.begin, jnp.where(has_pit, layout.shore, -3.0)]),
    end=jnp.hstack([_PLATFORM * has_pit, layout.end, layout.shore + 9.0 * has_pit]),
    y=jnp.pad(layout.y, 1),
    half_width=jnp.pad(layout.half_width, 1, constant_values=_HALF_TILE),
    top=jnp.hstack([land, ground + layout.top, land]),
    slope=jnp.pad(layout.slope, 1),
  )
  waypoints = jnp.column_stack([layout.waypoints, jnp.pad(layout.y, 1)])
  return Course(kind, difficulty, ground, blocks, waypoints)
