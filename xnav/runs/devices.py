"""Chooses the devices to train on, and joins other hosts."""

import contextlib
import dataclasses
import os

import jax

from xnav.settings import setting
from xnav.types import InputError

MAX_DEVICES = 64  # On one host.


@dataclasses.dataclass(frozen=True)
class Hosts:
  coordinator: str = setting(
    "", "The first host's ADDRESS:PORT, to train over several; `auto` asks Slurm or the TPU pod."
  )
  processes: int = setting(1, "With an address: how many processes take part.", low=1)
  process: int = setting(0, "With an address: this one's number, from 0.")

  def join(self) -> None:
    if self.coordinator == "auto":
      try:
        return jax.distributed.initialize()
      except ValueError as error:
        raise InputError("no cluster was found; give --coordinator an ADDRESS:PORT") from error
    if not self.coordinator and self == Hosts():
      return None
    address, _, port = self.coordinator.rpartition(":")
    if not (address and port.isdecimal() and 0 < int(port) < 2**16):
      raise InputError(f"coordinator must be ADDRESS:PORT or auto, not {self.coordinator!r}")
    if self.process >= self.processes:
      raise InputError(f"process must be below the {self.processes} processes")
    return jax.distributed.initialize(
      self.coordinator,
      self.processes,
      self.process,
      cluster_detection_method="deactivate",
      coordinator_bind_address=self.coordinator,  # JAX would listen on every interface.
    )


def choose(count: int) -> list[jax.Device]:
  """So many devices of every host; all for 0. A CPU that JAX has not yet used acts as several."""
  if type(count) is not int or not 0 <= count <= MAX_DEVICES:
    raise InputError(f"devices must be from 0 to {MAX_DEVICES}, not {count!r}")
  if count > 1:
    # Callbacks that each wait for a thread of one small pool would deadlock.
    os.environ.setdefault("PJRT_NPROC", str(max(2 * count, os.cpu_count() or 0)))
    with contextlib.suppress(RuntimeError):
      jax.config.update("jax_num_cpu_devices", count)
  if count > jax.local_device_count():
    raise InputError(f"devices is {count}, but JAX has only {jax.local_device_count()} here")
  hosts = (jax.local_devices(process) for process in range(jax.process_count()))
  return [device for host in hosts for device in host[: count or None]]
