"""One robot driving to a goal: sense, track a path, move. Training and evaluation share it."""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from xnav import geometry
from xnav.control import ilqr, reference
from xnav.navigation import memory as memories
from xnav.robots import physics
from xnav.robots.bodies import CONTROL_DT, Robot
from xnav.robots.state import State
from xnav.settings import setting
from xnav.types import Tree
from xnav.world import camera as cameras
from xnav.world.atlas import Atlas

GOAL_RADIUS = 0.5  # m.
STOP_SPEED = 0.1  # m/s. Slower than this, a robot has stopped.
TIME_LIMIT = 122.0  # s.
_HORIZON = 30  # Control steps that the tracker looks ahead.


@dataclasses.dataclass(frozen=True)
class DrivingConfig:
  plan_seconds: float = setting(2.0, "How long each plan is followed.", low=0.1, high=3.0)
  frame_seconds: float = setting(1.0, "Longest time between depth frames.", low=0.1)
  image_width: int = setting(64, "Columns of the simulated depth image.", low=8, high=640)
  timing: str = setting(
    "limits",
    "Speed along a path: as fast as the limits allow, or the paper's one constant speed.",
    choices=("limits", "constant"),
  )
  reverse_cut: bool = setting(False, "Cut a sampled path where it stops backing up.")

  @property
  def plan_steps(self) -> int:
    return round(self.plan_seconds / CONTROL_DT)


class Episode(struct.PyTreeNode):
  scene: jax.Array
  goal: jax.Array  # [2]
  body: State
  memory: memories.Memory
  views: jax.Array  # [frames, 3] poses whose frames are not yet in memory; the last is now.
  motion: jax.Array  # [4] as in `Observation`.

  @property
  def pose(self) -> jax.Array:
    return self.views[-1]


class Trace(NamedTuple):
  """After each control step of one plan."""

  poses: jax.Array  # [N, 3]
  velocities: jax.Array  # [N, 2]
  touching: jax.Array  # [N]
  arrived: jax.Array  # [N] stopped at the goal.


@dataclasses.dataclass(frozen=True)
class Task:
  config: DrivingConfig
  robot: Robot
  engine: str

  @property
  def camera(self) -> cameras.Camera:
    full, width = self.robot.camera, self.config.image_width
    return full.resized(width, round(width * full.height / full.width))

  @property
  def _view_steps(self) -> list[int]:
    frames = math.ceil(self.config.plan_seconds / self.config.frame_seconds - 1e-6)
    return [round(self.config.plan_steps * (i + 1) / frames) - 1 for i in range(frames)]

  def begin(self, scene: jax.Array, start: jax.Array, goal: jax.Array) -> Episode:
    body = physics.spawn(self.engine, self.robot, start)
    views = jnp.tile(start, (len(self._view_steps), 1))
    return Episode(scene, goal, body, memories.blank(), views, jnp.zeros(4, jnp.float32))

  def sense(
    self, atlas: Atlas, key: jax.Array, episode: Episode
  ) -> tuple[Episode, memories.Observation, jax.Array]:
    """Takes the frames due since the last plan. Also returns the newest depth image."""
    camera = self.camera

    def look(
      memory: memories.Memory, view: tuple[jax.Array, jax.Array]
    ) -> tuple[memories.Memory, jax.Array]:
      noise_key, pose = view
      depth = cameras.render_depth(camera, atlas.in_sight(episode.scene, pose[:2]), pose)
      depth = cameras.corrupt(camera, noise_key, depth)
      return memories.remember(memory, camera, self.robot.height, depth, pose), depth

    keys = jax.random.split(key, len(episode.views))
    memory, depths = jax.lax.scan(look, episode.memory, (keys, episode.views))
    observation = memories.observe(memory, camera, episode.pose, episode.goal, episode.motion)
    return episode.replace(memory=memory), observation, depths[-1]

  def track(self, path: jax.Array) -> jax.Array:
    """The MPC's commands `[plan_steps, 2]` for a body-frame path."""
    limits = self.robot.max_speed, self.robot.max_turn
    by_limits = self.config.timing == "limits"
    timing = reference.timed if by_limits else reference.constant
    tracker = ilqr.Tracker(
      heading_weight=1.0 if by_limits else 0.0,
      max_speed=limits[0],
      max_turn=limits[1],
      dt=CONTROL_DT,
      iterations=3,  # From rest at the path's start, more gain under 1%.
    )
    poses = timing(path, CONTROL_DT * jnp.arange(1, _HORIZON + 1), *limits)
    return ilqr.solve(tracker, jnp.zeros(3), poses).controls[: self.config.plan_steps]

  def drive(self, atlas: Atlas, episode: Episode, commands: jax.Array) -> tuple[Episode, Trace]:
    """Plays `[plan_steps, 2]` commands through the physics."""

    def step(body: State, command: jax.Array) -> tuple[State, Tree]:
      near = atlas.in_touch(episode.scene, physics.read(self.engine, body)[0][:2])
      body = physics.step(physics.Model(self.engine, self.robot, near), body, command)
      return body, (*physics.read(self.engine, body), body.touching)

    body, (poses, velocities, touching) = jax.lax.scan(step, episode.body, commands)
    there = geometry.safe_norm(poses[:, :2] - episode.goal) < GOAL_RADIUS
    arrived = there & (abs(velocities[:, 0]) < STOP_SPEED)
    motion = jnp.concatenate([commands.mean(0), velocities.mean(0)])
    after = episode.replace(body=body, views=poses[jnp.array(self._view_steps)], motion=motion)
    return after, Trace(poses, velocities, touching, arrived)
