"""The task in which a fall ends nothing: walk when up, and get up when down."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from xnav import geometry
from xnav.legged import body as bodies
from xnav.legged.falls import fallen_poses, halfway_poses
from xnav.locomotion.walk import Walk, Walker

UP_TILT, DOWN_TILT = np.cos(np.radians([25, 35]))  # As cosines.
UP_HEIGHT, DOWN_HEIGHT = 0.78, 0.7  # Shares of the trunk's home height.


def is_up(upright: jax.Array, height: jax.Array) -> jax.Array:
  return (upright > UP_TILT) & (height > UP_HEIGHT)


def is_down(upright: jax.Array, height: jax.Array) -> jax.Array:
  return (upright < DOWN_TILT) | (height < DOWN_HEIGHT)


def posture(walk: Walk, walker: Walker) -> tuple[jax.Array, jax.Array]:
  """The cosine of the trunk's tilt, and its height as a share of that at home."""
  return -walker.body.gravity[2], bodies.heights(walk.rig, walker.body)[0] / walk.rig.height


def laid(walker: Walker, qpos: jax.Array) -> Walker:
  """A robot that has just begun, put in another pose above the highest ground."""
  body = walker.body
  return walker.replace(
    body=body.replace(physics=body.physics.replace(qpos=qpos.at[2].add(body.make_up.relief)))
  )


@dataclasses.dataclass(frozen=True)
class Recover(Walk):
  lying_share: float  # Of episodes that start fallen or crouched.

  def reset(self, key: jax.Array, previous: Walker | None = None) -> Walker:
    begin_key, command_key, pose_key, draw_key = jax.random.split(key, 4)
    roughness, lying, age = jax.random.uniform(draw_key, (3,))
    walker = self.command(
      command_key, self.begin(begin_key, 1.0, self.config.randomisation, roughness)
    )
    poses = fallen_poses(self.rig, 400, (0,))
    poses = np.vstack([*poses, halfway_poses(self.rig, 700)])
    pose = jax.random.choice(pose_key, poses)
    walker = geometry.select(lying < self.lying_share, laid(walker, pose), walker)
    return walker.replace(seconds=age * self.config.episode_seconds * (previous is None))

  def has_fallen(self, walker: Walker) -> jax.Array:
    return walker.body.physics.failed

  def terms(self, walker: Walker) -> dict[str, jax.Array]:
    """Walking's terms count only while up. Rising pays little until tilt and height both come."""
    upright, height = posture(self, walker)
    up, risen = is_up(upright, height), jnp.clip(height, 0, 0.95)
    terms = {
      name: term * jnp.where(up, 1.0, 0.1 if name == "action_rate" else 0.0)
      for name, term in super().terms(walker).items()
    }
    bent = jnp.mean(self.parts(walker)["position"] ** 2)
    facing = (1 + upright) / 2
    return terms | {"rising": facing * (0.7 + facing**3 * (2.5 * risen**2 + jnp.exp(-bent / 0.3)))}
