"""Notes and progress bars on stderr. Styles and bars appear only when it is a terminal."""

import os
import sys
from collections.abc import Generator, Iterable
from contextlib import suppress
from typing import TypeVar

_Item = TypeVar("_Item")

_TERMINAL_VARIABLES = "TTY_COMPATIBLE", "FORCE_COLOR"  # with these, rich may take a pipe for one


class Bar:
    """A job's progress, shown inside a `with` block. This one is for a log, and shows nothing."""

    def __enter__(self) -> "Bar":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def advance(self) -> None:
        pass

    def update(self, title: str, done: int) -> None:
        pass


def progress_bar(title: str, total: int | None, done: int = 0) -> Bar:
    if not _may_be_terminal():
        return Bar()
    from cldarknet.base.terminal import TerminalBar

    return TerminalBar(title, total, done)


def tracked(items: Iterable[_Item], title: str, total: int) -> Generator[_Item]:
    with progress_bar(title, total) as bar:
        for item in items:
            yield item
            bar.advance()


def say(line: str, style: str = "") -> None:
    with suppress(OSError):  # a closed pipe, or a log on a full disk
        if _may_be_terminal():
            from cldarknet.base.terminal import say_styled

            say_styled(line, style)
        elif sys.stderr:
            print(f"{line}\n", end="", file=sys.stderr, flush=True)  # in one write, among threads


def _may_be_terminal() -> bool:
    """Only then is rich loaded, which takes a twentieth of a small model's whole run."""
    with suppress(AttributeError, ValueError):  # there is no stderr, or it is closed
        return any(map(os.environ.get, _TERMINAL_VARIABLES)) or sys.stderr.isatty()
    return False
