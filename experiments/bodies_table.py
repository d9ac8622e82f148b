"""One policy on every body, on rigid and on reduced physics: python -m experiments.bodies_table"""

from absl import app, flags

from experiments import tables

_POLICY = flags.DEFINE_string("policy", "navigation", "A shipped policy's name or a folder.")
_ROBOTS = flags.DEFINE_list("robots", "dingo,go2,g1", "Names or files.")
_PLAN_SECONDS = flags.DEFINE_float("plan_seconds", 0, "Time between plans; 0 is the policy's own.")


def main(_: list[str]) -> None:
  table = tables.Table()
  for robot in _ROBOTS.value:
    for title, physics in (("rigid", "auto"), ("reduced", "reduced")):
      changes = {"robot": robot, "physics": physics, "plan_seconds": _PLAN_SECONDS.value}
      results = table.row(f"{robot}, {title}", _POLICY.value, changes)
      if traps := [result for result in results if result.trial.scene.name.startswith("traps")]:
        tables.print_row(f"{robot}, {title}, traps alone", traps)


if __name__ == "__main__":
  tables.define_flags(episodes=100)
  app.run(main)
