"""Scores, labels, cameras and the scout. Mean colour stands in for a backbone where it can."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import PIL.Image
import PIL.ImageDraw
import pytest
import scipy.ndimage

import xnav
from xnav import InputError
from xnav.formats.state_dicts import open_backbone
from xnav.navigation import memory, offroad
from xnav.nets.vit import Vit
from xnav.robots.bodies import DINGO
from xnav.runs.traversability.outing import Outing
from xnav.traversability import mission, network, scoring, segments, stego, terrain
from xnav.traversability.features import GRID, FeatureConfig, Features
from xnav.traversability.lenses import Lens, Rota
from xnav.traversability.scout import _points
from xnav.traversability.track import Track
from xnav.world import camera as cameras
from xnav.world import outdoor
from xnav.world.scene import Material, make_obstacles

COLOUR = {"features.backbone": "colour", "frames": 128}
CAMERA = DINGO.body.camera.resized(GRID, GRID)


def scores(config, command, velocity, count, seconds=0.1):
  scorer = scoring.Scorer(config)
  return [scorer.update(command, velocity, seconds) for _ in range(count)]


def test_the_published_filter_gives_its_known_scores():
  stalled = np.array(scores(scoring.PUBLISHED, (1, 0), (0, 0), 20))
  np.testing.assert_allclose(stalled[[0, 9, 11, 19]], [0.9919, 0.694, 0.478, 0.0644], atol=1e-4)
  assert scores(scoring.PUBLISHED, (0.3, 0), (0, 0), 99)[-1] > 0.98


def test_a_slow_stall_counts_at_any_rate_and_standing_does_not():
  ours = scoring.ScoreConfig()
  slow, fast = (scores(ours, (0.3, 0), (0.12, 0), n, 1 / n)[-1] for n in (10, 400))
  assert slow == pytest.approx(fast, abs=0.02) and slow < 0.2
  assert scores(ours, (0, 0), (0, 0), 1) == [None]


def test_the_real_velocity_log(data):
  wanted, measured = (
    np.loadtxt(data / f"outdoor/{name}_robot_twist_short.csv", delimiter=",")
    for name in ("desired", "current")
  )
  times, scorer = np.arange(0, 46, 0.1), scoring.Scorer(scoring.PUBLISHED)
  rows = (
    x[np.searchsorted(x[:, 0] - x[0, 0] + x[:, 1] / 1e9, times).clip(max=len(x) - 1), 2:4]
    for x in (wanted, measured)
  )
  found = np.array([scorer.update(*pair) for pair in zip(*rows, strict=True)])
  assert [found.mean(), found.min(), np.mean(found < 0.5)] == pytest.approx(
    [0.65, 0.02, 0.32], abs=0.015
  )
  assert times[found.argmin()] == pytest.approx(31.6, abs=0.3)


def test_cameras_take_turns_and_a_dead_one_stalls_nothing():
  assert "".join(Rota({"F": 4, "L": 1, "R": 1}, 0).order) == "FLRFFF"
  assert "".join(Rota({"1": 2, "2": 1, "3": 2, "4": 1}, 0).order) == "123413"
  rota = Rota({"F": 2, "L": 1, "R": 1}, 0.1)
  taken = [x for t in np.arange(0, 20, 1 / 30) for x in "FR" if rota.admits(x, t)]
  assert 185 < len(taken) <= 200 and taken.count("F") == pytest.approx(2 * taken.count("R"), abs=2)


@pytest.mark.parametrize("fisheye", [False, True])
def test_rays_undo_distortion(fisheye):
  k = [-0.05, 0.02, 0.003, -0.002]
  x, y, _ = Lens((640, 480), (400, 380, 330, 235), np.eye(4), k, fisheye).rays(8)
  r = np.hypot(x, y)
  if fisheye:
    angle = np.arctan(r)
    bent = np.stack([x, y]) * angle * (1 + sum(k[n] * angle ** (2 * n + 2) for n in range(4))) / r
  else:
    radial = 1 + k[0] * r**2 + k[1] * r**4
    bent = (
      x * radial + 2 * k[2] * x * y + k[3] * (r**2 + 2 * x**2),
      y * radial + k[2] * (r**2 + 2 * y**2) + 2 * k[3] * x * y,
    )
  row, column = (np.indices((8, 8)).reshape(2, -1) + 0.5) * [[60], [80]] - 0.5
  np.testing.assert_allclose([400 * bent[0] + 330, 380 * bent[1] + 235], [column, row], atol=0.01)


@pytest.mark.parametrize("with_depth", [True, False])
def test_ground_behind_a_trunk_does_not_label_the_trunk(with_depth):
  trunk = jax.device_put(make_obstacles(2.5, 0.0, radius=0.25, material=Material.TRUNK))
  seen = jax.jit(cameras.surfaces)(CAMERA, trunk, jnp.zeros(3))
  places = _points(Lens.of(CAMERA), np.asarray(seen.depth) if with_depth else None, GRID, 6.0)
  corners = np.float32([[0, 0, 0], [1.7, 0, 0], [2.5, 0.8, 0], [3.3, 0, 0], [5, 0, 0]])
  sweeps = [mission.Sweep(a, b, 0.4, 0.7, 0.9) for a, b in itertools.pairwise(corners)]
  labels = jnp.min(jnp.stack([mission.stamp(sweep, places) for sweep in sweeps]), 0)
  is_trunk = (seen.material == Material.TRUNK).ravel().astype(jnp.int32)
  view = mission.Views(places, with_depth, is_trunk, labels, 0)
  ground, bark, *_ = mission.targets(view, jnp.full(2, 1.0))
  assert ground == pytest.approx(0.9, abs=1e-4) and bark == mission.UNKNOWN
  assert with_depth or (labels[is_trunk == 1] < 1).any()


def test_a_stalled_robot_blames_what_is_ahead_and_nothing_is_swept_across_a_gap():
  track, go = Track(DINGO.body, scoring.Scorer(scoring.ScoreConfig())), np.array([0.3, 0])
  *_, sweep = filter(None, (track.add(t / 10, np.eye(4), 0 * go, go) for t in range(15)))
  assert sweep.score < 0.05 and 0.2 < sweep.begin[0] < sweep.end[0] < 0.6
  later = np.eye(4) + np.pad([[0.5]], ((0, 3), (3, 0)))
  assert track.add(5.0, later, go, go) is None and track.pose_at(3.0) is None
  assert track.add(4.0, np.eye(4), go, go) is None and track.latest[0, 3] == 0.5


@pytest.mark.parametrize("kind", segments.COUNTS)
def test_segment_means_are_those_of_the_dense_features(kind):
  rng = np.random.default_rng(0)
  tokens, rgb = np.float32(rng.normal(size=(14, 14, 3))), rng.integers(256, size=(90, 160, 3))
  rgb = np.uint8(scipy.ndimage.gaussian_filter(rgb, (4, 4, 0)))
  cells = segments.segment(kind, rng, rgb, jnp.asarray(tokens))
  means, sizes = segments.means(tokens, cells, segments.COUNTS[kind])
  spread = scipy.ndimage.zoom(tokens, (4, 4, 1), order=1, mode="nearest", grid_mode=True)
  (present,) = np.nonzero(sizes)
  expected = [spread.reshape(-1, 3)[cells == n].mean(0) for n in present]
  np.testing.assert_allclose(means[present], expected, atol=1e-4)
  assert len(present) >= 15


@pytest.mark.slow
def test_stego_gathers_like_features_without_labels():
  rng = np.random.default_rng(0)
  kinds = (rng.integers(6, size=(24, 1)) + rng.integers(2, size=(24, 30))) % 6
  features = np.float32(rng.normal(size=(6, 32))[kinds] + 0.8 * rng.normal(size=(24, 30, 32)))
  weights, _ = jax.jit(stego.train, static_argnums=2)(jax.random.key(0), features, 60)
  same = kinds.ravel()[:, None] == kinds.ravel()

  def contrast(x):
    likeness = np.corrcoef(x.reshape(kinds.size, -1))
    return likeness[same].mean() - likeness[~same].mean()

  codes = stego.codes(weights, features)
  assert codes.shape[-1] == 90 and contrast(codes) > contrast(features) + 0.1


def test_dino_matches_transformers(tmp_path):
  torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
  sizes = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}
  model = transformers.ViTModel(
    transformers.ViTConfig(image_size=64, intermediate_size=96, **sizes)
  )
  model.eval().save_pretrained(tmp_path)
  config, weights = open_backbone(str(tmp_path), 64)
  image = torch.randn(1, 3, 64, 64)
  ours = Vit(config).apply({"params": weights}, image[0].permute(1, 2, 0).numpy())
  np.testing.assert_allclose(ours, model(image).last_hidden_state[0, 1:].detach(), atol=1e-3)


@pytest.mark.parametrize(
  "engine", ["reduced", "mujoco", pytest.param("mjx", marks=pytest.mark.slow)]
)
def test_mud_and_ice_slow_the_robot_and_grass_does_not(engine):
  landscape = outdoor.generate("outdoor", "test", 0, 0)
  outing, obstacles, speeds = Outing(landscape, DINGO, engine), landscape.scene.obstacles, []
  for kind in (Material.GRASS, Material.MUD, Material.ICE):
    first = obstacles.shape.take(np.argmax(obstacles.material == kind))
    outing.place(np.array([first.x - 0.3, first.y, 0]))
    *_, now = [outing.move(np.array([0.5, 0])) for _ in range(12)]
    speeds.append(now.velocity[0])
    assert not now.touching
  assert speeds[0] > 0.48 and 0.03 < min(speeds[1:]) <= max(speeds[1:]) < 0.13


def test_the_cost_map_scrolls_and_only_sure_things_leave_the_memory():
  places, tally = np.float32([[2.05, 0.05], [2.05, 1.55], [3.05, -0.95]]), terrain.blank()
  for position in ([1.0, 0.0], [1.5, 0.4]):
    given = np.float32(position), places, np.float32([0.4, 0.4, 0]), np.float32([0.9, 0.05, 0.1])
    tally = terrain.fuse(tally, *given)
  seen, held = terrain.around(tally, jnp.array([0, 0, np.pi / 2])), memory.blank(1)
  held = held.replace(points=held.points.at[:2, 0, 0, :3].set(places.T))
  cleared = offroad.cleared(seen, held, jnp.array([0, 0, np.pi / 2]))
  assert (cleared.points[0, 0, 0, :3] < 99).tolist() == [False, True, True]
  through, beside = (jnp.linspace(0, 1, 40)[:, None] * jnp.array([y, -3.4]) for y in (-1.05, 1))
  assert offroad.path_cost(seen, through) > 0.1 and offroad.path_cost(seen, beside) == 0
  far = terrain.fuse(tally, np.float32([40, 0]), places, np.zeros(3), np.zeros(3))
  assert not far.sums.any()


def red_floor_drive(scout, seconds, begin=0.0):
  """Straight over red ground, under a blue sky, far from the odometry's origin."""
  rgb = np.zeros((90, 160, 3), np.uint8)
  rgb[:40, :, 2], rgb[40:, :, 0] = 200, 200
  for t in begin + np.arange(0, seconds, 0.1):
    scout.odometry(1.7e9 + t, (5e5 + t, 4e6, 0), 1.0, 1.0)
    sight = scout.frame(1.7e9 + t, rgb)
  return rgb, sight


