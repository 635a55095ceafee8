"""Progress bars for long jobs. They appear only when stderr is a terminal."""

import sys
from collections.abc import Generator, Iterable
from typing import TypeVar

from rich import progress
from rich.console import Console

_Item = TypeVar("_Item")


class _Notes(Console):
    def on_broken_pipe(self) -> None:
        """Work goes on unheard. rich would discard stdout too, and end the thread that spoke."""
        self.quiet = True


stderr = _Notes(stderr=True, soft_wrap=True)


def progress_bar() -> progress.Progress:
    return progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=stderr,
        transient=True,
        disable=not stderr.is_terminal,
        redirect_stdout=sys.stdout.isatty(),  # results then scroll above the bar
    )


def tracked(items: Iterable[_Item], title: str, total: int) -> Generator[_Item]:
    with progress_bar() as bar:
        yield from bar.track(items, total, description=title)
