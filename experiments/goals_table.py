"""A `vit` policy on each kind of goal, and goal-blind: python -m experiments.goals_table"""

from absl import app, flags

from experiments import tables

_RUN = flags.DEFINE_string("run", None, "A training run's folder; by default the shipped policies.")


def main(_: list[str]) -> None:
  before, after = (
    (f"{_RUN.value}/pretrained", _RUN.value)
    if _RUN.value
    else ("navigation-vit-pretrained", "navigation-vit")
  )
  table = tables.Table()
  table.row("Hard point goals, goal-blind", after, {"goal_kind": "none"})
  table.row("Hard point goals, pre-trained", before, {})
  table.row("Hard point goals, post-trained", after, {})
  for goal in ("none", "point", "image", "pixel"):
    results = table.row(f"Goals in view, {goal}", after, {"goal_kind": goal, "in_view": True})
    if results and goal == "none":
      print(f"| Of those, {sum(result.reached for result in results)} passed the goal | | | | |")


if __name__ == "__main__":
  tables.define_flags(episodes=50)
  app.run(main)
