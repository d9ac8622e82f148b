"""Progress bars with the time left, or plain lines where there is no terminal."""

import contextlib
import datetime
import time
from collections.abc import Callable, Iterator

import rich.console
import rich.progress

_LINE_SECONDS = 5.0


@contextlib.contextmanager
def progress(title: str, total: int | None = None, done: int = 0) -> Iterator[Callable[..., None]]:
  """Yields `advance(count=1, note="")`. With no `total` it is a spinner that leaves no trace."""
  console = rich.console.Console(stderr=True, markup=False, highlight=False)
  bar = rich.progress.Progress(
    rich.progress.TextColumn("{task.description:<22}", markup=False),
    rich.progress.BarColumn(bar_width=20),
    rich.progress.TaskProgressColumn(),
    rich.progress.TimeRemainingColumn(elapsed_when_finished=True),
    rich.progress.TextColumn("{task.fields[note]}", markup=False),
    console=console,
    transient=total is None,
    disable=not console.is_interactive,
  )
  bar.add_task(title, total=total, completed=done, note="")
  (job,) = bar.tasks
  last_line = time.monotonic()

  def advance(count: int = 1, note: str = "") -> None:
    nonlocal last_line
    bar.update(job.id, advance=count, note=note)
    if (
      bar.disable and (job.time_remaining or note) and time.monotonic() > last_line + _LINE_SECONDS
    ):
      last_line, left = time.monotonic(), datetime.timedelta(seconds=round(job.time_remaining or 0))
      share = f"{job.percentage:.0f}%, {left} left  " if job.time_remaining else ""
      console.print(f"{title}: {share}{note}".strip(), soft_wrap=True)

  if bar.disable:
    yield advance
    return
  with bar:
    yield advance
