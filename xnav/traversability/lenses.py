"""Colour cameras: where each cell of a frame looks, and whose turn it is."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from xnav.types import InputError
from xnav.world.camera import Camera

_OPTICAL = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # x right, y down and z ahead.
_PATIENCE = 1.0  # s without a frame after which a camera loses its turns.


@dataclasses.dataclass(frozen=True, eq=False)
class Lens:
  """A calibrated camera on a robot.

  Attributes:
    size: width and height of the images that the intrinsics are for.
    intrinsics: fx, fy, cx and cy, as in OpenCV.
    mount: `[4, 4]`, from the optical frame to the robot's, whose origin is on the ground.
    distortion: OpenCV's k1, k2, p1, p2, k3, k4, k5 and k6, or as many as there are.
    fisheye: the distortion is instead the four coefficients of the equidistant model.
    weight: its share of the turns.
    trains: its frames are learned from.
  """

  size: tuple[int, int]
  intrinsics: Sequence[float]
  mount: np.ndarray
  distortion: Sequence[float] = ()
  fisheye: bool = False
  weight: int = 1
  trains: bool = True

  @classmethod
  def of(cls, camera: Camera) -> "Lens":
    mount = np.eye(4)
    mount[:3] = np.column_stack([camera.mount @ _OPTICAL, camera.position])
    return cls((camera.width, camera.height), (camera.fx, camera.fy, camera.cx, camera.cy), mount)

  def rays(self, side: int) -> np.ndarray:
    """Robot-frame directions `[3, side * side]` at unit depth, through equal cells of a frame."""
    return _rays(self, side)


@functools.lru_cache(maxsize=64)
def _rays(lens: Lens, side: int) -> np.ndarray:
  (fx, fy, cx, cy), (row, column) = (
    lens.intrinsics,
    (np.mgrid[:side, :side].reshape(2, -1) + 0.5) / side,
  )
  seen = np.stack([(column * lens.size[0] - 0.5 - cx) / fx, (row * lens.size[1] - 0.5 - cy) / fy])
  k = np.pad(np.asarray(lens.distortion, float), (0, 8))
  x, y = seen
  if lens.fisheye:
    angle = bent = np.hypot(x, y)
    for _ in range(30):
      angle = bent / np.polyval([*k[3::-1], 1], angle**2)
    x, y = seen * np.tan(np.minimum(angle, 1.5)) / np.maximum(bent, 1e-9)
  else:
    for _ in range(30):
      r2 = x * x + y * y
      radial = np.polyval([k[4], k[1], k[0], 1], r2) / np.polyval([k[7], k[6], k[5], 1], r2)
      shift = 2 * k[2:4, None] * x * y + k[3:1:-1, None] * (r2 + 2 * np.stack([x, y]) ** 2)
      x, y = (seen - shift) / radial
  return (np.asarray(lens.mount)[:3, :3] @ np.stack([x, y, np.ones_like(x)])).astype(np.float32)


class Rota:
  """Weighted round-robin: in round r, each camera whose weight is above r gets one turn."""

  def __init__(self, weights: Mapping[str, int], period: float) -> None:
    if not weights or not all(type(n) is int and 1 <= n <= 100 for n in weights.values()):
      raise InputError("there must be a camera, and each weight must be from 1 to 100")
    rounds = range(max(weights.values()))
    self.order = [name for r in rounds for name, weight in weights.items() if weight > r]
    self._period, self._turn, self._next, self._heard = period, 0, -np.inf, dict[str, float]()

  def admits(self, name: str, timestamp: float) -> bool:
    """Whether to process a frame that has just come. If so, the turn passes on."""
    self._heard = dict.fromkeys(self.order, timestamp) | self._heard | {name: timestamp}
    while timestamp - self._heard[self.order[self._turn]] > _PATIENCE:
      self._turn = (self._turn + 1) % len(self.order)
    if name != self.order[self._turn] or timestamp < self._next:
      return False
    self._turn, self._next = (self._turn + 1) % len(self.order), timestamp + 0.9 * self._period
    return True
