import dataclasses

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from experiments.benchmarks import peers
from xnav.navigation import memory
from xnav.navigation.observation import RINGS, observe
from xnav.navigation.routes import Routes, centre
from xnav.robots.bodies import DINGO
from xnav.world import camera as cameras
from xnav.world.atlas import build_atlas
from xnav.world.generators import generate
from xnav.world.scene import Material, join, make_obstacles

STOCK = DINGO.body.camera.resized(64, 36)
ODD = cameras.Camera(31, 45, 20.0, 33.0, 11.2, 27.0, (-0.1, 0.2, 1.3), roll=0.3, pitch=0.5, yaw=2.0)


@pytest.mark.parametrize("camera", [STOCK, ODD])
@pytest.mark.parametrize("kind", ["clutter", "home"])
def test_depth_matches_mujoco(camera, kind):
  scene, rng = generate(kind, "test", 1, 0), np.random.default_rng(0)
  atlas, (model, data) = build_atlas([scene], camera.reach), peers.static_scene(scene.obstacles)
  render = jax.jit(lambda pose: cameras.render_depth(camera, atlas.in_sight(0, pose[:2]), pose))
  routes = Routes(scene, DINGO)
  for _ in range(8):
    pose = np.append(centre(routes.random_cell(rng)), rng.uniform(-3, 3))
    theirs = peers.multi_ray(model, data, *peers.world_rays(camera, pose), 1e9)
    theirs[(theirs < camera.near) | (theirs > camera.far)] = 0
    assert np.mean(abs(render(pose).ravel() - theirs) < 1e-3) > 0.998  # Grazing rays may differ.


def test_a_point_lands_on_the_pixel_the_pinhole_model_gives():
  camera = cameras.Camera(80, 60, 50.0, 70.0, 30.0, 20.0, (0, 0, 1.0))
  speck = make_obstacles(2.01, -0.4, half_x=0.01, half_y=0.01, bottom=1.19, top=1.21)
  depth = cameras.render_depth(camera, jax.device_put(speck), np.zeros(3))
  assert np.argwhere(depth[:20] > 0).tolist() == [[20 - 7, 30 + 10]]
  assert depth[13, 40] == pytest.approx(2.0, abs=1e-5)


def test_colour_shows_the_material():
  sofa = make_obstacles(2, 1, half_x=0.2, half_y=0.9, material=Material.FABRIC)
  barrel = make_obstacles(2, -1, radius=0.6, material=Material.WOOD)
  rgb, depth = cameras.render(STOCK, jax.device_put(join([sofa, barrel])), np.zeros(3))
  assert rgb[12, 14].argmax() == 2 and rgb[12, 50].argmax() == 0
  assert 0 <= rgb.min() <= rgb.max() <= 1 and depth[12, 14] > 0


def test_noise_and_holes_are_as_stated():
  camera = dataclasses.replace(STOCK, noise=0.01, holes=0.3)
  depth = np.asarray(
    cameras.corrupt(camera, jax.random.key(0), np.full((300, 300), 2.0, np.float32))
  )
  assert np.mean(depth == 0) == pytest.approx(0.3, abs=0.01)
  assert depth[depth > 0].mean() == pytest.approx(2.0, abs=1e-3)
  assert depth[depth > 0].std() == pytest.approx(0.04, rel=0.02)


def observe_after(camera, obstacles, views, pose):
  @jax.jit
  def look(held, view):
    depth = cameras.render_depth(camera, jax.device_put(obstacles), view)
    return memory.remember(
      memory.forget(held, camera, depth, view), camera, DINGO.body.height, depth, view
    )

  held = memory.blank()
  for view in views:
    held = look(held, np.array(view, np.float32))
  return observe(
    held, DINGO.body.form, np.array(pose, np.float32), np.array([1.0, 0.0]), np.zeros(4)
  )


@pytest.mark.parametrize("camera", [STOCK, dataclasses.replace(ODD.resized(64, 64), yaw=0.2)])
def test_memory_keeps_a_low_box_that_is_now_behind_and_outlasts_a_wait(camera):
  box = make_obstacles(2.2, 0, half_x=0.2, half_y=0.5, top=0.25)
  seen = observe_after(camera, box, [(0, 0, 0)] + [(1, 0, np.pi)] * 100, (1, 0, np.pi))
  assert seen.ranges[0, [0, -1]].min() == pytest.approx(1.0, abs=0.03)
  assert (seen.ranges[1] == RINGS[-1]).all() and (seen.ranges[0, 20:108] == RINGS[-1]).all()


@pytest.mark.parametrize(("underside", "expected"), [(0.5, 2.0), (0.95, RINGS[-1])])
def test_memory_holds_an_overhang_only_if_the_robot_would_hit_it(underside, expected):
  shelf = make_obstacles(2.2, 0, half_x=0.2, half_y=0.5, bottom=underside, top=1.4)
  seen = observe_after(STOCK, shelf, [(0, 0, 0)], (0, 0, 0))
  assert seen.ranges[1].min() == pytest.approx(expected, abs=0.02)
  assert (
    seen.grid[16, 1, 1] > 0 and not seen.grid[[0, 16], [1, 0], 1].any()
  )  # Not behind, or underfoot.


def test_memory_forgets_what_has_left_but_not_what_is_too_low_to_see_from_here():
  wall = make_obstacles(4, 0, half_x=0.1, half_y=5)
  things = make_obstacles(2, [-0.3, 0.3], radius=0.1, top=[1.8, 0.15])

  @jax.jit
  def look(held, obstacles, pose):
    depth = cameras.render_depth(STOCK, obstacles, pose)
    return memory.remember(memory.forget(held, STOCK, depth, pose), STOCK, 0.76, depth, pose)

  def near(held, y):
    return (np.hypot(held.points[0] - 2, held.points[1] - y) < 0.15).sum()

  held = look(memory.blank(), join([wall, things]), np.zeros(3))
  assert near(held, -0.3) and near(held, 0.3)
  later = look(held, join([wall, things.take(np.array([1, 1]))]), np.array([1.15, 0, 0]))
  assert near(later, 0.3) == near(held, 0.3) and near(later, -0.3) <= near(held, -0.3) / 2


def test_a_traced_camera_renders_as_a_fixed_one_and_a_leaning_one_as_scipy_says():
  obstacles, pose = (
    jax.device_put(generate("clutter", "test", 1, 0).obstacles),
    np.array([5.0, 5, 1]),
  )
  traced = jax.jit(cameras.render_depth)(ODD, obstacles, pose)
  assert np.mean(abs(traced - cameras.render_depth(ODD, obstacles, pose)) < 1e-3) > 0.998
  leaning, tilt = (
    ODD.carried(np.array([0.1, -0.2, 0, 0, 0.05])),
    Rotation.from_euler("xy", [0.1, -0.2]),
  )
  np.testing.assert_allclose(leaning.rays, ODD.rays @ tilt.as_matrix().T, atol=1e-6)
  np.testing.assert_allclose(leaning.position, tilt.apply(ODD.position) + np.array([0, 0, 0.05]))
