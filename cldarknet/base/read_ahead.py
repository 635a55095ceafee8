"""Reading a large file whole, perhaps on a core that is idle while Python loads its modules."""

import mmap
import os
import sys
from concurrent.futures import Future
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

from cldarknet.base.limits import MOST_PARAMETERS
from cldarknet.base.workers import Workers

_Identity = tuple[int, int, int, int]

_begun: dict[_Identity, Future[memoryview]] = {}


def read_ahead(path: Path) -> None:
    """Begin what `contents` will be asked for. Only that reports what is wrong with the file."""

    def read() -> memoryview:
        with path.open("rb") as file:
            return _read(file)

    with suppress(OSError, ValueError):
        status = path.stat()
        if path.is_file() and status.st_size <= 4 * MOST_PARAMETERS:
            _begun[_identity(status)] = Workers(1).submit(read)


def contents(file: BufferedReader) -> memoryview:
    """All the bytes of a file that is not empty, in memory that the caller may change."""
    begun = _begun.pop(_identity(os.fstat(file.fileno())), None)
    return begun.result() if begun and not begun.exception() else _read(file)


def _identity(status: os.stat_result) -> _Identity:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _read(file: BufferedReader) -> memoryview:
    """A map of the file itself would be quicker, but kills the process if the file is rewritten."""
    memory = memoryview(_untouched(os.fstat(file.fileno()).st_size))
    file.seek(0)
    return memory[: file.readinto(memory)]


def _untouched(size: int) -> mmap.mmap:
    """Python would fill a bytearray with zeros first, and hold its lock meanwhile."""
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    if sys.platform == "linux":
        with suppress(OSError):  # a kernel without huge pages
            memory.madvise(mmap.MADV_HUGEPAGE)
    return memory
