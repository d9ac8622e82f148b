"""The independent programs that xnav is timed and tested against, and the problems they share."""

from collections.abc import Callable

import casadi
import jax
import mujoco
import numpy as np

from xnav import geometry
from xnav.control import ilqr, reference
from xnav.navigation import paths
from xnav.world.camera import Camera
from xnav.world.scene import Obstacles

HORIZON = 30


def tracking_problems(count: int, seed: int, timing: Callable[..., jax.Array]) -> np.ndarray:
  """References `[count, HORIZON, 3]` along random smooth paths; every fourth starts backwards."""
  curves = np.array(jax.vmap(paths.random_path)(jax.random.split(jax.random.key(seed), count)))
  curves[3::4, :, 0] *= -1
  times = 0.1 * np.arange(1, HORIZON + 1, dtype=np.float32)
  return np.asarray(jax.jit(jax.vmap(lambda path: timing(path, times, 0.5, 0.5)))(curves))


TRACKERS = {
  "default": (ilqr.Tracker(heading_weight=1.0, iterations=3), reference.timed),
  "published": (ilqr.Tracker(), reference.constant),
}


def ipopt_tracker(tracker: ilqr.Tracker) -> Callable[[np.ndarray], float]:
  """The same problem from the origin by multiple shooting, built once. Returns the best cost."""
  poses, controls = casadi.SX.sym("x", 3, HORIZON), casadi.SX.sym("u", 2, HORIZON)
  targets, dt = casadi.SX.sym("r", 3, HORIZON), tracker.dt
  before, (speed, turn) = (
    casadi.horzcat(casadi.SX.zeros(3), poses[:, :-1]),
    casadi.vertsplit(controls),
  )
  midway = before[2, :] + dt * turn / 2
  rates = casadi.vertcat(speed * casadi.cos(midway), speed * casadi.sin(midway), turn)
  cost = (
    tracker.position_weight * casadi.sumsqr(poses[:2, :] - targets[:2, :])
    + tracker.heading_weight * casadi.sumsqr(poses[2, :] - targets[2, :])
    + tracker.speed_weight * casadi.sumsqr(speed)
    + tracker.turn_weight * casadi.sumsqr(turn)
  )
  problem = {
    "x": casadi.veccat(poses, controls),
    "p": casadi.vec(targets),
    "f": cost,
    "g": casadi.vec(poses - before - dt * rates),
  }
  quiet = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes"}}
  solver = casadi.nlpsol("tracker", "ipopt", problem, quiet)
  bound = np.r_[
    np.full(3 * HORIZON, np.inf), np.tile([tracker.max_speed, tracker.max_turn], HORIZON)
  ]
  return lambda goal: float(
    solver(x0=0.001, p=goal.ravel(), lbx=-bound, ubx=bound, lbg=0, ubg=0)["f"]
  )


def add_obstacles(spec: mujoco.MjSpec, obstacles: Obstacles) -> list[str]:
  """Adds every obstacle as a true box or cylinder, and returns their names."""
  names = [f"obstacle{index}" for index in range(len(obstacles.solid))]
  for index, name in enumerate(names):
    shape = obstacles.shape.take(index)
    half_z, yaw = (shape.top - shape.bottom) / 2, np.arctan2(shape.sin, shape.cos)
    spec.worldbody.add_geom(
      name=name,
      type=mujoco.mjtGeom.mjGEOM_CYLINDER if shape.radius else mujoco.mjtGeom.mjGEOM_BOX,
      size=[shape.radius, half_z, 0] if shape.radius else [shape.half_x, shape.half_y, half_z],
      pos=[shape.x, shape.y, shape.bottom + half_z],
      quat=[np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)],
    )
  return names


def static_scene(obstacles: Obstacles) -> tuple[mujoco.MjModel, mujoco.MjData]:
  spec = mujoco.MjSpec()
  spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
  spec.add_material(name="any")  # mjx.ray fails on a model with none.
  add_obstacles(spec, obstacles)
  model = spec.compile()
  data = mujoco.MjData(model)
  mujoco.mj_forward(model, data)
  return model, data


def world_rays(camera: Camera, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
  """The lens `[3]` and each pixel's ray `[H * W, 3]`, at unit depth, in the scene's frame."""
  lens = np.append(geometry.from_frame(pose, np.array(camera.position[:2])), camera.position[2])
  rays = camera.rays.reshape(-1, 3).astype(float)
  return lens, np.column_stack([geometry.rotate(rays[:, :2], pose[2]), rays[:, 2]])


def multi_ray(
  model: mujoco.MjModel, data: mujoco.MjData, lens: np.ndarray, rays: np.ndarray, cutoff: float
) -> np.ndarray:
  """Depth along each ray by `mj_multiRay`; -1 where nothing is hit."""
  depth, struck = np.empty(len(rays)), np.empty(len(rays), np.int32)
  mujoco.mj_multiRay(
    model, data, lens, rays.ravel(), None, 1, -1, struck, depth, None, len(rays), cutoff
  )
  return depth
