"""Three values of each baseline's main setting: python -m experiments.baseline_search

It runs 150 steps of each stage, on a seed that `methods_table` does not use.
"""

from absl import app

from experiments import grids

SEARCHED = {
  "dppo": ("posttraining.actor_rate", (1e-5, 1e-4, 1e-3)),
  "dsrl": ("policy.steering", (0.75, 1.5, 3.0)),
  "dpmd": ("gqrm.gain", (0.5, 1.0, 2.0)),
  "sft": ("posttraining.actor_rate", (1e-4, 5e-4, 2e-3)),
}


def main(_: list[str]) -> None:
  variants = {
    f"{method}, {name} {value:g}": {"method": method, name: value}
    for method, (name, values) in SEARCHED.items()
    for value in values
  }
  grids.print_table(grids.run(variants, grids.SHORT))


if __name__ == "__main__":
  grids.define_flags("runs/baseline_search", seeds=[100])
  app.run(main)
