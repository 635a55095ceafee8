"""Shortcuts that change the whole process, so only the `cldarknet` program takes them."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SECONDS_TO_START = 3


def shorten_imports() -> None:
    _put_off_collecting()
    # NumPy's idle threads would spin for a tenth of a second, on cores that have work to do.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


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
