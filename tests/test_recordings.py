"""`xnav traverse` on recordings in every container, whole, disordered, lacking and cut short."""

import copy
import json
import random

import numpy as np
import PIL.Image
import pytest
import yaml
from conftest import doc_blocks

import xnav
from xnav import InputError
from xnav.cli.main import main
from xnav.formats import bags, drives
from xnav.formats.camera_lists import Listed, read_cameras
from xnav.runs.traversability import record
from xnav.runs.traversability.survey import Survey

COLOUR = {"features.backbone": "colour", "frames": 128}


@pytest.fixture(scope="module")
def entries():
  return list(record.simulate(record.Recording(seconds=10), "reduced"))


def played(path, **topics):
  drive = drives.Drive(path, drives.Topics(**topics))
  return drive, [
    (round(x.seconds % 1000, 3), x.command if isinstance(x, drives.Motion) else x.depth.sum())
    for x in drive.play()
  ]


@pytest.mark.parametrize("name", ["drive.bag", "drive.mcap", "drive"])
def test_every_container_plays_alike_and_as_far_as_it_is_whole(name, entries, tmp_path):
  record.write(path := tmp_path / name, entries)
  drive, whole = played(path)
  commands = [x[3] for x in entries if x[0] == "/cmd_vel"]
  assert [x[0] for _, x in whole if isinstance(x, tuple)] == [x["linear"]["x"] for x in commands]
  assert len(whole) == 150 and not drive.messages.damage
  assert drive.cameras["front"].mount[:3, 3] == pytest.approx([0.286, 0, 0.725])
  assert bags.first_frame(path)[0].shape == (224, 224)
  file = next(path.glob("*.db3")) if path.is_dir() else path
  content = file.read_bytes()
  for share in (0.4, 0.8):
    file.write_bytes(content[: int(share * len(content))])
    drive, part = played(path)
    assert drive.messages.damage and len(part) > 100 * share
    assert part[:-6] == whole[: len(part) - 6]


def test_late_messages_take_their_place(entries, tmp_path):
  rng = random.Random(0)
  late = [
    (topic, kind, t + rng.uniform(0, 0.6) * ("camera" in topic), x) for topic, kind, t, x in entries
  ]
  record.write(tmp_path / "a.bag", entries)
  record.write(tmp_path / "b.bag", sorted(late, key=lambda x: x[2]))
  assert played(tmp_path / "a.bag")[1] == played(tmp_path / "b.bag")[1]


def shifted(entry):
  if "/color/image" in entry[0]:
    entry = copy.deepcopy(entry)
    entry[3]["header"]["stamp"]["sec"] -= 10**6
  return [entry]


@pytest.mark.parametrize(
  ("change", "cause"),
  [
    (lambda x: [x] * ("/color/image" not in x[0]), "no colour camera; its topics are /camera"),
    (lambda x: [x] * (x[0] != "/odom"), "no odometry; its topics are .*/cmd_vel"),
    (lambda x: [x] * (x[0] != "/cmd_vel"), "no velocity commands; its topics are .*/odom"),
    (lambda x: [x] * ("info" not in x[0]), "no calibration"),
    (lambda x: [x] * (x[0] != "/tf_static"), "does not connect"),
    (lambda x: [x, ("/joy", *x[1:])][: 1 + (x[0] == "/cmd_vel")], "--command_topic one of"),
    (shifted, "do not overlap"),
  ],
)
def test_what_is_lacking_is_named(change, cause, entries, tmp_path):
  record.write(tmp_path / "a.bag", (new for entry in entries[:40] for new in change(entry)))
  with pytest.raises(InputError, match=cause):
    xnav.traverse(tmp_path / "a.bag", tmp_path / "out", settings=COLOUR)
  assert not (tmp_path / "out").exists()


