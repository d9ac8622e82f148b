"""MuJoCo's constraint problem, by Newton's method with an exact line search (Todorov 2014).

With pyramidal cones, every row is a spring whose force has bounds, so the acceleration solves

    M qacc = f_smooth + J^T clip(D (aref - J qacc), lowest, highest).

MJX's own solver searches each line in a loop, which makes an accelerator wait for the host, and
has no reverse mode. Here the derivative of the answer comes from that equation.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

_LONGEST_STEP = 4.0  # In Newton steps.


class Problem(NamedTuple):
  mass: jax.Array  # [V, V]
  smooth: jax.Array  # [V] all forces but the rows'.
  jacobian: jax.Array  # [R, V] for equalities, then friction, then limits and contacts.
  stiffness: jax.Array  # [R]
  reference: jax.Array  # [R]
  friction: jax.Array  # [E + F] bounds of the first rows: infinite for equalities.

  @property
  def bounds(self) -> tuple[jax.Array, jax.Array]:
    rest = 0, len(self.reference) - len(self.friction)
    return jnp.pad(-self.friction, rest), jnp.pad(self.friction, rest, constant_values=jnp.inf)

  def pulls(self, qacc: jax.Array) -> jax.Array:
    """The rows' forces before their bounds."""
    return self.stiffness * (self.reference - self.jacobian @ qacc)

  def forces(self, qacc: jax.Array) -> jax.Array:
    return jnp.clip(self.pulls(qacc), *self.bounds)

  def imbalance(self, qacc: jax.Array) -> jax.Array:
    return self.smooth + self.forces(qacc) @ self.jacobian - self.mass @ qacc

  def sides(self, pulls: jax.Array) -> jax.Array:
    """-1 or 1 for a row at a bound, and 0 for one between them."""
    lowest, highest = self.bounds
    return jnp.int8(pulls >= highest) - jnp.int8(pulls <= lowest)

  def curvature(self, qacc: jax.Array) -> jax.Array:
    springs = jnp.where(self.sides(self.pulls(qacc)) == 0, self.stiffness, 0)
    return self.mass + (self.jacobian.T * springs) @ self.jacobian


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def solve(problem: Problem, guess: jax.Array, iterations: int, tolerance: float) -> jax.Array:
  """Ends once a step changes no row's side, which is exact, or lowers the cost by `tolerance`."""

  def improve(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
    qacc, left = carry
    imbalance, pulls = problem.imbalance(qacc), problem.pulls(qacc)
    direction = solve_definite(problem.curvature(qacc), imbalance)
    along, gain = problem.jacobian @ direction, imbalance @ direction
    step = _line_search(problem, pulls, along, gain, direction @ problem.mass @ direction)
    changed = problem.sides(pulls - step * problem.stiffness * along) != problem.sides(pulls)
    return qacc + step * direction, (left - 1) * (changed.any() & (gain > 2 * tolerance))

  return jax.lax.while_loop(lambda carry: carry[1] > 0, improve, (guess, jnp.int32(iterations)))[0]


@solve.defjvp
def _solve_jvp(
  iterations: int, tolerance: float, primals: tuple, tangents: tuple
) -> tuple[jax.Array, jax.Array]:
  with jax.default_matmul_precision("highest"):  # The caller's has ended by now.
    problem, qacc = primals[0], solve(*primals, iterations, tolerance)
    _, push = jax.jvp(lambda x: x.imbalance(qacc), (problem,), tangents[:1])
    return qacc, solve_definite(problem.curvature(qacc), push)


def _line_search(
  problem: Problem, pulls: jax.Array, along: jax.Array, gain: jax.Array, inertia: jax.Array
) -> jax.Array:
  """The cost's slope is straight between the steps at which a row meets a bound: try them all."""
  (lowest, highest), rates = problem.bounds, problem.stiffness * along
  kinks = jnp.append((pulls - lowest) / rates, ((pulls - highest) / rates)[: len(problem.friction)])
  steps = jnp.append(jnp.nan_to_num(kinks).clip(0, _LONGEST_STEP), jnp.array([0, _LONGEST_STEP]))
  change = (pulls - steps[:, None] * rates).clip(lowest, highest) - pulls.clip(lowest, highest)
  slopes = steps * inertia - gain - jnp.sum(change * along, axis=1)
  below = jnp.where(slopes < 0, steps, -1).argmax()
  above = jnp.where(slopes < 0, jnp.inf, steps).argmin()
  share = jnp.nan_to_num(slopes[below] / (slopes[below] - slopes[above])).clip(0, 1)
  between = steps[below] + share * (steps[above] - steps[below])
  return jnp.select([gain <= 0, slopes[-1] < 0], [0.0, _LONGEST_STEP], between)


def solve_definite(matrix: jax.Array, vector: jax.Array) -> jax.Array:
  """By Gauss-Jordan elimination: two large LAPACK batches at once hang a machine with two cores."""

  def pivot(index: jax.Array, rows: jax.Array) -> jax.Array:
    row, is_own = rows[index] / rows[index, index], jnp.arange(len(rows))[:, None] == index
    return jnp.where(is_own, row, rows - rows[:, index, None] * row)

  def eliminate(_: object, vector: jax.Array) -> jax.Array:
    return jax.lax.fori_loop(0, len(matrix), pivot, jnp.column_stack([matrix, vector]))[:, -1]

  return jax.lax.custom_linear_solve(lambda x: matrix @ x, vector, eliminate, symmetric=True)
