"""One robot on one course: its waypoints, senses, randomisation, reward and curriculum."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from xnav import geometry
from xnav.legged import body as bodies
from xnav.legged import stepping
from xnav.legged.rig import CONTROL_DT
from xnav.parkour import courses, observation, rewards
from xnav.parkour.courses import WAYPOINTS, Course, CourseConfig
from xnav.parkour.observation import FRAMES, PROPRIO, REFRESH, SCAN
from xnav.parkour.rig import RIG, MakeUp
from xnav.rl.ppo import Outcome
from xnav.settings import setting

MAX_OFFSET = 1.2  # rad between a joint's target and its home.
SCALES = {"gyro": 0.25, "speed": 0.05}
_NOISE = {"gyro": 0.05, "tilt": 0.02, "position": 0.01, "speed": 0.05}
_REACH, _DWELL = 0.2, 5  # A waypoint is reached after more than so many steps within so many m.
_MISSED = 0.5  # m past a waypoint that was not reached.
_HEADWAY = 0.1  # m.
_OVERTURNED = 1.5  # rad.
_COMMAND_STEPS = 300


@dataclasses.dataclass(frozen=True)
class TaskConfig:
  slowest: float = setting(0.3, "Lowest commanded speed, in m/s.", low=0.05, high=3)
  fastest: float = setting(0.8, "Highest commanded speed.", low=0.05, high=3)
  episode_seconds: float = setting(20.0, "Length of a training episode.", low=0.1)
  patience: float = setting(1.5, "Seconds without headway that end a training episode.", low=0.1)
  run_up: float = setting(1.6, "Speed that pays before and over a pit, whatever the command.")
  failure: float = setting(1.5, "Cost of a failure or a stall. A second of running earns about 1.")
  randomisation: float = setting(1.0, "Spread of friction, mass, motors and the start.", high=1.5)
  noise: float = setting(1.0, "Scale of the noise on the observation and the scan.")
  push: float = setting(0.5, "Largest speed that a push sets, in m/s.")
  push_seconds: float = setting(8.0, "Mean time between pushes.", low=0.1)
  course: CourseConfig = CourseConfig()
  reward: rewards.RewardWeights = rewards.RewardWeights()


class Runner(struct.PyTreeNode):
  body: bodies.Body
  course: Course
  level: jax.Array  # The highest difficulty that it is given.
  steps: jax.Array
  command: jax.Array  # m/s.
  reached: jax.Array  # Waypoints.
  dwell: jax.Array  # Steps spent at the present one.
  furthest: jax.Array  # x at the last headway.
  waited: jax.Array  # Seconds since then.
  failed: jax.Array
  action: jax.Array
  touching: jax.Array  # [F] in the last step.
  bearings: jax.Array  # [2] and, like the next, held for `REFRESH` steps.
  heights: jax.Array  # [132]
  proprio: jax.Array  # [53] as sensed.
  history: jax.Array  # [FRAMES, 53]

  @property
  def finished(self) -> jax.Array:
    return self.reached == WAYPOINTS

  @property
  def pose(self) -> jax.Array:
    rotation = self.body.rotation
    return jnp.append(self.body.physics.qpos[:2], geometry.bearing(rotation[0, 0], rotation[1, 0]))

  @property
  def to_waypoints(self) -> jax.Array:
    """`[2, 2]` from the trunk to the present waypoint and to the next, in the world."""
    numbers = jnp.minimum(self.reached + np.arange(2), WAYPOINTS - 1)
    return self.course.waypoints[numbers] - self.pose[:2]

  @property
  def true_bearings(self) -> jax.Array:
    return geometry.bearing(*geometry.rotate(self.to_waypoints, -self.pose[2]).T)

  @property
  def phase(self) -> jax.Array:
    return self.steps * CONTROL_DT * RIG.robot.gait.frequency


@dataclasses.dataclass(frozen=True)
class Parkour:
  config: TaskConfig
  engine: str

  def begin(
    self, key: jax.Array, course: Course, sideways: jax.Array | float,
    head_start: jax.Array | float = 0.0,
  ) -> Runner:  # fmt: skip
    """At rest on the start, and off its line in proportion to how far `sideways` obstacles lie.

    `head_start` is the share of the way to the first waypoint to skip.
    """
    draw_key, delay_key, sense_key = jax.random.split(key, 3)
    draws = jax.random.uniform(draw_key, (45,), minval=-1, maxval=1)
    u, least = self.config.randomisation * draws, RIG.robot.delay[0]
    make_up = MakeUp(
      friction=1.3 + 0.7 * u[0],
      trunk_mass=1 + 1.5 * (1 + u[1]) / RIG.trunk_mass,
      trunk_shift=0.05 * u[2:5] / RIG.height,
      strength=1 + 0.2 * u[5:17],
      damping=1 + 0.2 * u[17:29],
      delay=jax.random.randint(delay_key, (), least, RIG.robot.delay[1] + 1),
      gear_friction=jnp.ones(()),
      sag=jnp.zeros(()),
      relief=jnp.zeros(()),
      layout=jnp.zeros(2, jnp.int32),
    )
    body = bodies.spawn(RIG, make_up, 0.1 * u[29:41])
    x = courses.START + head_start * (course.waypoints[0, 0] - 0.4 - courses.START)
    shift = jnp.array([x + 0.1 * u[41], 0.5 * sideways * u[42], course.ground])
    yaw = 0.75 * sideways * u[43]
    turn = jnp.array([jnp.cos(yaw / 2), 0, 0, jnp.sin(yaw / 2)])
    qpos = body.physics.qpos.at[:3].add(shift).at[3:7].set(turn)
    zero, none = jnp.float32(0), jnp.int32(0)
    runner = Runner(
      body=body.replace(physics=body.physics.replace(qpos=qpos), feet=body.feet + shift),
      course=course,
      level=course.difficulty,
      steps=none,
      command=self._command((draws[44] + 1) / 2),
      reached=none,
      dwell=none,
      furthest=qpos[0],
      waited=zero,
      failed=jnp.array(False),
      action=jnp.zeros(12),
      touching=jnp.ones(4, bool),
      bearings=jnp.zeros(2),
      heights=jnp.full(SCAN.size // 2, course.ground),
      proprio=jnp.zeros(53),
      history=jnp.zeros((FRAMES, 53)),
    )
    runner = self._sense(sense_key, runner, runner.touching)
    return runner.replace(
      history=jnp.tile(observation.with_bearings(runner.proprio, 0.0), (FRAMES, 1))
    )

  def reset(self, key: jax.Array, previous: Runner | None = None) -> Runner:
    """A robot keeps its kind of course. Obstacles passed raise its level; a failure lowers it."""
    config, (draw_key, course_key, begin_key) = self.config.course, jax.random.split(key, 3)
    which, flat, easier, head_start = jax.random.uniform(draw_key, (4,))
    rest = (1 - config.gap_share - config.ramp_share) / 2
    kind = jnp.sum(which > jnp.cumsum(jnp.array([rest, rest, config.gap_share])), dtype=jnp.int32)
    kind = jnp.where(flat < config.flat_share, courses.FLAT, kind)
    level = jnp.float32(config.first_level)
    if previous is not None:
      kind, stopped = previous.course.kind, previous.failed | self._stalled(previous)
      gained = config.promotion * jnp.maximum(previous.reached - 2, 0)
      # An easy course says little about a robot's level.
      gained *= previous.course.difficulty > previous.level - 0.15
      level = previous.level + gained - config.demotion * stopped
      level = jnp.clip(level, jnp.minimum(config.first_level, 0.0), config.top_level)
    # Half of the courses are easier, so that what was learned stays.
    difficulty = level - jnp.maximum(level, 0.0) * jnp.maximum(2 * easier - 1, 0.0) ** 2
    course = courses.make(course_key, kind, difficulty, config.sideways)
    return self.begin(begin_key, course, config.sideways, head_start).replace(level=level)

  def parts(self, runner: Runner) -> dict[str, jax.Array]:
    """The 753 published entries, as `observation.PARTS`."""
    body, make_up = runner.body, runner.body.make_up
    mass, shift = RIG.trunk_mass * (make_up.trunk_mass - 1), RIG.height * make_up.trunk_shift
    gains = [scale - 1 for scale in make_up.gains]
    return {
      "proprio": runner.proprio,
      "scan": jnp.clip(body.physics.qpos[2] - 0.3 - runner.heights, -1, 1),
      "explicit": jnp.pad(2 * body.velocity, (0, 6)),
      "privileged": jnp.hstack([mass, shift, make_up.friction, *gains]),
      "history": runner.history.ravel(),
    }

  def standing(self, runner: Runner) -> jax.Array:
    """What else a critic wants to know: how the run stands, and the feet's heights."""
    lifts = runner.body.feet[:, 2] - runner.body.physics.qpos[2]
    distance, course = geometry.safe_norm(runner.to_waypoints[0]), runner.course
    return jnp.hstack(
      [distance, course.difficulty, course.kind == courses.FLAT, course.ground, lifts]
    )

  def hint(self, runner: Runner) -> jax.Array:
    """A scripted trot toward the waypoint."""
    twist = jnp.array([runner.command, 0, jnp.clip(2 * runner.bearings[0], -1, 1)])
    return stepping.scripted_action(RIG, runner.phase, twist, jnp.array(True))

  def step(self, key: jax.Array, runner: Runner, action: jax.Array) -> tuple[Runner, Outcome]:
    config, before, course = self.config, runner, runner.course
    offsets = jnp.clip(RIG.robot.action_scale * action, -MAX_OFFSET, MAX_OFFSET)
    target = np.array(RIG.robot.home) + offsets
    body, touch = RIG.step(self.engine, runner.body, target, course.blocks)
    touching = geometry.safe_norm(touch.forces) > 2.0
    runner = runner.replace(body=body, action=action, touching=touching, steps=runner.steps + 1)
    contact = touching | before.touching
    on_edges = rewards.feet_on_edges(course, body.feet, contact)
    # Left to itself the robot learns to step over narrow gaps, and never finds the leap.
    pace = jnp.maximum(runner.command, config.run_up * rewards.pit_ahead(course, runner.pose))
    aim = runner.to_waypoints[0], runner.true_bearings[0], runner.command, pace
    terms = rewards.terms(before.body, body, touch, course, *aim, on_edges)
    terms = {name: getattr(config.reward, name) * term for name, term in terms.items()}
    sound = body.physics.is_sound
    runner = self._judge(runner, sound)
    metrics = {f"reward_{name}": jnp.where(sound, x, 0.0) for name, x in terms.items()} | {
      "feet_on_edges": on_edges,
      "waypoints_per_second": (runner.reached - before.reached) / CONTROL_DT,
      "failures_per_second": runner.failed / CONTROL_DT,
      "non_finite": ~sound,
    }
    for kind, name in enumerate(courses.OBSTACLES):
      metrics[f"{name}_robots"] = course.kind == kind
      metrics[f"{name}_levels"] = (course.kind == kind) * runner.level
    lost = runner.failed | self._stalled(runner)
    reward = jnp.where(lost, -config.failure, CONTROL_DT * jnp.maximum(sum(terms.values()), 0.0))
    late = runner.steps * CONTROL_DT >= config.episode_seconds
    disturb_key, sense_key = jax.random.split(key)
    runner = self._sense(sense_key, self._disturb(disturb_key, runner), contact)
    return runner, Outcome(reward, lost, late | runner.finished, metrics)

  def _stalled(self, runner: Runner) -> jax.Array:
    return runner.waited > self.config.patience

  def _command(self, draw: jax.Array) -> jax.Array:
    return self.config.slowest + draw * (self.config.fastest - self.config.slowest)

  def _judge(self, runner: Runner, sound: jax.Array) -> Runner:
    """Counts waypoints. Going round a hurdle, into a pit or past a waypoint is a failure."""
    body, course, to_waypoint = runner.body, runner.course, runner.to_waypoints[0]
    dwell = runner.dwell + (geometry.safe_norm(to_waypoint) < _REACH)
    level_with, in_line, _ = (
      abs(course.blocks.centre - body.physics.qpos[:3]) < course.blocks.half
    ).T
    beside = (course.kind == courses.HURDLE) & (level_with & ~in_line)[1:-1].any()
    sunk = body.physics.qpos[2] < course.ground - 0.25
    sunk |= (course.ground > 0) & (body.feet[:, 2].min() < 0.03)
    upright = body.gravity[2] < -np.cos(_OVERTURNED)
    failed = runner.failed | beside | sunk | ~upright | ~sound | (to_waypoint[0] < -_MISSED)
    arrived = (dwell > _DWELL) & ~failed & ~runner.finished
    gained = body.physics.qpos[0] > runner.furthest + _HEADWAY
    return runner.replace(
      furthest=jnp.where(gained, body.physics.qpos[0], runner.furthest),
      reached=runner.reached + arrived,
      dwell=dwell * ~arrived,
      waited=(runner.waited + CONTROL_DT) * ~gained,
      failed=failed & ~runner.finished,
    )

  def _disturb(self, key: jax.Array, runner: Runner) -> Runner:
    config, physics, draws = self.config, runner.body.physics, jax.random.uniform(key, (4,))
    pushed = (draws[0] < CONTROL_DT / config.push_seconds) & (config.push > 0)
    velocity = jnp.where(pushed, config.push * (2 * draws[1:3] - 1), physics.qvel[:2])
    physics = physics.replace(qvel=physics.qvel.at[:2].set(velocity))
    command = jnp.where(runner.steps % _COMMAND_STEPS, runner.command, self._command(draws[3]))
    return runner.replace(body=runner.body.replace(physics=physics), command=command)

  def _sense(self, key: jax.Array, runner: Runner, contact: jax.Array) -> Runner:
    body, due = runner.body, runner.steps % REFRESH == 0
    noisy = np.concatenate([np.full(n, _NOISE.get(name, 0.0)) for name, n in PROPRIO.items()])
    draws = self.config.noise * jax.random.uniform(key, (53 + 2 + 23,), minval=-1, maxval=1)
    # A map's errors are shared: the whole scan slips, and rows and columns rise and fall.
    slip, rows, columns = 0.02 * draws[53:55], 0.01 * draws[55:67], 0.01 * draws[67:]
    points = geometry.from_frame(runner.pose, jnp.asarray(SCAN, jnp.float32)) + slip
    near = runner.course.blocks.nearest(runner.pose[0] + 0.4, 5)
    heights = near.height(points) + rows[:, None] + columns
    bearings = jnp.where(due, runner.true_bearings, runner.bearings)
    angle, speed = bodies.read_encoders(RIG, body.physics)
    down, turn = body.gravity, 2 * jnp.pi * runner.phase
    roll, pitch = geometry.bearing(-down[2], -down[1]), jnp.arcsin(jnp.clip(down[0], -1, 1))
    parts: dict[str, jax.typing.ArrayLike] = {
      "gyro": body.gyro,
      "tilt": jnp.stack([roll, pitch]),
      "unused": 0.0,
      "bearings": bearings,
      "clock": jnp.stack([jnp.sin(turn), jnp.cos(turn)]),
      "command": runner.command,
      "mode": np.array([1.0, 0.0]),  # On a robot nobody is there to say that the ground is flat.
      "position": angle - np.array(RIG.robot.home),
      "speed": speed,
      "action": runner.action,
      "contact": contact - 0.5,
    }
    scales = np.concatenate([np.full(n, SCALES.get(name, 1.0)) for name, n in PROPRIO.items()])
    return runner.replace(
      bearings=bearings,
      heights=jnp.where(due, heights.ravel(), runner.heights),
      proprio=scales * (jnp.hstack([parts[name] for name in PROPRIO]) + noisy * draws[:53]),
      history=observation.remember(runner.history, runner.proprio),
    )
