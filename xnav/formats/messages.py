"""The standard ROS messages of a recording, streamed, as far as the recording is whole."""

import contextlib
import functools
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rosbags.typesys import Stores, get_typestore

from xnav.formats import salvage
from xnav.formats.bags import open_bag
from xnav.types import InputError

_store = functools.cache(get_typestore)


class Message(NamedTuple):
  topic: str
  recorded: float  # s, by the recorder's clock.
  body: Any

  @property
  def stamp(self) -> float | None:
    """By its sender's clock, if it says."""
    stamp = self.body.header.stamp if hasattr(self.body, "header") else None
    return stamp and (stamp.sec + 1e-9 * stamp.nanosec or None)


class Messages:
  def __init__(self, path: Path) -> None:
    self.path, self.damage, self.topics = path, "", dict[str, str]()  # Each topic's type.
    try:
      with open_bag(path) as bag:
        self.topics = {link.topic: link.msgtype for link in bag.connections if link.msgcount}
      self._indexed = True
    except InputError as error:
      self._indexed, self.damage = False, str(error)
      with contextlib.suppress(Exception):
        for raw in salvage.scan(path):
          self.topics[raw.topic] = raw.kind
      if not self.topics:
        raise

  def of_kind(self, *kinds: str) -> list[str]:
    return sorted(topic for topic, kind in self.topics.items() if kind in kinds)

  def read(self, topics: Collection[str]) -> Iterator[Message]:
    """In the order of recording. Damage ends them early, and is then noted in `damage`."""
    try:
      yield from (self._by_index if self._indexed else self._by_scan)(topics) if topics else ()
    except Exception as error:  # Each storage and compression fails in its own way.
      self.damage = self.damage or f"{error!s:.200}"

  def first(self, topic: str) -> Message | None:
    return next(self.read([topic]), None)

  def _by_index(self, topics: Collection[str]) -> Iterator[Message]:
    with open_bag(self.path) as bag:
      for link, time, raw in bag.messages([x for x in bag.connections if x.topic in topics]):
        yield Message(link.topic, 1e-9 * time, bag.deserialize(raw, link.msgtype))

  def _by_scan(self, topics: Collection[str]) -> Iterator[Message]:
    for raw in salvage.scan(self.path):
      if raw.topic in topics:
        store = _store(Stores.ROS1_NOETIC if raw.is_ros1 else Stores.LATEST)
        if raw.kind not in store.fielddefs:  # ROS 1's store lacks TF.
          store.register({raw.kind: _store(Stores.LATEST).fielddefs[raw.kind]})
        decode = store.deserialize_ros1 if raw.is_ros1 else store.deserialize_cdr
        yield Message(raw.topic, 1e-9 * raw.nanoseconds, decode(raw.content, raw.kind))
