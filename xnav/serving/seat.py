"""One real robot's step as pure functions: look, plan if it is time, and steer."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from xnav import geometry
from xnav.control import reference
from xnav.navigation import guidance, offroad, paths, safety
from xnav.navigation.eyes import Glimpse
from xnav.navigation.networks import Input
from xnav.navigation.pilot import Mind, Pilot
from xnav.navigation.planner import Plan, Planner
from xnav.navigation.task import GOAL_RADIUS, STOP_SPEED
from xnav.robots.bodies import CONTROL_DT, Body
from xnav.traversability.terrain import Terrain
from xnav.types import Tree

_LONGEST_HOLD = 1.0  # s for which a command is taken to have been obeyed.
_JUMP = 1.5  # m beyond what the robot can have driven. It was carried, or has relocalised.


class Frame(NamedTuple):
  depth: Any  # [H, W] m, as the body's camera gives it.
  seconds: Any  # Since the last frame.
  pose: Any  # [3]; NaN if there is none.
  tilt: Any  # [2] roll and pitch of the trunk.
  goal: Any  # [2] in the body frame; NaN unless the goal is a point.
  terrain: Terrain | None = None


class Seat(struct.PyTreeNode):
  mind: Mind
  album: Any
  fresh: jax.Array  # No frame has come yet.
  pose: jax.Array
  goal: jax.Array  # As in the last frame.
  aim: jax.Array  # [2] where the goal was for the last plan, in the odometry frame.
  plan: Plan  # In the frame of the mind's origin.
  wanted: jax.Array
  sent: jax.Array
  unseen_for: jax.Array  # s since the encoder last ran.


class Step(NamedTuple):
  """What to do now. Places are in the robot's present frame: x forward and y left, in metres."""

  command: Any  # [2] m/s forward and rad/s to the left.
  waypoints: Any  # [24, 2] the rest of the chosen path.
  candidates: Any  # [C, 24, 2] from the latest plan.
  values: Any  # [C]
  arrived: Any  # It has stopped at a point goal.
  blind: Any  # The frame showed nothing, so the command is to stop.


