"""`Navigator`, the server, `xnav plan` and the ONNX export, as a robot's program uses them."""

import concurrent.futures
import functools
import io
import json

import jax
import numpy as np
import onnxruntime
import PIL.Image
import pytest
import requests
from conftest import doc_blocks

import xnav
from experiments.benchmarks import client
from xnav import InputError, geometry
from xnav.cli.main import main
from xnav.control.ilqr import advance
from xnav.navigation import policy
from xnav.robots.bodies import DINGO
from xnav.runs.navigation import export
from xnav.serving import floor, protocol
from xnav.serving.crew import GRID
from xnav.serving.server import ServerConfig, Service, make_app
from xnav.world import camera as cameras
from xnav.world.scene import make_obstacles

CAMERA = DINGO.body.camera.resized(*GRID)
WALL = jax.device_put(make_obstacles(2.5, 0.3, half_x=0.1, half_y=1.0))
photograph = jax.jit(lambda pose, camera=CAMERA: cameras.render(camera, WALL, pose))


@pytest.fixture(scope="module")
def depth():
  return np.asarray(photograph(np.zeros(3))[1])


_opened = functools.cache(lambda unit: xnav.Navigator(depth_unit=unit))


def navigator(unit=None):
  return _opened(unit)


def first_step(image, unit=None):
  navigator(unit).reset()
  return navigator(unit).step(image, 0.0, (5, 0))


@pytest.mark.parametrize(("hertz", "has_pose"), [(10, True), (30, True), (4, True), (10, False)])
def test_it_drives_round_a_wall_at_any_rate_and_stops_at_the_goal(hertz, has_pose):
  robot, pose, goal, plans = navigator(), np.zeros(3), np.array([5.0, 0]), set()
  robot.reset()
  for frame in range(40 * hertz):
    odometry = pose + np.array([4e5, 5e6, 0]) if has_pose else None  # As far out as UTM.
    step = robot.step(
      photograph(pose)[1], 1.8e9 + frame / hertz, geometry.to_frame(pose, goal), odometry
    )
    pose = np.array(advance(pose, step.command, 1 / hertz))
    plans.add(step.values.tobytes())
    assert WALL.shape.distance(*pose[:2]) > 0.26
    if step.arrived:
      break
  assert step.arrived and np.hypot(*(pose[:2] - goal)) < 0.5 and not step.command.any()
  for wait in range(1, 7):
    robot.step(photograph(pose)[1], 1.8e9 + 40 + wait, geometry.to_frame(pose, goal), odometry)
  assert not robot.crew.seats.mind.stuck
  assert len(plans) == pytest.approx(frame / hertz, rel=0.15)


def test_any_type_unit_and_size_of_depth_gives_the_same_step(depth):
  clean = first_step(depth)
  for image, unit in (
    (np.where(depth > 0, depth, np.nan).astype(np.float64), None),
    (np.where(depth > 0, depth, np.inf).repeat(4, 0).repeat(4, 1)[..., None], None),
    (np.rint(depth * 1e4).astype(np.uint16), 1e-4),
  ):
    np.testing.assert_allclose(first_step(image, unit).candidates, clean.candidates, atol=0.05)


@pytest.mark.parametrize("nothing", [0.0, np.nan, np.inf, -1.0])
def test_a_frame_with_no_valid_depth_gives_a_stop(depth, nothing):
  assert first_step(depth).command.any()
  step = navigator().step(np.full_like(depth, nothing), 0.1, (5, 0))
  assert step.blind and not step.command.any() and not step.waypoints.any()


