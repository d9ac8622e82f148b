"""Animations of clips and rollouts, and plots of the latent sphere and of paths."""

from collections.abc import Mapping, Sequence

import numpy as np
import PIL.Image
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from xnav.runs import silhouettes
from xnav.runs.charts import picture, to_gif
from xnav.skills import goals, observation
from xnav.skills.clips import GROUPS, Clip
from xnav.skills.evaluation import Variations
from xnav.skills.humanoid import RATE, Humanoid
from xnav.skills.landmarks import direction
from xnav.skills.trials import Journey, Take

_STRIDE = 3  # Frames of a clip for each of an animation.
_LONGEST = 6 * RATE


def examples(clips: Sequence[Clip]) -> list[int]:
  """The first clip of each group."""
  groups = [clip.group for clip in clips]
  return [groups.index(group) for group in GROUPS if group in groups]


def beside_reference(humanoid: Humanoid, pairs: Sequence[tuple[Clip, Take]]) -> bytes:
  return to_gif(
    [
      silhouettes.side_by_side([_draw(humanoid, clip, x, at) for x in (clip, take)], clip.name)
      for clip, take in pairs
      for at in range(0, min(len(clip.states), _LONGEST), _STRIDE)
    ],
    _STRIDE / RATE,
  )


def preview(humanoid: Humanoid, clip: Clip) -> bytes:
  frames = [_draw(humanoid, clip, clip, at) for at in range(0, len(clip.states), _STRIDE)]
  return to_gif(frames, _STRIDE / RATE)


def _draw(humanoid: Humanoid, clip: Clip, shown: Clip | Take, frame: int) -> PIL.Image.Image:
  """From the side, or from the front if the clip travels sideways."""
  ahead, left = abs(observation.parts(clip.states).velocity[:, :2].mean(0))
  view = silhouettes.View(int(left > max(ahead, 0.1)), 2.1, -0.15, (240, 240))
  qpos, _ = observation.to_physics(shown.states[frame], shown.poses[frame])
  return silhouettes.draw(humanoid, qpos, view, lambda points: 0 * points[:, 0])


def sphere(
  clips: Sequence[Clip], directions: np.ndarray, variations: Mapping[int, Variations]
) -> PIL.Image.Image:
  """Both halves of the sphere, in the three directions along which the clips differ most."""
  basis = np.linalg.svd(directions)[2][:3].T
  figure = Figure(figsize=(10, 5.2), dpi=100, layout="constrained")
  for axes, half in zip(figure.subplots(1, 2), (1, -1), strict=True):
    axes.add_patch(Circle((0, 0), 1, color="#f1efe8", zorder=0))
    for index, clip in enumerate(clips):
      drawn = variations[index].latents if index in variations else directions[:0]
      own, *near = direction(np.vstack([directions[index], drawn]) @ basis) * [half, 1, half]
      colour, front = f"C{GROUPS.index(clip.group)}", [x[:2] for x in near if x[2] > 0]
      axes.plot(*np.reshape(front, (-1, 2)).T, ".", color=colour, markersize=3, alpha=0.5)
      if own[2] > 0:
        axes.plot(*own[:2], "o", color=colour)
        axes.text(*own[:2], f" {clip.name[-24:]}", fontsize=7, parse_math=False)
    axes.set(xlim=(-1.05, 1.35), ylim=(-1.05, 1.05), aspect="equal")
    axes.axis("off")
  return picture(figure)


def paths(clips: Sequence[Clip], variations: Mapping[int, Variations]) -> PIL.Image.Image:
  shown = list(variations)[:12]
  rows = (len(shown) + 3) // 4
  figure = Figure(figsize=(10, 2.5 * rows), dpi=100, layout="constrained")
  for place, index in enumerate(shown):
    axes, (latents, takes) = figure.add_subplot(rows, 4, place + 1), variations[index]
    for number, take in enumerate(takes):
      colour = f"C{number * len(latents) // len(takes)}"
      axes.plot(*take.poses[:, :2].T, color=colour, linewidth=0.7)
      axes.plot(*take.poses[-1, :2], "x" if take.fallen else "", color=colour)
    axes.plot(*clips[index].poses[:, :2].T, "k", linewidth=2)
    axes.set_title(clips[index].name[-30:], fontsize=9, parse_math=False)
    axes.set_aspect("equal", "datalim")
    axes.tick_params(labelsize=8)
  return picture(figure)


def journeys(every: Sequence[Journey]) -> PIL.Image.Image:
  figure = Figure(figsize=(10, 3.6), dpi=100, layout="constrained")
  for axes, style in zip(figure.subplots(1, len(goals.STYLES)), goals.STYLES, strict=True):
    for number, journey in enumerate([x for x in every if x.style == style][:8]):
      colour, (x, y, yaw) = f"C{number}", journey.poses.T
      ticks = np.unique(np.cumsum(np.hypot(np.diff(x), np.diff(y))) // 1, return_index=True)[1]
      axes.plot(x, y, color=colour, linewidth=1)
      axes.quiver(x[ticks], y[ticks], np.cos(yaw[ticks]), np.sin(yaw[ticks]), scale=28, width=0.004)
      axes.plot(x[-1], y[-1], "x" if journey.fallen else "", color=colour)
      axes.add_patch(Circle(tuple(journey.goal), goals.RADIUS, color=colour, alpha=0.4))
    reach = (-goals.ARENA / 2 - 1, goals.ARENA / 2 + 1)
    axes.set(xlim=reach, ylim=reach, aspect="equal", title=style)
  return picture(figure)
