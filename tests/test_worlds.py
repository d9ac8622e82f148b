"""Robots' files, and scenes from Gazebo worlds, MJCF and meshes."""

import tarfile

import numpy as np
import pytest
import trimesh
from conftest import doc_blocks
from scipy.spatial.transform import Rotation

from experiments import barn
from xnav import InputError
from xnav.formats.bodies import open_robot
from xnav.formats.scenes import open_scenes
from xnav.navigation.evaluation import Result
from xnav.world import raster

BOX = "<geometry><box><size>2 1 0.6</size></box></geometry>"


def load(path, content=None):
  if content is not None:
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
  return open_scenes(str(path), "test", 0, 1)[0]


def covers(scene, points):
  """Whether a solid obstacle holds each of `[N, 3]` points of the file's own frame."""
  shape, points = scene.obstacles.shape.take(scene.obstacles.solid), np.array(points, float)
  x, y = scene.to_local(points[:, :2]).T[..., None]
  z = points[:, 2:]
  return ((shape.distance(x, y) < 1e-4) & (shape.bottom - 1e-4 < z) & (z < shape.top + 1e-4)).any(1)


def world(body):
  return f"<sdf version='1.7'><world name='w'>{body}</world></sdf>"


def model(pose="0 0 0 0 0 0", shape=BOX, more=""):
  link = f"<link name='l'><collision name='c'>{shape}</collision></link>"
  return f"<model name='m'><pose>{pose}</pose>{link}{more}</model>"


def room(size=(10, 9, 2.5)):
  """Walls, a floor slab and a shelf, with the floor's top at z = 1."""
  shell = trimesh.creation.box(bounds=[[0, 0, 1], np.add(size, [0, 0, 1])])
  slab = trimesh.creation.box(bounds=[[0, 0, 0.8], [*size[:2], 1]])
  return trimesh.util.concatenate(
    [shell, slab, trimesh.creation.box(bounds=[[2, 1, 1.9], [3, 3, 2]])]
  )


@pytest.mark.parametrize("seed", range(4))
def test_boxes_at_any_pose_are_covered_tightly_in_both_formats(seed, tmp_path):
  rng = np.random.default_rng(seed)
  place, angles = rng.uniform(-50, 50, 3) * [1, 1, 0] + [0, 0, 1], rng.uniform(-3, 3, 3)
  turn = Rotation.from_euler("xyz", angles * [seed % 2, seed % 2, 1])
  pose, quaternion = (
    " ".join(map(str, [*place, *turn.as_euler("xyz")])),
    turn.as_quat(scalar_first=True),
  )
  at, quat = (" ".join(map(str, numbers)) for numbers in (place, quaternion))
  geom = f"<geom type='box' size='1 .5 .3' pos='{at}' quat='{quat}'/>"
  faces = np.clip(rng.normal(size=(300, 3)) * 9, -1, 1) * [1, 0.5, 0.3]
  on, off = (turn.apply(x) + place for x in (faces[abs(faces[:, 2]) == 0.3], [[1.3, 0, 0]]))
  on = on[(on[:, 2] > 0.1) & (on[:, 2] < 2.1)]
  for scene in (
    load(tmp_path / "a.world", world(model(pose))),
    load(tmp_path / "a.xml", f"<mujoco><worldbody>{geom}</worldbody></mujoco>"),
  ):
    assert covers(scene, on).mean() > 0.9 and not covers(scene, off).any()
    assert (len(scene.obstacles.solid) == 1) == (seed % 2 == 0)


