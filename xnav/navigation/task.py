"""One simulated robot driving to a goal. Training and evaluation share it."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from xnav import geometry
from xnav.navigation import safety
from xnav.navigation.observation import Observation
from xnav.navigation.pilot import DrivingConfig, Mind, Pilot
from xnav.robots.bodies import CONTROL_DT, Body
from xnav.robots.physics import Mover, Reading
from xnav.settings import setting
from xnav.types import Tree
from xnav.world import camera as cameras
from xnav.world.atlas import Atlas

GOAL_RADIUS = 0.5  # m.
STOP_SPEED = 0.1  # m/s. Slower than this, a robot has stopped.
TIME_LIMIT = 122.0  # s.


@dataclasses.dataclass(frozen=True)
class Faults:
  """Ways in which a real robot is worse than a simulated one. It is told of none of them."""

  latency: float = setting(0.0, "Seconds before a command takes effect; in steps of 0.1.", high=2)
  drift: float = setting(
    0.0, "Odometry's relative error in distance and in turning, and its radians a metre.", high=0.5
  )
  odometry: bool = setting(True, "Without it, the robot reckons its pose from its own commands.")


class View(NamedTuple):
  """Where a frame is taken from."""

  pose: jax.Array
  lean: jax.Array
  odometry: jax.Array


class Episode(struct.PyTreeNode):
  scene: jax.Array
  goal: jax.Array  # [2]
  body: Body
  state: Any  # The mover's.
  mind: Mind
  odometry: jax.Array  # [3]
  drift: jax.Array  # [3] signed.
  pending: jax.Array  # [steps of latency, 2] commands on their way, the oldest first.
  views: View  # Those whose frames are not yet in memory; the last is now.
  album: Any = None  # A `vit` policy's earlier frames.

  @property
  def pose(self) -> jax.Array:
    return self.views.pose[-1]


class Trace(NamedTuple):
  """After each control step of one plan."""

  poses: jax.Array  # [N, 3]
  velocities: jax.Array  # [N, 2]
  touching: jax.Array  # [N]
  arrived: jax.Array  # [N] stopped at the goal.
  stopped: jax.Array  # [N] by the safety stop.
  failed: jax.Array  # [N] the simulation has diverged, or the robot has fallen.


@dataclasses.dataclass(frozen=True)
class Task:
  config: DrivingConfig
  mover: Mover
  faults: Faults = Faults()

  @property
  def pilot(self) -> Pilot:
    return Pilot(self.config)

  @property
  def _view_steps(self) -> list[int]:
    frames = math.ceil(self.config.plan_seconds / self.config.frame_seconds - 1e-6)
    return [round(self.config.plan_steps * (i + 1) / frames) - 1 for i in range(frames)]

  def begin(
    self, key: jax.Array, body: Body, scene: jax.Array, start: jax.Array, goal: jax.Array
  ) -> Episode:
    spawn_key, drift_key = jax.random.split(key)
    state = self.mover.spawn(spawn_key, start)
    view = View(start, self.mover.read(state).lean, start)
    return Episode(
      scene=scene,
      goal=goal,
      body=jax.tree.map(jnp.float32, body),
      state=state,
      mind=self.pilot.begin(start),
      odometry=start,
      drift=self.faults.drift * jax.random.rademacher(drift_key, (3,), jnp.float32),
      pending=jnp.zeros((round(self.faults.latency / CONTROL_DT), 2)),
      views=jax.tree.map(lambda x: jnp.tile(x, (len(self._view_steps), 1)), view),
    )

  def sense(
    self, atlas: Atlas, key: jax.Array, episode: Episode
  ) -> tuple[Episode, Observation, jax.Array]:
    """Takes the frames due since the last plan. Also returns the newest depth image."""
    pilot, body = self.pilot, episode.body

    def look(mind: Mind, due: tuple[jax.Array, View]) -> tuple[Mind, jax.Array]:
      noise_key, view = due
      camera = pilot.camera(body).carried(view.lean)
      depth = cameras.render_depth(camera, atlas.in_sight(episode.scene, view.pose[:2]), view.pose)
      depth = cameras.corrupt(camera, noise_key, depth)
      return pilot.look(body, mind, camera, depth, view.odometry), depth

    keys = jax.random.split(key, len(self._view_steps))
    mind, depths = jax.lax.scan(look, episode.mind, (keys, episode.views))
    goal = geometry.to_frame(episode.pose, episode.goal)
    return episode.replace(mind=mind), pilot.observe(body, mind, episode.odometry, goal), depths[-1]

  def drive(self, atlas: Atlas, episode: Episode, path: jax.Array) -> tuple[Episode, Trace]:
    """Follows a body-frame path `[24, 2]` for the length of one plan."""
    pilot, body, closed = self.pilot, episode.body, self.config.closed_loop
    episode = episode.replace(mind=pilot.adopt(episode.mind, path, episode.odometry))
    points = safety.nearby(episode.mind.memory, episode.odometry)
    schedule = None if closed else pilot.schedule(body, path)[: self.config.plan_steps]

    def step(episode: Episode, wanted: jax.Array | None) -> tuple[Episode, Tree]:
      mind, pose = episode.mind, episode.odometry
      wanted = pilot.steer(body, mind, pose) if wanted is None else wanted
      sent, stopped = pilot.guard(body, mind, points, pose, wanted)
      mind = pilot.wait(body, mind, pose, wanted, sent, CONTROL_DT)
      episode, reading = self.move(atlas, episode.replace(mind=mind), sent)
      return episode, (reading, episode.odometry, stopped)

    episode, (readings, odometry, stopped) = jax.lax.scan(
      step, episode, schedule, self.config.plan_steps
    )
    views = View(readings.pose, readings.lean, odometry)
    views = jax.tree.map(lambda x: x[jnp.array(self._view_steps)], views)
    return episode.replace(views=views), trace_of(readings, episode.goal, stopped)

  def move(self, atlas: Atlas, episode: Episode, command: jax.Array) -> tuple[Episode, Reading]:
    """Sends a command, and simulates one control step."""
    before, queue = self.mover.read(episode.state), jnp.vstack([episode.pending, command])
    near = atlas.in_touch(episode.scene, before.pose[:2])
    state = self.mover.step(episode.body, near, episode.state, queue[0])
    after = self.mover.read(state)
    odometry = after.pose if self.faults.odometry else episode.mind.reckoned
    if self.faults.odometry and self.faults.drift:
      moved, (stretch, twist, veer) = geometry.between(before.pose, after.pose), episode.drift
      turn = (1 + twist) * moved[2] + veer * moved[0]
      odometry = geometry.compose(episode.odometry, jnp.append((1 + stretch) * moved[:2], turn))
    return episode.replace(state=state, odometry=odometry, pending=queue[1:]), after


def trace_of(readings: Reading, goal: jax.Array, stopped: jax.Array) -> Trace:
  there = geometry.safe_norm(readings.pose[:, :2] - goal) < GOAL_RADIUS
  arrived = there & (abs(readings.velocity[:, 0]) < STOP_SPEED)
  return Trace(
    readings.pose, readings.velocity, readings.touching, arrived, stopped, readings.failed
  )
