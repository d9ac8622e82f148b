"""`xnav convert`: a NavDP or X-NavDP checkpoint as a policy folder."""

import shlex
from pathlib import Path

import jax
import numpy as np

from xnav import settings
from xnav.formats.state_dicts import StateDict
from xnav.navigation import checkpoints, fleet
from xnav.navigation import policy as policies
from xnav.navigation.config import PRESETS
from xnav.navigation.planner import Planner
from xnav.runs import folder
from xnav.types import Metrics

_SERVED = {  # The network is the released one; the tracker and the safety stop round it are ours.
  "driving.replan_seconds": 0.3,
  "driving.frame_seconds": 0.3,
  "driving.timing": "limits",
  "driving.reverse_cut": False,
  "driving.closed_loop": True,
  "driving.memory": "points",
  "driving.safety": True,
}
# The X-NavDP server's frames are about 2.5 requests apart, and the NavDP server's one.
_X_NAVDP = {"network.eyes.history_seconds": 0.9, "network.eyes.goal_height": 0.0}
_NAVDP = {"network.eyes.history_seconds": 0.3, "network.eyes.goal_height": 1.0}


def convert(file: Path, out: Path) -> Metrics:
  folder.refuse_policy(out)
  state = StateDict.read(file)
  post_trained = checkpoints.is_post_trained(state)
  config = settings.override(
    PRESETS["paper"].policy, _SERVED | (_X_NAVDP if post_trained else _NAVDP)
  )
  weights = checkpoints.take_weights(state, config.network)
  with folder.claim(out):
    command = shlex.join(["xnav", "convert", file.name])
    policies.save(out, Planner(config), weights, fleet.ANY, command, np.float32)
  size = sum(x.size for x in jax.tree.leaves(weights))
  return {"kind": "X-NavDP" if post_trained else "NavDP", "weights": size}