def test_a_cut_bag_keeps_its_model_which_scores_a_photograph(entries, tmp_path, capsys):
  record.write(bag := tmp_path / "a.bag", entries)
  bag.write_bytes(bag.read_bytes()[: bag.stat().st_size * 9 // 10])
  command = [
    "traverse",
    str(bag),
    f"--out={tmp_path / 'out'}",
    *(f"--{k}={x}" for k, x in COLOUR.items()),
  ]
  assert main(command) == 0 and "cut short" in capsys.readouterr().out
  assert json.loads((tmp_path / "out/metrics.json").read_text())["learning_steps"] > 30
  assert PIL.Image.open(tmp_path / "out/overlay.gif").n_frames > 30
  assert main(command) == 2 and "holds a model" in capsys.readouterr().err
  PIL.Image.new("RGB", (300, 200), "blue").save(tmp_path / "sky.JPG")
  scored = xnav.traverse(tmp_path / "sky.JPG", tmp_path / "sky", model=tmp_path / "out")
  assert scored == {"passable_share": 0} and PIL.Image.open(tmp_path / "sky/score.png").width == 300


def test_the_map_puts_each_cell_in_its_place(tmp_path):
  survey, rng, marks = Survey(), np.random.default_rng(0), []
  for corner in np.round(rng.uniform(-30, 30, (8, 2)), 1) + np.array([5e5, 4e6]):
    scores, cell, value = np.full((128, 128), np.nan), rng.integers(128, size=2), rng.random()
    scores[tuple(cell)] = value
    survey.add(corner, scores)
    marks.append((corner + 0.1 * cell + 0.05, round(254 * value)))
  survey.write(tmp_path)
  described = yaml.safe_load((tmp_path / "map.yaml").read_text())
  image = np.asarray(PIL.Image.open(tmp_path / "map.png"))
  for place, value in marks:
    x, y = ((place - described["origin"][:2]) / described["resolution"]).astype(int)
    assert image[-1 - y, x].tolist() == [value, 255]
  assert (image[..., 1] > 0).sum() == len(marks)


def test_both_spellings_of_a_camera_list_in_any_dress(tmp_path):
  rng, path = random.Random(0), tmp_path / "cameras.yaml"
  for _ in range(20):
    wanted = {
      name: Listed(f"/{name}/image", f"/{name}/info", "", rng.randint(1, 5), name == "front")
      for name in ["front", "left", "rear"][: rng.randint(1, 3)]
    }
    top, info = rng.choice([("camera_topics", "info_topic"), ("Cameras", "camera_info_topic")])
    fields = "image_topic", info, "frame_id", "scheduler_weight", "use_for_training"
    entries = {
      k: {f: v for f, v in zip(fields, x, strict=True) if v != ""} for k, x in wanted.items()
    }
    entries["idle"] = {"image_topic": "/x", "use_for_training": False, "use_for_inference": "No"}
    text = yaml.safe_dump({top: entries}, default_flow_style=rng.random() < 0.5)
    path.write_text(
      text, rng.choice(["utf-8", "utf-8-sig", "utf-16"]), newline=rng.choice(["\n", "\r\n"])
    )
    assert read_cameras(path) == wanted
  path.write_text("cameras: {side: {image_topic: /a, use_for_training: false}}")
  with pytest.raises(InputError, match="at least one camera"):
    read_cameras(path)


@pytest.mark.slow
def test_the_manuals_commands_and_live_loop(tmp_path, monkeypatch):
  monkeypatch.chdir(tmp_path)
  assert main(["record", "sample.mcap", "--seconds=8", "--nocompressed"]) == 0
  assert main(["traverse", "sample.mcap", "--out=park", "--inference_hz=2.5"]) == 0
  (tmp_path / "cameras.yaml").write_text(doc_blocks("traversability.md", "yaml")[0])
  assert list(read_cameras(tmp_path / "cameras.yaml")) == ["front", "left"]
  exec(doc_blocks("traversability.md", "python")[0], names := {})
  names["scout"], rgb = xnav.Scout(model="park/model"), np.zeros((90, 160, 3), np.uint8)
  names["on_odometry"](0.0, (0, 0, 0), 0.0, 0.0)
  assert np.isfinite(names["on_frame"](0.0, rgb, np.full((90, 160), 3.0), (0, 0, 0))).all()
  assert names["scout"].steps > 20
