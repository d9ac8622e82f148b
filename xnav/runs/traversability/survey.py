"""The local cost maps of a whole drive, joined into one ROS map."""

import io
import itertools
from pathlib import Path

import numpy as np
import PIL.Image

from xnav import files
from xnav.traversability.terrain import CELL, SIDE

_UNSEEN = 255
_LONGEST = 32  # Tiles along a side. A larger map gets larger pixels.


class Survey:
  """Tiles exist only where something was seen. Each cell holds its latest score, from 0 to 254."""

  def __init__(self) -> None:
    self._tiles: dict[tuple[int, int], np.ndarray] = {}
    self._origin: np.ndarray | None = None

  def add(self, corner: np.ndarray, scores: np.ndarray) -> None:
    self._origin = corner if self._origin is None else self._origin
    (i, j), (x, y) = np.divmod(np.round((corner - self._origin) / CELL).astype(int), SIDE)
    padded = np.pad(scores, ((x, SIDE - x), (y, SIDE - y)), constant_values=np.nan)
    for a, b in itertools.product((0, 1), repeat=2):
      part = padded[a * SIDE :, b * SIDE :][:SIDE, :SIDE]
      if (seen := ~np.isnan(part)).any():
        tile = self._tiles.setdefault((i + a, j + b), np.full(part.shape, _UNSEEN, np.uint8))
        tile[seen] = np.round(254 * part[seen].clip(0, 1))

  def write(self, out: Path) -> None:
    """White is passable and black is not. The transparent rest is unknown."""
    places = np.array(list(self._tiles) or [(0, 0)])
    low, span = places.min(0), np.ptp(places, axis=0) + 1
    step = 1 << (int(span.max() - 1) // _LONGEST).bit_length()
    cells = np.full(-(-span * SIDE // step), _UNSEEN, np.uint8)
    for place, tile in self._tiles.items():
      index = (np.argwhere(tile != _UNSEEN) + (place - low) * SIDE) // step
      np.minimum.at(cells, tuple(index.T), tile[tile != _UNSEEN])
    image = np.stack([np.where(cells == _UNSEEN, 128, cells), 255 * (cells != _UNSEEN)], -1)
    PIL.Image.fromarray(np.rot90(image).astype(np.uint8)).save(content := io.BytesIO(), "png")
    files.write_whole(out / "map.png", content.getvalue())
    x, y = (0 if self._origin is None else self._origin) + low * SIDE * CELL
    files.write_whole(
      out / "map.yaml",
      f"image: map.png\nmode: scale\nresolution: {step * CELL:g}\norigin: [{x:.3f}, {y:.3f}, 0.0]\n"
      "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.45\n",
    )
