import collections
import os
import re
from pathlib import Path

import jax
import numpy as np
import PIL.Image
import pytest

from xnav import progress
from xnav.runs.placement import forget_programs

ROOT = Path(__file__).parents[1]
_CACHE = str(ROOT / ".pytest_cache" / "jax")
os.environ["JAX_COMPILATION_CACHE_DIR"] = _CACHE  # For the commands that tests start.
jax.config.update("jax_compilation_cache_dir", _CACHE)
progress.LINE_SECONDS = 1e9  # So that what a command prints does not depend on the load.

MAP_YAML = """image: map.pgm
resolution: 0.05
origin: [-2.0, 3.0, 0.5]
negate: 0
occupied_thresh: 0.65
free_thresh: 0.196
"""


def doc_blocks(page, language):
  return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module", autouse=True)
def _few_programs():
  """The whole suite's programs would take more memory maps than Linux allows a process."""
  yield
  forget_programs()


@pytest.fixture
def compiled():
  """How often each function has been made into a program during the test."""
  counts = collections.Counter()

  def count(event, seconds, fun_name="", **_):
    counts.update([fun_name] * event.endswith("jaxpr_to_mlir_module_duration"))

  jax.monitoring.register_event_duration_secs_listener(count)
  yield counts
  jax.monitoring.unregister_event_duration_listener(count)


@pytest.fixture(scope="session")
def data():
  """The folder of real third-party files."""
  if not os.environ.get("XNAV_TEST_DATA"):
    pytest.skip("XNAV_TEST_DATA is not set")
  return Path(os.environ["XNAV_TEST_DATA"])


@pytest.fixture
def two_rooms(tmp_path):
  """A turned 10 x 6 m map: two rooms joined by a door, and a sealed closet at local (9, 5)."""
  pixels = np.full((200, 120), 254, np.uint8)  # [x, y]
  pixels[:2] = pixels[-2:] = pixels[:, :2] = pixels[:, -2:] = 0
  pixels[98:102, :80] = pixels[98:102, 104:] = 0
  pixels[160:162, 80:] = pixels[160:, 80:82] = 205
  PIL.Image.fromarray(pixels.T[::-1]).save(tmp_path / "map.pgm")
  (tmp_path / "map.yaml").write_text(MAP_YAML)
  return tmp_path / "map.yaml"
