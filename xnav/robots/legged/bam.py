"""The Dynamixel XL330 as Rhoban's BAM "M6" model describes it (Duclusaud et al. 2025)."""

import jax
import jax.numpy as jnp

VISCOUS = 0.005360  # N m s/rad.
_GAIN = 200 * 0.0028774  # Duty for a radian of error.
_TORQUE_CONSTANT = 0.36601  # N m/A.
_RESISTANCE = 2.8114  # Ohm.
_LOWEST_VOLTS = 6.0


def motor_torque(
  error: jax.Array, speed: jax.Array, battery: jax.Array, sag: jax.Array, last_torque: jax.Array
) -> jax.Array:
  """Torques `[J]` of servos on one battery, whose voltage sags with their last torques."""
  volts = jnp.maximum(_LOWEST_VOLTS, battery - sag * abs(last_torque).sum())
  duty = jnp.clip(_GAIN * error, -1, 1)
  return _TORQUE_CONSTANT / _RESISTANCE * (volts * duty - _TORQUE_CONSTANT * speed)


def friction(motor: jax.Array, load: jax.Array, speed: jax.Array) -> jax.Array:
  """The most torque that dry friction in the gears can hold."""
  sticking = jnp.exp(-(abs(speed / 2.8904) ** 8.6833))
  quadratic = jnp.where(abs(motor) > abs(load), 0.004903 * load**2, 0.009972 * motor**2)
  # As in BAM's reference model, and unlike its GPU version, only where the two torques oppose.
  static = 0.004676 + abs(1.07e-5 * motor - 0.08078 * load) + quadratic * (motor * load < 0)
  return 0.004771 + abs(0.26679 * motor - 8.5e-6 * load) + sticking * static
