"""One change to the method at a time: python -m experiments.ablations_table

It runs 150 steps of each stage.
"""

from typing import Any

from absl import app

from experiments import grids


def perturbation(**changes: float) -> dict[str, Any]:
  return {f"exploration.perturbation.{name}": value for name, value in changes.items()}


_UNPERTURBED = perturbation(keep=1.0, reverse_cap=0.0)
_BARE = perturbation(straight=0.0, stretch=0.0, rotation=0.0, no_goal=0.0)
_PAPERS = {
  "The whole method": {},
  "No perturbation": _UNPERTURBED,
  "Gaussian noise in its place": _UNPERTURBED | perturbation(gaussian=0.1),
  "Flips only": _BARE | perturbation(mixing=0.0),
  "Mixing only": _BARE | perturbation(flip=0.0),
  "No extrapolation": perturbation(subtracting=0.0),
  "RTC off": {"evaluation.guidance": False},
  "Mean and deviation by state": {"gqrm.normaliser": "paper"},
  "Mean and deviation by batch": {"gqrm.normaliser": "batch"},
  "3 tuned steps, not 8": {"policy.tuned_steps": 3},
  "10 tuned steps": {"policy.tuned_steps": 10},
}
_OURS = {
  "Off: turning candidates": perturbation(rotation=0.0),
  "Off: unperturbed candidates compete": {"exploration.best_of_all": False},
  "Off: the geodesic reward": {"exploration.reward.kind": "published"},
  "Off: training the encoders": {"posttraining.train_encoders": False},
  "Off: mirroring": {"posttraining.mirror": False},
  "Off: replanning every second": {
    "policy.driving.replan_seconds": 3.0,
    "policy.driving.replan_metres": 6.0,
  },
  "Off: wandering in pre-training": {"pretraining.wander": 0.0},
  "Off: the critics' probes": {"policy.network.probes": False},
  "Off: timing by the limits": {"policy.driving.timing": "constant"},
  "Off: the closed loop": {"policy.driving.closed_loop": False},
  "Off: the safety stop": {"policy.driving.safety": False},
  "Off: that and the memory": {"policy.driving.safety": False, "policy.driving.memory": "frames"},
}
_BODIES = {
  f"Three robots, {4 * layouts} scenes, {kind}": {
    "robot": "dingo,go2,g1",
    "layouts": layouts,
    "policy.network.embodiment": kind,
  }
  for layouts in (6, 14)
  for kind in ("film", "concat")
}


def main(_: list[str]) -> None:
  grids.print_table(grids.run(_PAPERS | _OURS | _BODIES, grids.SHORT))


if __name__ == "__main__":
  grids.define_flags("runs/ablations", seeds=[0])
  app.run(main)
