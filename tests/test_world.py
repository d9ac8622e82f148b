import numpy as np
import pytest

from xnav.navigation import suite
from xnav.navigation.routes import Routes
from xnav.robots.bodies import DINGO, G1, GO2
from xnav.world import atlas as atlases
from xnav.world.generators import FURNISHED, GENERATORS, generate
from xnav.world.geodesic import Geodesics
from xnav.world.scene import FloorPlan, Scene, join, make_obstacles, scene_from_plan


@pytest.mark.parametrize(
  "problems", ["Berlin_0_256.map", "NewYork_1_512.map", "random-32-32-10-random-1"]
)
def test_geodesics_match_moving_ai(data, problems):
  rows = [
    line.split("\t")
    for line in (data / "movingai" / f"{problems}.scen").read_text().splitlines()[1:]
  ]
  lines = (data / "movingai" / rows[0][1]).read_text().splitlines()[4:]
  passable = np.array([[cell == "." for cell in line] for line in lines]).T
  octile, any_angle = Geodesics(passable, reach=1), Geodesics(passable)
  for row in rows[:: len(rows) // 8]:
    start, goal, optimal = (int(row[4]), int(row[5])), (int(row[6]), int(row[7])), float(row[8])
    assert octile.field(goal)[start] == pytest.approx(optimal, abs=1e-5)
    assert 0.92 * optimal <= any_angle.field(goal)[start] <= optimal + 1e-5


def test_geodesics_in_the_open_are_nearly_straight():
  ratio = Geodesics(np.ones((40, 40), bool)).field((0, 0))[1:] / np.hypot(*np.mgrid[1:40, :40])
  assert ratio.min() > 1 - 1e-9 and ratio.max() < 1.014


def test_long_moves_do_not_jump_a_thin_diagonal_wall():
  assert np.isinf(Geodesics(~np.eye(20, dtype=bool)).field((0, 5))[5, 0])


@pytest.mark.parametrize(
  ("opening", "underside", "detour"), [(0.8, 2.0, False), (0.4, 2.0, True), (0.8, 0.5, True)]
)
def test_routes_respect_the_robots_width_and_height(opening, underside, detour):
  half = (4 - opening / 2) / 2
  wall = make_obstacles(5, [half, 8 - half], half_x=0.05, half_y=half)
  lintel = make_obstacles(5, 4, half_x=0.05, half_y=0.5, bottom=underside)
  routes = Routes(Scene("door", join([wall, lintel]), (10, 10)), DINGO)
  length = routes.shortest_length(np.array([2.0, 4.0]), np.array([8.0, 4.0]))
  # The detour is two tangents to, and an arc of, a circle of the half width round the wall's end.
  assert length == pytest.approx(10.56 if detour else 6, rel=0.02)


def test_a_worktop_that_dingo_passes_under_is_a_wall_to_g1():
  scene = Scene("worktop", make_obstacles(5, 4, half_x=0.3, half_y=3, bottom=0.9, top=1), (10, 10))
  ends = np.array([2.0, 4.0]), np.array([8.0, 4.0])
  dingo, go2, g1 = (Routes(scene, robot).shortest_length(*ends) for robot in (DINGO, GO2, G1))
  assert dingo == go2 == pytest.approx(6) and g1 > 8.5


@pytest.mark.parametrize("kind", FURNISHED)
def test_generators(kind):
  scenes = [generate(kind, "test", 0, number) for number in range(6)]
  shapes = join([scene.obstacles for scene in scenes]).shape
  assert (shapes.top < 0.4).any() and (
    (shapes.bottom > 0.2) & (shapes.bottom < DINGO.body.height)
  ).any()
  assert generate(kind, "test", 0, 0).size == scenes[0].size != generate(kind, "train", 0, 0).size
  for trial in suite.sample_trials(scenes, DINGO, 12, (5, 20), 0):
    assert 5 <= trial.shortest_length <= 20
    line = np.linspace(trial.start, np.append(trial.goal, 0), 300)
    gaps = suite.whole_scene_gaps(trial.scene, DINGO, line)
    assert gaps[0] > 0 and gaps[-1] > 0 and gaps.min() < 0


def test_the_atlas_lists_everything_in_reach():
  scenes = [generate(kind, "test", 3, 0) for kind in GENERATORS]
  atlas, rng = atlases.build_atlas(scenes, 4.0), np.random.default_rng(0)
  for number, scene in enumerate(scenes):
    for point in rng.uniform(0, scene.size, (8, 2)).astype(np.float32):
      everything = np.sort(scene.obstacles.shape.distance(*point))
      for query, reach in ((atlas.in_sight, 4.0), (atlas.in_touch, atlases.TOUCH_REACH)):
        listed = np.sort(query(number, point).shape.distance(*point))
        np.testing.assert_allclose(
          listed[listed < reach], everything[everything < reach], atol=1e-5
        )


def test_seen_and_felt_are_separate():
  grass, glass = (
    make_obstacles(1, 1, radius=0.3, solid=False),
    make_obstacles(1, 1, radius=0.2, visible=False),
  )
  atlas, here = atlases.build_atlas([Scene("lawn", join([grass, glass]), (2, 2))], 5), np.ones(2)
  assert atlas.in_sight(0, here).shape.radius.sum() == pytest.approx(0.3)
  assert atlas.in_touch(0, here).shape.radius.sum() == pytest.approx(0.2)


@pytest.mark.parametrize("seed", range(5))
def test_a_plans_boxes_fence_in_exactly_its_free_cells(seed):
  free = np.random.default_rng(seed).random((17, 11)) < 0.7
  scene = scene_from_plan("noise", FloorPlan(free, 0.3), (0, 0, 0))
  x, y = (np.mgrid[-1:18, -1:12] + 0.5)[..., None] * 0.3
  covered, padded = scene.obstacles.shape.distance(x, y).min(-1) < 0, np.pad(free, 1)
  beside_free = sum(np.roll(padded, step, axis) for step in (1, -1) for axis in (0, 1)) > 0
  np.testing.assert_array_equal(covered, beside_free & ~padded)
