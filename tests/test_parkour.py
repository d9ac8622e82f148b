"""Parkour's courses, task, networks and commands."""

import json

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import onnxruntime
import pytest
from conftest import doc_blocks
from test_training import assert_lowers_without_callbacks

import xnav
from xnav import geometry, settings
from xnav.cli.main import main
from xnav.parkour import courses, eye, networks, observation, policy, reckoning
from xnav.parkour.config import PRESETS
from xnav.parkour.evaluation import Examiner, Trial
from xnav.parkour.rig import RIG
from xnav.parkour.student import Student, mixed_bearings
from xnav.parkour.task import Parkour, TaskConfig
from xnav.parkour.vision import convolve
from xnav.runs.loop import Outcome
from xnav.runs.parkour.train import Recipe
from xnav.runs.recipe import Memo, Request
from xnav.world.camera import Camera

KEY = jax.random.key(0)
CALM = TaskConfig(randomisation=0.0, noise=0.0, push=0.0)
TINY = {
  "teacher.steps": 7,
  "teacher.robots": 8,
  "teacher.horizon": 4,
  "teacher.width": 16,
  "student.steps": 7,
  "student.robots": 4,
  "student.frames": 2,
  "student.batch": 2,
  "student.updates": 1,
  "vision.memory": 8,
  "episodes": 1,
}
make = jax.jit(jax.vmap(courses.make, (0, None, None, None)))


def some_courses(kind, difficulty, count=50):
  return jax.device_get(make(jax.random.split(KEY, count), kind, difficulty, 0.4))


def one_course(kind, difficulty):
  return jax.tree.map(lambda x: jnp.asarray(x[0]), some_courses(kind, difficulty))


def untrained(preset):
  config = PRESETS[preset]

  def fresh(key):
    teacher = policy.teaching(config).fresh_weights(key)
    return teacher, config.deployed.fresh_weights(key, teacher)

  return config, fresh


@pytest.mark.parametrize("d", [0.0, 0.45, 1.0])
def test_courses_have_the_published_sizes(d):
  def obstacles(kind):
    course = some_courses(kind, d)
    centre, half, roll = (x[:, 1:] for x in course.blocks)
    assert (np.diff(course.waypoints[..., 0]) > 0.3).all()
    tops = centre[..., 2] + half[..., 2] * np.cos(roll) - course.ground[:, None]
    return centre[..., 0] - half[..., 0], centre[..., 0] + half[..., 0], tops[:, :6], roll[:, :5]

  begin, end, tops, _ = obstacles(courses.HURDLE)
  np.testing.assert_allclose((end - begin)[:, :6], 0.1 + 0.3 * d, atol=1e-5)
  np.testing.assert_allclose([tops.min(), tops.max()], [0.1 + 0.1 * d, 0.15 + 0.25 * d], atol=0.01)
  tops = obstacles(courses.STEP)[2]
  np.testing.assert_allclose(tops / (0.1 + 0.35 * d), [[1, 2, 3, 3, 2, 1]] * 50, atol=1e-4)
  begin, end, tops, _ = obstacles(courses.GAP)
  np.testing.assert_allclose(begin[:, 1:] - end[:, :-1], 0.1 + 0.7 * d, atol=1e-5)
  *_, tops, roll = obstacles(courses.RAMP)
  np.testing.assert_allclose(abs(np.tan(roll)), 0.5 * d, atol=1e-5)
  np.testing.assert_allclose(tops, 0, atol=1e-5)


@pytest.mark.parametrize("kind", range(5))
def test_heights_and_depth_agree_with_mujocos_rays(kind):
  course, spec = one_course(kind, 0.8), mujoco.MjSpec()
  spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
  for centre, half, roll in zip(*jax.device_get(course.blocks), strict=True):
    quat = [np.cos(roll / 2), np.sin(roll / 2), 0, 0]
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, size=half, quat=quat)
  data = mujoco.MjData(model := spec.compile())
  mujoco.mj_forward(model, data)

  def cast(origin, ray):
    return mujoco.mj_ray(model, data, np.float64(origin), np.float64(ray), None, 1, -1, None)

  points = np.random.default_rng(kind).uniform([1, -1.5], [12, 1.5], (300, 2)).astype("f4")
  expected = [9 - cast([*point, 9], [0, 0, -1]) for point in points]
  np.testing.assert_allclose(course.blocks.height(points), expected, atol=1e-4)
  lens = (2.3, 0.1, float(course.ground) + 0.6)
  camera = Camera(20, 14, 12.0, 12.0, 9.5, 6.5, lens, 0.1, 0.4, -0.2, far=4.0)
  expected = np.array([[cast(lens, ray) for ray in row] for row in camera.rays])
  expected *= (expected > 0) & (expected < 4)
  np.testing.assert_allclose(course.blocks.depth(camera), expected, atol=1e-3)


