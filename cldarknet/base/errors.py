"""The one error that users see, and helpers for wording it so that it is safe to print."""

import difflib
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

from cldarknet.base.addresses import hide_secrets_in

StrPath = str | os.PathLike[str]

# Control characters, those that break or reverse a line, and the bytes of a name that is not UTF-8.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class CldarknetError(Exception):
    """A problem that the user can mend. Its message names the cause and what to do next."""

    def __init__(self, *parts: object) -> None:
        super().__init__(*(harmless(str(part)) for part in parts))  # so in `repr` and `args` too


class UnavailableError(CldarknetError):
    """A source is not there, but may be later."""


class DamagedError(CldarknetError):
    """A video gave what frames it could, but something was wrong with it."""


class TooManyBoxesError(CldarknetError):
    """One picture is too much for the device, by its size or its boxes. Others may not be."""


class EndOfRun(Exception):  # noqa: N818
    """The user has seen enough: a window was closed, or the time is up."""


@contextmanager
def file_errors(action: str, path: StrPath) -> Iterator[None]:
    """Report an operating system error as "cannot <action> <path>: <reason>"."""
    try:
        yield
    except OSError as error:
        with suppress(AttributeError, TypeError):  # it may have no name, or a read-only one
            error.filename = hide_secrets_in(error.filename)  # a traceback shows the cause too
        raise CldarknetError(f"cannot {action} {path}: {error.strerror or error}") from error


this_process = cache(os.getpid)  # a system call can take microseconds
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=this_process.cache_clear)


def refuse_if_forked(process: int, started: str) -> None:
    """A child would wait for ever for threads that only `process` has, a driver's among them."""
    if this_process() != process:
        raise CldarknetError(
            f"{started} was started before this process was forked. Start processes with "
            '"spawn", or use cldarknet only after the fork.'
        )


def did_you_mean(word: str, known: Iterable[str], nearness: float = 0.5) -> str:
    """Return a sentence, led by a space, that offers the nearest known word; or nothing."""
    nearest = difflib.get_close_matches(word[:100], sorted(known), n=1, cutoff=nearness)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def clock_time(seconds: float) -> str:
    """As a player shows it: 1:07.25, or 2:01:07.25."""
    minutes, rest = divmod(round(seconds, 2), 60)
    hours, minutes = divmod(int(minutes), 60)
    return f"{hours}:{minutes:02}:{rest:05.2f}" if hours else f"{minutes}:{rest:05.2f}"


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot act on the terminal that shows it."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def harmless(message: str) -> str:
    """Lines that may quote the user's text, with no control character and no address's secrets."""
    return "\n".join(map(printable, hide_secrets_in(message).split("\n")))


def logger(name: str) -> logging.Logger:
    """One whose messages are harmless in whichever handler shows them."""

    def make_harmless(record: logging.LogRecord) -> bool:
        record.msg, record.args = harmless(record.getMessage()), ()
        return True

    (made := logging.getLogger(name)).addFilter(make_harmless)
    return made
