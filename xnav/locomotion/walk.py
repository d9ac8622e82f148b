"""The walking task: follow a commanded twist, on either engine, without falling."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from flax import struct

from xnav import geometry
from xnav.legged import body as bodies
from xnav.legged import rewards, stepping
from xnav.legged.rig import CONTROL_DT, Rig
from xnav.rl.ppo import Outcome
from xnav.settings import setting

RELIEF = 0.12  # Between the lowest and the highest block of rough ground, in trunk heights.
MAX_RELIEF = 0.05  # m.
STANDING = 1e-3  # A twist shorter than this is the command to stand.
_PRIVILEGED = ("velocity", "achieved", "trunk_height", "lifts", "spells", "make_up")
Scalar = jax.Array | float
_NOISE = {"velocity": 0.05, "gyro": 0.1, "gravity": 0.03, "position": 0.01, "speed": 0.5}


@dataclasses.dataclass(frozen=True)
class WalkConfig:
  randomisation: float = setting(1.0, "Spread of friction, mass and servo strength.", high=1.5)
  push: float = setting(0.5, "Largest push, as a share of the top speed.")
  command_seconds: float = setting(4.0, "Mean time between commands, and between pushes.", low=0.1)
  episode_seconds: float = setting(20.0, "Length of a training episode.", low=0.1)
  standing: float = setting(0.12, "Share of commands that are to stand still.", high=1)
  slow: float = setting(0.0, "Share of commands that are slow and straight.", high=1)
  head_hint: float = setting(0.3, "Lasting weight on aiming the head straight at its command.")
  clock_seconds: float = setting(
    300.0, "For a robot that observes no clock: seconds of its life over which a lent one fades."
  )
  reward: rewards.RewardWeights = rewards.RewardWeights()


class Walker(struct.PyTreeNode):
  body: bodies.Body
  twist: jax.Array  # [3] forward and sideways m/s, then rad/s.
  achieved: jax.Array  # [3] the same as measured, averaged over the gait's `sway_seconds`.
  head: jax.Array  # Offsets from home for the head's joints.
  action: jax.Array
  phase: jax.Array  # Of the stride, from 0 to 1.
  spells: jax.Array  # [F] seconds since each foot left or met the ground.
  seconds: jax.Array
  clock_left: jax.Array  # Seconds until the lent clock is gone.
  level: jax.Array  # From 0 to 1. Scales pushes, randomisation, head commands and rough ground.

  @property
  def moving(self) -> jax.Array:
    return geometry.safe_norm(self.twist) > STANDING


@dataclasses.dataclass(frozen=True)
class Walk:
  config: WalkConfig
  rig: Rig
  engine: str

  @property
  def action_size(self) -> int:
    return len(self.rig.robot.joints)

  @property
  def relief(self) -> float:
    return min(RELIEF * self.rig.height, MAX_RELIEF)

  @functools.cached_property
  def mirrors(self) -> dict[str, np.ndarray] | None:
    if self.rig.mirrors is None:
      return None
    (joints, feet), robot = self.rig.mirrors, self.rig.robot
    vector, offsets = np.diag([1, -1, 1]), np.array(robot.gait.offsets)
    parts = {
      **dict.fromkeys(("velocity", "gravity"), vector),
      **dict.fromkeys(("position", "speed", "action"), joints),
      **dict.fromkeys(("lifts", "spells"), feet),
      "gyro": -vector,
      **dict.fromkeys(("twist", "achieved"), np.diag([1, -1, -1])),
      "clock": np.eye(2) * (1 if np.array_equal(feet @ offsets, offsets) else -1),
      "head": joints[np.ix_(robot.head, robot.head)],
      "body": np.diag([1, -1, 1, -1, 1, -1]),
      "trunk_height": np.eye(1),
      "make_up": np.diag([1, 1, 1, -1, 1, 1]),
    }
    layouts = {"actor": robot.observation, "critic": robot.observation + _PRIVILEGED}
    mirrors = {
      role: scipy.linalg.block_diag(*(parts[p] for p in names)) for role, names in layouts.items()
    }
    return mirrors | {"action": joints}

  def begin(self, key: jax.Array, level: Scalar, spread: Scalar, roughness: Scalar) -> Walker:
    """A robot at rest near its home pose and told to stand. The numbers run from 0 to 1."""
    robot = self.rig.robot
    make_up_key, pose_key, phase_key = jax.random.split(key, 3)
    make_up = bodies.MakeUp.draw(self.rig, make_up_key, spread, roughness * self.relief)
    offsets = jax.random.uniform(pose_key, (len(robot.joints),), minval=-0.05, maxval=0.05)
    return Walker(
      body=bodies.spawn(self.rig, make_up, offsets),
      twist=jnp.zeros(3),
      achieved=jnp.zeros(3),
      head=jnp.zeros(len(robot.head)),
      action=jnp.zeros(len(robot.joints)),
      phase=jax.random.uniform(phase_key),
      spells=jnp.zeros(len(robot.feet)),
      seconds=jnp.float32(0),
      clock_left=jnp.float32(0),
      level=jnp.float32(level),
    )

  def reset(self, key: jax.Array, previous: Walker | None = None) -> Walker:
    """A robot that lasted its episode moves up the curriculum, and one that fell early, down."""
    begin_key, ground_key, command_key, age_key = jax.random.split(key, 4)
    level = jnp.float32(0)
    if previous is not None:
      level = previous.level + 0.5 * previous.seconds / self.config.episode_seconds - 0.15
      # Nothing gets harder while a lent clock is still teaching the first steps.
      level = jnp.clip(level, 0, 1 - self._clock_share(previous))
    # Some ground stays flat at every level, so that one policy is good on both.
    roughness = level * jnp.clip(jax.random.uniform(ground_key, minval=-0.5, maxval=1.3), 0, 1)
    walker = self.begin(begin_key, level, level * self.config.randomisation, roughness)
    walker = self.command(command_key, walker)
    if previous is not None:
      return walker.replace(clock_left=previous.clock_left)
    # First episodes start part-way, or every robot would run out of time at once.
    age = jax.random.uniform(age_key, maxval=self.config.episode_seconds / 2)
    lent = self.config.clock_seconds * ("clock" not in self.rig.robot.observation)
    return walker.replace(seconds=age, clock_left=jnp.float32(lent))

  def draw_twist(self, key: jax.Array) -> jax.Array:
    robot = self.rig.robot
    low = jnp.array([robot.forward_range[0], -robot.max_sideways, -robot.max_turn])
    high = jnp.array([robot.forward_range[1], robot.max_sideways, robot.max_turn])
    return jax.random.uniform(key, (3,), minval=low, maxval=high)

  def command(self, key: jax.Array, walker: Walker) -> Walker:
    """Draws new commands. Zeroing some axes makes straight, slow and on-the-spot ones common."""
    twist_key, other_key = jax.random.split(key)
    draws = jax.random.uniform(other_key, (4 + len(walker.head),))
    twist = self.draw_twist(twist_key) * (draws[:3] < np.array([0.9, 0.6, 0.75]))
    slow = jnp.array([twist[0] / 2, 0, 0])
    twist = jnp.where(draws[3] > 1 - self.config.slow, slow, twist)
    head = (2 * draws[4:] - 1) * np.array(self.rig.robot.head_range) * walker.level
    return walker.replace(twist=twist * (draws[3] > self.config.standing), head=head)

  def parts(self, walker: Walker) -> dict[str, jax.Array]:
    """Everything that may be observed, by name and free of noise."""
    body, make_up, angle = walker.body, walker.body.make_up, 2 * jnp.pi * walker.phase
    position, speed = bodies.read_encoders(self.rig, body.physics)
    trunk, lifts = bodies.heights(self.rig, body)
    clock = walker.moving * jnp.stack([jnp.sin(angle), jnp.cos(angle)])
    return {
      "velocity": body.velocity,
      "gyro": body.gyro,
      "gravity": body.gravity,
      "position": position - np.array(self.rig.robot.home),
      "speed": speed,
      "action": walker.action,
      "twist": walker.twist,
      "achieved": walker.achieved,
      "clock": clock,
      "head": walker.head,
      # Microduck's runtime has these slots for a body pose. Its y and yaw carry the lent clock.
      "body": jnp.zeros(6).at[1::4].set(clock * (walker.clock_left > 0)),
      "trunk_height": trunk[None] / self.rig.height,
      "lifts": lifts / self.rig.robot.gait.swing_height,
      "spells": jnp.minimum(walker.spells, 1.0),
      "make_up": jnp.hstack(
        [make_up.friction, make_up.trunk_mass, make_up.trunk_shift, make_up.strength]
      ),
    }

  def place(self, part: str) -> slice:
    """Where a part lies in the critic's observation, which begins with the actor's."""
    names = self.rig.robot.observation + _PRIVILEGED
    begin = sum(self.sizes[name] for name in names[: names.index(part)])
    return slice(begin, begin + self.sizes[part])

  @property
  def sizes(self) -> dict[str, int]:
    return _sizes(self.rig)

  def observe(self, key: jax.Array, walker: Walker) -> dict[str, jax.Array]:
    parts, names = self.parts(walker), self.rig.robot.observation
    clean = jnp.concatenate([parts[name] for name in names])
    noise = np.concatenate([np.full(len(parts[name]), _NOISE.get(name, 0.0)) for name in names])
    head = np.array(self.rig.robot.head, int)
    hint = stepping.scripted_action(self.rig, walker.phase, walker.twist, walker.moving)
    draws = jax.random.uniform(key, (len(clean) + 1,))
    hidden = np.concatenate([np.full(len(parts[name]), name == "body") for name in names])
    hidden = hidden & (draws[-1] >= self._clock_share(walker))
    return {
      "actor": jnp.where(hidden, 0.0, clean + noise * (2 * draws[:-1] - 1)),
      "critic": jnp.concatenate([clean, *(parts[name] for name in _PRIVILEGED)]),
      "hint": hint.at[head].set(walker.head / self.rig.robot.action_scale),
      # Left to the reward alone, the head is put to work as a counterweight.
      "hint_floor": jnp.zeros_like(hint).at[head].set(self.config.head_hint),
    }

  def _clock_share(self, walker: Walker) -> jax.Array:
    """The share of steps on which the lent clock shows.

    A gait is found far sooner with a clock. As it shows more rarely, the policy learns to read the
    phase from its own joints, and in the end needs none.
    """
    return jnp.clip(walker.clock_left / (0.7 * self.config.clock_seconds + 1e-6), 0, 1) ** 2

  def advance(
    self, walker: Walker, action: jax.Array, surroundings: bodies.Fields | None = None
  ) -> Walker:
    """One control step under the present commands."""
    rig, robot = self.rig, self.rig.robot
    target = np.array(robot.home) + robot.action_scale * action
    body = bodies.step(rig, self.engine, walker.body, target, surroundings)
    was, now = (rewards.airborne(rig, bodies.heights(rig, b)[1]) for b in (walker.body, body))
    return walker.replace(
      body=body,
      achieved=walker.achieved
      + (body.twist - walker.achieved) * CONTROL_DT / (CONTROL_DT + robot.gait.sway_seconds),
      action=action,
      phase=(walker.phase + robot.gait.frequency * CONTROL_DT) % 1,
      spells=jnp.where(was == now, walker.spells, 0.0) + CONTROL_DT,
      seconds=walker.seconds + CONTROL_DT,
      clock_left=walker.clock_left - CONTROL_DT,
    )

  def has_fallen(self, walker: Walker) -> jax.Array:
    """Tilted past 50 degrees, sunk to 60% of its height, or no longer a number."""
    trunk, _ = bodies.heights(self.rig, walker.body)
    upright = (walker.body.gravity[2] < -np.cos(np.radians(50))) & (trunk > 0.6 * self.rig.height)
    return ~upright | walker.body.physics.failed

  def head_error(self, walker: Walker) -> jax.Array:
    return self.parts(walker)["position"][np.array(self.rig.robot.head, int)] - walker.head

  def step(self, key: jax.Array, walker: Walker, action: jax.Array) -> tuple[Walker, Outcome]:
    walker = self.advance(walker, action)
    weights = self.config.reward
    terms = {name: getattr(weights, name) * term for name, term in self.terms(walker).items()}
    metrics = {f"reward_{name}": term for name, term in terms.items()}
    metrics |= {"velocity_error": geometry.safe_norm(walker.achieved[:2] - walker.twist[:2])}
    sound = walker.body.physics.is_sound
    fallen = self.has_fallen(walker) | ~sound
    # With no reward below zero, falling is never a way out.
    reward = jnp.where(fallen, 0.0, CONTROL_DT * jnp.maximum(sum(terms.values()), 0.0))
    metrics = {name: jnp.where(sound, x, 0.0) for name, x in metrics.items()}
    metrics |= {
      "falls_per_second": fallen / CONTROL_DT,
      "level": walker.level,
      "non_finite": ~sound,
    }
    return self._disturb(key, walker), Outcome(
      reward, fallen, walker.seconds >= self.config.episode_seconds, metrics
    )

  def terms(self, walker: Walker) -> dict[str, jax.Array]:
    rig, body = self.rig, walker.body
    terms = rewards.tracking(rig, walker.achieved, walker.twist) | rewards.composure(
      rig, body, walker.moving
    )
    offsets = stepping.foot_offsets(rig, walker.phase, walker.twist, walker.moving)
    terms |= rewards.clocked(rig, body, offsets)
    if "clock" not in rig.robot.observation:
      timed = jnp.minimum(10 * self._clock_share(walker), 1.0)
      free = rewards.free_gait(rig, bodies.heights(rig, body)[1], walker.spells, walker.moving)
      terms["gait"] = timed * terms["gait"] + (1 - timed) * free
      terms["stride"] *= timed
    if rig.robot.head:
      terms["head"] = jnp.exp(-abs(self.head_error(walker)) / 0.3).mean()
    return terms

  def _disturb(self, key: jax.Array, walker: Walker) -> Walker:
    """Now and then a new command, and now and then a push."""
    config, physics = self.config, walker.body.physics
    draw_key, command_key = jax.random.split(key)
    draws = jax.random.uniform(draw_key, (4,))
    change, push = draws[:2] < CONTROL_DT / config.command_seconds
    kick = push * walker.level * config.push * self.rig.robot.forward_range[1] * (2 * draws[2:] - 1)
    body = walker.body.replace(physics=physics.replace(qvel=physics.qvel.at[:2].add(kick)))
    return geometry.select(change, self.command(command_key, walker), walker).replace(body=body)


@functools.cache
def _sizes(rig: Rig) -> dict[str, int]:
  walk = Walk(WalkConfig(), rig, "")
  shapes = jax.eval_shape(lambda: walk.parts(walk.begin(jax.random.key(0), 0, 0, 0)))
  return {name: shape.size for name, shape in shapes.items()}
