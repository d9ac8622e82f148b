"""The commands, as users run them."""

import csv
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
import safetensors.numpy
from test_training import TINY

import xnav
from xnav.cli.main import main
from xnav.formats.ros_map import load_scene
from xnav.policies.folder import SHIPPED


def table(path):
  with path.open(newline="") as file:
    return list(csv.DictReader(file))


def place(two_rooms, *local):
  return ",".join(map(str, load_scene(two_rooms).from_local(np.array(local, float))))


def test_navigate_finds_the_door_in_a_turned_map(two_rooms, tmp_path, monkeypatch):
  monkeypatch.chdir(tmp_path)
  shutil.copy(two_rooms, "=map.yaml")
  start, goal = place(two_rooms, 3, 1, 0), place(two_rooms, 7, 1)
  assert (
    main(["navigate", "--out=out", "--scene==map.yaml", f"--start={start}", f"--goal={goal}"]) == 0
  )
  (episode,), steps = table(tmp_path / "out/episodes.csv"), table(tmp_path / "out/steps.csv")
  assert (
    ",".join(episode)
    == "episode,scene,robot,success,contacts,seconds,path_length,shortest_length,spl"
  )
  assert (episode["scene"], episode["success"]) == ("./=map.yaml", "1")
  assert float(episode["shortest_length"]) == pytest.approx(7.9, abs=0.2)
  poses = np.array([[float(step[key]) for key in ("x", "y", "yaw")] for step in steps])
  np.testing.assert_allclose(poses[0], np.array(start.split(","), float), atol=1e-3)
  assert np.hypot(*(poses[-1, :2] - np.array(goal.split(","), float))) < 0.5
  moves = np.hypot(*np.diff(poses[:, :2], axis=0).T)
  assert moves.max() < 0.055 and moves.sum() == pytest.approx(
    float(episode["path_length"]), abs=0.02
  )
  assert PIL.Image.open(tmp_path / "out/animation.gif").n_frames > 20
  assert json.loads((tmp_path / "out/metrics.json").read_text())["physics"] == "mujoco"


@pytest.mark.slow
def test_the_shipped_policy_on_a_real_map(data, tmp_path):
  house = data / "maps/aws_small_house/map.yaml"
  metrics = xnav.evaluate(
    "navigation", tmp_path, scenes=house, episodes=40, settings={"max_length": 15}
  )
  assert metrics["success"] >= 0.9 and metrics["spl"] >= 0.7 and metrics["max_penetration"] < 0.02
  assert metrics["success_low"] < metrics["success"] <= metrics["success_high"]
  assert [int(row["episode"]) for row in table(tmp_path / "episodes.csv")] == list(range(40))


@pytest.mark.slow
def test_training_on_ones_own_map_resumes_and_its_policy_opens(
  two_rooms, tmp_path, capsys, compiled
):
  sizes = {
    "pretraining.steps": 10,
    "pretraining.robots": 8,
    "posttraining.steps": 10,
    "goals": 4,
    "episodes": 2,
    "robot": "dingo,jackal",
  }
  flags = [f"--{name}={value}" for name, value in (TINY | sizes).items()]

  def train(out, *more):
    code = main(
      ["train", "navigation", f"--out={tmp_path / out}", f"--scene={two_rooms}", *flags, *more]
    )
    return code, json.loads((tmp_path / out / "metrics.json").read_text())

  _, whole = train("whole")
  assert [train("parts", "--minutes=1e-9")[1]["transitions"] for _ in range(3)] == [0, 20, 40]
  assert train("parts") == (0, whole) and whole["finished"] and "pretrained_success" in whole
  assert compiled["jit(_chunk)"] == 2  # One for each stage.
  first, second = (
    safetensors.numpy.load_file(tmp_path / out / "policy/weights.safetensors")
    for out in ("whole", "parts")
  )
  assert all(np.array_equal(first[name], second[name]) for name in first)
  capsys.readouterr()
  assert (
    train("parts", "--seed=1") == (2, whole)
    and "seed is 0 there and 1 here" in capsys.readouterr().err
  )

  rows = np.array(
    [f"{place(two_rooms, x, 2)},{place(two_rooms, 7, 1)},0".split(",") for x in (2, 3)], float
  )
  np.save(tmp_path / "pairs.npy", rows)
  xnav.evaluate(
    "navigation",
    tmp_path / "test",
    policy=tmp_path / "whole",
    scenes=two_rooms,
    episodes=tmp_path / "pairs.npy",
  )
  starts = [
    [float(row["x"]), float(row["y"])]
    for row in table(tmp_path / "test/steps.csv")
    if row["t"] == "0.0"
  ]
  np.testing.assert_allclose(starts, rows[:, :2], atol=1e-3)


