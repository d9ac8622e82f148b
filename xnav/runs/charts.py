"""Line charts and animations as pictures, with no display."""

import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
import PIL.Image
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

Line = tuple[Sequence[float], Sequence[float]]


def line_charts(lines: Mapping[str, Line], x_label: str) -> PIL.Image.Image:
  """A small chart for each named line."""
  rows = math.ceil(len(lines) / 4)
  figure = Figure(figsize=(10, 2.2 * rows), dpi=100, layout="constrained")
  for index, (name, line) in enumerate(lines.items()):
    axes = figure.add_subplot(rows, 4, index + 1)
    axes.plot(*line, marker=".", markersize=3)
    axes.set_title(name.replace("_", " "), fontsize=10)
    axes.set_xlabel(x_label, fontsize=8)
    axes.tick_params(labelsize=8)
    axes.grid(alpha=0.3)
  return picture(figure)


def interval_charts(columns: Mapping[str, Mapping[str, Sequence[float]]]) -> PIL.Image.Image:
  """A chart for each named column of labelled rows, each a mean and its interval's ends."""
  labels = [label[-70:] for label in next(iter(columns.values()))]
  size = 3 * len(columns) + 0.06 * max(map(len, labels)), 0.8 + 0.3 * len(labels)
  figure = Figure(figsize=size, dpi=100, layout="constrained")
  charts = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
  for axes, (name, rows) in zip(charts, columns.items(), strict=True):
    mean, low, high = np.array(list(rows.values()), float).T
    axes.hlines(range(len(labels)), low, high)
    axes.plot(mean, range(len(labels)), "o")
    axes.set_title(name.replace("_", " "), fontsize=10)
    axes.grid(alpha=0.3)
  charts[0].set_yticks(range(len(labels)), labels, fontsize=8, parse_math=False)
  charts[0].set_ylim(len(labels) - 0.5, -0.5)
  return picture(figure)


def picture(figure: Figure) -> PIL.Image.Image:
  canvas = FigureCanvasAgg(figure)
  canvas.draw()
  return PIL.Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def to_gif(frames: Sequence[PIL.Image.Image], seconds_per_frame: float) -> bytes:
  """A looping GIF that rests on its last frame."""
  samples = np.vstack([np.asarray(frame) for frame in frames[:: max(1, len(frames) // 4)]])
  palette = PIL.Image.fromarray(samples).quantize(255, PIL.Image.Quantize.FASTOCTREE)
  first, *rest = (frame.quantize(palette=palette, dither=PIL.Image.Dither.NONE) for frame in frames)
  durations = [round(1000 * seconds_per_frame)] * len(rest) + [1500]
  buffer = io.BytesIO()
  first.save(
    buffer, "gif", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False
  )
  return buffer.getvalue()
