"""Where reference clips come from: the user's BVH files, or the shipped G1 gait."""

from pathlib import Path

import jax
import mujoco
import numpy as np

from xnav.formats.bvh import Motion
from xnav.legged.rig import CONTROL_DT, Rig
from xnav.locomotion import evaluation
from xnav.progress import progress
from xnav.runs.locomotion.evaluate import open_gait
from xnav.skills import clips, landmarks
from xnav.skills.clips import Clip
from xnav.skills.humanoid import SIDES, Humanoid

_TWISTS = {
  "walk": (0.7, 0, 0),
  "walk_turn_left": (0.5, 0, 0.4),
  "walk_turn_right": (0.5, 0, -0.4),
  "side_step_left": (0, 0.25, 0),
  "side_step_right": (0, -0.25, 0),
  "walk_backward": (-0.45, 0, 0),
}
_SETTLING = 50  # Control steps that are cut from the start.


def gather(humanoid: Humanoid, motions: str) -> list[Clip]:
  with progress("retargeting") as advance:
    if motions:
      return clips.read(humanoid, Path(motions).expanduser(), lambda: advance(note="BVH files"))
    return [clips.from_motion(humanoid, name, x, {}) for name, x in record_gait().items()]


def record_gait() -> dict[str, Motion]:
  """Always on C MuJoCo, so that a run that moves to another machine finds the same clips."""
  _, walk, gait = open_gait("walk", "walk-g1", {"physics": "mujoco"})
  twists = np.array(list(_TWISTS.values()), np.float32)
  seconds, key, every = evaluation.FILM_SECONDS, jax.random.key(0), tuple(range(len(twists)))
  films = np.asarray(evaluation.run(walk, 0, every, seconds, gait.weights, key, twists)[1])
  parents = [
    -1 if x.endswith(("hip", "shoulder")) else i - 1 for i, x in enumerate(landmarks.ROLES)
  ]
  motions = {}
  for name, film in zip(_TWISTS, films, strict=True):
    points = np.array([_landmarks(walk.rig, qpos) for qpos in film[_SETTLING:]])
    leg = np.linalg.norm(np.diff(points[0, :3], axis=0), axis=1).sum()
    # A longer leg swings more slowly, as a pendulum does.
    rate = (leg / landmarks.LEG) ** 0.5 / CONTROL_DT
    motions[name] = Motion(landmarks.ROLES, tuple(parents), points, rate)
  return motions


def _landmarks(rig: Rig, qpos: np.ndarray) -> list[np.ndarray]:
  model, data, points = rig.model, mujoco.MjData(rig.model), []
  data.qpos = qpos
  mujoco.mj_kinematics(model, data)

  def ends(name: str) -> list[np.ndarray]:
    """Of a capsule, the upper first."""
    half = model.geom(name).size[1] * data.geom(name).xmat.reshape(3, 3)[:, 2]
    return sorted([data.geom(name).xpos + half, data.geom(name).xpos - half], key=lambda x: -x[2])

  for side in SIDES:
    points += [data.body(f"{side}_{x}_joint").xpos for x in ("hip_roll", "knee", "ankle_roll")]
    points += [(data.geom(f"{side}_sole2").xpos + data.geom(f"{side}_sole3").xpos) / 2]
    points += [*ends(f"{side}_arm"), ends(f"{side}_forearm")[1]]
  return points
