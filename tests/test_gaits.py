"""The gait commands and the shipped gaits."""

import dataclasses
import json
import re
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from conftest import doc_blocks
from test_legged_models import makers_model
from test_training import assert_lowers_without_callbacks

import xnav
from xnav.cli.main import main
from xnav.formats.legged_robots import ROBOTS
from xnav.legged.rig import Rig
from xnav.locomotion import policy
from xnav.locomotion.recover import Recover
from xnav.locomotion.velstand import CloningConfig, Teachers, Velstand
from xnav.locomotion.walk import Walk, WalkConfig
from xnav.policies.folder import SHIPPED
from xnav.rl.ppo import Ppo, PpoConfig, act

KEY = jax.random.key(0)
DUCK = Walk(WalkConfig(), Rig(ROBOTS["microduck"], False, True), "mjx")


@pytest.mark.parametrize(
  ("robot", "error"), [("go2", 0.05), pytest.param("g1", 0.10, marks=pytest.mark.slow)]
)
def test_shipped_gaits(robot, error, tmp_path):
  metrics = xnav.evaluate("walk", tmp_path, episodes=40, settings={"robot": robot})
  assert metrics["velocity_error"] <= error and metrics["fall_rate"] <= 0.01
  assert metrics["standing_drift"] < 0.1 and "<img" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_shipped_velstand(tmp_path):
  metrics = xnav.evaluate("velstand", tmp_path, episodes=10)
  assert (
    metrics["getup_trials"] == 360
    and metrics["getup_failures"] <= 1
    and metrics["yaw_drift"] <= 0.05
  )
  assert (
    metrics["slowest_at_0.10"] >= 0.07
    and metrics["slowest_at_0.15"] >= 0.105
    and metrics["speed_at_0.30"] >= 0.2
  )


def test_the_documented_loop_walks_an_export_in_plain_mujoco(tmp_path, monkeypatch):
  monkeypatch.chdir(tmp_path)
  assert main(["export", "walk", "--robot=go2", "--out=exported"]) == 0
  (loop,) = (code for code in doc_blocks("walking.md", "python") if "onnxruntime" in code)
  exec(loop, names := {})
  assert names["data"].qpos[0] == pytest.approx(5.0, abs=0.5) and names["data"].qpos[2] > 0.25


def test_microducks_export_follows_the_runtimes_contract(tmp_path):
  manifest = xnav.export("velstand", tmp_path)
  session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
  ends = [(end.name, end.shape) for end in (*session.get_inputs(), *session.get_outputs())]
  assert ends == [("obs", [1, 61]), ("actions", [1, 14])]
  assert manifest["robot"] == {
    "model": "microduck",
    "hw_rev": 1,
    "servos": "xl330",
    "control_hz": 50,
  }
  assert session.get_modelmeta().custom_metadata_map["joint_names"].split(",")[5] == "neck_pitch"
  weights = policy.load("velstand-microduck", DUCK).weights
  for observation in np.random.default_rng(0).normal(size=(5, 1, 61)).astype(np.float32):
    np.testing.assert_allclose(
      session.run(None, {"obs": observation})[0], act(weights, observation), atol=1e-4
    )


@pytest.mark.parametrize(
  ("old", "new", "message"),
  [
    ('"robot": "go2"', '"robot": "g1"', "has the robot 'g1', not 'go2'"),
    ("FL_hip", "FR_hip", "has the joint order"),
    ('"gyro"', '"accelerometer"', "has the observation layout"),
    ('"control_hz": 50', '"control_hz": 25', "has the control_hz 25"),
    ('"pd"', '"bam"', "has the actuator model 'bam', not 'pd'"),
  ],
)
def test_a_gait_for_something_else_is_refused(old, new, message, tmp_path, capsys):
  path = shutil.copytree(SHIPPED / "walk-go2", tmp_path / "policy") / "manifest.json"
  path.write_text(path.read_text().replace(old, new, 1))
  assert (
    main(["evaluate", "walk", "--robot=go2", f"--policy={path.parent}", f"--out={tmp_path / 'o'}"])
    == 2
  )
  (line,) = capsys.readouterr().err.splitlines()
  assert message in line


