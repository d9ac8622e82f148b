"""Reading BVH files, and fitting them to the humanoid."""

import itertools
import re

import mujoco
import numpy as np
import pybvh
import pytest
from scipy.spatial.transform import Rotation

from xnav.cli.main import main
from xnav.formats import bvh
from xnav.skills import clips, observation
from xnav.skills.humanoid import BODIES, OFFSETS, RATE, Humanoid
from xnav.types import InputError

LIGHT = Humanoid("light")
PARTS = ("hip", "knee", "ankle", "toe", "shoulder", "elbow", "wrist")
NAMINGS = {
  "mixamo": ("mixamorig:{Side}{}", "UpLeg Leg Foot ToeBase Arm ForeArm Hand"),
  "biped": ("Bip01 {S} {}", "Thigh Calf Foot Toe0 UpperArm Forearm Hand"),
  "unreal": ("{}_{s}", "thigh calf foot ball upperarm lowerarm hand"),
  "rigify": ("{}.{S}", "thigh shin foot toe upper_arm forearm hand"),
  "smpl": ("{S}_{}", "Hip Knee Ankle Foot Shoulder Elbow Wrist"),
  "daz": ("{s}{}", "Thigh Shin Foot Toe Shldr ForeArm Hand"),
  "unknown": ("{}{S}", "a b c d e f g"),
}
Y_UP = np.eye(3)[[1, 2, 0]]


def waving(rate, seconds, seed):
  """The light humanoid's angles as it stands, twists and waves."""
  rng, times = np.random.default_rng(seed), np.arange(round(seconds * rate) + 1) / rate
  angles = np.zeros((len(times), 26))
  for index, name in enumerate(LIGHT.joints):
    if name.startswith("torso_z") or "shoulder" in name or "elbow" in name:
      angles[:, 3 + index] = 0.3 * np.sin(3 * times + rng.uniform(0, 6)) - 0.9 * ("elbow" in name)
  return angles


def write(path, angles, rate=30, naming="mixamo", order="ZXY", unit=100, axes=Y_UP, six=False):
  """A BVH file of a performer who is built like our humanoid."""
  pattern, words = NAMINGS[naming]
  names = {"pelvis": "Hips", "torso": "Spine"}
  parents = {"pelvis": None, "torso": "pelvis"}
  for side, limb in itertools.product(("left", "right"), (PARTS[:4], PARTS[4:])):
    sides = {"Side": side.title(), "S": side[0].upper(), "s": side[0]}
    above = "pelvis" if "hip" in limb else "torso"
    for part in limb:
      names[f"{side}_{part}"] = pattern.format(words.split()[PARTS.index(part)], **sides)
      parents[f"{side}_{part}"], above = above, f"{side}_{part}"
  rest, moving = LIGHT.skeleton(np.zeros(26)).positions, LIGHT.skeleton(angles)
  turns = {
    x: Rotation.from_matrix(axes @ moving.frames[:, BODIES[x]].swapaxes(1, 2) @ axes.T)
    for x in names
  }
  lines, columns = ["HIERARCHY"], []

  def add(body):
    parent = parents[body]
    offset = unit * axes @ (rest[BODIES[body]] - rest[BODIES[parent]] if parent else [0, 0, 1])
    channels = [f"{x}position" for x in "XYZ" if six or not parent]
    columns.append(np.tile(offset[: len(channels)], (len(angles), 1)))
    columns.append(
      (turns[parent].inv() * turns[body] if parent else turns[body]).as_euler(order, True)
    )
    channels += [f"{x}rotation" for x in order]
    lines.extend([f"{'JOINT' if parent else 'ROOT'} {names[body]}", "{"])
    lines.append("OFFSET {} {} {}".format(*offset))
    lines.append(f"CHANNELS {len(channels)} {' '.join(channels)}")
    children = [add(child) for child in names if parents[child] == body]
    lines.extend(["}"] if children else ["End Site", "{", "OFFSET 0 1 0", "}", "}"])

  add("pelvis")
  lines += ["MOTION", f"Frames: {len(angles)}", f"Frame Time: {1 / rate:.7f}"]
  path.parent.mkdir(exist_ok=True)
  path.write_text(
    "\n".join(lines + [" ".join(f"{x:.5f}" for x in row) for row in np.hstack(columns)]) + "\n"
  )
  return path