def test_the_nearest_blocks_are_those_that_a_sort_finds():
  blocks = one_course(courses.RAMP, 0.5).blocks
  for x in (0.0, 2.5, 4.1, 20.0):
    order = np.argsort(abs(blocks.centre[:, 0] - x) - blocks.half[:, 0], stable=True)
    np.testing.assert_array_equal(blocks.nearest(x, 3).centre, blocks.centre[order[:3]])


def placed(runner, position):
  physics = runner.body.physics
  physics = physics.replace(qpos=physics.qpos.at[:3].set(jnp.array(position)))
  return runner.replace(body=runner.body.replace(physics=physics))


@pytest.fixture(scope="module", params=["mujoco", pytest.param("mjx", marks=pytest.mark.slow)])
def stand(request):
  """Holds an action for a second, from a start that may be moved."""
  task = Parkour(CALM, request.param)

  @jax.jit
  def stand(course, position, reached=0, action=0.0):
    runner = placed(task.begin(KEY, course, 0.4), position).replace(reached=reached)

    def step(runner, _):
      return task.step(KEY, runner, action * jnp.ones(12))[0], None

    runner = jax.lax.scan(step, runner, length=50)[0]
    touch = RIG.step(task.engine, runner.body, runner.body.targets[0], course.blocks)[1]
    return runner, touch, task.parts(runner)

  return lambda course, position, reached=0, action=0.0: stand(
    course, np.float32(position), np.int32(reached), np.float32(action) * np.ones(12, "f4")
  )


def test_feet_rest_on_the_banked_stone_that_the_scan_sees(stand):
  course = one_course(courses.RAMP, 0.15)
  runner, touch, parts = stand(course, [*course.waypoints[3], course.ground + 0.37], 3)
  feet = runner.body.feet
  np.testing.assert_allclose(feet[:, 2] - course.blocks.height(feet[:, :2]), 0.022, atol=0.004)
  weight = 9.81 * (RIG.model.body_mass.sum() + 1.5)
  np.testing.assert_allclose(abs(touch.forces.sum(0)), [0, 0, weight], atol=0.1 * weight)
  assert runner.reached == 4 and not runner.failed and touch.collisions == 0
  assert {name: x.size for name, x in parts.items()} == observation.PARTS
  assert sum(observation.PARTS.values()) == 753 and networks.TRUNK_INPUT == 114


def test_going_round_a_hurdle_into_a_pit_or_past_a_waypoint_is_a_failure(stand):
  hurdles, gaps = one_course(courses.HURDLE, 0.45), one_course(courses.GAP, 0.45)
  x = hurdles.blocks.centre[1, 0]
  assert stand(hurdles, [x, 1.8, 0.33], 2)[0].failed
  assert not stand(hurdles, [x - 0.6, 1.8, 0.33], 2)[0].failed
  assert stand(hurdles, [3.1, 1.8, 0.33], 0)[0].failed
  assert stand(gaps, [3.0, 3.0, 0.33], 2)[0].failed


def test_mirrored_actions_give_mirrored_observations(stand):
  course, mirrors = one_course(courses.FLAT, 0.0), observation.mirrors()
  course = course._replace(waypoints=course.waypoints.at[:, 1].set(0.0))
  action = np.random.default_rng(0).normal(0, 0.15, 12)
  one, other = (stand(course, [1, 0, 0.33], 0, x)[2] for x in (action, action @ mirrors["action"]))
  unclocked = ~np.isin(np.arange(53), (8, 9))  # The mirror image is half a stride later.
  difference = (one["proprio"] @ mirrors["proprio"] - other["proprio"])[unclocked]
  assert abs(difference).max() < 0.01 < abs(one["proprio"] - other["proprio"]).max()


