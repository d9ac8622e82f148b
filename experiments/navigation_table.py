"""What each part of a trained run contributes: python -m experiments.navigation_table --run DIR"""

from absl import app, flags

from experiments import tables

_RUN = flags.DEFINE_string("run", None, "A training run's folder; by default the shipped policies.")


def main(_: list[str]) -> None:
  before, after = (
    (f"{_RUN.value}/pretrained", _RUN.value)
    if _RUN.value
    else ("navigation-pretrained", "navigation")
  )
  table = tables.Table()
  table.row("Pre-trained", before, {})
  table.row("Post-trained", after, {})
  table.row("Pre-trained, one sample", before, {"candidates": 1})
  table.row("Post-trained, one sample", after, {"candidates": 1})
  table.row("Post-trained, no guidance", after, {"guidance": False})
  table.row("Post-trained, no safety stop", after, {"safety": False})
  table.row("Post-trained critic, random paths", after, {"source": "random"})
  table.row("Straight at the goal", after, {"source": "straight", "guidance": False})


if __name__ == "__main__":
  tables.define_flags(episodes=100)
  app.run(main)
