"""Shortcuts that change the whole process, so only the `cldarknet` program takes them."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SECONDS_TO_START = 3
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BLOCK = 2**23  # bytes; a 1080p frame's block is still reused


def shorten_imports() -> None:
    _put_off_collecting()
    # NumPy's idle threads would spin for a tenth of a second, on cores that have work to do.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def return_large_blocks() -> None:
    """Left alone, glibc has each thread keep the memory of the largest picture that it saw."""
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2 * _LARGE_BLOCK)


@contextmanager
def hidden(module: str) -> Iterator[None]:
    """Libraries that try to import it inside the block find that it is not installed."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(module, None)
    try:
        yield
    finally:
        if modules[module] is None:
            del modules[module]


def _put_off_collecting() -> None:
    """Loading modules makes many objects and no garbage."""
    gc.disable()
    resume = threading.Timer(_SECONDS_TO_START, gc.enable)
    resume.daemon = True
    resume.start()
