"""Grids, and runs over several devices and hosts."""

import csv
import json
import socket
import subprocess
import sys

import jax
import numpy as np
import PIL.Image
import pytest
import scipy.stats
import toy
from test_training import TINY

from xnav import InputError, settings
from xnav.cli.main import main
from xnav.locomotion.config import TASK_PRESETS
from xnav.navigation.config import PRESETS
from xnav.policies.folder import load


def in_a_process(*runs):
  done = subprocess.run(toy.command(*runs), capture_output=True, text=True, timeout=200)
  assert done.returncode == 0, done.stderr
  return [json.loads(line) for line in done.stdout.splitlines()]


def read_rows(out):
  with (out / "grid.csv").open(newline="") as table:
    return list(csv.DictReader(table))


@pytest.mark.slow
def test_cells_on_four_devices_match_runs_made_alone_through_a_pause_and_a_divergence(tmp_path):
  vary = {"seed": [0, 1], "second.rate": [0.1, 0.3, 1e9]}
  grid = {"out": tmp_path / "grid", "vary": vary, "count": 4}
  paused, rows = in_a_process(grid | {"minutes": 1e-9}, grid)
  assert {row["status"] for row in paused} == {"waiting"}
  assert [row["status"] for row in rows] == ["finished", "finished", "failed"] * 2
  assert "second diverged" in rows[2]["error"]
  for number in (0, 1, 3, 4):
    alone = toy.run(tmp_path / str(number), {name: rows[number][name] for name in vary})
    assert {name: rows[number][name] for name in alone} == pytest.approx(alone, rel=1e-6)
  assert [float(row["x"] or "nan") for row in read_rows(tmp_path / "grid")][:2] == [
    row["x"] for row in rows[:2]
  ]
  values = [rows[0]["x"], rows[3]["x"]]
  low, high = scipy.stats.t.interval(0.95, 1, np.mean(values), scipy.stats.sem(values))
  table = (tmp_path / "grid/grid.md").read_text()
  assert f"| second.rate=0.1 | 2 of 2 | {np.mean(values):.3f} ({low:.3f} to {high:.3f}) |" in table
  assert "| 0 of 2 |" in table and PIL.Image.open(tmp_path / "grid/grid.png").width > 100


def test_more_cells_compile_nothing_and_share_an_equal_stage(tmp_path, compiled):
  first = toy.run(tmp_path, vary={"seed": [0], "second.rate": [0.1]})
  compiled.clear()
  rows = toy.run(tmp_path, vary={"seed": [0, 5], "second.rate": [0.1, 0.2]})
  assert not compiled
  assert rows[0] == first[0] and len({row["x"] for row in rows}) == 4
  assert len(list(tmp_path.glob("cells/*/tensorboard/first"))) == 2


def test_sizes_may_vary_and_users_text_stays_text(tmp_path):
  rows = toy.run(tmp_path, vary=[{"first.robots": [2, 8]}, {"label": ["=1|<b>$\\x$/../y"]}])
  assert [row["status"] for row in rows] == ["finished"] * 3 and rows[0]["x"] != rows[1]["x"]
  assert read_rows(tmp_path)[2]["label"].startswith("./=")
  assert "\\|&lt;b&gt;" in (tmp_path / "grid.md").read_text()
  assert len(list(tmp_path.glob("cells/*/metrics.json"))) == 3
  with pytest.raises(InputError, match="different config"):
    toy.run(tmp_path, {"seed": 3}, {"first.robots": [2]})


def test_a_run_spread_over_devices_learns_as_on_one_and_resumes_on_another_count(tmp_path):
  quiet = {"first.noise": 0.0, "second.noise": 0.0}
  moved = {"out": tmp_path / "moved", "changes": quiet}
  *_, last = in_a_process(
    moved | {"count": 4, "minutes": 1e-9},
    moved | {"count": 1, "minutes": 1e-9},
    moved | {"count": 2},
  )
  assert last == pytest.approx(toy.run(tmp_path / "alone", quiet), rel=1e-5)