@pytest.mark.slow
def test_a_users_mjcf_learns_resumes_and_exports(data, tmp_path):
  (tmp_path / "dog.xml").write_text(makers_model(data / "robots/go2.xml").to_xml())
  (tmp_path / "dog.yaml").write_text("mjcf: dog.xml\nfeet: [FL, FR, RL, RR]\nhome: home\n")
  flags = [
    "--preset=quick",
    f"--robot={tmp_path / 'dog.yaml'}",
    "--ppo.steps=30",
    "--episodes=4",
    f"--out={tmp_path / 'run'}",
  ]
  for more, iterations in ((["--minutes=1e-9"], 5), ([], 30)):
    assert main(["train", "walk", *flags, *more]) == 0
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["iterations"] == iterations
  assert metrics["fall_rate"] < 0.1
  assert (
    xnav.export("walk", tmp_path / "onnx", policy=tmp_path / "run", robot=tmp_path / "dog.yaml")[
      "obs_len"
    ]
    == 50
  )


def velstand():
  both = Ppo(PpoConfig(robots=4, horizon=2), Recover(DUCK.config, DUCK.rig, "mjx", 0.5))
  weights = both.fresh_weights(KEY)
  other = both.fresh_weights(jax.random.key(1))
  teachers = Teachers(
    weights, other, jnp.array([-0.4, 0, 0.2, 0.4]), jnp.array([-0.2, 0, 0.1, 0.3])
  )
  return Velstand(CloningConfig(check_trials=1), both, DUCK), teachers


@pytest.mark.slow
def test_each_teacher_has_its_gate_and_its_command():
  stage, teachers = velstand()
  tilt, height = np.radians([10, 30, 60, 10]), [1.0, 1.0, 0.5, 0.5]
  critic = np.zeros((4, DUCK.place("make_up").stop), np.float32)
  critic[:, 5], critic[:, 48], critic[:, DUCK.place("trunk_height").start] = (
    -np.cos(tilt),
    0.1,
    height,
  )
  seen = jnp.asarray(critic[:, :61])
  targets, gated = stage.lessons(teachers, {"actor": seen, "critic": critic})
  critic[:, DUCK.place("spells")] = 1.0
  stalled, _ = stage.lessons(teachers, {"actor": seen, "critic": critic})
  lift = abs(stalled[0] - act(teachers.walker, seen[0].at[48].set(0.3)))
  assert lift[3] > 0.5 and lift[5:].max() < 1e-5  # The left knee bends, and no other limb moves.
  assert (gated > 0).tolist() == [True, False, True, True]
  np.testing.assert_allclose(targets[0], act(teachers.walker, seen[0].at[48].set(0.2)), atol=1e-6)
  np.testing.assert_allclose(
    targets[2:], act(teachers.getter, seen[2:].at[:, 48].set(0)), atol=1e-6
  )


def test_walking_lowers_for_cuda_and_tpu():
  stage = Ppo(
    PpoConfig(robots=4, horizon=2), dataclasses.replace(DUCK, rig=Rig(ROBOTS["go2"], True, False))
  )
  assert_lowers_without_callbacks(stage, None, stage.fresh_weights(KEY))


@pytest.mark.slow
def test_velstand_lowers_for_cuda_and_tpu():
  stage, teachers = velstand()
  assert_lowers_without_callbacks(stage, teachers, teachers.walker)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "size"), [("WalkEnv", 50), ("RecoverEnv", 61)])
def test_brax_can_wrap_and_step_the_tasks(name, size):
  from brax.envs.wrappers import training

  from xnav.locomotion import brax_env

  env = training.wrap(getattr(brax_env, name)(physics="mujoco"), episode_length=3)
  state, step, dones = (
    jax.jit(env.reset)(jax.random.split(jax.random.PRNGKey(0), 2)),
    jax.jit(env.step),
    [],
  )
  for _ in range(4):
    state = step(state, jnp.zeros((2, env.action_size)))
    dones.append(float(state.done[0]))
  assert (
    dones == [0, 0, 1, 0] and state.obs["state"].shape == (2, size) and (state.reward > 0).all()
  )
  assert len([name for name in state.metrics if re.match("reward_", name)]) > 10


@pytest.mark.slow
def test_velstand_runs_its_three_stages_from_nothing(tmp_path, compiled):
  sizes = {"steps": 7, "robots": 8, "horizon": 4, "minibatches": 1}
  settings = {f"{stage}.{k}": n for stage in ("ppo", "getup", "velstand") for k, n in sizes.items()}
  settings |= {"ppo.width": 16, "getup.width": 16, "cloning.check_trials": 1, "episodes": 1}
  metrics = xnav.train("velstand", tmp_path, settings=settings)
  assert (metrics["iterations"], metrics["finished"], metrics["getup_trials"]) == (21, True, 360)
  assert compiled["jit(_chunk)"] == 3
  assert metrics["getup_failures"] > 100  # The test can be failed.