def test_includes_nesting_and_saved_state(tmp_path):
  (tmp_path / "models/crate").mkdir(parents=True)
  (tmp_path / "models/crate/model.sdf").write_text(f"<sdf>{model(more=model('0 3 0 0 0 0'))}</sdf>")
  pose = "<pose degrees='true'>10 0 0 0 0 90</pose>"
  include = "<include><uri>model://{}</uri><name>x</name>" + pose + "</include>"
  state = "<state><model name='m'><pose>0 20 0 0 0 0</pose><scale>2 1 1</scale></model></state>"
  text = world(include.format("sun") + include.format("crate") + model() + state)
  for content in (
    text,
    b"\xef\xbb\xbf" + text.replace("><", ">\r\n<").encode(),
    text.encode("utf-16"),
  ):
    scene = load(tmp_path / "A.WORLD", content)
    inside = [[10, 0.9, 0.2], [7, 0.9, 0.2], [1.9, 20, 0.2]]
    assert covers(scene, inside).all() and not covers(scene, [[0, 0, 0.2], [10.9, 0, 0.2]]).any()


@pytest.mark.parametrize(
  ("name", "content", "message"),
  [
    ("a.world", world("<include><uri>model://cafe</uri></include>"), "model://cafe"),
    ("a.world", world(model(shape="<geometry><heightmap/></geometry>")), "<heightmap>"),
    ("a.world", world(model() + "<actor name='a'/>"), "<actor>"),
    ("a.world", world(model("1 2 3")), "must be 6 numbers"),
    ("a.world", world(model().replace("<pose>", "<pose relative_to='f'>")), "named frame 'f'"),
    ("a.world", world(model().replace("2 1 0.6", "2 -1 1")), "not positive"),
    ("a.world", world(model() + model("900 0 0 0 0 0")), "the limit is 300"),
    ("a.world", world(""), "nothing in it stands"),
    ("a.world", world(model())[:-20], "not valid XML"),
    ("a.sdf", world("<model>" * 20 + "</model>" * 20), "nested 16 deep"),
    (
      "a.xml",
      "<mujoco><worldbody><geom type='plane' size='0 0 1' euler='90 0 0'/></worldbody></mujoco>",
      "endless plane",
    ),
    ("a.xml", "<mujoco><include file='gone.xml'/></mujoco>", "gone.xml"),
    ("a.glb", "glTF", "cannot read the mesh"),
    ("a.obj", "", "a.obj"),
  ],
)
def test_a_scene_that_cannot_be_read_whole_is_refused(name, content, message, tmp_path):
  with pytest.raises(InputError, match=message):
    load(tmp_path / name, content)


@pytest.mark.parametrize("suffix", ["obj", "stl", "ply", "glb"])
def test_a_room_is_the_same_in_any_format_unit_and_up_axis(suffix, tmp_path):
  mesh = room()
  mesh.export(tmp_path / f"z.{suffix}")
  turned = mesh.copy().apply_transform(
    trimesh.transformations.rotation_matrix(-np.pi / 2, [1, 0, 0])
  )
  turned.export(tmp_path / f"y.{suffix}")
  turned.apply_scale(1000).export(tmp_path / f"mm.{suffix}")
  with pytest.raises(InputError, match="not plausible"):
    load(tmp_path / f"mm.{suffix}")
  described = load(tmp_path / "mm.yaml", f"Mesh: mm.{suffix}\nunits: MM\nup: y\n")
  for scene in (load(tmp_path / f"z.{suffix}"), load(tmp_path / f"y.{suffix}"), described):
    assert covers(scene, [[2.5, 2, 0.95], [0, 4, 0.5], [5, 9, 2]]).all()
    assert not covers(scene, [[2.5, 2, 0.7], [2.5, 5, 0.95], [5, 4, 0.08]]).any()


@pytest.mark.parametrize(
  ("size", "message"), [((5, 4, 2.5), "either may be up"), ((9, 0.3, 2.5), "")]
)
def test_a_mesh_with_no_clear_up_or_no_room_is_refused(size, message, tmp_path):
  trimesh.creation.box(size).export(tmp_path / "a.stl")
  with pytest.raises(InputError, match=message or "no walkable space"):
    load(tmp_path / "a.yaml", "mesh: a.stl\n" + ("" if message else "up: z\n"))


