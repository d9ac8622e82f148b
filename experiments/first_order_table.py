"""The cost's gradient against GQRM, by transitions: python -m experiments.first_order_table"""

from absl import app

from experiments import grids
from xnav.navigation.config import PRESETS

_HALF = {"posttraining.steps": PRESETS["quick"].posttraining.steps // 2}
_VARIANTS = {
  "GQRM": {"method": "gqrm"},
  "GQRM, half the transitions": {"method": "gqrm"} | _HALF,
  "Gradient, half the transitions": {"method": "gradient"} | _HALF,
  "Both, half the transitions": {"method": "gqrm+gradient"} | _HALF,
}


def main(_: list[str]) -> None:
  grids.print_table(grids.run(_VARIANTS, {}))


if __name__ == "__main__":
  grids.define_flags("runs/methods", seeds=[0])
  app.run(main)
