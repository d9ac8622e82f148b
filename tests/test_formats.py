import contextlib

import numpy as np
import PIL.Image
import pytest
from conftest import MAP_YAML

from xnav import InputError
from xnav.formats import ros_map
from xnav.formats.episodes import read_episodes
from xnav.formats.scenes import open_scenes

REAL_MAPS = {  # Occupied, free and unknown cells.
  "willow/willow-2010-02-18-0.10.yaml": (544, 109207, 234377),
  "turtlebot3_world/map.yaml": (795, 7939, 138722),
  "nav2_depot/depot.yaml": (5947, 179481, 0),
  "aws_small_house/map.yaml": (3442, 63021, 183537),
  "aws_small_warehouse/map.yaml": (3673, 93698, 23607),
  "mit_stata_basement/stata_basement.yaml": (18384, 310278, 1920338),
  "f1tenth_columbia/columbia.yaml": (109212, 43024, 14),
  "map_server_negate/testmap2.yaml": (56, 88, 0),
}


@pytest.mark.parametrize("name", REAL_MAPS)
def test_real_maps(data, name):
  cells = ros_map.read_map(data / "maps" / name).cells
  assert tuple((cells == value).sum() for value in (100, 0, -1)) == REAL_MAPS[name]
  assert ros_map.load_scene(data / "maps" / name).plan.free.sum() == REAL_MAPS[name][1]


def test_a_real_scale_mode_mask(data):
  shades = np.asarray(PIL.Image.open(data / "maps/nav2_depot/depot_speed.pgm"))
  cells = ros_map.read_map(data / "maps/nav2_depot/depot_speed.yaml").cells
  np.testing.assert_array_equal(cells.T[::-1], np.rint(100 * (1 - shades / 255)))


def test_the_origin_is_the_lower_left_corner_and_keeps_its_precision(two_rooms):
  two_rooms.write_text(MAP_YAML.replace("-2.0, 3.0, 0.5", f"500000.01, 4000000.02, {np.pi / 2}"))
  scene = ros_map.load_scene(two_rooms)
  wall, door = (
    np.array([500000.01 - 1, 4000000.02 + 5]),
    np.array([500000.01 - 4.6, 4000000.02 + 5]),
  )
  assert not scene.is_free(scene.to_local(wall), 1) and scene.is_free(scene.to_local(door), 1)
  np.testing.assert_allclose(
    scene.from_local(np.float32([5, 1, 0])), [*wall, np.pi / 2], atol=1e-6, rtol=0
  )


@pytest.mark.parametrize(
  "content",
  [
    MAP_YAML.replace("\n", "\r\n").encode("utf-8-sig"),
    MAP_YAML.encode("utf-16"),
    f"# My office\n---\n\n{MAP_YAML}\n\nsaved_by: me\nmode: Trinary\n".encode(),
    MAP_YAML.replace("0.05", "5e-2").replace("negate: 0", "Negate: False").encode(),
    MAP_YAML.replace(" [-2.0, 3.0, 0.5]", "\n- -2\n- '3'\n- .5")
    .replace("map.pgm", '"./map.pgm"')
    .encode(),
  ],
)
def test_yaml_as_people_save_it(two_rooms, content):
  clean = ros_map.read_map(two_rooms)
  two_rooms.write_bytes(content)
  again = ros_map.read_map(two_rooms)
  assert (again.resolution, again.origin) == (0.05, (-2, 3, 0.5)) and (
    again.cells == clean.cells
  ).all()


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA", "P", "I;16"])
def test_every_pixel_format_gives_the_same_cells(two_rooms, mode):
  shades = np.random.default_rng(0).integers(256, size=(9, 7), dtype=np.uint8)
  image = PIL.Image.fromarray(shades.astype(np.uint16) * 257 if mode == "I;16" else shades).convert(
    mode
  )
  image.save(two_rooms.with_name("map.pgm"), "png")
  darkness = (255 - shades[::-1].T) / 255
  expected = np.where(darkness > 0.65, 100, np.where(darkness < 0.196, 0, -1))
  np.testing.assert_array_equal(ros_map.read_map(two_rooms).cells, expected)


