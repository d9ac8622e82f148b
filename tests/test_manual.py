"""The manual's commands run from a wheel. Its snippets run beside each method's tests.

Set XNAV_TEST_PYTHON to install it under another Python.
"""

import importlib.util
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
import requests
from conftest import ROOT, doc_blocks
from test_motions import waving_folder

import xnav
from experiments.benchmarks import inputs
from xnav.cli.main import main

HAS_TORCH = importlib.util.find_spec("torch") is not None
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NAVIGATION = "--layouts=1 --goals=4 --posttraining.steps=1 --posttraining.robots=6"
SKILLS = "--grounding.steps=1 --skills.steps=1 --skills.robots=8 --goals.steps=0 --latents=2"
SHRUNK = {  # Flags that follow a command that begins so.
  "xnav (train|grid|evaluate)": "--episodes=1",
  "xnav (train|grid) navigation": NAVIGATION,
  "xnav (train|grid) navigation(?!.*--policy)": "--pretraining.steps=1",
  "xnav (train|grid) (walk|velstand)": "--ppo.steps=1 --ppo.robots=8",
  "xnav train parkour": "--teacher.steps=1 --teacher.robots=8 --student.steps=1 --student.robots=4",
  "xnav (train|grid) skills": SKILLS,
  "xnav evaluate traversability": "--layouts=1 --views=1 --trails=0 --driving_seconds=5",
  "xnav record": "--seconds=5",
  "xnav serve": "--port=0",
  ".*--coordinator": "--coordinator= --processes=1 --process=0 --out=run",  # Two hosts: test_grids.
}
PROGRESS = re.compile(r"[^:]+: (\d+ s so far|\d+%)|.* \(\d+ more to come\)")


def commands(page, program):
  lines = re.findall(rf"^(?:    )?({program} .*)", page.read_text(), re.MULTILINE)
  return [shlex.join(shlex.split(line, comments=True)) for line in lines]


def install(package, folder):
  python = os.environ.get("XNAV_TEST_PYTHON", sys.executable)
  subprocess.run([python, "-m", "venv", folder / "venv"], check=True)
  subprocess.run([folder / "venv/bin/pip", "install", "--quiet", package], check=True)
  return folder / "venv/bin/xnav"


def start(program, words, folder):
  pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
  return subprocess.Popen(
    [program, *words], cwd=folder, env=os.environ | {"PYTHONPATH": ""}, **pipes
  )


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
  folder = tmp_path_factory.mktemp("wheel")
  subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
  subprocess.run([sys.executable, "-m", "build", "-wo", folder, folder / "clone"], check=True)
  (wheel,) = folder.glob("*.whl")
  assert wheel.stat().st_size < 35e6
  return install(f"{wheel}[export{',convert' * HAS_TORCH}]", folder)


@pytest.fixture
def users_files(two_rooms, tmp_path):
  shutil.copy(two_rooms, tmp_path / "office.yaml")
  (tmp_path / "rover.yaml").write_text(doc_blocks("robots.md", "yaml")[0])
  PIL.Image.fromarray(np.full((480, 640), 3000, np.uint16)).save(tmp_path / "depth.png")
  for name in ("rgb.jpg", "photo.jpg"):
    PIL.Image.new("RGB", (640, 480), "olive").save(tmp_path / name)
  waving_folder(tmp_path / "clips")
  return tmp_path


@pytest.mark.parametrize("page", [ROOT / "BUILD.md", *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
  for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
    target = page.parent / path if path else page
    assert target.exists()
    if anchor:
      titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
      assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@pytest.mark.slow
@pytest.mark.parametrize(
  "page", [x for x in PAGES if commands(x, "xnav")], ids=lambda page: page.name
)
def test_a_pages_commands_run_from_the_wheel_without_warnings(page, from_wheel, users_files):
  lines = commands(page, "xnav")
  if any("recording.bag" in line for line in lines):
    xnav.record(users_files / "recording.bag", seconds=1)
  if any("convert" in line for line in lines) and HAS_TORCH:
    inputs.checkpoint(users_files / "x-navdp_posttrain.ckpt", 0)
  else:
    lines = [line for line in lines if "x-navdp" not in line]
  for line in lines:
    line = " ".join([line, *(flags for head, flags in SHRUNK.items() if re.match(head, line))])
    with start(from_wheel, shlex.split(line)[1:], users_files) as process:
      if "serve" in line:
        requests.post(f"{process.stdout.readline().split()[-1]}/shutdown")
      errors = process.communicate()[1]
    assert process.returncode == 0, f"{line}\n{errors}"
    assert [x for x in errors.splitlines() if not PROGRESS.match(x)] == []


@pytest.mark.slow
def test_mjx_prints_no_warnings(from_wheel, tmp_path):
  words = "evaluate walk --physics=mjx --episodes=2 --out=scores"
  with start(from_wheel, words.split(), tmp_path) as process:
    errors = process.communicate()[1]
  assert process.returncode == 0, errors
  assert [x for x in errors.splitlines() if not PROGRESS.match(x)] == []


@pytest.mark.slow
@pytest.mark.parametrize("line", sorted({x for page in PAGES for x in commands(page, "python -m")}))
def test_an_experiment_takes_its_documented_flags(line):
  """Running them all would take a day."""
  subprocess.run(
    [sys.executable, *shlex.split(line)[1:], "--only_check_args"], cwd=ROOT, check=True
  )


@pytest.mark.slow
def test_the_readmes_snippet(users_files, monkeypatch):
  monkeypatch.chdir(users_files)
  (snippet,) = doc_blocks("../README.md", "python")
  exec(snippet, names := {})
  assert names["drive"]["success"] == 1 and names["scores"]["episodes"] == 20


@pytest.mark.slow
def test_training_from_the_shipped_policy_keeps_its_skill(tmp_path):
  sizes = "--layouts=2 --goals=16 --episodes=5 --posttraining.steps=20 --posttraining.robots=64"
  assert (
    main(["train", "navigation", "--policy=navigation", f"--out={tmp_path}", *sizes.split()]) == 0
  )
  assert json.loads((tmp_path / "metrics.json").read_text())["success"] >= 0.85


@pytest.mark.slow
def test_it_navigates_once_installed_from_git(users_files):
  program = install(f"git+{ROOT.as_uri()}", users_files)
  start(program, ["navigate", "--out=drive", "--scene=office.yaml"], users_files).communicate()
  assert json.loads((users_files / "drive/metrics.json").read_text())["success"] == 1