def test_the_regulariser_moves_only_the_privileged_encoder():
  actor = networks.TeacherActor(networks.EncoderConfig(), 1.0)
  weights, statistics = actor.init(KEY, [223, 16, 12]), {"mean": 0, "variance": 1}
  statistics = {name: np.full(223, x, "f4") for name, x in statistics.items()}
  seen = {"actor": np.ones(223), "history_code": np.ones(20), "uses_history": np.array(False)}
  gradient = jax.jit(jax.grad(lambda x: actor.apply(x, statistics, seen)[1]))(weights)
  moved = {name for name, part in gradient.items() if any(x.any() for x in jax.tree.leaves(part))}
  assert moved == {"privileged"}


def test_a_prediction_is_used_only_when_it_is_near_the_truth_on_either_side():
  true = np.float32([[1, 0], [-1, 0], [1, 0], [-1, 0], [3, 0]])
  predicted = np.float32([[1.5, 9], [-1.5, 9], [0, 9], [0, 9], [-3, 9]])
  np.testing.assert_array_equal(mixed_bearings(predicted, true, 0.6)[:, 1], [9, 9, 0, 0, 9])


@pytest.mark.parametrize(("side", "stride"), [(5, 5), (3, 2), (3, 1), (2, 3)])
def test_our_convolution_is_xlas(side, stride):
  rng, layout = np.random.default_rng(side), ("NHWC", "HWIO", "NHWC")
  given = rng.random((2, 11, 18, 3), "f4"), rng.random((side, side, 3, 4), "f4"), (stride, stride)
  wanted = jax.lax.conv_general_dilated(*given, "VALID", dimension_numbers=layout)
  np.testing.assert_allclose(jax.jit(convolve, static_argnums=2)(*given), wanted, rtol=1e-5)


@pytest.mark.parametrize(("roll", "pitch"), [(0, 0), (0.2, 0.15), (-0.3, -0.1)])
def test_level_ground_has_one_relief_however_the_trunk_is_tilted(roll, pitch):
  config, rotation = eye.EyeConfig(noise=0, offset=0, holes=0), geometry.rotation(roll, pitch, 1.0)
  place = np.array([1.0, 0, 0.35]) - rotation @ eye.MOUNT
  camera = eye.Eye(jnp.radians(config.pitch), 1.0, 4, jnp.array(place), jnp.array(rotation))
  depth = camera.look(config, KEY, one_course(courses.FLAT, 0.0))
  up = eye.upward(config, jnp.zeros((10, 53)).at[:, 3:5].set(np.array([roll, pitch])))
  heights = eye.relief(eye.encode(depth), up)[depth > 0]
  assert heights.size > 2000 and abs(heights).max() < 0.005


def test_the_paper_preset_has_the_published_numbers_of_weights():
  teacher, student = jax.eval_shape(untrained("paper")[1], KEY)

  def count(*trees):
    return sum(x.size for x in jax.tree.leaves(trees))

  actor, vision = teacher["actor"], student["vision"]
  assert [count(actor[name]) for name in ("scan", "privileged", "trunk")] == [27360, 3220, 224652]
  assert [count(teacher[name]) for name in ("history", "estimator")] == [5070, 15753]
  assert vision["image_0"]["kernel"].shape == (62_400, 128) and count(vision["head"]) == 17_442


