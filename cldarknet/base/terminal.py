"""All that rich draws. It is slow to load, so this module is imported only where it is used."""

import sys
from collections.abc import Iterable, Sequence

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cldarknet.base.display import Bar


class _Notes(Console):
    def on_broken_pipe(self) -> None:
        """Work goes on unheard. rich would discard stdout too, and end the thread that spoke."""
        self.quiet = True


stderr = _Notes(stderr=True, soft_wrap=True)


def say_styled(line: str, style: str) -> None:
    stderr.print(Text(line, style))


def table_text(headings: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """For stdout. A heading that starts with ">" aligns its column to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        title = heading.lstrip(">")
        table.add_column(title, justify="left" if title == heading else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    screen = Console(width=None if sys.stdout.isatty() else 1000)
    with screen.capture() as captured:
        screen.print(table)
    return captured.get()


class TerminalBar(Bar):
    def __init__(self, title: str, total: int | None, done: int) -> None:
        self._display = progress.Progress(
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
        self._task = self._display.add_task(title, total=total, completed=done)

    def __enter__(self) -> Bar:
        self._display.start()
        self._display.refresh()  # inside another bar, it would wait for that one's next turn
        return self

    def __exit__(self, *_: object) -> None:
        self._display.stop()

    def advance(self) -> None:
        self._display.advance(self._task)

    def update(self, title: str, done: int) -> None:
        self._display.update(self._task, completed=done, description=title)


class DownloadBar:
    """The progress bar that pooch expects. A log gets its last state."""

    def __init__(self, title: str) -> None:
        self.total = 0
        columns = (*progress.Progress.get_default_columns(), progress.DownloadColumn())
        self.display = progress.Progress(*columns, console=stderr)
        self._task = self.display.add_task(title, total=None, visible=False)

    def update(self, size: int) -> None:
        self.display.update(self._task, total=self.total or None, advance=size, visible=True)

    def reset(self) -> None:
        self.display.update(self._task, completed=0)

    def close(self) -> None:
        self.display.refresh()
