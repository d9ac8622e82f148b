"""`xnav retarget`: see what training would make of a folder of clips."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from xnav import files
from xnav import settings as configs
from xnav.progress import progress
from xnav.runs import folder
from xnav.runs.html import Report
from xnav.runs.skills import drawing
from xnav.runs.skills.references import gather
from xnav.skills.config import Body
from xnav.skills.humanoid import RATE, Humanoid
from xnav.types import Metrics


def retarget(motions: Path, out: Path, settings: Mapping[str, Any]) -> list[Metrics]:
  humanoid = Humanoid(configs.override(Body(), settings).humanoid)
  clips, report = gather(humanoid, str(motions)), Report(f"Clips in {motions.name}")
  rows = [
    {
      "clip": clip.name,
      "group": clip.group,
      "seconds": (len(clip.states) - 1) / RATE,
      "distance": clip.distance,
      "turn_deg": float(np.degrees(clip.turn)),
      "misfit_deg": float(np.degrees(clip.misfit)),
    }
    for clip in clips
  ]
  report.section("Clips", "The misfit is the mean angle between our bones and the performer's.")
  report.table(rows)
  report.section("On the humanoid")
  with folder.claim(out), progress("animating", len(clips)) as advance:
    for clip in clips:
      report.picture(drawing.preview(humanoid, clip), clip.name)
      advance()
    report.write(out / "preview.html")
    files.write_json(out / "clips.json", rows)
  return rows
