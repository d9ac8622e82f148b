"""Box-limited iLQR for a unicycle, unrolled so that every input has a gradient.

The state is a pose (x, y, yaw) and the control is (v, w). Over N steps it minimises

    sum_t |pose_{t+1} - reference_t|^2_Q + |control_t|^2_R.

The Riccati recursion is written out in scalars. Under `vmap` each then becomes one long vector,
which is several times faster than a batch of 3 x 3 products and exact in float32 on any device.
"""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from flax import struct

_STEP_SIZES = (1.0, 0.5, 0.15, 0.0)  # Tried side by side. Zero keeps the cost from ever rising.


class Tracker(struct.PyTreeNode):
  """The optimal-control problem. The defaults are X-NavDP's."""

  position_weight: Any = 10.0
  heading_weight: Any = 0.0
  speed_weight: Any = 0.05
  turn_weight: Any = 0.05
  max_speed: Any = 0.5  # m/s, forwards and backwards.
  max_turn: Any = 0.5  # rad/s.
  dt: Any = 0.1  # s.
  iterations: int = struct.field(pytree_node=False, default=4)


class Solution(NamedTuple):
  controls: jax.Array  # [N, 2]
  poses: jax.Array  # [N, 3] after each control.
  cost: jax.Array


def advance(pose: Any, control: Any, dt: Any) -> tuple[Any, Any, Any]:
  """One midpoint step of the unicycle."""
  (x, y, yaw), (speed, turn) = pose, control
  midway = yaw + dt * turn / 2
  return x + dt * speed * jnp.cos(midway), y + dt * speed * jnp.sin(midway), yaw + dt * turn


