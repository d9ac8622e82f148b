"""Progress bars with the time left, or where there is no terminal a line every few seconds.

Lines come from a thread, so they go on while the main one compiles.
"""

import contextlib
import datetime
import sys
import threading
import time
from collections.abc import Callable, Iterator

import rich.console
import rich.progress

LINE_SECONDS, _TICK = 2.5, 0.25
_silence = 0.0  # Seconds of work since the last line.
_open: list[rich.progress.Progress] = []  # Only the last one shows.


@contextlib.contextmanager
def progress(title: str, total: int | None = None, done: int = 0) -> Iterator[Callable[..., None]]:
  """Yields `advance(count=1, note="")`. With no `total` it is a spinner that leaves no trace."""
  console = rich.console.Console(stderr=True, markup=False, highlight=False)
  bar = rich.progress.Progress(
    rich.progress.TextColumn("{task.description:<22}", markup=False),
    rich.progress.BarColumn(bar_width=20),
    rich.progress.TaskProgressColumn(),
    rich.progress.TimeElapsedColumn(),
    rich.progress.TimeRemainingColumn(),
    rich.progress.TextColumn("{task.fields[note]}", markup=False),
    console=console,
    transient=total is None,
    redirect_stdout=False,
  )
  job = bar.add_task(title, total=total, completed=done, note="")
  with contextlib.ExitStack() as stack:
    if console.is_interactive:
      for outer in _open[-1:]:
        outer.stop()
        stack.callback(outer.start)
      stack.enter_context(bar)
    elif not _open:
      stack.callback((ended := threading.Event()).set)
      threading.Thread(target=_print_lines, args=(ended,), daemon=True).start()
    _open.append(bar)
    stack.callback(_open.remove, bar)
    yield lambda count=1, note="": bar.update(job, advance=count, note=note)


def _print_lines(ended: threading.Event) -> None:
  global _silence
  began = ticked = time.monotonic()
  while not ended.wait(_TICK):
    _silence, ticked = _silence + time.monotonic() - ticked, time.monotonic()
    for bar in _open[-1:] if _silence >= LINE_SECONDS else ():
      (job,), _silence = bar.tasks, 0.0
      state = f"{time.monotonic() - began:.0f} s so far"
      if job.time_remaining:
        state = f"{job.percentage:.0f}%, {datetime.timedelta(seconds=job.time_remaining)} left"
      print(f"{job.description}: {state}  {job.fields['note']}".strip(), file=sys.stderr)