def test_a_scout_learns_pauses_saves_and_stays_bounded(tmp_path):
  scout = xnav.Scout(settings=COLOUR)
  rgb, sight = red_floor_drive(scout, 45)
  assert sight.score.shape == (90, 160) and sight.score[60:].min() > 0.5 > sight.score[:30].max()
  assert scout.way_ahead() == pytest.approx([2, 0], abs=0.3)
  steps = scout.steps
  assert 400 < steps < 450
  scout.pause()
  red_floor_drive(scout, 2, 45)
  scout.save(tmp_path)
  again = xnav.Scout(model=tmp_path)
  assert again.steps == scout.steps == steps
  np.testing.assert_array_equal(again.score(rgb).score, scout.score(rgb).score)
  red_floor_drive(again, 1)
  assert again.steps == steps + 9
  for call, cause in (
    (lambda: again.odometry(9, (0, np.nan, 0), 0, 0), "pose must be finite"),
    (lambda: again.frame(9, rgb / 2), "uint8"),
    (lambda: again.frame(9, rgb, rgb[..., 0]), "float metres"),
    (lambda: again.frame(9, rgb, camera="rear"), "one of front"),
    (lambda: xnav.Scout(settings={"features.backbone": str(tmp_path)}), "model.safetensors"),
  ):
    with pytest.raises(InputError, match=cause):
      call()


