"""An RGB-D pinhole camera that casts rays at boxes, cylinders and the floor."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from xnav import geometry
from xnav.types import Tree
from xnav.world.prisms import Prisms
from xnav.world.scene import Material, Obstacles

LOW = 0.1  # m. The lowest obstacle that a camera is counted on to see.
_CHUNK = 4  # Obstacles tested in one pass over the image.
_PALETTE = np.array(  # By `Material`; the last row serves all outdoor ones.
  [
    [0.55, 0.53, 0.50],
    [0.88, 0.86, 0.80],
    [0.60, 0.42, 0.25],
    [0.30, 0.40, 0.62],
    [0.58, 0.63, 0.66],
    [0.76, 0.60, 0.40],
    [0.40, 0.46, 0.30],
  ],
  np.float32,
)
_WAVES = np.array([[1.3, -0.7, 0.4], [0.5, 1.1, -1.5]], "f4")  # rad/m along x and y, by channel.
_BACKGROUND = 0.1
Rays = tuple[Any, Any, Any]  # x, y and z of each direction, at unit depth.


class Camera(struct.PyTreeNode):
  """Intrinsics follow OpenCV: the centre of the top left pixel is (0, 0).

  All but the image's size may be traced, so every robot of a batch can have its own camera.
  """

  width: int = struct.field(pytree_node=False)
  height: int = struct.field(pytree_node=False)
  fx: Any
  fy: Any
  cx: Any
  cy: Any
  position: tuple[Any, Any, Any]  # m, from the floor under the body's centre.
  roll: Any = 0.0  # rad.
  pitch: Any = 0.0  # rad; positive looks down.
  yaw: Any = 0.0  # rad.
  near: Any = 0.1  # m. Depth outside near to far reads 0.
  far: Any = 5.0
  noise: Any = 0.0015  # Deviation of depth at 1 m; it grows with the square, as in stereo.
  holes: Any = 0.02  # Share of pixels that read 0.

  def resized(self, width: int, height: int) -> "Camera":
    """The same view in another number of pixels."""
    x, y = width / self.width, height / self.height
    cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
    return self.replace(width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=cx, cy=cy)

  def zoomed(self, field_of_view: float) -> "Camera":
    """With another lens, which sees so many radians from left to right."""
    focal = self.width / 2 / math.tan(field_of_view / 2)
    return self.replace(fx=focal, fy=self.fy * focal / self.fx)

  def carried(self, lean: Any) -> "Camera":
    """On a trunk that has left its level pose by `[5]`: roll, pitch, then a shift in metres."""
    xp, tilt = geometry.namespace((self, lean)), geometry.rotation(lean[0], lean[1], 0.0)
    roll, pitch, yaw = geometry.angles((tilt[..., None] * self.mount).sum(1))
    position = (tilt * xp.array(self.position)).sum(1) + lean[2:]
    return self.replace(position=tuple(position), roll=roll, pitch=pitch, yaw=yaw)

  @property
  def is_plausible(self) -> bool:
    """Whether the intrinsics can be those of an image of this size."""
    off_centre = max(abs(self.cx / self.width - 0.5), abs(self.cy / self.height - 0.5))
    sees = 0.13 < self.fx / self.width < 2.9 and 0.5 * self.fx < self.fy < 2 * self.fx
    return bool(sees and off_centre < 0.2)

  @property
  def mount(self) -> Any:
    """From the camera's frame, x along the optical axis and z up, to the body's."""
    return geometry.rotation(self.roll, self.pitch, self.yaw)

  def through(self, row: Any, column: Any) -> Rays:
    """Body-frame directions of pixels, scaled to unit depth."""
    left, up = (self.cx - column) / self.fx, (self.cy - row) / self.fy
    x, y, z = (axis[0] + axis[1] * left + axis[2] * up for axis in self.mount)
    return x, y, z

  @property
  def flat_rays(self) -> Rays:
    """`through` every pixel, each axis `[H * W]`."""
    rays = self.through(*np.mgrid[: self.height, : self.width].reshape(2, -1).astype(np.float32))
    # Without the barrier XLA works traced rays out again in every loop that reads them.
    return jax.lax.optimization_barrier(tuple(jnp.asarray(axis, jnp.float32) for axis in rays))

  @property
  def rays(self) -> Any:
    """`through` every pixel, as `[H, W, 3]`."""
    return geometry.namespace(self).stack(self.through(*np.mgrid[: self.height, : self.width]), -1)

  @property
  def corners(self) -> Rays:
    right, bottom = self.width - 1, self.height - 1
    return self.through(np.array([0, 0, bottom, bottom]), np.array([0, right, right, 0]))

  @property
  def half_view(self) -> Any:
    """The widest bearing of any pixel from the optical axis, seen from above."""
    x, y, _ = self.replace(yaw=0.0).corners
    return abs(geometry.namespace(x).arctan2(y, x)).max()

  @property
  def blind_range(self) -> Any:
    """How far ahead of the lens something `LOW` can lie below the view."""
    xp, (x, y, z) = geometry.namespace(self), self.through(self.height - 1, self.cx)
    return xp.maximum(self.position[2] - LOW, 0.01) * xp.hypot(x, y) / xp.maximum(-z, 0.1)

  @property
  def reach(self) -> float:
    """How far from the body's centre, in the plane, a pixel can see."""
    return float(self.far * np.hypot(*self.corners[:2]).max() + np.hypot(*self.position[:2]))

  def project(self, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    """The row, column and depth of body-frame points."""
    dx, dy, dz = x - self.position[0], y - self.position[1], z - self.position[2]
    depth, left, up = (axis[0] * dx + axis[1] * dy + axis[2] * dz for axis in self.mount.T)
    per_depth = 1 / geometry.namespace(depth).maximum(depth, 1e-6)
    return self.cy - self.fy * up * per_depth, self.cx - self.fx * left * per_depth, depth


def render_depth(camera: Camera, obstacles: Obstacles, pose: jax.Array) -> jax.Array:
  """Exact depth `[H, W]` along the optical axis from a body's `[3]` pose; 0 where out of range."""
  return in_range(camera, _cast(camera, _body_frame(camera, obstacles, pose), obstacles)[0])


class Surfaces(NamedTuple):
  """What each pixel sees. Every array is `[H, W]`."""

  depth: jax.Array  # As `render_depth`.
  places: Rays  # In the scene's frame, like
  normals: Rays
  facing: jax.Array  # The cosine between the ray and the normal.
  material: jax.Array


def surfaces(camera: Camera, obstacles: Obstacles, pose: jax.Array) -> Surfaces:
  shapes = _body_frame(camera, obstacles, pose)
  depth, struck = _cast(camera, shapes, obstacles)
  depth = in_range(camera, depth)
  x, y, z = jnp.moveaxis(depth[..., None] * camera.rays, -1, 0)
  shape, on_floor = shapes.take(struck), struck < 0
  on_cap = on_floor | (jnp.minimum(abs(z - shape.top), abs(z - shape.bottom)) < 1e-4)
  normal = jnp.stack(jax.grad(lambda *point: shape.distance(*point).sum(), (0, 1))(x, y), -1)
  normal = jnp.where(on_cap[..., None], 0.0, normal)
  rays = camera.rays / jnp.linalg.norm(camera.rays, axis=-1, keepdims=True)
  facing = abs(jnp.sum(normal * rays[..., :2], -1) + on_cap * rays[..., 2]).clip(0, 1)
  place = geometry.from_frame(pose, jnp.stack([x, y], -1) + jnp.array(camera.position[:2]))
  normal = geometry.rotate(normal, pose[2]) / (geometry.safe_norm(normal)[..., None] + 1e-12)
  return Surfaces(
    depth,
    (place[..., 0], place[..., 1], z + camera.position[2]),
    (normal[..., 0], normal[..., 1], 1.0 * on_cap),
    facing,
    jnp.where(on_floor, int(Material.FLOOR), obstacles.material[struck]),
  )


def render(camera: Camera, obstacles: Obstacles, pose: jax.Array) -> tuple[jax.Array, jax.Array]:
  """Colour `[H, W, 3]` in [0, 1], lit by a lamp on the camera, and depth as `render_depth`."""
  depth, (east, north, _), _, facing, material = surfaces(camera, obstacles, pose)
  # Waves of colour over the world give places a look of their own.
  waves = jnp.sin(east[..., None] * _WAVES[0] + north[..., None] * _WAVES[1] + material[..., None])
  colour = jnp.take(_PALETTE, material, axis=0, mode="clip") * (0.85 + 0.15 * waves)
  colour *= (0.45 + 0.55 * facing)[..., None]
  return jnp.where(depth[..., None] > 0, colour, _BACKGROUND), depth


def corrupt(camera: Camera, key: jax.Array, depth: jax.Array) -> jax.Array:
  """Adds the sensor's noise and holes."""
  # Random bits cost as much as the rays, so one draw serves both: its tail makes the holes.
  draw = jax.random.uniform(key, depth.shape, depth.dtype)
  kept = (draw - camera.holes) / jnp.maximum(1 - camera.holes, 1e-6)
  normal = jnp.sqrt(2.0) * jax.lax.erf_inv(jnp.clip(2 * kept - 1, -0.9999, 0.9999))
  return jnp.where(kept < 0, 0.0, depth + camera.noise * depth**2 * normal)


def in_range(camera: Camera, depth: jax.Array) -> jax.Array:
  return jnp.where((depth >= camera.near) & (depth <= camera.far), depth, 0.0)


def _body_frame(camera: Camera, obstacles: Obstacles, pose: jax.Array) -> Prisms:
  """The obstacles with the lens as origin and the body's axes, in which the rays are constant."""
  lens = geometry.from_frame(pose, jnp.array(camera.position[:2]))
  shape, height = obstacles.shape, camera.position[2]
  shifted = shape._replace(
    x=shape.x - lens[0], y=shape.y - lens[1], bottom=shape.bottom - height, top=shape.top - height
  )
  return shifted.placed(jnp.array([0.0, 0.0, -pose[2]]))


def _cast(camera: Camera, shapes: Prisms, obstacles: Obstacles) -> tuple[jax.Array, jax.Array]:
  """Depth of the first hit and the obstacle struck (-1 for the floor), both `[H, W]`."""
  x, y, z = camera.flat_rays
  rays = x, y, jnp.where(z == 0, 1e-9, z)
  floor = jnp.where(z < 0, -camera.position[2] / rays[2], jnp.inf).astype(shapes.x.dtype)
  hits = floor, jnp.full(floor.shape, -1, jnp.int32)
  shown, is_round = obstacles.visible & _in_frustum(camera, shapes), shapes.radius > 0
  hits = _sweep(_through_box, rays, shapes, shown & ~is_round, hits)
  depth, struck = _sweep(_through_cylinder, rays, shapes, shown & is_round, hits)
  return depth.reshape(camera.height, camera.width), struck.reshape(camera.height, camera.width)


def _in_frustum(camera: Camera, shapes: Prisms) -> jax.Array:
  """False for shapes wholly outside one face of the viewing pyramid."""
  xp = geometry.namespace(camera)
  corners, axis = xp.stack(camera.corners, 1), camera.mount[:, 0]
  inward = xp.cross(corners, xp.roll(corners, -1, axis=0))
  shown = jnp.ones(shapes.x.shape, bool)
  for normal, offset in (*((face, 0.0) for face in inward), (-axis, camera.far)):
    x, y, z = normal
    farthest = (
      x * shapes.x
      + y * shapes.y
      + abs(x * shapes.cos + y * shapes.sin) * shapes.half_x
      + abs(y * shapes.cos - x * shapes.sin) * shapes.half_y
      + xp.hypot(x, y) * shapes.radius
      + jnp.maximum(z * shapes.top, z * shapes.bottom)
    )
    shown &= farthest + offset >= 0
  return shown


def _sweep(
  through: Callable[[Rays, Prisms], tuple[jax.Array, jax.Array]],
  rays: Rays,
  shapes: Prisms,
  chosen: jax.Array,
  hits: tuple[jax.Array, jax.Array],
) -> tuple[jax.Array, jax.Array]:
  """Brings `hits` nearer by the chosen shapes. The loop is only as long as they are many."""
  count = chosen.sum()
  (listed,) = jnp.nonzero(chosen, size=len(chosen) + _CHUNK)

  def test_chunk(carry: Tree) -> Tree:
    first, depth, struck = carry
    numbers = jax.lax.dynamic_slice(listed, (first,), (_CHUNK,)).astype(jnp.int32)
    # Without the barrier XLA repeats the look-up for every ray.
    chunk = jax.lax.optimization_barrier(shapes.take(numbers))
    for index in range(_CHUNK):
      shape = chunk.take(index)
      enter, leave = through(rays, shape)
      below, above = shape.bottom * (1 / rays[2]), shape.top * (1 / rays[2])
      enter = jnp.maximum(enter, jnp.minimum(below, above))
      leave = jnp.minimum(leave, jnp.maximum(below, above))
      nearer = (enter <= leave) & (leave > 0) & (enter < depth) & (first + index < count)
      depth, struck = jnp.where(nearer, enter, depth), jnp.where(nearer, numbers[index], struck)
    return first + _CHUNK, depth, struck

  _, depth, struck = jax.lax.while_loop(lambda c: c[0] < count, test_chunk, (jnp.int32(0), *hits))
  return depth, struck


def _through_box(rays: Rays, box: Prisms) -> tuple[jax.Array, jax.Array]:
  """Depths at which each ray enters and leaves a footprint."""
  origin_x, origin_y = box.local(0.0, 0.0)
  per_x = 1 / (box.cos * rays[0] + box.sin * rays[1] + 1e-20)
  per_y = 1 / (box.cos * rays[1] - box.sin * rays[0] + 1e-20)
  mid_x, half_x = -origin_x * per_x, box.half_x * abs(per_x)
  mid_y, half_y = -origin_y * per_y, box.half_y * abs(per_y)
  return jnp.maximum(mid_x - half_x, mid_y - half_y), jnp.minimum(mid_x + half_x, mid_y + half_y)


def _through_cylinder(rays: Rays, cylinder: Prisms) -> tuple[jax.Array, jax.Array]:
  per_square = 1 / (rays[0] ** 2 + rays[1] ** 2 + 1e-20)
  mid = (cylinder.x * rays[0] + cylinder.y * rays[1]) * per_square
  room = cylinder.radius**2 - (cylinder.x - mid * rays[0]) ** 2 - (cylinder.y - mid * rays[1]) ** 2
  half = jnp.where(room > 0, jnp.sqrt(jnp.maximum(room, 1e-20) * per_square), -1.0)
  return mid - half, mid + half