@pytest.mark.slow
def test_two_processes_share_a_run_that_one_can_finish(tmp_path):
  with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    hosts = {"coordinator": f"127.0.0.1:{probe.getsockname()[1]}", "processes": 2}
  quiet = {"first.noise": 0.0, "second.noise": 0.0}
  shared = {"out": tmp_path / "shared", "changes": quiet, "minutes": 1e-9}
  commands = [toy.command(shared | {"hosts": hosts | {"process": n}}, shared) for n in (0, 1)]
  processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
  try:
    first, second = (process.communicate(timeout=120)[0].splitlines()[-1] for process in processes)
  finally:
    for process in processes:
      process.kill()
  assert json.loads(first)["steps"] == 10 and json.loads(second) == {}
  ended, alone = (toy.run(tmp_path / name, quiet) for name in ("shared", "alone"))
  assert ended == pytest.approx(alone, rel=1e-5)


@pytest.mark.parametrize(
  ("arguments", "cause"),
  [
    ("grid navigation", "the grid is empty"),
    ("grid walk --vary seed=", "seed has no values"),
    ("grid walk --vary ppo.rat=1,2", "unknown grid key 'ppo.rat'; did you mean 'ppo.rate'"),
    ("grid walk --vary seed=0,x", "'x' is no value for seed"),
    ("grid walk --vary seed=0 --vary seed=1", "varied twice"),
    ("grid walk --vary seed=0 --seed 1", "both set and varied"),
    ("grid navigation --vary gqrm.top_k=1,99", "only 16 candidates"),
    ("train navigation --method gradient --physics mujoco", "needs --physics reduced"),
    ("train walk --coordinator nowhere", "ADDRESS:PORT"),
    ("train walk --devices 99", "from 0 to 64"),
  ],
)
def test_bad_input_is_refused_before_anything_is_made(arguments, cause, tmp_path, capsys):
  assert main([*arguments.split(), f"--out={tmp_path / 'out'}"]) == 2
  (line,) = capsys.readouterr().err.splitlines()
  assert cause in line and not (tmp_path / "out").exists()


def test_a_batch_that_does_not_divide_is_refused(tmp_path):
  arguments = ["train", "navigation", "--devices", "2", "--posttraining.batch", "127", "--out"]
  done = subprocess.run(
    [sys.executable, "-m", "xnav", *arguments, tmp_path / "out"], capture_output=True, text=True
  )
  refusal = "xnav: posttraining.batch is 127, which does not divide among 2 devices"
  assert done.stderr.splitlines()[-1] == refusal
  assert not (tmp_path / "out").exists()


def test_every_preset_splits_into_numbers_and_joins_again():
  for presets in (PRESETS, *TASK_PRESETS.values()):
    for config in presets.values():
      template, numbers = settings.split(config)
      assert settings.join(template, numbers) == config and len(numbers) > 20


SMALL_RUN = [
  *(f"--{name}={value}" for name, value in TINY.items()),
  *("--layouts=1", "--goals=4", "--episodes=1", "--pretraining.steps=5", "--posttraining.steps=5"),
]
SMALL_WALK = [
  "--ppo.steps=4",
  "--ppo.robots=16",
  "--ppo.horizon=4",
  "--ppo.width=16",
  "--episodes=2",
]


def weights_in(run):
  return np.concatenate([x.ravel() for x in jax.tree.leaves(load(run).weights)], dtype="f4")


@pytest.mark.slow
@pytest.mark.parametrize(
  ("task", "sizes", "name"),
  [("walk", SMALL_WALK, "ppo.rate"), ("navigation", SMALL_RUN, "gqrm.gain")],
)
def test_a_real_tasks_grid_and_its_spread_run(task, sizes, name, tmp_path):
  def xnav(command, out, *more):
    given = [command, task, "--preset=quick", *sizes, *more, f"--out={tmp_path / out}"]
    subprocess.run([sys.executable, "-m", "xnav", *given], check=True, timeout=900)
    return tmp_path / out

  rows = read_rows(xnav("grid", "grid", f"--vary={name}=0.001,0.002,0.003", "--devices=2"))
  folders = [tmp_path / "grid" / row["folder"] for row in rows]
  alone = weights_in(xnav("train", "alone", f"--{name}=0.003"))
  *others, same = (abs(weights_in(folder) - alone).mean() for folder in folders)
  assert same < 1e-7 and min(others) > 3 * same  # `pmap` may round otherwise than `jit`.
  xnav("train", "spread", "--devices=2")
  assert json.loads((tmp_path / "spread/metrics.json").read_text())["finished"]
