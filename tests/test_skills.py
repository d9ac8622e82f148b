"""Skill discovery: its two stages, its scores, its commands and the shipped policy."""

import dataclasses
import json
import shutil

import jax
import numpy as np
import pytest
import scipy.linalg
from conftest import doc_blocks
from test_motions import LIGHT, waving_folder
from test_training import assert_lowers_without_callbacks

import xnav
from xnav import settings
from xnav.cli.main import main
from xnav.policies.folder import SHIPPED
from xnav.runs.placement import call, run_chunk
from xnav.skills import clips, policy, scores
from xnav.skills.config import PRESETS
from xnav.skills.discovery import Grounds
from xnav.skills.encoder import Grounding
from xnav.skills.goals import Basis, Styles
from xnav.skills.trials import Take

KEY = jax.random.key(0)
TINY = {
  "episodes": 2, "latents": 3, "encoder.width": 32, "skills.steps": 7, "skills.robots": 4,
  "skills.horizon": 4, "skills.width": 16, "goals.robots": 2, "goals.horizon": 2,
}  # fmt: skip
GROUNDED = {"grounding.steps": 1, "decoding.steps": 1, "decoding.width": 16, "goals.steps": 1}


@pytest.fixture(scope="module")
def shipped():
  """The policy, the clips as it recalls them, and all that its second stage holds fixed."""
  opened = policy.load("skills")
  recalled, weights = opened.recollect(), opened.weights
  parts = (
    clips.Library.of(LIGHT, recalled),
    *(weights[x] for x in ("encoder", "directions", "decoder")),
  )
  return opened, recalled, jax.device_put(Grounds(*parts))


@pytest.mark.slow
@pytest.mark.parametrize("window", [1, 2, 5])
def test_grounding_gives_each_clip_its_own_direction(window, tmp_path):
  library = jax.device_put(clips.Library.of(LIGHT, clips.read(LIGHT, waving_folder(tmp_path))))
  sizes = {"encoder.window": window, "encoder.width": 32, "grounding.steps": 10}
  config = settings.override(PRESETS["default"], sizes | {"grounding.batch": 32})
  encoder = policy.stages(config)[0]
  stage = Grounding(config.grounding, encoder)
  state = call(stage, "init", library, KEY, call(encoder, "fresh_weights", KEY, library))
  weights = run_chunk(stage, 10, library, KEY, 0, state)[0].weights
  (one, other), cosines = call(encoder, "embed", weights, library)
  assert cosines.mean() > 0.995 and one @ other < 0.5


def test_the_shipped_encoder_marks_down_a_frozen_or_leaning_walker(shipped):
  opened, recalled, grounds = shipped
  clip = [x.name for x in recalled].index("Male1_B3_Walk")
  encoder, frames = policy.stages(opened.config)[0], np.arange(10, 170)[:, None] + [-1, 0]
  states, phases = recalled[clip].states[frames], frames / (len(recalled[clip].states) - 1)
  frozen = 0 * states + recalled[clip].states[0] * (
    (np.arange(55) < 3) | (abs(np.arange(55) - 20) < 12)
  )
  encode = jax.jit(jax.vmap(encoder.encode, (None, 0, 0)))
  true, still, leaning = (
    float(np.mean(encode(grounds.encoder, x, phases) @ grounds.directions[clip]))
    for x in (states, frozen, states + 0.5 * np.eye(55)[1])
  )
  assert true > 0.999 and still < 0.5 and leaning < 0.7


def test_the_anchor_holds_imitation_and_the_likelihood_leads_discovery(shipped):
  opened, _, grounds = shipped
  stage, trainable = policy.stages(opened.config)[1], {"layers": grounds.encoder["layers"]}
  states, phases = grounds.library.window(np.int32(3), 40, 2)
  seen = {"states": states, "phases": phases, "veer": np.float32(0)}

  @jax.jit
  def loss(trainable, latent, imitates):
    return stage.encoder_loss(grounds, trainable, seen | {"latent": latent, "imitates": imitates})

  own, other = grounds.directions[3], grounds.directions[4]
  shaken = jax.tree.map(lambda x: x + 0.003, trainable)
  assert (
    abs(loss(trainable, other, True)) < 1e-5 < loss(shaken, other, True) == loss(shaken, own, True)
  )
  gap = loss(trainable, other, False) - loss(trainable, own, False)
  np.testing.assert_allclose(gap, 10 * (1 - own @ other), rtol=0.03)


