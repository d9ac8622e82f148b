"""The run loop, on a stage that compiles at once."""

import contextlib
import json
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
import toy

from xnav import InputError
from xnav.cli.main import main
from xnav.navigation import policy
from xnav.runs import folder
from xnav.runs.html import Report


def test_a_paused_run_resumes_to_the_same_end(tmp_path):
  steps = [toy.run(tmp_path / "a", minutes=1e-9)["steps"] for _ in range(5)]
  assert steps == [5, 10, 15, 25, 30]
  assert toy.run(tmp_path / "a") == toy.run(tmp_path / "b")
  assert list((tmp_path / "a/tensorboard/first").glob("events.*"))


@pytest.mark.parametrize("vary", [None, pytest.param({"seed": [0, 1]}, marks=pytest.mark.slow)])
def test_a_run_or_grid_killed_while_it_saves_resumes_to_the_same_end(tmp_path, vary):
  given = {"changes": {"first.steps": 400, "first.ballast": 25_000}, "vary": vary}
  eager = {"out": tmp_path / "a", "checkpoint_seconds": 0.0, "count": 2 if vary else 1}
  reached = [0]

  def newest():
    saves = tmp_path.glob("a/cells/*/checkpoints/first/*" if vary else "a/checkpoints/first/*")
    with contextlib.suppress(FileNotFoundError):
      return max((int(path.name) for path in saves if path.name.isdigit()), default=0)
    return 0

  for seed in range(2):
    with subprocess.Popen(toy.command(given | eager)) as process:
      while newest() <= reached[-1]:
        assert process.poll() is None
        time.sleep(0.01)
      time.sleep(random.Random(seed).uniform(0, 0.2))
      process.send_signal(signal.SIGKILL)
    reached.append(newest())
  assert reached[-1] < 400
  resumed, whole = (toy.run(tmp_path / name, **given) for name in "ab")
  for one, other in zip(resumed, whole, strict=True) if vary else ():
    # Side by side on two devices, a logged loss may round the other way.
    assert one.pop("losses") == pytest.approx(other.pop("losses"), rel=1e-7)
  assert resumed == whole


def test_a_folder_belongs_to_one_run(tmp_path):
  with folder.claim(tmp_path, {"seed": 0}), pytest.raises(InputError, match="another xnav process"):
    folder.claim(tmp_path, {"seed": 0}).__enter__()
  before = (tmp_path / "run.json").read_bytes()
  for identity, message in (
    ({"seed": 1}, "seed is 0 there and 1 here"),
    (None, "holds a training run"),
  ):
    with pytest.raises(InputError, match=message), folder.claim(tmp_path, identity):
      pass
  assert (tmp_path / "run.json").read_bytes() == before


def test_training_does_not_replace_other_results(tmp_path):
  (tmp_path / "metrics.json").write_text("{}")
  with pytest.raises(InputError, match="already holds metrics"), folder.claim(tmp_path, {}):
    pass


def test_lines_go_on_while_the_work_reports_nothing():
  code = """
import time
from xnav import progress
progress.LINE_SECONDS = 0.2
with progress.progress("outer"), progress.progress("[inner]", 10) as advance:
  advance(note="a note")
  time.sleep(1.5)
"""
  done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
  lines = done.stderr.splitlines()
  assert len(lines) > 1 and all(re.fullmatch(r"\[inner]: . s so far  a note", x) for x in lines)


def test_users_text_stays_text_in_a_report(tmp_path):
  text = '"><script>'
  report = Report(text)
  report.section(text, text)
  report.table([{text: text}])
  report.picture(b"GIF89a", text)
  report.write(tmp_path / "report.html")
  assert "<script>" not in (tmp_path / "report.html").read_text()


def old_run(tmp_path, version):
  """A tiny run that an earlier release paused half-way through post-training, and its command."""
  archive = Path(__file__).parent / f"format_{version}_run.tar.xz"
  shutil.unpack_archive(archive, tmp_path, filter="data")
  command = json.loads((tmp_path / "run/policy/manifest.json").read_text())["command"]
  return tmp_path / "run", shlex.split(command)[1:]


def test_a_policy_of_format_1_opens_whole(tmp_path):
  run, _ = old_run(tmp_path, 1)
  stored, loaded = safetensors.numpy.load_file(run / "policy/weights.safetensors"), policy.load(run)
  assert sum(x.size for x in jax.tree.leaves(loaded.weights)) == sum(
    x.size for x in stored.values()
  )
  assert loaded.robots == "dingo" and loaded.planner.config.network.embodiment == "none"


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_a_run_of_an_earlier_format_goes_on_from_its_weights(tmp_path, version):
  run, command = old_run(tmp_path, version)
  before = policy.load(run).weights
  assert main([*command, f"--out={run}", "--seed=1"]) == 2
  assert main([*command, f"--out={run}"]) == 0
  after, metrics = policy.load(run).weights, json.loads((run / "metrics.json").read_text())
  assert metrics["finished"] and metrics["transitions"] == 40
  assert jax.tree.all(jax.tree.map(np.array_equal, before["base"], after["base"]))
  old, new = (x["critic"]["twins_0"]["Dense_0"]["kernel"] for x in (before, after))
  assert 0 < abs(new - old).max() < 0.01
