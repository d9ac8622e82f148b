import functools
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from experiments.benchmarks import peers
from xnav.navigation.legs import mover
from xnav.navigation.routes import Routes, centre
from xnav.navigation.suite import whole_scene_gaps
from xnav.robots import physics, wheeled
from xnav.robots.bodies import DINGO, G1, GO2
from xnav.world.atlas import build_atlas
from xnav.world.generators import generate
from xnav.world.scene import Scene, make_obstacles

STEPS = 60
CLUTTER = generate("clutter", "test", 5, 2)
# One obstacle across each lane, with its near side at x = 2.
LANES = {
  "wall": ({"half_x": 0.2, "half_y": 0.8}, 2 - 0.275),
  "low box": ({"half_x": 0.2, "half_y": 0.8, "top": 0.14}, 2 - 0.275),
  "pillar": ({"radius": 0.2}, 2 - 0.275),
  "overhang": ({"half_x": 0.2, "half_y": 0.8, "bottom": 0.5}, 2 - 0.26),
  "worktop": ({"half_x": 0.2, "half_y": 0.8, "bottom": 0.85}, None),
}
ATLAS = build_atlas(
  [
    CLUTTER,
    *(Scene(name, make_obstacles(2.2, 2, **lane), (5, 4)) for name, (lane, _) in LANES.items()),
  ],
  1.0,
)


def roll(engine, atlas, scene, start, commands, robot=DINGO):
  moving = mover(robot, engine)

  def step(state, command):
    near = atlas.in_touch(scene, moving.read(state).pose[:2])
    state = moving.step(robot.body, near, state, command)
    reading = moving.read(state)
    return state, (reading.pose, reading.touching, reading.failed)

  return jax.lax.scan(step, moving.spawn(jax.random.key(0), start), commands)[1]


@functools.cache
def batched(engine):
  return jax.jit(jax.vmap(functools.partial(roll, engine, ATLAS)))


def drive(engine, scenes, starts, commands):
  """Always twelve robots, so that each engine compiles once."""
  shapes = (12,), (12, 3), (12, STEPS, 2)
  inputs = [
    np.resize(x, shape) for x, shape in zip((scenes, starts, commands), shapes, strict=True)
  ]
  return jax.device_get(batched(engine)(inputs[0], *(x.astype(np.float32) for x in inputs[1:])))


@pytest.mark.parametrize(
  "engine", ["reduced", "mujoco", pytest.param("mjx", marks=pytest.mark.slow)]
)
def test_it_drives_the_commanded_arc(engine):
  poses, touching, _ = drive(engine, 5, [1, 1, 0], [0.3, 0.25])
  np.testing.assert_allclose(
    poses[0, -1], [1 + 1.2 * np.sin(1.5), 1 + 1.2 * (1 - np.cos(1.5)), 1.5], atol=0.06
  )
  assert not touching.any()


@pytest.mark.parametrize("engine", physics.ENGINES)
def test_obstacles_stop_it_where_its_outline_says(engine):
  poses, touching, _ = drive(engine, np.arange(1, 6), [1, 2, 0], [0.3, 0])
  for lane, (_, stop) in enumerate(LANES.values()):
    assert poses[lane, -1, 0] == pytest.approx(stop or 2.8, abs=0.04)
    assert touching[lane].any() == bool(stop) and not touching[lane, :20].any()


@pytest.mark.parametrize("engine", physics.ENGINES)
def test_a_non_finite_robot_is_flagged_and_spares_the_others(engine, tmp_path, monkeypatch):
  monkeypatch.chdir(tmp_path)
  commands = np.full((12, STEPS, 2), 0.2)
  commands[1, 5] = np.nan
  poses, _, failed = drive(engine, 5, [1, 1, 0], commands)
  assert failed[1, 5:].all() and failed.sum() == STEPS - 5
  assert np.isfinite(poses[0]).all() and not list(tmp_path.iterdir())


@pytest.mark.parametrize("engine", ["mujoco", "mjx"])
def test_the_pool_behaves_as_the_whole_scene(engine):
  routes, rng = Routes(CLUTTER, DINGO), np.random.default_rng(0)
  starts = np.array([[*centre(routes.random_cell(rng)), rng.uniform(-3, 3)] for _ in range(12)])
  commands = np.repeat(
    np.column_stack([np.full(12, 0.5), rng.uniform(-0.2, 0.2, 12)])[:, None], STEPS, 1
  )
  poses, touching, _ = drive(engine, 0, starts, commands)

  spec = wheeled.body_spec(DINGO)
  for name in peers.add_obstacles(spec, CLUTTER.obstacles):
    for part in range(len(wheeled.capsules(DINGO.body))):
      spec.add_pair(geomname1=f"body{part}", geomname2=name, friction=[0.5, 0.5, 0, 0, 0])
  model, errors = spec.compile(), []
  for robot in range(12):
    data, first = mujoco.MjData(model), None
    data.qpos = wheeled.spawn(DINGO, jnp.asarray(starts[robot])).qpos
    data.ctrl = wheeled.wheel_rates(DINGO, commands[robot, 0])
    for step in range(10 * STEPS):
      mujoco.mj_step(model, data)
      if first is None and (data.contact.geom != model.geom("floor").id).all(1).any():
        first = step // 10
    assert touching[robot].any() == (first is not None)
    assert first is None or abs(touching[robot].argmax() - first) <= 1
    assert whole_scene_gaps(CLUTTER, DINGO, poses[robot]).min() > -0.02
    errors.append(np.hypot(*(poses[robot, -1, :2] - data.qpos[:2])))
  assert touching.any(1).sum() >= 6 and np.median(errors) < 0.03 and max(errors) < 0.3