@pytest.mark.parametrize(
  ("change", "message"),
  [
    (lambda x: {"depth": x * 1000}, "not plausible"),
    (lambda x: {"depth": x / 1000}, "not plausible"),
    (lambda x: {"depth": x.astype(np.uint16)}, "needs a depth_unit"),
    (lambda x: {"depth": x[:, :120]}, "give its intrinsics"),
    (lambda x: {"depth": x[0]}, r"\[H, W\] image"),
    (lambda x: {"goal": (np.nan, 0)}, "goal is not finite"),
    (lambda x: {"pose": (1, 2)}, "pose must be 3 numbers"),
    (lambda x: {"timestamp": -5.0}, "before the last"),
    (lambda x: {"goal": None, "goal_pixel": (3, 4)}, "need a `vit` policy"),
  ],
)
def test_a_bad_step_is_refused_and_changes_nothing(depth, change, message):
  first_step(depth)
  before = navigator().crew.seats
  with pytest.raises(InputError, match=message):
    navigator().step(**{"depth": depth, "timestamp": 1.0, "goal": (5, 0)} | change(depth))
  assert navigator().crew.seats is before


def test_once_warm_no_step_compiles(depth, compiled):
  navigator().warm_up()
  compiled.clear()
  for number in range(25):
    navigator().step(depth[:: 1 + number % 2, :: 1 + number % 2], number / 10, (5, number))
  assert not compiled


def test_the_manuals_five_lines(depth, tmp_path, monkeypatch):
  monkeypatch.chdir(tmp_path)
  (tmp_path / "rover.yaml").write_text(doc_blocks("robots.md", "yaml")[0])
  frame, sent = np.resize(np.uint16(3000), (480, 640)), []
  names = {"frames": lambda: [(frame, 0.0, (0, 0, 0), (2, 1))], "send": lambda *x: sent.append(x)}
  exec(doc_blocks("serving.md", "python")[0], names)
  assert np.shape(sent) == (1, 2) and np.any(sent)


@pytest.fixture(scope="module")
def http():
  return make_app(Service(ServerConfig()), stop=lambda: None).test_client()


def post(http, depths, route="/pointgoal_step", seconds=0.0, **changes):
  count = len(depths)
  fields = client.step_fields([[5.0, 0.0]] * count, seconds, np.zeros((count, 3))) | {
    "image": client.encode_colour(np.full((*np.shape(depths), 3), 99, np.uint8)),
    "depth": client.encode_depth(depths),
  }
  fields |= {
    k: change(fields.get(k)) if callable(change) else change for k, change in changes.items()
  }
  files = {k: (io.BytesIO(x), k) for k, x in fields.items() if isinstance(x, bytes)}
  return http.post(route, data={k: x for k, x in (fields | files).items() if x is not None})


def reset(http, batch, **more):
  return http.post("/navigator_reset", json=client.reset_body(CAMERA, batch) | more)


def test_both_clients_get_their_replies(http, depth):
  assert post(http, [depth]).status_code == 409
  for more, algorithm, count in (
    ({"stop_threshold": -3}, "navdp", 16),
    ({"scene_name": "../x"}, "navdp-rl", 8),
  ):
    assert reset(http, 1, **more).json == {"algo": algorithm}
    for route in ("/pointgoal_step", "/nogoal_step"):
      reply = post(http, [depth], route, state_data=None).json
      shapes = [
        np.shape(reply[k]) for k in ("trajectory", "all_trajectory", "all_values", "command")
      ]
      assert shapes == [(1, 24, 3), (1, count, 24, 3), (1, count), (1, 2)]
    assert http.post("/navigator_reset_env", json={"env_id": 0}).json == {"algo": algorithm}


@pytest.mark.slow
def test_robots_of_a_batch_keep_apart(http, depth):
  reset(http, 2)
  first = post(http, [depth, 0 * depth]).json
  assert (
    first["blind"] == [False, True] and any(first["command"][0]) and not any(first["command"][1])
  )
  http.post("/navigator_reset_env", json={"env_id": 1})
  second = post(http, [depth, depth], seconds=0.1).json
  assert second["all_values"][0] == first["all_values"][0] and any(second["command"][1])


def blank_png(width, height, mode="I;16"):
  PIL.Image.new(mode, (width, height)).save(file := io.BytesIO(), "png", compress_level=1)
  return file.getvalue()