def waving_folder(folder, **options):
  for seed in range(2):
    write(folder / f"wave{seed}.bvh", waving(30, 1, seed), **options)
  return folder


def retargeted(path):
  return clips.from_motion(LIGHT, "", bvh.read(path), {})


@pytest.mark.parametrize("name", ["light", "full"])
def test_the_kinematics_and_the_observation_are_mujocos(name):
  humanoid, rng = Humanoid(name), np.random.default_rng(0)
  model, data = humanoid.model, mujoco.MjData(humanoid.model)
  state = np.float32(rng.normal(0, 0.3, observation.state_size(humanoid)))
  pose = np.float32([1, 2, 0.7])
  data.qpos, data.qvel = observation.to_physics(state, pose)
  mujoco.mj_forward(model, data)
  positions, kept = observation.positions(humanoid, state, pose), range(1, model.nbody)
  rows = [BODIES[model.body(index).name] for index in kept]
  np.testing.assert_allclose(positions[rows], data.xpos[1:], atol=1e-5)
  back = observation.from_physics(np.float32(data.qpos), np.float32(data.qvel))
  np.testing.assert_allclose(np.hstack(back), np.hstack([state, pose]), atol=1e-4)
  if name == "full":
    frame = np.asarray(observation.frame(humanoid, state, np.float32(0.5)))
    assert (model.nbody - 1, model.nu, frame.size) == (24, 69, 359)
    twists = np.zeros((24, 6))
    for index, twist in zip(kept, twists, strict=True):
      mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, index, twist, 0)
    turned = Rotation.from_euler("z", -0.7).apply(np.vstack([twists[:, 3:], twists[:, :3]]))
    np.testing.assert_allclose(frame[-144:], turned.ravel(), atol=1e-4)


