"""The manual's commands and snippets run, and so does the package once installed."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT, doc_blocks
from test_training import TINY

from xnav.cli.main import main

pytestmark = pytest.mark.slow
SMALL_RUN = [
  f"--{name}={value}"
  for name, value in (
    TINY
    | {"layouts": 1, "goals": 4, "episodes": 1, "pretraining.steps": 5, "posttraining.steps": 5}
  ).items()
]


def test_the_readmes_navigate_command_and_snippet(two_rooms, tmp_path, monkeypatch):
  monkeypatch.chdir(tmp_path)
  shutil.copy(two_rooms, "office.yaml")
  (line,) = (
    x
    for code in doc_blocks("../README.md", "sh")
    for x in code.splitlines()
    if "xnav navigate" in x
  )
  assert main(shlex.split(line, comments=True)[1:]) == 0
  (snippet,) = doc_blocks("../README.md", "python")
  exec(snippet, names := {})
  assert names["drive"]["success"] == 1 and names["scores"]["episodes"] == 20


def test_training_from_the_shipped_policy_keeps_its_skill(tmp_path):
  sizes = [
    "--layouts=2",
    "--goals=16",
    "--episodes=5",
    "--posttraining.steps=20",
    "--posttraining.robots=64",
  ]
  assert main(["train", "navigation", "--policy=navigation", f"--out={tmp_path}", *sizes]) == 0
  assert json.loads((tmp_path / "metrics.json").read_text())["success"] >= 0.85


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_trains_and_navigates_once_installed(source, two_rooms, tmp_path):
  """Set XNAV_TEST_PYTHON to install the git copy under another Python."""

  def run(*command):
    subprocess.run(
      list(map(str, command)), cwd=tmp_path, check=True, env=os.environ | {"PYTHONPATH": ""}
    )

  python, package = os.environ.get("XNAV_TEST_PYTHON", sys.executable), f"git+{ROOT.as_uri()}"
  if source == "wheel":
    run("git", "clone", "--quiet", ROOT, "clone")
    run(sys.executable, "-m", "build", "--wheel", "--outdir=dist", "clone")
    python, (package,) = sys.executable, tmp_path.glob("dist/*.whl")
  run(python, "-m", "venv", "venv")
  run(tmp_path / "venv/bin/pip", "install", "--quiet", package)
  run(tmp_path / "venv/bin/xnav", "train", "navigation", "--out=run", *SMALL_RUN)
  run(tmp_path / "venv/bin/xnav", "navigate", "--out=drive", f"--scene={two_rooms}")
  assert json.loads((tmp_path / "run/metrics.json").read_text())["finished"]
  assert json.loads((tmp_path / "drive/metrics.json").read_text())["success"] == 1
