"""GQRM beside its baselines at the `quick` budget: python -m experiments.methods_table

Each baseline has the value of its main setting that did best in `baseline_search`.
"""

from absl import app

from experiments import grids

_METHODS = {
  "GQRM": {"method": "gqrm"},
  "DPMD": {"method": "dpmd", "gqrm.gain": 1.0},
  "DPPO": {"method": "dppo", "posttraining.actor_rate": 1e-4},
  "DSRL": {"method": "dsrl", "policy.steering": 0.75},
  "SFT": {"method": "sft", "posttraining.actor_rate": 5e-4},
}


def main(_: list[str]) -> None:
  grids.print_table(grids.run(_METHODS, {}))


if __name__ == "__main__":
  grids.define_flags("runs/methods", seeds=[0, 1, 2])
  app.run(main)