@dataclasses.dataclass(frozen=True)
class Routine:
  planner: Planner
  candidates: int

  @property
  def pilot(self) -> Pilot:
    return Pilot(self.planner.config.driving)

  def begin(self, weights: Tree) -> Seat:
    vision, pose, rest = self.planner.vision, jnp.zeros(3), jnp.zeros(2)
    nowhere = jnp.zeros((self.candidates, paths.WAYPOINTS, 2))
    plan = Plan(nowhere, jnp.zeros(self.candidates), jnp.int32(0))
    mind, album = self.pilot.begin(pose), vision and vision.blank_album(weights)
    return Seat(mind, album, jnp.array(True), pose, rest, rest, plan, rest, rest, jnp.float32(0))

  def look(self, body: Body, seat: Seat, frame: Frame) -> tuple[Seat, jax.Array]:
    """Takes in a frame. Also returns whether a new plan is due."""
    pilot, held = self.pilot, jnp.minimum(frame.seconds, _LONGEST_HOLD)
    mind = seat.mind.replace(reckoned=seat.pose)
    mind = pilot.wait(body, mind, seat.pose, seat.wanted, seat.sent, held)
    furthest = _JUMP + body.max_speed * frame.seconds
    move = _reckon(geometry.between(seat.pose, mind.reckoned), seat.goal, frame.goal, furthest / 3)
    pose = jnp.where(jnp.isnan(frame.pose), geometry.compose(seat.pose, move), frame.pose)
    lost = seat.fresh | (geometry.safe_norm(pose[:2] - seat.pose[:2]) > furthest)
    mind = geometry.select(lost, pilot.begin(pose), mind)

    period = pilot.config.period(body)
    due = lost | mind.blind | (mind.seconds >= period - 1e-3)
    # A simulator may run faster than the clock that stamps its frames.
    due |= geometry.safe_norm(pose[:2] - mind.origin[:2]) > 1.1 * period * body.max_speed
    due |= geometry.safe_norm(geometry.from_frame(pose, frame.goal) - seat.aim) > GOAL_RADIUS
    camera = body.camera.carried(jnp.pad(frame.tilt, (0, 3)))
    depth = frame.depth
    if frame.terrain is not None:
      depth = offroad.mown(frame.terrain, camera, depth)
      mind = mind.replace(memory=offroad.cleared(frame.terrain, mind.memory, pose))
    looked = pilot.look(body, mind, camera, depth, pose)
    if pilot.config.memory == "frames":  # Those four frames are a plan apart.
      looked = geometry.select(due | looked.blind, looked, mind)
    seat = seat.replace(mind=looked, pose=pose, goal=frame.goal, fresh=jnp.array(False))
    return seat.replace(unseen_for=seat.unseen_for + frame.seconds), due & ~looked.blind

  def perceive(
    self,
    weights: Tree,
    goal: str,
    body: Body,
    seat: Seat,
    seen: Glimpse | None,
    terrain: Terrain | None = None,
  ) -> tuple[Seat, Input]:
    point, vision = jnp.nan_to_num(seat.goal), self.planner.vision
    mind = seat.mind
    if terrain is not None:
      mind = mind.replace(memory=offroad.with_hazards(terrain, mind.memory, seat.pose))
    observation = self.pilot.observe(body, mind, seat.pose, point)
    if vision is None or seen is None:
      return seat, observation
    seen = seen.replace(goal=point, form=body.form)
    album, tokens = vision.encode(weights, seat.album, seen, goal, seat.unseen_for)
    return seat.replace(album=album, unseen_for=jnp.float32(0)), tokens.replace(
      remembered=observation
    )

  def plan(
    self,
    weights: Tree,
    goal: str,
    least: jax.Array,
    key: jax.Array,
    seat: Seat,
    observation: Input,
    terrain: Terrain | None = None,
  ) -> Seat:
    """If no safety score reaches `least`, the robot turns to look elsewhere, as NavDP's does."""
    # NavDP has no guidance, and for its large network that would cost as much as the samples.
    guided = "tuned" in weights or self.planner.vision is None
    guide = guidance.guide(seat.mind, seat.pose) if guided else None
    cost = None if terrain is None else functools.partial(offroad.path_cost, terrain)
    plan = self.planner.plan(
      weights, key, observation, self.candidates, "denoiser", guide, goal, cost
    )
    path = plan.path
    if "critic" not in weights or goal != "point":
      aside = paths.straight_path(jnp.array([0, jnp.where(path[:, 1].mean() < 0, -1.0, 1.0)]))
      path = jnp.where(plan.values.max() < least, aside, path)
    mind = self.pilot.adopt(seat.mind, path, seat.pose)
    return seat.replace(mind=mind, plan=plan, aim=geometry.from_frame(seat.pose, seat.goal))

  def steer(self, body: Body, seat: Seat, period: jax.Array) -> tuple[Seat, Step]:
    """`period` is how long the command is likely to be held."""
    pilot, mind, pose = self.pilot, seat.mind, seat.pose
    period, points = jnp.clip(period, CONTROL_DT, _LONGEST_HOLD), safety.nearby(mind.memory, pose)
    arrived = (geometry.safe_norm(seat.goal) < GOAL_RADIUS) & (abs(mind.velocity[0]) < STOP_SPEED)
    wanted = jnp.where(arrived | mind.blind, 0.0, pilot.steer(body, mind, pose, period))
    sent = pilot.guard(body, mind, points, pose, wanted, period).command
    here = geometry.between(mind.origin, pose)
    rest = paths.remainder(mind.path, here, reference.length(mind.path) / paths.WAYPOINTS)
    if pilot.config.safety:  # For a client that tracks the waypoints itself.
      rest = safety.cut_short(body, geometry.to_frame(pose, points.T), rest)
    candidates = geometry.to_frame(here, seat.plan.candidates)
    rest = jnp.where(arrived | mind.blind, 0.0, rest)
    step = Step(sent, rest, candidates, seat.plan.values, arrived, mind.blind)
    # Waiting is not being stuck.
    mind = mind.replace(anchored_for=jnp.where(arrived | mind.blind, 0.0, mind.anchored_for))
    return seat.replace(mind=mind, wanted=wanted, sent=sent), step


def _reckon(
  expected: jax.Array, before: jax.Array, now: jax.Array, furthest: jax.Array
) -> jax.Array:
  """The move since the last frame, for a robot that gives no pose.

  A robot drives arcs, so the way that a fixed goal shifts in its frame tells how it moved. Where
  that says nothing, or nothing plausible, the robot is taken to have obeyed its commands.
  """
  total, prior = before + now, 0.02
  tangent = total[0] * (before[1] - now[1]) + prior * jnp.tan(expected[2] / 2)
  half = jnp.arctan(tangent / (total[0] ** 2 + prior))
  chord = geometry.rotate(before, -half)[0] - geometry.rotate(now, half)[0]
  told = jnp.array([chord * jnp.cos(half), chord * jnp.sin(half), 2 * half])
  plausible = (abs(chord) < furthest) & (abs(half) < furthest / 2) & (before != now).any()
  return jnp.where(plausible, told, expected)
