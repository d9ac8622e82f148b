"""The iLQR tracker beside CasADi/IPOPT."""

import functools
import itertools

import jax
import numpy as np

from experiments.benchmarks import peers
from experiments.benchmarks.measure import Race
from xnav.control import ilqr


def tracker(name: str, batch: int) -> Race:
  weights, timing = peers.TRACKERS[name]
  problems = peers.tracking_problems(max(batch, 128), 7, timing).reshape(-1, batch, 30, 3)
  solve = jax.jit(jax.vmap(functools.partial(ilqr.solve, weights, np.zeros(3, np.float32))))
  batches = itertools.cycle(problems)
  yield lambda: solve(next(batches)).controls
  ipopt = peers.ipopt_tracker(weights)
  yield "CasADi/IPOPT", lambda: [ipopt(problem) for problem in next(batches)]
