"""The progress bar."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from citycast.notes import is_quiet


def minutes(seconds: float) -> str:
    """Write seconds as m:ss."""
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def time_left(started: float, progress: float) -> str:
    """Say how long the rest will take at the pace so far."""
    if progress < 0.01:
        return ""
    return f"{minutes((time.monotonic() - started) * (1 - progress) / progress)} left"


@contextmanager
def progress_bar(started: float) -> Iterator[Callable[[float], None]]:
    """Show a bar with the time left on standard error, if that is a terminal. Gives the function that moves it."""
    console = Console(stderr=True)
    columns = TextColumn("Training"), BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
    hidden = is_quiet() or not (console.is_terminal or console.is_jupyter)
    if hidden:
        yield lambda progress: None
        return
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=2, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda progress: bar.update(task, completed=progress, description=time_left(started, progress))
