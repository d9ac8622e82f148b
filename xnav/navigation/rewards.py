"""The reward for one plan, and when a training episode ends: X-NavDP's terms, and ours."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from xnav import geometry
from xnav.navigation.task import TIME_LIMIT, Trace
from xnav.robots.bodies import CONTROL_DT
from xnav.settings import setting

_STILL = 0.04  # m/s and rad/s.
_STUCK_RADIUS = 0.2  # m.
_STUCK_AFTER = 6.0  # s within that radius.
_GIVE_UP_AFTER = 12.0  # s of being stuck.
_REST_AT_GOAL = 4.0  # s for which the published reward pays after arrival.


@dataclasses.dataclass(frozen=True)
class RewardConfig:
  kind: str = setting("geodesic", "Our reward, or the paper's.", choices=("geodesic", "published"))
  time: float = setting(0.4, "Geodesic reward: metres of progress that a second costs.")
  contact: float = setting(2.5, "Geodesic reward: cost of a plan with any contact.")
  idling: float = setting(0.4, "Geodesic reward: cost of a second stood still, or held for safety.")
  arrival: float = setting(1.5, "Geodesic reward: bonus for stopping at the goal.")


class Ledger(struct.PyTreeNode):
  """What the rewards remember of an episode. It starts afresh with each one."""

  seconds: jax.Array
  since_arrival: jax.Array  # s; 0 until then.
  anchor: jax.Array  # [2] where the robot last left `_STUCK_RADIUS` behind.
  anchored_for: jax.Array  # s.
  impact_site: jax.Array  # [2]
  impacts: jax.Array  # Further steps of contact at that site.
  touched: jax.Array

  @classmethod
  def opened(cls, position: jax.Array) -> "Ledger":
    zero = jnp.float32(0)
    return cls(zero, zero, position, zero, position + 1e3, zero, jnp.array(False))


class Outcome(NamedTuple):
  reward: jax.Array
  terminated: jax.Array  # Nothing follows.
  truncated: jax.Array  # We stopped watching; the robot's state has no clock, so it is no terminal.


def settle(
  config: RewardConfig,
  ledger: Ledger,
  start: jax.Array,
  goal: jax.Array,
  trace: Trace,
  progress: jax.Array,
) -> tuple[Ledger, Outcome]:
  """Rewards a plan driven from the pose `start`, which gained `progress` geodesic metres."""
  ledger, terms = jax.lax.scan(lambda held, step: _tick(held, goal, step), ledger, trace)
  arrived = ledger.since_arrival > 0
  if config.kind == "published":
    # The release divides a last, short plan by its own length, which inflates it up to 30 times.
    reward = (terms.sum() + 0.075 * _progress_term(start, trace.poses[-1], progress)) / 10
    terminated = ledger.since_arrival >= _REST_AT_GOAL
  else:
    reward = progress - config.time * CONTROL_DT * len(terms)
    # Were only the safety stop charged for, it would pay to freeze in front of a narrow door.
    idle = trace.stopped | (abs(trace.velocities) < _STILL).all(1)
    reward -= config.idling * CONTROL_DT * idle.sum() * ~arrived
    reward += config.arrival * arrived - config.contact * trace.touching.any()
    terminated = arrived
  late = (ledger.seconds >= TIME_LIMIT) | (ledger.anchored_for >= _STUCK_AFTER + _GIVE_UP_AFTER)
  return ledger, Outcome(reward, terminated, late & ~arrived)


def _tick(ledger: Ledger, goal: jax.Array, step: Trace) -> tuple[Ledger, jax.Array]:
  """One control step of bookkeeping, and the published per-step terms times the step's length."""
  position = step.poses[:2]
  arrived = step.arrived | (ledger.since_arrival > 0)
  moved = geometry.safe_norm(position - ledger.anchor) > _STUCK_RADIUS
  fresh = step.touching & (geometry.safe_norm(position - ledger.impact_site) > 1.0)
  ledger = Ledger(
    seconds=ledger.seconds + CONTROL_DT,
    since_arrival=ledger.since_arrival + CONTROL_DT * arrived,
    anchor=jnp.where(moved, position, ledger.anchor),
    anchored_for=jnp.where(moved, 0.0, ledger.anchored_for + CONTROL_DT),
    impact_site=jnp.where(fresh, position, ledger.impact_site),
    impacts=jnp.where(fresh, 0.0, ledger.impacts + step.touching),
    touched=ledger.touched | step.touching,
  )
  resting = 1 + 1 / (geometry.safe_norm(position - goal) + 0.5) - 5 * abs(step.velocities[0])
  stuck = (ledger.anchored_for >= _STUCK_AFTER) & ~arrived
  rate = -0.025 + 2.0 * arrived * resting - 2.0 * step.touching * 0.9**ledger.impacts - 0.2 * stuck
  return ledger, CONTROL_DT * rate


def _progress_term(start: jax.Array, end: jax.Array, progress: jax.Array) -> jax.Array:
  """The published term. Backing towards the goal earns nothing, and turning round costs nothing."""
  cells = progress / 0.1
  turned = jnp.degrees(abs(geometry.wrap(end[2] - start[2])))
  forwards = geometry.to_frame(end, start[:2])[0] < 0
  charge = jnp.maximum(1.5 * (cells - 4), -15)
  excused = turned > jnp.where(cells < -1, 60, 20)
  return jnp.where(cells > 2, jnp.minimum(cells, 15) * forwards, jnp.where(excused, 0.0, charge))