@pytest.mark.parametrize("seed", range(3))
def test_boxes_cover_exactly_the_cells_of_a_grid(seed):
  columns = np.random.default_rng(seed).choice([0, 0, 3, 0b110101, 2**22 - 1], (12, 9))
  rebuilt = np.zeros_like(columns)
  for row, rows, column, count, bottom, top in zip(*raster.boxes(columns), strict=True):
    rebuilt[row : row + rows, column : column + count] += 2 ** round(10 * top) - 2 ** round(
      10 * bottom
    )
  np.testing.assert_array_equal(rebuilt, columns)


def test_real_meshes(data):
  names = "house_walls.obj", "aws_HouseWallB_01_collision.DAE"
  first, second = (load(data / "meshes/aws_small_house" / name) for name in names)
  np.testing.assert_allclose(first.clearance(1.0), second.clearance(1.0), atol=0.051)
  np.testing.assert_allclose(first.size, [19, 11.4], atol=0.2)
  simple = load(data / "meshes/habitat_simple_room/simple_room.glb")
  np.testing.assert_allclose(simple.size, [10.5, 10.9], atol=0.3)


def test_barns_worlds_and_its_score(data, tmp_path):
  with tarfile.open(data / "barn/public_worlds.tar.xz") as archive:
    archive.extractall(tmp_path, [x for x in archive if "_0." in x.name], filter="data")
  (trial,) = barn.open_worlds(tmp_path)
  cylinders = (tmp_path / "BARN/world_0.world").read_text().count("<collision ") - 1
  shape = trial.scene.obstacles.shape
  assert len(shape.x) == cylinders and np.allclose([shape.radius, shape.top], [[0.075], [0.5]])

  def judge(speed, touch=None):
    poses = trial.start + np.outer(np.arange(1220) * 0.1 * speed, [0, 1, 0])
    return barn.judge(Result(trial, False, poses, np.arange(1220) == touch, 0, False, [], 1))

  assert judge(2.0).score == 0.5 and judge(0.1).score == 0.125 and not judge(0.08).success
  assert judge(0.5).score == pytest.approx(trial.shortest_length / 2 / 17.8, rel=0.01)
  assert judge(2.0, touch=30)[:2] == (False, True) and judge(2.0, touch=60).success


def robot_file():
  (text,) = doc_blocks("robots.md", "yaml")
  return text


def test_the_manuals_robot_however_it_is_saved(tmp_path):
  (tmp_path / "rover.yaml").write_text(robot_file())
  clean = open_robot(tmp_path / "rover.yaml")
  assert clean.name == "rover" and clean.body.camera.pitch == pytest.approx(np.radians(10))
  assert clean.body.height == pytest.approx(0.535) and clean.body.chassis.length == 0.6
  saved = b"\xef\xbb\xbf" + robot_file().upper().replace("\n", " \r\n\r\n").encode()
  (tmp_path / "rover.yaml").write_bytes(saved)
  assert open_robot(tmp_path / "rover.yaml") == clean


@pytest.mark.parametrize(
  ("old", "new", "message"),
  [
    ("[0.6, 0.4]", "[-0.6, 0.4]", "footprint must be a number from 0.1 to 2"),
    ("[0.2, 0, 0.5]", "[0.1, 0, 0.2]", "inside the body"),
    ("[0.2, 0, 0.5]", "[0.9, 0, 0.5]", "outside the footprint"),
    ("[0, 10, 0]", "[0, 10, 180]", "must see straight ahead"),
    ("[640, 480]", "[1920, 1080]", "intrinsics must be"),
    ("max_speed", "max_sped", "did you mean 'max_speed'"),
  ],
)
def test_a_bad_robot_gets_one_line(old, new, message, tmp_path):
  (tmp_path / "rover.yaml").write_text(robot_file().replace(old, new))
  with pytest.raises(InputError, match=message):
    open_robot(tmp_path / "rover.yaml")