def solve(tracker: Tracker, start: jax.Array, reference: jax.Array) -> Solution:
  """Tracks `[N, 3]` reference poses, one per step, from a `[3]` start pose."""
  chex.assert_shape([start, reference], [(3,), (None, 3)])
  targets = reference.T

  def improve(trajectory: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
    gains = _backward(tracker, trajectory, targets)
    sizes = jnp.array(_STEP_SIZES, start.dtype)
    trials, costs = jax.vmap(lambda a: _forward(tracker, start, trajectory, targets, gains, a))(
      sizes
    )
    best = jnp.argmin(costs)
    return trials[best], costs[best]

  first = _pursue(tracker, start, reference)
  trajectory, costs = jax.lax.scan(improve, first, length=tracker.iterations)
  poses = jnp.stack(advance(trajectory[:, :3].T, trajectory[:, 3:].T, tracker.dt), axis=1)
  return Solution(trajectory[:, 3:], poses, costs[-1])


def _limited(tracker: Tracker, speed: Any, turn: Any) -> tuple[Any, Any]:
  return (
    jnp.clip(speed, -tracker.max_speed, tracker.max_speed),
    jnp.clip(turn, -tracker.max_turn, tracker.max_turn),
  )


def _pursue(tracker: Tracker, start: jax.Array, reference: jax.Array) -> jax.Array:
  """A first guess `[N, 5]` (the pose before each control, then the control) by simple feedback.

  It turns to the reference's heading where that has a cost, and else lines up nose or tail with
  a point a little way ahead, whichever is nearer.
  """
  steps = len(reference)
  ahead = reference[jnp.minimum(jnp.arange(steps) + steps // 3, steps - 1)]

  def step(pose: jax.Array, goals: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
    now, later = goals[0] - pose, goals[1] - pose
    cos, sin = jnp.cos(pose[2]), jnp.sin(pose[2])
    along, across = cos * later[0] + sin * later[1], cos * later[1] - sin * later[0]
    line_up = 4 * across * jnp.where(along < 0, -1, 1) / (abs(along) + 0.05)
    turn = jnp.where(tracker.heading_weight > 0, now[2] / tracker.dt, line_up)
    control = _limited(tracker, (cos * now[0] + sin * now[1]) / tracker.dt, turn)
    return jnp.stack(advance(pose, control, tracker.dt)), jnp.stack([*pose, *control])

  return jax.lax.scan(step, start, (reference, ahead))[1]


def _forward(
  tracker: Tracker,
  start: jax.Array,
  trajectory: jax.Array,
  targets: jax.Array,
  gains: jax.Array,
  size: jax.Array,
) -> tuple[jax.Array, jax.Array]:
  """Rolls out the updated feedback law; returns the new trajectory and its cost."""

  def step(carry: jax.Array, inputs: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
    (*pose, cost), (old, target, gain) = carry, inputs
    drift = [pose[i] - old[i] for i in range(3)]
    speed, turn = _limited(
      tracker,
      old[3] + size * gain[0] + _dot(gain[2:5], drift),
      old[4] + size * gain[1] + _dot(gain[5:8], drift),
    )
    x, y, yaw = advance(pose, (speed, turn), tracker.dt)
    cost += tracker.position_weight * ((x - target[0]) ** 2 + (y - target[1]) ** 2)
    cost += tracker.heading_weight * (yaw - target[2]) ** 2
    cost += tracker.speed_weight * speed**2 + tracker.turn_weight * turn**2
    return jnp.stack([x, y, yaw, cost]), jnp.stack([*pose, speed, turn])

  end, updated = jax.lax.scan(step, jnp.append(start, 0.0), (trajectory, targets.T, gains))
  return updated, end[3]


def _backward(tracker: Tracker, trajectory: jax.Array, targets: jax.Array) -> jax.Array:
  """Gains `[N, 8]`: the feed-forward (v, w), then the feedback rows of v and of w."""
  dt, (pose, control) = tracker.dt, jnp.split(trajectory.T, [3])
  midway = pose[2] + dt * control[1] / 2
  errors = jnp.stack(advance(pose, control, dt)) - targets
  stages = jnp.stack([dt * jnp.cos(midway), dt * jnp.sin(midway), *control, *errors], axis=1)
  weights = tracker.position_weight, tracker.position_weight, tracker.heading_weight
  upper = [(i, j) for i in range(3) for j in range(i, 3)]

  def step(value: jax.Array, stage: jax.Array) -> tuple[jax.Array, jax.Array]:
    cos, sin, speed, turn, *error = stage
    slope = [value[i] + weights[i] * error[i] for i in range(3)]
    curve = [[value[3 + upper.index((min(i, j), max(i, j)))] for j in range(3)] for i in range(3)]
    for i in range(3):
      curve[i][i] += weights[i]
    # Columns of the Jacobian of `advance`. Those of x and y are unit vectors.
    by_yaw = [-speed * sin, speed * cos, 1.0]
    by_speed = [cos, sin, 0.0]
    by_turn = [by_yaw[0] * dt / 2, by_yaw[1] * dt / 2, dt]

    def pull_back(row: list[Any]) -> list[Any]:
      return [row[0], row[1], _dot(row, by_yaw)]

    curve_speed, curve_turn = ([_dot(row, by) for row in curve] for by in (by_speed, by_turn))
    q_v = tracker.speed_weight * speed + _dot(by_speed, slope)
    q_w = tracker.turn_weight * turn + _dot(by_turn, slope)
    q_vv = tracker.speed_weight + _dot(by_speed, curve_speed) + 1e-6
    q_ww = tracker.turn_weight + _dot(by_turn, curve_turn) + 1e-6
    q_vw = _dot(by_speed, curve_turn)
    q_vx, q_wx, q_x = pull_back(curve_speed), pull_back(curve_turn), pull_back(slope)
    q_xx = [pull_back(list(column)) for column in zip(*map(pull_back, curve), strict=True)]

    # The 2 x 2 box QP: the free optimum, clipped, then each control again given the other.
    free_turn = turn + (q_vw * q_v - q_vv * q_w) / (q_vv * q_ww - q_vw**2)
    k_w = jnp.clip(free_turn, -tracker.max_turn, tracker.max_turn) - turn
    wanted_speed = speed - (q_v + q_vw * k_w) / q_vv
    k_v = jnp.clip(wanted_speed, -tracker.max_speed, tracker.max_speed) - speed
    wanted_turn = turn - (q_w + q_vw * k_v) / q_ww
    k_w = jnp.clip(wanted_turn, -tracker.max_turn, tracker.max_turn) - turn

    # A control at its limit gets no feedback.
    v_free, w_free = abs(wanted_speed) < tracker.max_speed, abs(wanted_turn) < tracker.max_turn
    coupling = jnp.where(v_free & w_free, q_vw, 0.0)
    scale = 1 / (q_vv * q_ww - coupling**2)
    gain_v = [v_free * scale * (coupling * q_wx[i] - q_ww * q_vx[i]) for i in range(3)]
    gain_w = [w_free * scale * (coupling * q_vx[i] - q_vv * q_wx[i]) for i in range(3)]
    slope = [q_x[i] + q_vx[i] * k_v + q_wx[i] * k_w for i in range(3)]
    packed = [q_xx[i][j] + q_vx[i] * gain_v[j] + q_wx[i] * gain_w[j] for i, j in upper]
    return jnp.stack([*slope, *packed]), jnp.stack([k_v, k_w, *gain_v, *gain_w])

  return jax.lax.scan(step, jnp.zeros(9, stages.dtype), stages, reverse=True)[1]


def _dot(a: Any, b: Any) -> Any:
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
