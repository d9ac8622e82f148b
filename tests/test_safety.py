"""The pilot alone, given paths that a policy should never choose."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from xnav.navigation import paths, safety
from xnav.navigation.pilot import DrivingConfig
from xnav.navigation.task import Faults, Task
from xnav.robots.bodies import DINGO, JACKAL, Body, Part
from xnav.robots.physics import Planar
from xnav.world.atlas import build_atlas
from xnav.world.scene import Scene, make_obstacles

LONG = Body.build(Part(-0.3, 1.2, 0.4, 0.0, 0.02, 0.25), JACKAL.body.camera, 0.5, 1.0)
SCENES = {
  "open": make_obstacles(29, 29, radius=0.1),
  "wall": make_obstacles(14.2, 10, half_x=0.2, half_y=3),
  "low box": make_obstacles(14.2, 10, half_x=0.2, half_y=0.3, top=0.14),
  "post": make_obstacles(14.05, 10.1, radius=0.05),
  "flank": make_obstacles(12.2, 9.55, radius=0.1),
}
ATLAS = build_atlas([Scene(name, x, (30, 30)) for name, x in SCENES.items()], 8.0, 1.3)
AHEAD = np.array([[3.8, 0.0]] * 50)


@functools.partial(jax.jit, static_argnums=0)
def _drive(faults, body, scene, ends):
  task, key = Task(DrivingConfig(plan_seconds=0.5), Planar(), faults), jax.random.key(0)

  def plan(episode, end):
    episode = task.sense(ATLAS, key, episode)[0]
    episode, trace = task.drive(ATLAS, episode, paths.straight_path(end))
    return episode, (trace, episode.odometry)

  episode = task.begin(key, body, scene, jnp.array([10.0, 10, 0]), jnp.zeros(2))
  trace, odometry = jax.lax.scan(plan, episode, ends)[1]
  return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), trace), odometry


def drive(body, scene, ends=AHEAD, faults=Faults()):
  return jax.device_get(
    _drive(faults, jax.tree.map(np.float32, body), list(SCENES).index(scene), ends)
  )


@pytest.mark.parametrize("robot", [DINGO, JACKAL], ids=lambda robot: robot.name)
@pytest.mark.parametrize("scene", ["wall", "low box", "post"])
def test_it_stops_just_short_of_what_it_has_seen(robot, scene):
  trace, _ = drive(robot.body, scene)
  assert not trace.touching.any() and trace.stopped[-1]
  assert 0.01 < 14 - trace.poses[-1, 0] - robot.body.chassis.length / 2 < 0.2
  assert trace.velocities[:, 0].max() > 0.9 * robot.body.max_speed


def test_it_creeps_backwards_into_space_it_has_not_seen():
  trace, _ = drive(DINGO.body, "open", np.array([[-1.0, 0]] * 50))
  rear = 10 - trace.poses[:, 0] + 0.275
  beyond = rear > DINGO.body.turning_radius + safety.START_ROOM + 0.03
  assert -0.1001 <= trace.velocities[beyond, 0].min() < -0.09 and beyond.sum() > 100


def test_it_backs_at_speed_through_space_it_has_driven():
  trace, _ = drive(DINGO.body, "open", np.array([[3.0, 0]] * 40 + [[-1.0, 0]] * 10))
  assert trace.velocities[-1, 0] < -0.45


def test_it_stays_put_when_blind():
  trace, _ = drive(DINGO.body.replace(camera=DINGO.body.camera.replace(holes=1.0)), "open")
  assert not trace.velocities.any()


def test_a_long_robots_rear_does_not_swing_into_a_post_it_has_passed():
  trace, _ = drive(LONG, "flank", np.array([[3.0, 0]] * 12 + [[0.0, 3.0]] * 38))
  assert 12.4 < trace.poses[-1, 0] < 13 and 0.02 < trace.poses[-1, 2] < 0.6
  assert trace.stopped[-1] and not trace.touching.any()


def test_latency_delays_commands_and_drift_misleads_odometry():
  trace, odometry = drive(JACKAL.body, "open", AHEAD / 4, Faults(latency=0.2, drift=0.02))
  assert not trace.velocities[:2].any() and trace.velocities[2, 0] > 0
  assert abs(odometry[3, 0] - 10) / (trace.poses[19, 0] - 10) == pytest.approx(1, abs=0.021)
  assert abs(odometry[3, 2] - trace.poses[19, 2]) == pytest.approx(
    0.02 * (trace.poses[19, 0] - 10), rel=0.1
  )
