"""The one report writer: a self-contained page of tables and pictures."""

import base64
import dataclasses
import html
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import PIL.Image

from xnav import files

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse } td, th { padding: .2em 1em .2em 0; text-align: left }
tr { border-bottom: 1px solid #ddd } img { max-width: 100% }
figure { display: inline-block; margin: 0 8px 8px 0; vertical-align: top }
figcaption { font-size: 13px; color: #555; max-width: 320px; overflow-wrap: anywhere }
"""


@dataclasses.dataclass
class Report:
  """All text given to it is escaped."""

  title: str
  _parts: list[str] = dataclasses.field(default_factory=list)

  def section(self, heading: str, text: str = "") -> None:
    self._parts.append(f"<h2>{html.escape(heading)}</h2><p>{html.escape(text)}</p>")

  def table(self, rows: Sequence[Mapping[str, Any]]) -> None:
    def line(tag: str, values: Any) -> str:
      texts = (f"{value:.3g}" if isinstance(value, float) else str(value) for value in values)
      return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"

    body = "".join(line("td", row.values()) for row in rows)
    self._parts.append(f"<table>{line('th', rows[0])}{body}</table>")

  def picture(self, picture: PIL.Image.Image | bytes, caption: str = "") -> None:
    """Adds a still image, or the bytes of a GIF."""
    kind = "gif"
    if not isinstance(picture, bytes):
      buffer = io.BytesIO()
      picture.save(buffer, kind := "png")
      picture = buffer.getvalue()
    source, text = base64.b64encode(picture).decode(), html.escape(caption)
    self._parts.append(
      f'<figure><img alt="{text}" src="data:image/{kind};base64,{source}">'
      f"<figcaption>{text}</figcaption></figure>"
    )

  def write(self, path: Path) -> None:
    title = html.escape(self.title)
    head = f'<meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
    body = "\n".join(self._parts)
    files.write_whole(path, f'<!doctype html><html lang="en">{head}<h1>{title}</h1>\n{body}</html>')
