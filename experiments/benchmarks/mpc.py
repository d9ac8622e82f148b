"""The iLQR tracker beside CasADi/IPOPT: python -m experiments.benchmarks.mpc"""

import functools

import jax
import numpy as np
from absl import app, flags

from experiments.benchmarks import peers
from xnav.control import ilqr

_BATCH = flags.DEFINE_integer("batch", 256, "Problems.")
_SEED = flags.DEFINE_integer("seed", 7, "Seed of the problems.")


def compare(name: str) -> None:
  tracker, timing = peers.TRACKERS[name]
  problems = peers.tracking_problems(_BATCH.value, _SEED.value, timing)
  ipopt, solve = (
    peers.ipopt_tracker(tracker),
    functools.partial(ilqr.solve, tracker, np.zeros(3, np.float32)),
  )
  one, many = jax.jit(solve), jax.jit(jax.vmap(solve))
  excess = np.asarray(many(problems).cost) / [ipopt(problem) for problem in problems] - 1
  theirs, single, batched = (
    peers.seconds_per_call(call) / len(problems)
    for call in (
      lambda: [ipopt(problem) for problem in problems],
      lambda: [one(problem).controls.block_until_ready() for problem in problems],
      lambda: many(problems),
    )
  )
  print(
    f"{name}: IPOPT {theirs * 1e6:.0f} us; xnav {single * 1e6:.0f} us alone "
    f"({theirs / single:.0f}x) and {batched * 1e6:.1f} us in a batch ({theirs / batched:.0f}x). "
    f"Cost above IPOPT's: median {np.median(excess):.3%}, worst {excess.max():.2%}; "
    f"within 1% on {np.mean(excess < 0.01):.1%}"
  )


def main(_: list[str]) -> None:
  for name in peers.TRACKERS:
    compare(name)


if __name__ == "__main__":
  app.run(main)