def test_the_scores_on_cases_with_known_answers(shipped):
  rng, clip = np.random.default_rng(0), shipped[1][3]
  one, other = rng.normal(size=(500, 4)), 1 + rng.normal(size=(400, 4)) @ rng.normal(size=(4, 4))
  first, second = np.cov(one.T), np.cov(other.T)
  wanted = np.trace(first + second - 2 * scipy.linalg.sqrtm(first @ second))
  wanted += np.sum((one.mean(0) - other.mean(0)) ** 2)
  np.testing.assert_allclose(scores.frechet_distance(one, other), wanted)
  shifted = scores.fidelity(
    LIGHT, clip, Take(clip.states, clip.poses + np.array([0.3, 0.4, 0]), False)
  )
  np.testing.assert_allclose(list(shifted.values()), [0, 50, 1, 0], atol=1e-3)
  marching = scores.fidelity(LIGHT, clip, Take(clip.states, clip.poses * [0, 0, 1], False))
  assert marching["error_cm"] < 1e-3 and marching["travel_error"] == 1
  ends = 3 * rng.normal(size=(400, 1, 1)) + 0.5 * rng.normal(size=(400, 5, 1))
  np.testing.assert_allclose(scores.spreads(ends), (0.5, 3), rtol=0.1)


@pytest.mark.parametrize(
  ("row", "cause"), [([["a", 9, 1]] * 20, "list of clips"), ([["a", 9, 8, 0]] * 3, "should be")]
)
def test_a_manifest_with_the_wrong_clips_is_refused(row, cause, tmp_path):
  folder = shutil.copytree(SHIPPED / "skills", tmp_path / "policy")
  manifest = json.loads((folder / "manifest.json").read_text())
  manifest["observation"]["clips"] = row
  (folder / "manifest.json").write_text(json.dumps(manifest))
  with pytest.raises(xnav.InputError, match=cause):
    policy.load(folder)


def test_the_export_walks_in_the_documented_loop(tmp_path, monkeypatch):
  monkeypatch.chdir(tmp_path)
  assert main(["export", "skills", "--out=exported"]) == 0
  (snippet,) = doc_blocks("skills.md", "python")
  exec(snippet, names := {})
  x, _, height = names["data"].qpos[:3]
  assert x > 7 and height > 0.8 and "ACCAD" in (tmp_path / "exported/CREDITS.md").read_text()


@pytest.mark.slow
def test_the_shipped_policy_follows_the_real_clips(data, tmp_path):
  metrics = xnav.evaluate(
    "skills", tmp_path, episodes=4, settings={"motions": str(data / "motions")}
  )
  assert metrics["alignment"] > 0.999 and metrics["walk_error_cm"] < 8
  assert metrics["walk_completion"] >= 0.9 and metrics["downstream_free_success"] >= 0.75


@pytest.mark.slow
def test_the_simulated_stages_lower_for_cuda_and_tpu(shipped):
  opened, recalled, grounds = shipped
  _, discovery, steering = policy.stages(dataclasses.replace(opened.config, physics="mjx"))
  assert_lowers_without_callbacks(discovery, grounds, opened.weights["skills"])
  basis = Basis(grounds, opened.weights["skills"], Styles.among(recalled))
  assert_lowers_without_callbacks(steering, basis, opened.weights["goals"])


@pytest.mark.slow
@pytest.mark.parametrize(
  "changes",
  [
    GROUNDED,
    {"method": "diayn"},
    {"method": "metra", "encoder.window": 1},
    GROUNDED | {"preset": "paper", "decoding.steps": 0, "goals.steps": 0},
  ],
)
def test_a_run_on_the_recorded_gait_trains_reopens_and_exports(changes, tmp_path, compiled):
  flags = [f"--{name}={value}" for name, value in (TINY | changes).items()]
  assert main(["train", "skills", f"--out={tmp_path}/run", *flags]) == 0
  metrics = json.loads((tmp_path / "run/metrics.json").read_text())
  assert metrics["finished"] and metrics["completion"] < 0.5 and metrics["cartesian_error_cm"] > 8
  assert compiled["jit(_go_on)"] <= 1 and compiled["jit(_chunk)"] <= 4
  assert ("downstream_success" in metrics) == (changes == GROUNDED)
  assert xnav.export("skills", tmp_path / "exported", policy=tmp_path / "run")["control_hz"] == 30