# Outlines as x and y shares of the picture. They are model-labelled.
FOOTPRINT = 0.48, 0.98, 0.72, 0.98, 0.62, 0.64, 0.54, 0.64
TREES_AND_SKY = 0, 0, 1, 0, 1, 0.36, 0, 0.36
PATHS = {
  "mpi_outdoor": (0.33, 0.98, 0.9, 0.98, 0.68, 0.68, 0.66, 0.56, 0.55, 0.56, 0.44, 0.7),
  "mountain_bike_trail": (0.38, 0.98, 0.95, 0.98, 0.95, 0.55, 0.45, 0.55),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PATHS)
def test_a_footprint_on_a_real_path_marks_the_path_and_not_the_trees_or_sky(data, name):
  rgb = np.asarray(PIL.Image.open(data / f"outdoor/{name}_raw.png").convert("RGB"))

  def region(*corners):
    mask = PIL.Image.new("1", (GRID, GRID))
    PIL.ImageDraw.Draw(mask).polygon([GRID * x for x in corners], 1)
    return np.asarray(mask)

  tokens, config = Features(FeatureConfig())(rgb), network.LearningConfig()
  places = np.where(region(*FOOTPRINT).ravel(), np.float32([[0.5], [0], [0]]), np.nan)
  held, rng = mission.blank(128, 20, 384), np.random.default_rng(0)
  held = mission.add_sweep(held, mission.Sweep(jnp.zeros(3), jnp.eye(3)[0], 1.0, 1.0, 0.99))
  for _ in range(8):
    cells = segments.segment("clusters", rng, rgb, tokens)
    held = jax.jit(mission.add_view)(held, tokens, cells, places, True)
  model, learn = (
    network.init(jax.random.key(0), config, 384),
    jax.jit(network.learn, static_argnums=0),
  )
  for step in range(300):
    model = learn(config, model, held.nodes, jax.random.key(step))
  passable = np.asarray(network.predict(config, model, tokens)[0] > 0.5)
  assert passable[region(*PATHS[name]) & ~region(*FOOTPRINT)].mean() > 0.7
  assert passable[region(*TREES_AND_SKY)].mean() < 0.02
