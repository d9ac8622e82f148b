"""`xnav evaluate skills`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from xnav import files
from xnav import settings as configs
from xnav.progress import progress
from xnav.runs import folder
from xnav.runs.html import Report
from xnav.runs.skills import drawing
from xnav.runs.skills.references import gather
from xnav.skills import evaluation
from xnav.skills import policy as policies
from xnav.skills.clips import Clip
from xnav.skills.config import Test
from xnav.skills.humanoid import Humanoid
from xnav.types import InputError, Metrics


def evaluate(task: str, out: Path, policy: str | None, settings: Mapping[str, Any]) -> Metrics:
  test, name = configs.override(Test(), settings), policy or task
  opened = policies.load(name)
  if test.motions or opened.from_gait:
    clips, source = gather(Humanoid(opened.config.humanoid), test.motions), "recorded"
  elif "decoder" in opened.weights:
    clips, source = opened.recollect(), "decoded"
  else:
    raise InputError(f"{name} does not hold its clips; give their folder with --motions")
  with folder.claim(out):
    report = Report(f"Evaluation of {name}")
    return assess_and_write(out, opened, clips, test, report, {"references": source})


def assess_and_write(
  out: Path, policy: policies.Policy, clips: Sequence[Clip], test: Test, report: Report,
  extra: Metrics,
) -> Metrics:  # fmt: skip
  with progress("testing") as advance:
    found = evaluation.assess(policy, clips, test, lambda note: advance(note=note))
  humanoid, metrics = Humanoid(policy.config.humanoid), found.metrics | extra
  by_group = {name for name in metrics if name.startswith(tuple(found.groups))}
  report.section("Results", "Errors are root-relative unless they are called global.")
  report.table([{"measure": k, "value": x} for k, x in metrics.items() if k not in by_group])
  report.section("By group")
  report.table([{"group": group} | row for group, row in found.groups.items()])
  report.section("By clip")
  report.table(found.rows)
  with progress("drawing") as advance:
    pairs = [(clips[index], found.takes[index][0]) for index in drawing.examples(clips)]
    animation = drawing.beside_reference(humanoid, pairs)
    advance(note="plots")
    report.section("Imitation", "The reference is on the left, and its first rollout on the right.")
    report.picture(animation)
    if found.variations:
      report.section("The latent sphere", "Clips, and latents drawn round them.")
      report.picture(drawing.sphere(clips, found.directions, found.variations))
      report.section("Root paths from above", "The clip is black; each colour is a drawn latent.")
      report.picture(drawing.paths(clips, found.variations))
    if found.journeys:
      report.section("Goals", "Ticks show where the pelvis faces.")
      report.picture(drawing.journeys(found.journeys))
  if policy.credits:
    report.section("Credits", policy.credits)
  files.write_whole(out / "animation.gif", animation)
  rows = [list((row | {"clip": files.inert(row["clip"])}).values()) for row in found.rows]
  files.write_csv(out / "clips.csv", list(found.rows[0]), rows)
  report.write(out / "report.html")
  files.write_json(out / "metrics.json", metrics)
  return metrics