@pytest.mark.slow
def test_mjx_gradients_match_finite_differences_in_free_driving_and_in_contact():
  with jax.enable_x64():
    atlas = jax.tree.map(lambda x: x.astype(float) if x.dtype == np.float32 else x, ATLAS)

    def end(command, x):
      poses, touching, _ = roll("mjx", atlas, 1, jnp.array([x, 2, 0.3]), jnp.tile(command, (8, 1)))
      return poses[-1].sum(), touching.any()

    slope, command = jax.jit(jax.value_and_grad(end, has_aux=True)), np.array([0.3, 0.1])
    for x, contact in ((0.5, False), (1.55, True)):
      (_, touched), gradient = slope(command, x)
      differences = [
        (slope(command + d, x)[0][0] - slope(command - d, x)[0][0]) / 2e-7 for d in 1e-7 * np.eye(2)
      ]
      assert touched == contact
      np.testing.assert_allclose(gradient, differences, rtol=1e-3)
    assert np.isfinite(slope(np.zeros(2), 0.5)[1]).all()


@pytest.mark.parametrize("engine", ["mujoco", pytest.param("mjx", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("robot", "touches"), [(GO2, [1, 1, 1, 0, 0]), (G1, [1, 1, 1, 1, 1])])
def test_legged_robots_walk_as_told_and_meet_what_their_height_meets(engine, robot, touches):
  starts = np.float32([[1, 2, 0]] * 5 + [[1, 0.5, -1]])
  walk = jax.vmap(
    lambda scene, start: roll(engine, ATLAS, scene, start, np.float32([[0.4, 0]] * 35), robot)
  )
  poses, touching, failed = jax.jit(walk)(np.array([1, 2, 3, 4, 5, 5]), starts)
  assert touching.any(1).tolist() == [*touches, 0] and not touching[:, :10].any()
  assert poses[0, :, 0].max() < 2 and not failed[5].any()
  reach = 0.4 * (3.5 - robot.body.speed_lag)
  np.testing.assert_allclose(
    poses[5, -1], starts[5] + [reach * np.cos(1), -reach * np.sin(1), 0], atol=0.13
  )


@pytest.mark.skipif(sys.platform != "linux", reason="It sets the process's cores.")
def test_a_large_batch_on_c_mujoco_does_not_hang_on_one_core():
  code = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import jax, mujoco
from xnav.robots import rigid
xml = "<mujoco><worldbody><body><freejoint/><geom size='1'/></body></worldbody></mujoco>"
model, rest = mujoco.MjModel.from_xml_string(xml), jax.numpy.zeros((1, 0))
fall = lambda qpos: rigid.simulate("mujoco", model, {}, rigid.at_rest(model, qpos), rest)[0].qvel
print(jax.jit(jax.vmap(fall))(jax.numpy.tile(model.qpos0, (5000, 1)))[-1, 2])
"""
  unset = {k: x for k, x in os.environ.items() if k != "PJRT_NPROC"}
  speed = subprocess.check_output([sys.executable, "-c", code], timeout=60, env=unset)
  assert float(speed) == pytest.approx(-9.81 * 0.002)


def test_a_second_process_reuses_the_program_that_calls_c_mujoco_with_its_own_model(tmp_path):
  script = """
import sys, jax, jax.numpy as jnp, mujoco
from xnav.robots import rigid
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
model = mujoco.MjModel.from_xml_string(
  "<mujoco><worldbody><body><freejoint/><geom size='1'/></body></worldbody></mujoco>"
)
model.opt.gravity[2], events = float(sys.argv[1]), []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
def fall():
  state = rigid.at_rest(model, jnp.array(model.qpos0, "float32"))
  return rigid.simulate("mujoco", model, {}, state, jnp.zeros((500, 0)))[0].qvel[2]
print(round(float(jax.jit(fall)()), 3), sum(event.endswith("cache_misses") for event in events))
"""
  kept = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
  first, second = (
    subprocess.check_output([sys.executable, "-c", script, gravity], env=kept, text=True).split()
    for gravity in ("-10", "-3")
  )
  assert (first, second) == (["-10.0", "1"], ["-3.0", "0"])
