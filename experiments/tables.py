"""Prints navigation results as rows of a Markdown table."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from absl import flags

from xnav import api, settings
from xnav.navigation.evaluation import Result, summarise
from xnav.navigation.suite import Trial
from xnav.runs.navigation.evaluate import Driver, Options

HEADER = "| | Success | Contact-free | SPL | Failures |\n|---|---|---|---|---|"


def print_row(title: str, results: Sequence[Result]) -> None:
  scores = "{success:.1%} | {contact_free_success:.1%} | {spl:.2f}".format(**summarise(results))
  failures = sum(not result.success for result in results)
  print(f"| {title} | {scores} | {failures} of {len(results)} |", flush=True)


def define_flags(episodes: int) -> None:
  flags.DEFINE_multi_string("scene", [], "Generators or files; by default the furnished four.")
  flags.DEFINE_integer("episodes", episodes, "For each scene or generator.")
  flags.DEFINE_float("max_length", 20, "Longest route in metres.")
  flags.DEFINE_integer("seed", 2027, "Seed of the scenes and episodes.")
  flags.DEFINE_string("rows", "", "Print only the rows whose titles hold this.")


@dataclasses.dataclass
class Table:
  """Rows for bodies of one shape share their episodes."""

  _trials: dict[Any, list[Trial]] = dataclasses.field(default_factory=dict)

  def row(self, title: str, policy: str, changes: Mapping[str, Any]) -> list[Result]:
    given = flags.FLAGS
    if given.rows not in title:
      return []
    if not self._trials:
      api.keep_compiled()
      print(HEADER)
    common = {"seed": given.seed, "max_length": given.max_length}
    driver = Driver.open(policy, settings.override(Options(), {**common, **changes}))
    kind = driver.robot.name, driver.robot.body.height, driver.options.in_view
    if kind not in self._trials:
      groups = driver.trials(given.scene, given.episodes).values()
      self._trials[kind] = [trial for group in groups for trial in group]
    results = driver.drive(title, self._trials[kind])
    print_row(title, results)
    return results
