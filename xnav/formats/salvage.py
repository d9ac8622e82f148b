"""Reads a recording front to back, for one whose index was lost when it was cut short."""

import contextlib
import io
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mcap import records, stream_reader
from rosbags.rosbag1 import reader as ros1
from rosbags.typesys.msg import normalize_msgtype


class Raw(NamedTuple):
  topic: str
  kind: str  # Such as sensor_msgs/msg/Image.
  nanoseconds: int
  content: bytes
  is_ros1: bool


def scan(path: Path) -> Iterator[Raw]:
  """Every message up to the damage, at which it raises."""
  readers = {".bag": _bag, ".mcap": _mcap, ".db3": _sqlite}
  parts = [x for x in path.iterdir() if x.suffix in readers] if path.is_dir() else [path]
  for part in sorted(parts, key=lambda x: (len(x.name), x.name)):
    yield from readers[part.suffix.lower()](part)


def _bag(path: Path) -> Iterator[Raw]:
  links: dict[int, tuple[str, str]] = {}

  def read(stream: BinaryIO, end: int) -> Iterator[Raw]:
    while stream.tell() < end:
      header, size = ros1.Header.read(stream), ros1.read_uint32(stream)
      kind = header.get_uint8("op")
      if kind == ros1.RecordType.CHUNK and header.get_string("compression") == "none":
        continue  # Its records follow, and may be read though the chunk is not whole.
      content = ros1.read_bytes(stream, min(size, end))
      if kind == ros1.RecordType.CHUNK:
        content = ros1.decompressors[header.get_string("compression")](content)
        yield from read(io.BytesIO(content), len(content))
      elif kind == ros1.RecordType.CONNECTION:
        fields = ros1.Header.read(io.BytesIO(size.to_bytes(4, "little") + content))
        link = header.get_string("topic"), normalize_msgtype(fields.get_string("type"))
        links[header.get_uint32("conn")] = link
      elif kind == ros1.RecordType.MSGDATA:
        yield Raw(*links[header.get_uint32("conn")], header.get_time("time"), content, True)

  with path.open("rb") as file:
    if file.read(13) == b"#ROSBAG V2.0\n":
      yield from read(file, path.stat().st_size)


def _mcap(path: Path) -> Iterator[Raw]:
  kinds, channels = dict[int, str](), dict[int, records.Channel]()
  with path.open("rb") as file:
    for record in stream_reader.StreamReader(file).records:
      if isinstance(record, records.Schema):
        kinds[record.id] = normalize_msgtype(record.name)
      elif isinstance(record, records.Channel):
        channels[record.id] = record
      elif isinstance(record, records.Message):
        link = channels[record.channel_id]
        kind, is_ros1 = kinds.get(link.schema_id, ""), link.message_encoding == "ros1"
        yield Raw(link.topic, kind, record.log_time, record.data, is_ros1)


def _sqlite(path: Path) -> Iterator[Raw]:
  address = f"{path.absolute().as_uri()}?immutable=1"
  with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
    database.execute("PRAGMA writable_schema = ON")  # Opens a file shorter than its header says.
    topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
    for topic, time, content in database.execute("SELECT topic_id, timestamp, data FROM messages"):
      yield Raw(topics[topic][0], topics[topic][1], time, content, False)
