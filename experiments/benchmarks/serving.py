"""The HTTP server's speed and memory: python -m experiments.benchmarks.serving

It reads memory from /proc, so it needs Linux.
"""

import time
from pathlib import Path

import jax
import numpy as np
import requests
from absl import app, flags

from experiments.benchmarks import client
from xnav.robots.bodies import DINGO
from xnav.world import camera as cameras
from xnav.world.generators import generate

_REQUESTS = flags.DEFINE_integer("requests", 10_000, "Steps to send.")
_BATCH = flags.DEFINE_integer("batch", 1, "Robots in each.")
_PERIOD = flags.DEFINE_float("period", 0.1, "Seconds between timestamps; at 1, each step plans.")


def main(_: list[str]) -> None:
  camera, batch, rng = DINGO.body.camera, _BATCH.value, np.random.default_rng(0)
  obstacles, frames = jax.device_put(generate("clutter", "test", 7, 0).obstacles), []
  poses = np.array([[6.0, 6.0, yaw] for yaw in np.arange(0, 6.28, 0.2)])
  for number, pose in enumerate(poses):
    rgb, depth = jax.jit(cameras.render)(camera, obstacles, pose)
    depth = cameras.corrupt(camera, jax.random.key(number), depth)
    rgb = np.clip(255 * np.asarray(rgb) + rng.normal(0, 3, rgb.shape), 0, 255).astype(np.uint8)
    images = client.encode_colour([rgb] * batch), client.encode_depth([np.asarray(depth)] * batch)
    frames.append(dict(zip(("image", "depth"), images, strict=True)))

  began = time.perf_counter()
  with client.running_server() as (address, process):
    print(f"Listening after {time.perf_counter() - began:.1f} s")
    requests.post(f"{address}/navigator_reset", json=client.reset_body(camera, batch))
    seconds = []
    for step in range(_REQUESTS.value):
      pose = poses[[step % len(poses)] * batch]
      fields = client.step_fields([[3.0, 1.0]] * batch, step * _PERIOD.value, pose)
      began = time.perf_counter()
      reply = requests.post(f"{address}/pointgoal_step", fields, files=frames[step % len(frames)])
      reply.json()["command"]
      seconds.append(time.perf_counter() - began)
      if (step + 1) % max(_REQUESTS.value // 5, 1) == 0:
        pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
        print(f"After {step + 1:,} requests: {pages * 4096 / 1e6:.0f} MB", flush=True)
  median, tail = 1e3 * np.percentile(seconds, [50, 99])
  print(f"A step takes {median:.1f} ms at the median and {tail:.1f} ms at the 99th percentile.")


if __name__ == "__main__":
  app.run(main)