@pytest.mark.parametrize(
  ("flags", "cause"),
  [
    (["--teacher.steps=0"], "no teacher"),
    (["--teacher.steps=0", "--policy=walk-go2"], "'walk', not 'parkour'"),
    (["--task.course.sideways=3"], "sideways must be from 0 to 0.4"),
    (["--task.course.first_level=0.9", "--task.course.top_level=0.5"], "above"),
    (["--student.first_level=0.9"], "above student.top_level"),
    (["--task.slowest=2"], "above task.fastest"),
  ],
)
def test_bad_input_is_refused_before_training(flags, cause, tmp_path, capsys):
  assert main(["train", "parkour", f"--out={tmp_path}/run", *flags]) == 2
  assert cause in capsys.readouterr().err and not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_export_matches_jax_and_runs_in_the_documented_loop(preset, tmp_path, monkeypatch):
  monkeypatch.chdir(tmp_path)
  (config, fresh), rng = untrained(preset), np.random.default_rng(0)
  teacher, weights = jax.jit(fresh)(KEY)
  policy.save(tmp_path / "policy", policy.Policy(config, teacher, weights, ""))
  assert main(["export", "parkour", "--policy=policy", "--out=exported"]) == 0
  shapes = json.loads((tmp_path / "exported/manifest.json").read_text())["shapes"]
  given = {name: rng.uniform(0, 1, shape).astype("f4") for name, shape in shapes.items()}
  given["depth"][:9] = [0.0, np.nan, np.inf] * (eye.WIDTH // 3)
  student = config.deployed
  sight = student.see(weights, given["memory"], given["depth"], given["proprio"], given["history"])
  action = student.act(weights, *(given[x] for x in ("proprio", "history", "terrain", "bearings")))
  for name, expected in (("vision", sight._asdict()), ("policy", {"actions": action})):
    session = onnxruntime.InferenceSession(f"exported/{name}.onnx")
    for output, value in expected.items():
      inputs = {x.name: given[x.name] for x in session.get_inputs()}
      (result,) = session.run([output.replace("memory", "next_memory")], inputs)
      np.testing.assert_allclose(result, value, atol=1e-4)
  (snippet,) = doc_blocks("parkour.md", "python")
  exec(snippet, names := {})
  assert names["Student"]().step(given["proprio"], given["depth"]).shape == (12,)


@pytest.mark.slow
def test_dead_reckoning_follows_the_simulator_over_hurdles():
  weights = policy.load("parkour").teacher
  trials = [Trial(courses.HURDLE, 0.3, 0.4, number) for number in range(12)]
  runners = Examiner("mujoco").film(weights, trials, 0, 4.0).runner
  each = jax.vmap(jax.vmap(lambda x: (x.pose, reckoning.motion(weights, x.proprio, x.history))))
  poses, motions = jax.jit(each)(runners)
  place, way = jnp.pad(poses[:, 0, 1:], [(0, 0), (1, 1)]), poses[:, -1, 0] - poses[:, 0, 0]
  for motion in motions.swapaxes(0, 1)[1:]:
    place = reckoning.advance(place, motion)
  errors = np.column_stack([place[:, 0] + way, place[:, 1:3] - poses[:, -1, 1:]])
  assert np.median(way) > 1.5 and (np.median(abs(errors), 0) < [0.2, 0.06, 0.03]).all()


@pytest.mark.slow
def test_the_shipped_pair_gets_on_and_the_student_looks(tmp_path):
  metrics = xnav.evaluate("parkour", tmp_path, episodes=16)
  seeing = (metrics["student_progress_hurdle"] + metrics["student_progress_gap"]) / 2
  assert metrics["teacher_progress"] > 0.75 and metrics["student_progress"] > 0.72
  assert metrics["frozen_depth_progress"] < seeing / 2


@pytest.mark.slow
def test_a_changed_teachers_student_starts_from_its_trunk_and_the_earlier_vision(tmp_path):
  earlier = policy.load("parkour")
  jobs = Recipe(Request("parkour", tmp_path, "default", {}, "parkour"), Memo()).jobs()
  changed = jax.tree.map(lambda x: x + 1, next(jobs).weights)
  weights = jobs.send(Outcome(changed, {}, 1, finished=True)).weights
  assert jax.tree.all(jax.tree.map(np.array_equal, weights["vision"], earlier.student["vision"]))
  assert jax.tree.all(jax.tree.map(np.array_equal, weights["trunk"], changed["actor"]["trunk"]))


@pytest.mark.slow
def test_both_stages_lower_for_cuda_and_tpu():
  config = settings.override(PRESETS["default"], TINY | {"physics": "mjx"})
  teacher = policy.teaching(config)
  weights = jax.jit(teacher.fresh_weights)(KEY)
  assert_lowers_without_callbacks(teacher, None, weights)
  student = Student(config.student, config.deployed, teacher.task)
  assert_lowers_without_callbacks(student, weights, student.fresh_weights(KEY, weights))


@pytest.mark.slow
def test_a_run_trains_both_stages_and_reports(tmp_path, compiled):
  flags = [f"--{name}={value}" for name, value in TINY.items()]
  assert main(["train", "parkour", f"--out={tmp_path}", *flags]) == 0
  metrics = json.loads((tmp_path / "metrics.json").read_text())
  names = ("teacher_progress", "student_progress", "student_progress_all", "frozen_depth_progress")
  assert metrics["finished"] and all(0 <= metrics[name] < 0.3 for name in names)
  assert policy.load(tmp_path).student and (tmp_path / "animation.gif").exists()
  assert compiled["jit(_chunk)"] == compiled["jit(_advance)"] == 2  # For each of the two, once.
