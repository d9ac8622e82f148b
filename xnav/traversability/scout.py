"""`xnav.Scout`: takes a robot's frames and odometry, and learns what it can drive over."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import PIL.Image

from xnav import geometry
from xnav import settings as configs
from xnav.formats.bodies import open_robot
from xnav.formats.frames import check_colour
from xnav.policies import folder as folders
from xnav.robots.bodies import Robot
from xnav.settings import setting
from xnav.traversability import mission, network, segments, terrain
from xnav.traversability.features import GRID, FeatureConfig, Features
from xnav.traversability.lenses import Lens, Rota
from xnav.traversability.scoring import ScoreConfig, Scorer
from xnav.traversability.track import Track
from xnav.types import MAX_SEED, InputError, Tree

_VIEW_STEP = 0.2  # m moved, or rad turned, between frames that are learned from.
_LABEL_RANGE, _MAP_RANGE = 6.0, 4.5  # m.
_MAP_GRID = 2 * GRID
_MOST_STEPS = 10  # In one call, so that a gap in time is not made up for.


@dataclasses.dataclass(frozen=True)
class ScoutConfig:
  seed: int = setting(0, "Seed of every random draw.", high=MAX_SEED)
  segments: str = setting("clusters", "How a frame is sub-sampled.", choices=tuple(segments.COUNTS))
  frames: int = setting(400, "Frames kept to learn from.", low=2 * mission.RECENT, high=20_000)
  inference_hz: float = setting(10.0, "Most frames scored in a second, over all cameras.", low=0.01)
  learning_hz: float = setting(10.0, "Learning steps in a second.", high=100)
  hand_over_seconds: float = setting(1.0, "Time between giving new weights to inference.")
  features: FeatureConfig = FeatureConfig()
  score: ScoreConfig = ScoreConfig()
  learning: network.LearningConfig = network.LearningConfig()


class Sight(NamedTuple):
  """Both are `[H, W]` like the frame, from 0 to 1."""

  score: np.ndarray  # Above a half is passable.
  confidence: np.ndarray  # How like driven ground it looks.


class Scout:
  """Call `odometry` and `frame` as their messages come. Rates go by their timestamps.

  Args:
    robot: `dingo`, `jackal`, `go2`, `g1`, or your robot's file.
    cameras: a `Lens` by each name; by default the robot's own, as "front".
    model: a folder that `save` wrote, to go on from.
    settings: fields of `ScoutConfig` by their flags' names.
    features: ready ones, to share among scouts.
  """

  def __init__(
    self,
    robot: str | os.PathLike[str] | Robot = "dingo",
    cameras: Mapping[str, Lens] | None = None,
    *,
    model: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    features: Features | None = None,
  ) -> None:
    self.robot = robot if isinstance(robot, Robot) else open_robot(os.fspath(robot))
    self.cameras = {"front": Lens.of(self.robot.body.camera)} if cameras is None else dict(cameras)
    stored = None if model is None else folders.load(os.fspath(model))
    if stored is not None:
      stored.require({"task": "traversability"})
    config = ScoutConfig() if stored is None else stored.configure(ScoutConfig())
    self.config = config = configs.override(config, settings or {})
    self._rota = Rota({k: x.weight for k, x in self.cameras.items()}, 1 / config.inference_hz)
    if not any(lens.trains for lens in self.cameras.values()):
      raise InputError("at least one camera must be used for training")
    self.features, self.learning = features or Features(config.features), True
    self._rng, self._tally = np.random.default_rng(config.seed), terrain.blank()
    self._track = Track(self.robot.body, Scorer(config.score))
    self._model, self._mission = _begin(config, self.features.width)
    if stored is not None:
      self._restore(stored)
    self._serving, self._handed_at, self._learned_to = self._model, -np.inf, np.inf
    self._viewed_from: dict[str, np.ndarray] = {}

  @property
  def steps(self) -> int:
    """Of learning, so far."""
    return int(self._model.steps)

  @property
  def terrain(self) -> terrain.Terrain:
    """The cost map round the latest pose, as `Navigator.step` takes it."""
    pose = np.eye(4) if self._track.latest is None else self._track.latest
    return _around(self._tally, np.array([*pose[:2, 3], geometry.angles(pose)[2]], np.float32))

  @property
  def ground(self) -> tuple[np.ndarray, np.ndarray]:
    """The odometry position of the cost map's corner, and its cells' lower score."""
    seen, corner = self.terrain, np.asarray(self._tally.corner) * terrain.CELL
    return corner + self._track.origin[:2], np.fmin(seen.ground, seen.raised)

  def way_ahead(self) -> np.ndarray:
    """A goal 2 m ahead, in the robot's frame, that follows passable ground such as a footpath."""
    return np.asarray(terrain.way_ahead(self.terrain))

  def pause(self) -> None:
    """Stops labelling and learning. Frames are still scored, with all that was learned."""
    self.learning, self._serving = False, self._model

  def resume(self) -> None:
    self.learning = True

  def odometry(self, timestamp: float, pose: Any, velocity: Any, command: Any) -> None:
    """Takes the robot's motion, and learns if a step is due.

    Args:
      timestamp: in seconds.
      pose: x, y and yaw, or a `[4, 4]` transform, of the point on the ground under the robot.
      velocity: measured m/s forward, or forward and to the left.
      command: the same, as commanded.
    """
    timestamp, config = float(_finite("timestamp", timestamp, ())), self.config
    pose = _finite("pose", pose, (3,), (4, 4))
    if pose.ndim == 1:
      planar, pose = pose, np.eye(4)
      pose[:3, :3], pose[:2, 3] = geometry.rotation(0.0, 0.0, planar[2]), planar[:2]
    speeds = (
      np.append(_finite(name, x, (), (2,)), 0)[:2]
      for name, x in (("velocity", velocity), ("command", command))
    )
    sweep = self._track.add(timestamp, pose, *speeds)
    self._learned_to = min(self._learned_to, timestamp)
    due = int((timestamp - self._learned_to) * config.learning_hz + 1e-3)
    self._learned_to += due and due / config.learning_hz
    if not self.learning:
      return
    if sweep is not None:
      self._mission = _add_sweep(self._mission, sweep)
    for _ in range(min(due, _MOST_STEPS)):
      self._model = _learn(config.learning, self._model, self._mission.nodes, config.seed)
    if timestamp - self._handed_at >= config.hand_over_seconds:
      self._serving, self._handed_at = self._model, timestamp

  def frame(
    self, timestamp: float, rgb: Any, depth: Any = None, camera: str | None = None
  ) -> Sight | None:
    """Scores a frame, maps it and keeps it to learn from; or returns None if it is not its turn.

    Args:
      timestamp: on the odometry's clock. A frame with no pose near it is only scored.
      rgb: `[H, W, 3]` uint8.
      depth: float metres, of the same view at any resolution. Without it the ground is taken to
        be flat, and nothing raised is ever mapped as passable.
      camera: its name; by default the first.
    """
    timestamp, rgb = float(_finite("timestamp", timestamp, ())), check_colour(rgb)
    name = next(iter(self.cameras)) if camera is None else camera
    if name not in self.cameras:
      raise InputError(f"the camera must be one of {', '.join(self.cameras)}, not {name!r}")
    if depth is not None and (np.ndim(depth) != 2 or np.asarray(depth).dtype.kind != "f"):
      raise InputError("depth must be an [H, W] image of float metres")
    if not self._rota.admits(name, timestamp):
      return None
    lens, tokens, pose = self.cameras[name], self.features(rgb), self._track.pose_at(timestamp)
    both = _predict(self.config.learning, self._serving, tokens)
    if pose is not None:
      points = _points(lens, depth, _MAP_GRID, _MAP_RANGE)
      self._tally = _fuse(self._tally, np.float32(pose), points, both[0], self._serving.steps > 0)
      moved = abs(pose - self._viewed_from.get(name, np.inf))
      if self.learning and lens.trains and np.linalg.norm(moved[:3], axis=0).max() > _VIEW_STEP:
        places = np.float32(pose[:3, :3] @ _points(lens, depth, GRID, _LABEL_RANGE) + pose[:3, 3:])
        cells = segments.segment(self.config.segments, self._rng, rgb, tokens)
        self._mission = _add_view(self._mission, tokens, cells, places, depth is not None)
        self._viewed_from[name] = pose
    return _sight(both, rgb)

  def score(self, rgb: Any) -> Sight:
    """Scores any photograph, and changes nothing."""
    rgb = check_colour(rgb)
    return _sight(_predict(self.config.learning, self._model, self.features(rgb)), rgb)

  def save(self, folder: str | os.PathLike[str], command: str = "") -> None:
    """Writes the network, and the labelled frames' features so that learning can go on."""
    config, rates = self.config, {"inference_hz": self.config.inference_hz}
    layout = {"features": self.features.width}
    manifest = folders.Manifest(
      "traversability", self.robot.name, configs.flatten(config), layout, {}, rates, command
    )
    folders.save(Path(folder).expanduser(), manifest, self._kept())

  def _kept(self) -> Tree:
    model, nodes = jax.device_get((self._model, self._mission.nodes))
    own = {"usual": model.usual, "levels": np.array([model.threshold, model.steps], np.float32)}
    labelled = {name: x[nodes.labelled] for name, x in nodes._asdict().items()}
    return {"network": model.learner.weights, "nodes": labelled, **own}

  def _restore(self, stored: folders.Stored) -> None:
    for name, value in configs.flatten(self.config.features).items():
      stored.require({"config": {f"features.{name}": value, "segments": self.config.segments}})
    weights, nodes = stored.weights, self._mission.nodes
    count = len(weights.get("nodes", {}).get("sizes", ()))
    shapes = {k: np.broadcast_to(0, (count, *x.shape[1:])) for k, x in nodes._asdict().items()}
    stored.check_shapes(self._kept() | {"nodes": shapes})
    kept, (threshold, steps) = min(count, self.config.frames), weights["levels"]
    filled = (x.at[:kept].set(weights["nodes"][k][:kept]) for k, x in nodes._asdict().items())
    self._mission = self._mission.replace(nodes=mission.Nodes(*filled))
    learner = self._model.learner.replace(weights=jax.device_put(weights["network"]))
    self._model = network.Model(learner, weights["usual"], threshold, jnp.int32(steps))


