"""Pictures of scores on frames, and of drives through a landscape."""

from collections.abc import Sequence

import matplotlib
import numpy as np
import PIL.Image
import PIL.ImageDraw

from xnav.world.outdoor import Landscape
from xnav.world.scene import Material

KEY = "Blue is passable and red is not."
MAP_KEY = (
  "From above: green is tall grass and bushes, brown mud, pale blue ice, and black trunks and "
  "rocks. The operator's tour is grey, drives with the scout blue, and by depth alone orange."
)
_COLOURS = {
  Material.GRASS: "#8fce7a", Material.BUSH: "#5fae5a", Material.MUD: "#a97c50",
  Material.ICE: "#c6e6f5", Material.PATH: "#e6dcc3",
}  # fmt: skip
_SCALE = 24  # Pixels a metre.


def overlay(rgb: np.ndarray, score: np.ndarray, width: int = 224) -> PIL.Image.Image:
  """The frame, and beside it the frame tinted by its scores."""
  size = width, max(round(width * rgb.shape[0] / rgb.shape[1]), 1)
  frame, small = (PIL.Image.fromarray(x).resize(size, reducing_gap=2) for x in (rgb, score))
  tint = matplotlib.colormaps["RdBu"](np.asarray(small).clip(0.05, 0.95), bytes=True)[..., :3]
  tinted = PIL.Image.blend(frame.convert("L").convert("RGB"), PIL.Image.fromarray(tint), 0.6)
  return PIL.Image.fromarray(np.hstack([np.asarray(frame), np.asarray(tinted)]))


def from_above(
  landscape: Landscape, scouted: Sequence[np.ndarray], unaided: Sequence[np.ndarray]
) -> PIL.Image.Image:
  (width, depth), obstacles = landscape.scene.size, landscape.scene.obstacles
  picture = PIL.Image.new("RGB", (int(_SCALE * width), int(_SCALE * depth)), "#f6f4ee")
  draw = PIL.ImageDraw.Draw(picture)
  for index in np.argsort(obstacles.shape.top):
    shape, colour = obstacles.shape.take(index), _COLOURS.get(obstacles.material[index], "#222222")
    if shape.radius:
      draw.circle((_SCALE * shape.x, _SCALE * shape.y), _SCALE * shape.radius, colour)
  for lines, colour in (([landscape.tour], "#999999"), (unaided, "#e8862a"), (scouted, "#1f5fd0")):
    for line in lines:
      draw.line((_SCALE * line[:, :2]).ravel().tolist(), colour, 2)
  return picture.transpose(PIL.Image.Transpose.FLIP_TOP_BOTTOM)
