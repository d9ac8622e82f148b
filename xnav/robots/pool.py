"""The pool of boxes that travels with a rigid-body robot and stands in for the scene.

Each capsule of the body is paired with boxes of its own, which are moved onto its nearest
obstacles at every control step. The cost of a step so depends on neither the scene's size nor
its shapes, and both rigid engines simulate the very same model.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from xnav.robots import rigid
from xnav.world import prisms
from xnav.world.scene import Obstacles

BOXES_PER_CAPSULE = 2  # Enough for a corner.


def add_to(spec: mujoco.MjSpec, geoms: Sequence[str]) -> None:
  """Adds boxes for the named geoms, and after all other sensors one that counts their contacts."""
  pool = spec.worldbody.add_body(name="pool")
  for slot in range(len(geoms) * BOXES_PER_CAPSULE):
    # Off the origin and turned, or the compiler would fix the box to its body's frame.
    pool.add_geom(
      name=f"box{slot}", type=mujoco.mjtGeom.mjGEOM_BOX, size=[1, 1, 1], pos=[1, 1, -9 - slot],
      quat=[0.8, 0, 0, 0.6], contype=0, conaffinity=0,
    )  # fmt: skip
    spec.add_pair(geomname1=geoms[slot // BOXES_PER_CAPSULE], geomname2=f"box{slot}")
    spec.add_sensor(
      type=mujoco.mjtSensor.mjSENS_CONTACT,
      objtype=mujoco.mjtObj.mjOBJ_GEOM,
      objname=f"box{slot}",
      intprm=[1, 0, 1],  # Only the number found; no reduction; one slot.
    )


def fields(
  model: mujoco.MjModel, capsules: np.ndarray, obstacles: Obstacles, pose: jax.Array
) -> dict[str, jax.Array]:
  """The fields of the model that put the boxes in place.

  Args:
    model: one that `add_to` has given a pool.
    capsules: for each of those geoms, two end points and a radius in the body's planar frame.
    obstacles: the solid ones near the robot.
    pose: the body's.
  """
  boxes, friction = _fill(capsules, obstacles, pose)
  geoms = np.flatnonzero(model.geom_bodyid == model.body("pool").id)
  pairs = [np.flatnonzero((model.pair_geom1 == g) | (model.pair_geom2 == g))[0] for g in geoms]
  yaw = jnp.arctan2(boxes.sin, boxes.cos)
  size = jnp.stack([boxes.half_x, boxes.half_y, (boxes.top - boxes.bottom) / 2], axis=1)
  changed = functools.partial(rigid.changed, model)
  position = jnp.stack([boxes.x, boxes.y, (boxes.top + boxes.bottom) / 2], axis=1)
  quaternion = jnp.stack([jnp.cos(yaw / 2), 0 * yaw, 0 * yaw, jnp.sin(yaw / 2)], axis=1)
  return {
    "geom_pos": changed("geom_pos", geoms, position),
    "geom_quat": changed("geom_quat", geoms, quaternion),
    "geom_size": changed("geom_size", geoms, size),
    # Stale bounding spheres would let the robot drive through walls.
    "geom_rbound": changed("geom_rbound", geoms, jnp.linalg.norm(size, axis=1)),
    "pair_friction": changed("pair_friction", (np.array(pairs), slice(2)), friction[:, None]),
  }


def _fill(
  capsules: np.ndarray, obstacles: Obstacles, pose: jax.Array
) -> tuple[prisms.Prisms, jax.Array]:
  """Boxes, and their friction, that stand in for each capsule's nearest obstacles."""
  first, second, radius = capsules[:, :3], capsules[:, 3:6], capsules[:, 6]
  yaw = np.arctan2(*(second - first)[:, 1::-1].T)
  half = np.linalg.norm((second - first)[:, :2], axis=1) / 2
  low, high = np.sort([first[:, 2], second[:, 2]], axis=0)
  centres = (first + second)[:, :2].T / 2
  rows = [*centres, np.cos(yaw), np.sin(yaw), half, 0 * half, radius, low - radius, high + radius]
  parts = prisms.Prisms(*jnp.asarray(np.array(rows), pose.dtype)).placed(pose)
  _, nearest = jax.lax.top_k(-prisms.gaps(parts, obstacles.shape), BOXES_PER_CAPSULE)
  chosen = obstacles.take(nearest.ravel())
  shape, part = chosen.shape, parts.take(np.repeat(np.arange(len(capsules)), BOXES_PER_CAPSULE))
  # A cylinder becomes the square round it that faces the capsule, and so has the same distance.
  along = jnp.clip(part.local(shape.x, shape.y)[0], -part.half_x, part.half_x)
  dx, dy = part.x + along * part.cos - shape.x, part.y + along * part.sin - shape.y
  span, is_round = jnp.sqrt(dx**2 + dy**2 + 1e-12), shape.radius > 0
  boxes = shape._replace(
    cos=jnp.where(is_round, dx / span, shape.cos),
    sin=jnp.where(is_round, dy / span, shape.sin),
    half_x=shape.half_x + shape.radius,
    half_y=shape.half_y + shape.radius,
  )
  return boxes, chosen.friction
