"""The same episodes in process and through `xnav serve`: python -m experiments.over_http"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import requests
from absl import app, flags

from experiments.benchmarks import client
from experiments.tables import HEADER, print_row
from xnav import api, geometry
from xnav.navigation.evaluation import Result, conclude
from xnav.navigation.suite import Trial
from xnav.navigation.task import TIME_LIMIT, Episode, trace_of
from xnav.robots.bodies import CONTROL_DT
from xnav.runs.navigation.evaluate import Driver, Options
from xnav.serving.crew import GRID
from xnav.types import Tree
from xnav.world import camera as cameras
from xnav.world.atlas import build_atlas

_EPISODES = flags.DEFINE_integer("episodes", 50, "For each generator.")
_POLICY = flags.DEFINE_string("policy", "navigation", "A shipped policy's name or a folder.")
_SLOTS = 16


def drive_remotely(driver: Driver, trials: list[Trial], address: str) -> list[Result]:
  task, body, key = driver.task, driver.robot.body, jax.random.key(0)
  camera = body.camera.resized(*GRID)
  atlas = build_atlas([trial.scene for trial in trials], camera.reach, body.touch_range)
  begin = jax.jit(functools.partial(task.begin, key, body))

  @jax.jit
  @jax.vmap
  def photograph(key: jax.Array, episode: Episode) -> Tree:
    pose = task.mover.read(episode.state).pose
    depth = cameras.render_depth(camera, atlas.in_sight(episode.scene, pose[:2]), pose)
    return cameras.corrupt(camera, key, depth), pose, geometry.to_frame(pose, episode.goal)

  @jax.jit
  @jax.vmap
  def move(episode: Episode, command: jax.Array) -> Tree:
    episode, reading = task.move(atlas, episode, command)
    return episode, trace_of(jax.tree.map(lambda x: x[None], reading), episode.goal, jnp.zeros(1))

  def start(number: int) -> Episode:
    return begin(number, *(np.float32(x) for x in (trials[number].start, trials[number].goal)))

  place = jax.jit(lambda batch, slot, one: jax.tree.map(lambda a, b: a.at[slot].set(b), batch, one))
  playing, waiting = list(range(min(_SLOTS, len(trials)))), iter(range(_SLOTS, len(trials)))
  episodes = jax.tree.map(lambda *rows: jnp.stack(rows), *map(start, playing))
  requests.post(f"{address}/navigator_reset", json=client.reset_body(camera, len(playing)))
  colour = client.encode_colour(np.zeros((len(playing), *GRID[::-1], 3), np.uint8))
  traces, results, step = [[] for _ in trials], {}, 0
  while len(results) < len(trials):
    keys = jax.random.split(jax.random.key(step := step + 1), len(playing))
    depth, poses, goals = jax.device_get(photograph(keys, episodes))
    fields = client.step_fields(goals, step * CONTROL_DT, poses)
    files = {"image": colour, "depth": client.encode_depth(depth)}
    reply = requests.post(f"{address}/pointgoal_step", fields, files=files).json()
    episodes, trace = move(episodes, np.float32(reply["command"]))
    trace = jax.device_get(trace)
    for slot, number in enumerate(playing):
      if number in results:
        continue
      traces[number].append(type(trace)(*(field[slot] for field in trace)))
      if trace.arrived[slot, 0] or len(traces[number]) * CONTROL_DT >= TIME_LIMIT:
        results[number] = conclude(driver.robot, trials[number], traces[number], False, [])
        playing[slot] = next(waiting, number)
        episodes = place(episodes, slot, start(playing[slot]))
        requests.post(f"{address}/navigator_reset_env", json={"env_id": slot})
  return [results[number] for number in range(len(trials))]


def main(_: list[str]) -> None:
  api.keep_compiled()
  driver = Driver.open(_POLICY.value, Options(seed=2027))
  trials = [trial for group in driver.trials((), _EPISODES.value).values() for trial in group]
  print(HEADER)
  print_row("In process", driver.drive("driving", trials))
  with client.running_server(f"--policy={_POLICY.value}") as (address, _):
    print_row("Through HTTP", drive_remotely(driver, trials, address))


if __name__ == "__main__":
  app.run(main)
