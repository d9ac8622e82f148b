"""A robot's odometry as it comes: its pose at any recent time, and the sweeps that it makes."""

import bisect
import collections

import numpy as np

from xnav.robots.bodies import Body
from xnav.traversability.mission import Sweep
from xnav.traversability.scoring import Scorer

_KEPT = 2.0  # s of poses.
_GAP = 1.0  # s without odometry, or m of sudden movement, across which nothing is swept.
_NEAR = 0.25  # s from a frame to the nearest pose.
_STEP, _WAIT = 0.1, 0.5  # m between sweeps, or s for a robot that gets nowhere.
_STALLED = 0.05  # Share of the commanded way.
_REACH = 0.25  # m beyond the nose that are blamed for a stall.
_CORE = 0.8  # Share of the body's width that is labelled, to allow for errors of pose.


class Track:
  """Poses are `[4, 4]`, and are kept relative to the first position, to suit float32."""

  def __init__(self, body: Body, scorer: Scorer) -> None:
    self._body, self._scorer, self.origin = body, scorer, np.zeros(3)
    self._times, self._poses = collections.deque[float](), collections.deque[np.ndarray]()
    self._last_sweep = -np.inf, np.zeros(3)

  @property
  def latest(self) -> np.ndarray | None:
    return self._poses[-1] if self._poses else None

  def add(
    self, timestamp: float, pose: np.ndarray, velocity: np.ndarray, command: np.ndarray
  ) -> Sweep | None:
    """A sample that is not the newest is passed over."""
    if not self._times:
      self.origin = pose[:3, 3].copy()
    elif timestamp <= self._times[-1]:
      return None
    pose = pose - np.pad(self.origin[:, None], ((0, 1), (3, 0)))
    here, seconds = pose[:3, 3], timestamp - (self._times[-1] if self._times else -np.inf)
    broken = seconds > _GAP or np.linalg.norm(here - self._poses[-1][:3, 3]) > _GAP
    self._times.append(timestamp)
    self._poses.append(pose)
    while timestamp - self._times[0] > _KEPT:
      self._times.popleft()
      self._poses.popleft()
    score = None if broken else self._scorer.update(list(command), list(velocity), seconds)
    (since, there), body = self._last_sweep, self._body
    moved = np.linalg.norm(here - there)
    if score is not None and moved < _STEP and timestamp - since < _WAIT - 1e-6:
      return None
    self._last_sweep = timestamp, here
    if score is None:
      return None
    if moved < _STALLED * np.linalg.norm(command) * (timestamp - since):
      if score > 0.5:  # The filter has yet to notice.
        return None
      ahead, nose = pose[:3, :2] @ command / np.linalg.norm(command), body.chassis.length / 2
      there, here = here + (nose - 0.03) * ahead, here + (nose + _REACH) * ahead
    parts = there, here, _CORE * body.chassis.width, body.height, score
    return Sweep._make(np.asarray(x, np.float32) for x in parts)

  def pose_at(self, timestamp: float) -> np.ndarray | None:
    times, after = self._times, bisect.bisect(self._times, timestamp)
    near = [
      n for n in (after - 1, after) if 0 <= n < len(times) and abs(times[n] - timestamp) < _NEAR
    ]
    if len(near) < 2:
      return self._poses[near[0]] if near else None
    share = (timestamp - times[after - 1]) / (times[after] - times[after - 1])
    return (1 - share) * self._poses[after - 1] + share * self._poses[after]