@pytest.mark.parametrize(
  ("arguments", "message"),
  [
    ("fly", "unknown command 'fly'"),
    ("train dancing --out=o", "task must be one of"),
    ("train navigation", "--out is required"),
    ("train navigation --out=o --sed=1", "unknown flag --sed; did you mean 'seed'"),
    ("train navigation --out=o --seed=x", "--seed"),
    ("train navigation --out=o --preset=huge", "preset must be one of"),
    ("train navigation --out=o --gqrm.top_k=99", "only 16 candidates"),
    ("train navigation --out=o --posttraining.discount=nan", "must be from 0 to 1"),
    ("train navigation --out=o --policy=navigation --policy.network.width=64", "cannot be changed"),
    ("evaluate navigation --out=o --physics=bullet", "physics must be one of"),
    ("evaluate navigation --out=o --robot=tank", "neither a .yaml file nor one of dingo"),
    ("evaluate navigation --out=o --goal_kind=image", "need a `vit` policy"),
    ("evaluate navigation --out=o --policy=navigation-vit --robot=g1", "trained for the robot"),
    ("convert --out=o", "the file is missing"),
    ("convert pairs.npy --out=o", "pairs.npy"),
    ("plan --out=o", "--depth is required"),
    ("plan --out=o --depth=map.pgm", "8 bits"),
    ("serve --embodiment=winged", "--embodiment"),
    ("evaluate navigation --out=o --episodes=0", "episodes must be from 1"),
    ("evaluate navigation --out=o --episodes=pairs.npy", "shape (2, 4)"),
    ("navigate --out=o --policy=nowhere", "neither a folder"),
    ("navigate --out=o --scene=hmoe", "did you mean 'home'"),
    ("navigate --out=o --scene=gone.yaml", "No such file"),
    ("navigate --out=o --start=1,2", "x,y,yaw"),
    ("navigate --out=map.yaml", "cannot write"),
    ("navigate --out=o --scene=map.yaml --start={wall}", "is inside a wall"),
    ("navigate --out=o --scene=map.yaml --start={beside}", "puts part of dingo inside a wall"),
    ("navigate --out=o --scene=map.yaml --goal=90,90", "is outside"),
    ("navigate --out=o --scene=map.yaml --start={room} --goal={closet}", "unreachable"),
  ],
)
def test_bad_input_gets_one_line(arguments, message, two_rooms, tmp_path, monkeypatch, capsys):
  monkeypatch.chdir(tmp_path)
  np.save("pairs.npy", np.zeros((2, 4)))
  points = {"wall": (5, 1, 0), "beside": (4.7, 1, 0), "room": (2, 2, 0), "closet": (9, 5)}
  assert main(arguments.format(**{k: place(two_rooms, *v) for k, v in points.items()}).split()) == 2
  (line,) = capsys.readouterr().err.splitlines()
  assert message in line and not (tmp_path / "o").exists()


@pytest.mark.parametrize(
  ("file", "old", "new", "message"),
  [
    (
      "manifest.json",
      b'"network.hidden": 256',
      b'"network.hidden": 255',
      "feed_in/bias is (256,), but should be (255,)",
    ),
    ("manifest.json", b'"network.layers": 2', b'"network.layers": 3', "is absent"),
    ("manifest.json", b'"format_version": 2', b'"format_version": 9', "format_version 9"),
    ("manifest.json", b'"encoder": "geometric"', b'"encoder": "vit"', "has the encoder 'vit'"),
    ("manifest.json", b'"robot"', b'"robo"', "'robot' is missing"),
    ("manifest.json", b"{", b"", "cannot read"),
    ("weights.safetensors", b"tuned", b"tamed", "the checksum differs"),
  ],
)
def test_weights_that_do_not_match_their_manifest(file, old, new, message, tmp_path, capsys):
  path = shutil.copytree(SHIPPED / "navigation", tmp_path / "policy") / file
  path.write_bytes(path.read_bytes().replace(old, new, 1))
  assert main(["navigate", f"--out={tmp_path / 'out'}", f"--policy={path.parent}"]) == 2
  (line,) = capsys.readouterr().err.splitlines()
  assert message in line


def test_help_does_not_load_jax():
  code = "import sys, xnav.cli.main as m; m.main(['--help']); assert 'jax' not in sys.modules"
  assert "usage" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_help_into_a_closed_pipe_is_quiet():
  reading, writing = os.pipe()
  os.close(reading)
  done = subprocess.run(
    [sys.executable, "-m", "xnav", "--help"], stdout=writing, stderr=subprocess.PIPE, check=False
  )
  os.close(writing)
  assert (done.returncode, done.stderr) == (0, b"")


def test_help_lists_config_fields(capsys):
  assert main(["train", "navigation", "--help"]) == 0
  assert "--gqrm.top_k=3" in capsys.readouterr().out
