"""The one shape that obstacles and robot parts are made of, and distances between such shapes."""

import functools
from typing import Any, NamedTuple

FAR = 1e3  # m. The distance to something that cannot be touched.
_CORNERS = ((1, 1), (1, -1), (-1, 1), (-1, -1))


class Prisms(NamedTuple):
  """Upright solids whose footprint is a rectangle grown by `radius`. Fields share one shape.

  A box has no radius, a cylinder has no half sizes, and a lying capsule has no `half_y`.
  """

  x: Any
  y: Any
  cos: Any  # Of the yaw.
  sin: Any
  half_x: Any
  half_y: Any
  radius: Any
  bottom: Any
  top: Any

  def take(self, index: Any) -> "Prisms":
    return Prisms(*(field[index] for field in self))

  def local(self, x: Any, y: Any) -> tuple[Any, Any]:
    """A point's coordinates along each prism's own axes."""
    dx, dy = x - self.x, y - self.y
    return self.cos * dx + self.sin * dy, self.cos * dy - self.sin * dx

  def distance(self, x: Any, y: Any) -> Any:
    """Signed planar distance from a point to each footprint, in NumPy or JAX."""
    along, across = self.local(x, y)
    return _rectangle_distance(along, across, self.half_x, self.half_y) - self.radius

  def extent(self) -> tuple[Any, Any]:
    """Half sizes of each axis-aligned bounding box."""
    cos, sin = abs(self.cos), abs(self.sin)
    return (
      cos * self.half_x + sin * self.half_y + self.radius,
      sin * self.half_x + cos * self.half_y + self.radius,
    )

  def placed(self, pose: Any) -> "Prisms":
    """Moves prisms given in a body's frame to that body's `[3, ...]` pose."""
    xp = pose.__array_namespace__()
    cos, sin = xp.cos(pose[2]), xp.sin(pose[2])
    return self._replace(
      x=pose[0] + cos * self.x - sin * self.y,
      y=pose[1] + sin * self.x + cos * self.y,
      cos=cos * self.cos - sin * self.sin,
      sin=sin * self.cos + cos * self.sin,
    )


def gap(a: Prisms, b: Prisms) -> Any:
  """Planar gap between prisms that broadcast together, in NumPy or JAX.

  It is minus the penetration where they overlap, and `FAR` where one passes over the other.
  """
  separation_a, corner_a = _seen_from(a, b)
  separation_b, corner_b = _seen_from(b, a)
  xp = separation_a.__array_namespace__()
  separation = xp.maximum(separation_a, separation_b)
  between = xp.where(separation > 0, xp.minimum(corner_a, corner_b), separation)
  return xp.where((a.bottom < b.top) & (b.bottom < a.top), between - a.radius - b.radius, FAR)


def gaps(parts: Prisms, obstacles: Prisms) -> Any:
  """The `gap` `[P, N]` between each part and each obstacle."""
  return gap(parts.take((slice(None), None)), obstacles.take((None, slice(None))))


def _seen_from(a: Prisms, b: Prisms) -> tuple[Any, Any]:
  """Separation of two rectangles along `a`'s axes, and the distance of `b`'s nearest corner."""
  x, y = a.local(b.x, b.y)
  xp = x.__array_namespace__()
  cos, sin = a.cos * b.cos + a.sin * b.sin, a.cos * b.sin - a.sin * b.cos
  long_x, long_y, wide_x, wide_y = cos * b.half_x, sin * b.half_x, -sin * b.half_y, cos * b.half_y
  separation = xp.maximum(
    abs(x) - a.half_x - abs(long_x) - abs(wide_x), abs(y) - a.half_y - abs(long_y) - abs(wide_y)
  )
  corners = [(x + i * long_x + j * wide_x, y + i * long_y + j * wide_y) for i, j in _CORNERS]
  distances = [_rectangle_distance(*corner, a.half_x, a.half_y) for corner in corners]
  return separation, functools.reduce(xp.minimum, distances)


def _rectangle_distance(x: Any, y: Any, half_x: Any, half_y: Any) -> Any:
  xp = x.__array_namespace__()
  dx, dy = abs(x) - half_x, abs(y) - half_y
  # The offset keeps the gradient finite inside.
  outside = xp.sqrt(xp.maximum(dx, 0) ** 2 + xp.maximum(dy, 0) ** 2 + 1e-18)
  return outside + xp.minimum(xp.maximum(dx, dy), 0)
