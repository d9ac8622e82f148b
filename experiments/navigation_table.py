"""What each part of a trained run contributes: python -m experiments.navigation_table --run DIR"""

from pathlib import Path

from absl import app, flags

from xnav.navigation import policy
from xnav.navigation.evaluation import EvaluationConfig, drive_trials, summarise
from xnav.navigation.task import Task
from xnav.robots.physics import choose_engine
from xnav.runs.navigation.evaluate import make_trials

_RUN = flags.DEFINE_string("run", None, "A training run's folder; by default the shipped policies.")
_SCENES = flags.DEFINE_multi_string("scene", [], "Generators or map files; by default all four.")
_EPISODES = flags.DEFINE_integer("episodes", 100, "For each scene or generator.")
_MAX_LENGTH = flags.DEFINE_float("max_length", 20, "Longest route in metres.")
_SEED = flags.DEFINE_integer("seed", 2027, "Seed of the scenes and episodes.")
_ROWS = (
  ("Pre-trained, best of 8", 0, EvaluationConfig()),
  ("Post-trained, best of 8", 1, EvaluationConfig()),
  ("Pre-trained, one sample", 0, EvaluationConfig(candidates=1)),
  ("Post-trained, one sample", 1, EvaluationConfig(candidates=1)),
  ("Post-trained critic, best of 8 random paths", 1, EvaluationConfig(source="random")),
  ("Straight at the goal", 1, EvaluationConfig(source="straight")),
)


def main(_: list[str]) -> None:
  names = (
    [Path(_RUN.value, "pretrained"), _RUN.value]
    if _RUN.value
    else ["navigation-pretrained", "navigation"]
  )
  policies = [policy.load(name) for name in names]
  planner = policies[1].planner
  task = Task(planner.config.driving, planner.robot, choose_engine())
  lengths = EvaluationConfig(max_length=_MAX_LENGTH.value)
  groups = make_trials(_SCENES.value, _EPISODES.value, task.robot, lengths, _SEED.value)
  trials = [trial for group in groups.values() for trial in group]
  print("| Policy | Success | Contact-free | SPL | Failures |\n|---|---|---|---|---|")
  for title, index, config in _ROWS:
    results = drive_trials(planner, task, policies[index].weights, trials, config, _SEED.value)
    scores = "{success:.1%} | {contact_free_success:.1%} | {spl:.2f}".format(**summarise(results))
    print(
      f"| {title} | {scores} | {sum(not r.success for r in results)} of {len(results)} |",
      flush=True,
    )


if __name__ == "__main__":
  app.run(main)