@pytest.mark.parametrize(
  ("changes", "code", "message"),
  [
    ({"depth": lambda x: x[: len(x) // 2]}, 400, "depth is not a whole"),
    ({"image": lambda x: x[: len(x) - 200]}, 400, "image is not a whole"),
    ({"image": None}, 400, "image is missing"),
    ({"depth": lambda _: blank_png(160, 181)}, 400, "not 2 frames stacked"),
    ({"depth": lambda _: blank_png(320, 180)}, 400, "but one of depth is"),
    ({"depth": lambda _: blank_png(160, 180, "L")}, 400, "16-bit"),
    ({"depth": lambda _: blank_png(9000, 9000, "1")}, 413, "limit of 40,000,000 pixels"),
    ({"depth": lambda _: bytes(protocol.MAX_BYTES)}, 413, "exceeds"),
    ({"goal_data": '{"goal_x": [1], "goal_y": [1]}'}, 400, "goal_x must be numbers of shape (2,)"),
    ({"goal_data": '{"goal_x": [1, NaN], "goal_y": [1, 1]}'}, 400, "not finite"),
    ({"goal_data": "[" * 100_000}, 400, "JSON object"),
    ({"state_data": lambda x: x.replace("1.0", "0.0")}, 400, "unit quaternions"),
    ({"route": "/imagegoal_step"}, 400, "`vit` policy"),
    ({"route": "/elsewhere"}, 404, "not found"),
  ],
)
def test_a_bad_request_gets_a_reason_and_disturbs_nothing(http, depth, changes, code, message):
  reset(http, 2)
  before = post(http, [depth] * 2).json
  reply = post(http, [depth] * 2, seconds=50.0, **changes)
  assert reply.status_code == code and message in reply.json["error"]
  assert post(http, [depth] * 2, seconds=0.1).json["all_values"] == before["all_values"]


def test_bad_resets_and_shutdowns_from_elsewhere(http):
  reset(http, 2)
  for reply in (
    http.post("/navigator_reset_env", json={"env_id": 2}),
    http.post("/navigator_reset_env", json={"env_id": -1}),
    http.post("/navigator_reset", data="{"),
    reset(http, 65),
    reset(http, 1, intrinsic=[1, 2]),
    http.post("/shutdown", environ_base={"REMOTE_ADDR": "192.0.2.1"}),
    http.post("/shutdown", headers={"X-Forwarded-For": "192.0.2.1"}),
    http.post("/shutdown", headers={"Origin": "http://page.example"}),
  ):
    assert reply.status_code in (400, 403) and reply.json["error"]


@pytest.mark.slow
def test_a_real_server_serves_two_clients_at_once_and_shuts_down(depth):
  files = {
    "image": client.encode_colour(np.zeros((1, 90, 160, 3), np.uint8)),
    "depth": client.encode_depth([depth]),
  }

  def use(number):
    requests.post(f"{address}/navigator_reset", json=client.reset_body(CAMERA, 1))
    return requests.post(
      f"{address}/pointgoal_step", client.step_fields([[5, 0]], number), files=files
    )

  with (
    client.running_server() as (address, process),
    concurrent.futures.ThreadPoolExecutor(2) as pool,
  ):
    assert address.startswith("http://127.0.0.1:") and requests.get(f"{address}/health").ok
    assert {reply.status_code for reply in pool.map(use, range(30))} <= {200, 409}
    assert np.isfinite(use(0).json()["command"]).all()
    assert requests.post(f"{address}/shutdown").json()["status"] == "ok"
    assert process.wait(10) == 0


@pytest.mark.slow
def test_a_vit_policy_serves_every_route(depth):
  http = make_app(Service(ServerConfig(policy="navigation-vit")), stop=lambda: None).test_client()
  there, ends = client.encode_colour(np.uint8(255 * photograph(np.array([1.0, 0, 0]))[0])[None]), []
  for route, more in (
    ("/imagegoal_step", {"goal": there}),
    ("/navdp_step_ip_mixgoal", {"image_goal": there}),
    *(
      ("/pixelgoal_step", {"goal_data": f'{{"goal_x": [{x}], "goal_y": [75]}}'}) for x in (20, 140)
    ),
  ):
    reset(http, 1, stop_threshold=-30)
    ends.append(np.mean(post(http, [depth], route, **more).json["all_trajectory"], (0, 1))[-1])
  assert ends[2][1] > 0.2 and ends[3][1] < -0.2


def test_colour_is_swapped_back():
  red = np.broadcast_to(np.uint8([250, 0, 0]), (2, 16, 16, 3))
  decoded, size = protocol.read_frames(io.BytesIO(client.encode_colour(red)), "image", 2)
  assert size == (16, 16) and abs(decoded.astype(int) - red).max() < 8


def test_the_floor_gives_the_mount():
  true = CAMERA.replace(position=(0.286, 0, 1.1), roll=0.08, pitch=0.4)
  found = floor.levelled(CAMERA, np.asarray(photograph(np.zeros(3), true)[1]))
  np.testing.assert_allclose(
    [found.position[2], found.roll, found.pitch], [1.1, 0.08, 0.4], atol=0.01
  )


@pytest.mark.parametrize(
  "arguments",
  [
    "rgbd/tum_kinect/TUM_depth.png --depth_unit=0.0002 "
    "--intrinsics=rgbd/tum_kinect/camera_primesense.json",
    "rgbd/internnav_realsense/rs_depth_mm.png --depth_unit=0.001 --intrinsics=585,585,320,240",
    "bags/realsense_sdk/single_depth_color_640x480.bag",
  ],
)
def test_plan_on_real_frames(arguments, data, tmp_path, monkeypatch):
  monkeypatch.chdir(data)
  assert main(["plan", f"--out={tmp_path}", "--depth", *arguments.split()]) == 0
  result = json.loads((tmp_path / "plan.json").read_text())
  assert np.shape(result["candidates"]) == (16, 24, 2) and not result["blind"]
  assert PIL.Image.open(tmp_path / "plan.png").width > 800


def test_a_cut_bag_is_refused(data, tmp_path):
  whole = (data / "bags/realsense_sdk/single_depth_color_640x480.bag").read_bytes()
  for size in np.random.default_rng(0).integers(len(whole), size=4):
    (tmp_path / "cut.bag").write_bytes(whole[:size])
    with pytest.raises(InputError, match="cannot read the bag"):
      xnav.plan(tmp_path / "out", tmp_path / "cut.bag")


@pytest.mark.slow
def test_the_onnx_graph_gives_the_same_outputs_for_the_same_noise(tmp_path, monkeypatch):
  monkeypatch.chdir(tmp_path)
  assert main(["export", "navigation", "--out=exported"]) == 0
  session, rng = onnxruntime.InferenceSession("exported/policy.onnx"), np.random.default_rng(0)
  names, inputs = [x.name for x in session.get_outputs()], export.example_inputs()
  ours = jax.jit(
    functools.partial(export.plan, policy.load("navigation"), DINGO.body.replace(camera=CAMERA))
  )
  for pose in np.float32([[0, 0, 0.1], [0.5, 0.1, 0.5], [0.9, 0.5, -0.3]]):
    inputs |= {"depth": np.asarray(photograph(pose)[1]), "pose": pose, "goal": np.float32([4, -1])}
    inputs["noise"] = rng.standard_normal(inputs["noise"].shape, np.float32)
    theirs, expected = dict(zip(names, session.run(None, inputs), strict=True)), ours(**inputs)
    for name in ("candidates", "values", "path"):
      np.testing.assert_allclose(theirs[name], expected[name], atol=2e-3)
    inputs |= {name[5:]: x for name, x in theirs.items() if name.startswith("next_")}
  assert inputs["memory_head"] == 3
  exec(
    doc_blocks("serving.md", "python")[1],
    scope := {k: inputs[k] for k in ("depth", "pose", "goal")},
  )
  assert scope["path"].shape == (24, 2)