def test_a_mirrored_state_is_the_mirror_image():
  state = np.random.default_rng(0).normal(0, 0.3, 55)
  one, other = (
    observation.positions(LIGHT, x, np.zeros(3)) for x in (state, state @ observation.mirror(LIGHT))
  )
  twins = [
    BODIES[re.sub("left|right", lambda x: "right" if x[0] == "left" else "left", name)]
    for name in BODIES
  ]
  np.testing.assert_allclose(one[twins] * [1, -1, 1], other, atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_any_order_unit_up_axis_rate_and_naming_give_the_same_clip(seed, tmp_path):
  rng = np.random.default_rng(seed)
  rate, axes = rng.choice([24, 30, 60, 120]), Rotation.create_group("O")[rng.integers(24)]
  path = write(
    tmp_path / "clip.bvh", waving(rate, 1, seed), rate, list(NAMINGS)[seed % 6],
    "".join(rng.permutation(list("XYZ"))), rng.choice([1, 39.37, 100, 1000]), axes.as_matrix(),
    six=seed % 4 == 0,
  )  # fmt: skip
  clip = retargeted(path)
  wanted = LIGHT.skeleton(waving(RATE, 1, seed)).positions + np.array([0, 0, 1])
  assert abs(observation.positions(LIGHT, clip.states, clip.poses) - wanted).max() < 0.02


@pytest.mark.parametrize(
  "change",
  [
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\r"),
    lambda text: "\ufeff" + text.replace("\n", "\n\n"),
    lambda text: text.lower().replace(" ", "\t"),
    lambda text: text.replace(".", ",").replace("Frames: ", "Frames:"),
    lambda text: text.replace("\n{", " {"),
  ],
)
def test_a_file_as_people_save_it(change, tmp_path):
  path = write(tmp_path / "clip.bvh", waving(30, 1, 0))
  clean = retargeted(path)
  path.write_bytes(change(path.read_text()).encode())
  np.testing.assert_array_equal(retargeted(path).states, clean.states)


def test_damage_gives_a_clip_or_one_line(tmp_path):
  folder, rng = waving_folder(tmp_path), np.random.default_rng(0)
  words, refused = re.split(r"(\s+)", (folder / "wave0.bvh").read_text()), 0
  for _ in range(60):
    damaged, place = list(words), rng.integers(700)
    damaged[place : place + rng.integers(1, 4)] = [rng.choice(["", "}", "{", "nan", "-1", "1e99"])]
    (folder / "wave0.bvh").write_text("".join(damaged))
    try:
      assert np.isfinite(clips.read(LIGHT, folder)[0].states).all()
    except InputError as error:
      refused += "wave0.bvh" in str(error)
  assert refused > 25


@pytest.mark.parametrize(
  ("change", "cause"),
  [
    (lambda text: text[:900], "cut short"),
    (lambda text: text[:-40], "frame 31 has"),
    (lambda text: text.replace("Frames: 31", "Frames: 40"), "declares 40 frames but holds 31"),
    (lambda text: text.replace("0.0333333", "0.001"), "longest window"),
    (lambda text: text.replace("RightForeArm", "Bone7"), "which joints are right_elbow"),
    (
      lambda text: text.replace("Left", "?").replace("Right", "Left").replace("?", "Right"),
      "swapped",
    ),
  ],
)
def test_bad_clips_are_refused_before_training(change, cause, tmp_path, capsys):
  path = waving_folder(tmp_path / "clips") / "wave1.bvh"
  path.write_text(change(path.read_text()))
  assert main(["train", "skills", f"--motions={path.parent}", f"--out={tmp_path}/run"]) == 2
  message = capsys.readouterr().err
  assert cause in message and message.count("\n") == 1 and not (tmp_path / "run").exists()


def test_a_single_clip_a_copy_and_a_slanted_world_are_refused(tmp_path):
  write(tmp_path / "one.bvh", waving(30, 1, 0))
  with pytest.raises(InputError, match=r"holds 1 \.bvh"):
    clips.read(LIGHT, tmp_path)
  write(tmp_path / "two.BVH", waving(30, 1, 0))
  with pytest.raises(InputError, match="same motion"):
    clips.read(LIGHT, tmp_path)
  write(tmp_path / "two.BVH", waving(30, 1, 1), axes=Rotation.from_euler("x", 0.8).as_matrix())
  with pytest.raises(InputError, match="up cannot be told"):
    clips.read(LIGHT, tmp_path)


def test_a_mapping_names_unknown_joints(tmp_path):
  known = clips.read(LIGHT, waving_folder(tmp_path / "known"))
  folder = waving_folder(tmp_path / "other", naming="unknown")
  rows = itertools.product(("left", "right"), zip(PARTS, "abcdefg", strict=True))
  (folder / "joints.yaml").write_text("\n".join(f"{s}_{part}: {x}{s[0]}" for s, (part, x) in rows))
  assert main(["retarget", str(folder), f"--out={tmp_path}/out"]) == 0
  assert (tmp_path / "out/preview.html").read_text().count("image/gif") == 2
  np.testing.assert_array_equal(clips.read(LIGHT, folder)[1].states, known[1].states)


@pytest.mark.parametrize("name", ["Male1_B3_Walk", "CMU_02_05_PunchLow"])
def test_real_files_are_read_as_pybvh_reads_them(name, data):
  path = data / "motions" / f"{name}.bvh"
  theirs = pybvh.read_bvh_file(path, warn_on_world_up_disagreement=False).node_positions()
  np.testing.assert_allclose(bvh.read(path).positions, theirs, atol=1e-6)


def test_real_clips_keep_their_published_speeds_and_turns(data):
  scale = -(OFFSETS["left_knee"][2] + OFFSETS["left_ankle"][2]) / 0.923
  for name, velocity, turn in [
    ("B3_Walk", (1.27, -0.14), -17),
    ("B23_SideStepRight", (0.01, -0.24), -2),
    ("C16_RunTurnRight135", (2.86, 0.15), -132),
  ]:
    clip = retargeted(data / "motions" / f"Male1_{name}.bvh")
    found = observation.parts(clip.states).velocity[:, :2].mean(0)
    np.testing.assert_allclose(found, scale * np.array(velocity), atol=0.06)
    assert abs(np.degrees(clip.turn) - turn) < 4 and np.degrees(clip.misfit) < 4


@pytest.mark.parametrize("factor", [0, 0.01, 0.394, 2.54])
@pytest.mark.parametrize("name", ["B3_Walk", "C03_Run"])
def test_a_root_in_another_unit_than_the_bones_is_refused(name, factor, data):
  motion = bvh.read(data / "motions" / f"Male1_{name}.bvh")
  moved = motion._replace(positions=motion.positions + (factor - 1) * motion.positions[:, :1])
  with pytest.raises(ValueError, match="feet slide"):
    clips.from_motion(LIGHT, "", moved, {})