def _finite(name: str, value: Any, *shapes: tuple[int, ...]) -> np.ndarray:
  try:
    array = np.array(value, float)
  except (TypeError, ValueError):
    array = np.array(np.nan)
  if array.shape not in shapes or not np.isfinite(array).all():
    wanted = " or ".join(map(str, shapes))
    raise InputError(f"the {name} must be finite and of shape {wanted}, not {value!r:.80}")
  return array


def _points(lens: Lens, depth: Any, side: int, reach: float) -> np.ndarray:
  """What each cell sees, `[3, side * side]` in the robot's frame; NaN if nothing in reach."""
  rays, place = lens.rays(side), np.asarray(lens.mount, np.float32)[:3, 3:]
  if depth is None:
    ranges = place[2] / np.maximum(-rays[2], 1e-6)
  else:
    rows, columns = (((np.arange(side) + 0.5) * n / side).astype(int) for n in np.shape(depth))
    ranges = np.asarray(depth, np.float32)[rows[:, None], columns].ravel()
  return place + rays * np.where((ranges > 0) & (ranges < reach), ranges, np.nan)


def _sight(both: jax.Array, rgb: np.ndarray) -> Sight:
  images, size = map(PIL.Image.fromarray, np.asarray(both)), rgb.shape[1::-1]
  return Sight(*(np.asarray(x.resize(size, PIL.Image.Resampling.BILINEAR)) for x in images))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _begin(config: ScoutConfig, width: int) -> Tree:
  model = network.init(jax.random.key(config.seed), config.learning, width)
  return model, mission.blank(config.frames, segments.COUNTS[config.segments], width)


@functools.partial(jax.jit, static_argnums=0)
def _learn(config: network.LearningConfig, model: Tree, nodes: Tree, seed: int) -> Tree:
  return network.learn(config, model, nodes, jax.random.fold_in(jax.random.key(seed), model.steps))


@jax.jit
def _fuse(tally: Tree, pose: Tree, points: Tree, scores: jax.Array, learned: jax.Array) -> Tree:
  places = jnp.where(learned, (pose[:2, :3] @ points + pose[:2, 3:]).T, jnp.nan)
  scores = jax.image.resize(scores, (_MAP_GRID, _MAP_GRID), "linear").ravel()
  return terrain.fuse(tally, pose[:2, 3], places, points[2], scores)


_predict, _around = jax.jit(network.predict, static_argnums=0), jax.jit(terrain.around)
_add_sweep = jax.jit(mission.add_sweep, donate_argnums=0)
_add_view = jax.jit(mission.add_view, donate_argnums=0)