def test_transparent_pixels_and_raw_mode(two_rooms):
  pixels = np.uint8([[[255, 255], [255, 0], [0, 255], [40, 255]]])
  PIL.Image.fromarray(pixels).save(two_rooms.with_name("map.pgm"), "png")
  assert ros_map.read_map(two_rooms).cells.ravel().tolist() == [0, -1, 100, 100]
  two_rooms.write_text(MAP_YAML + "mode: raw")
  assert ros_map.read_map(two_rooms).cells.ravel().tolist() == [-1, -1, 0, 40]


@pytest.mark.parametrize(
  ("old", "new", "message"),
  [
    ("resolution", "resolutoin", "did you mean 'resolution'"),
    ("negate: 0\n", "", "'negate' is missing"),
    ("negate: 0", "negate: 0\nnegate: 1", "given twice"),
    ("negate: 0", "negate: 0\nmode: binary", "mode must be one of"),
    ("0.05", "0,05", "resolution must be a number"),
    ("0.05", "nan", "resolution must be a number"),
    ("0.05", "5", "check resolution"),
    ("0.196", "0.9", "above occupied_thresh"),
    ("0.196", "0", "no cell is free"),
    (", 0.5]", "]", "origin must have 3 numbers"),
    ("map.pgm", "gone.pgm", "gone.pgm: No such file"),
    ("map.pgm", "map.yaml", "cannot read its image"),
    ("map.pgm", "!!python/object/apply:os.getcwd []", "image must be a single value"),
    ("map.pgm", "[" * 20_000, "not valid YAML"),
    ("map.pgm", " " * 70_000, "at most 65,536 bytes"),
  ],
  ids=lambda text: text[:20],
)
def test_bad_maps_name_the_cause(two_rooms, old, new, message):
  two_rooms.write_text(MAP_YAML.replace(old, new))
  with pytest.raises(InputError, match=message):
    ros_map.load_scene(two_rooms)


@pytest.mark.parametrize(
  ("header", "message"), [(b"P5 200 120 255\n", "cannot read"), (b"P5 9000 9000 255\n", "limit")]
)
def test_truncated_and_oversized_images(two_rooms, header, message):
  two_rooms.with_name("map.pgm").write_bytes(header + bytes(100))
  with pytest.raises(InputError, match=message):
    ros_map.read_map(two_rooms)


def test_real_episode_files(data):
  for path in (data / "episodes").glob("*/*.npy"):
    np.testing.assert_array_equal(read_episodes(path), np.load(path))


@pytest.mark.parametrize(
  ("rows", "message"),
  [
    (np.zeros((3, 4)), r"shape \(3, 4\)"),
    (np.zeros(5), r"shape \(5,\)"),
    (np.zeros((0, 5)), "shape"),
    (np.array([[0] * 5, [np.nan] * 5]), "episode 1"),
    (np.full((2, 5), "1"), "real numbers"),
    (np.full((2, 5), None), "not a whole .npy array"),
  ],
)
def test_bad_episode_files(tmp_path, rows, message):
  np.save(tmp_path / "pairs.npy", rows)
  with pytest.raises(InputError, match=message):
    read_episodes(tmp_path / "pairs.npy")


@pytest.mark.parametrize("name", ["map.yaml", "map.pgm", "pairs.npy"])
def test_damaged_files_are_read_or_refused_but_never_crash(two_rooms, name):
  np.save(two_rooms.with_name("pairs.npy"), np.ones((3, 5)))
  path, rng, read = two_rooms.with_name(name), np.random.default_rng(0), 0
  clean = path.read_bytes()
  for _ in range(300):
    damaged = bytearray(clean[: rng.integers(1, len(clean))] if rng.random() < 0.2 else clean)
    damaged[rng.integers(min(len(damaged), 140))] = rng.choice(
      [rng.integers(256), rng.integers(32, 64)]
    )
    path.write_bytes(damaged)
    with contextlib.suppress(InputError):
      values = read_episodes(path) if name == "pairs.npy" else ros_map.read_map(two_rooms).cells
      assert values.ndim == 2 and np.isfinite(values).all()
      read += 1
  assert 0 < read < 300


def test_a_generated_scene_opens_by_its_name():
  scene = open_scenes("traps", "test", 4, 3)[2]
  assert open_scenes(scene.name, "train", 0, 1)[0].size == scene.size
