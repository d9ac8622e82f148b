"""The run loop, on a stage that compiles at once."""

import dataclasses
import json
import random
import shlex
import shutil
import signal
import subprocess
import sys
import time
import types
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from xnav import InputError
from xnav.cli.main import main
from xnav.navigation import policy
from xnav.runs import folder, loop
from xnav.runs.html import Report


@dataclasses.dataclass(frozen=True)
class RandomWalk:
  steps: int

  @property
  def config(self):
    return types.SimpleNamespace(steps=self.steps)

  def init(self, data, key, weights):
    return weights["x"], jnp.zeros(0)

  def update(self, data, key, state):
    x = 0.9 * state[0] + jax.random.normal(key, state[0].shape)
    return (x, state[1]), {"mean": x.mean()}

  def weights(self, state):
    return {"x": state[0]}


def run(out, steps=20, **schedule):
  runner = loop.Runner(
    Path(out), loop.Schedule(**schedule), lambda h: {"mean": float(h["mean"].mean())}
  )
  return runner.run(
    "walk", RandomWalk(steps), lambda: None, jax.random.key(0), {"x": np.ones(200_000, np.float32)}
  )


def assert_same(a, b):
  np.testing.assert_array_equal(a.weights["x"], b.weights["x"])
  np.testing.assert_array_equal(a.history["mean"], b.history["mean"])


def test_a_paused_run_resumes_to_the_same_end(tmp_path):
  assert [run(tmp_path / "a", minutes=1e-9).steps for _ in range(5)] == [5, 10, 15, 20, 20]
  assert_same(run(tmp_path / "a"), run(tmp_path / "b"))
  assert list((tmp_path / "a/tensorboard/walk").glob("events.*"))


def test_a_run_killed_while_it_saves_resumes_to_the_same_end(tmp_path):
  code = f"from test_runs import run; run({str(tmp_path / 'a')!r}, 1000, checkpoint_seconds=0.0)"
  saves, reached = tmp_path / "a/checkpoints/walk", [0]

  def newest():
    return max((int(path.name) for path in saves.glob("*") if path.name.isdigit()), default=0)

  for seed in range(3):
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parent) as process:
      while newest() <= reached[-1]:
        assert process.poll() is None
        time.sleep(0.01)
      time.sleep(random.Random(seed).uniform(0, 0.2))
      process.send_signal(signal.SIGKILL)
    reached.append(newest())
  assert reached[-1] < 1000
  assert_same(run(tmp_path / "a", 1000), run(tmp_path / "b", 1000))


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


def test_users_text_stays_text_in_a_report(tmp_path):
  text = '"><script>'
  report = Report(text)
  report.section(text, text)
  report.table([{text: text}])
  report.picture(b"GIF89a", text)
  report.write(tmp_path / "report.html")
  assert "<script>" not in (tmp_path / "report.html").read_text()


def format_1_run(tmp_path):
  """A tiny run that the first release paused half-way through post-training, and its command."""
  shutil.unpack_archive(Path(__file__).parent / "format_1_run.tar.xz", tmp_path, filter="data")
  command = json.loads((tmp_path / "run/policy/manifest.json").read_text())["command"]
  return tmp_path / "run", shlex.split(command)[1:]


def test_a_policy_of_format_1_opens_whole(tmp_path):
  run, _ = format_1_run(tmp_path)
  stored, loaded = safetensors.numpy.load_file(run / "policy/weights.safetensors"), policy.load(run)
  assert sum(x.size for x in jax.tree.leaves(loaded.weights)) == sum(
    x.size for x in stored.values()
  )
  assert loaded.robots == "dingo" and loaded.planner.config.network.embodiment == "none"


@pytest.mark.slow
def test_a_run_of_format_1_goes_on_from_its_weights(tmp_path):
  run, command = format_1_run(tmp_path)
  before = policy.load(run).weights
  assert main([*command, f"--out={run}", "--seed=1"]) == 2
  assert main([*command, f"--out={run}"]) == 0
  after, metrics = policy.load(run).weights, json.loads((run / "metrics.json").read_text())
  assert metrics["finished"] and metrics["transitions"] == 40
  assert jax.tree.all(jax.tree.map(np.array_equal, before["base"], after["base"]))
  old, new = (x["critic"]["twins_0"]["Dense_0"]["kernel"] for x in (before, after))
  assert 0 < abs(new - old).max() < 0.01
