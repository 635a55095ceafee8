"""Shortcuts that change the whole process, so only the `cldarknet` program takes them."""

import dataclasses
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_SECONDS_TO_START = 3


def shorten_imports() -> None:
    _put_off_collecting()
    _put_off_dataclass_methods()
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


def _put_off_dataclass_methods() -> None:
    """Compile each at its first call. Most are never called, and took a seventh of the imports.

    Python 3.13 compiles a class's methods together, and has no such function.
    """
    create: Any = vars(dataclasses).get("_create_fn")

    def create_later(name: str, *source: Any, **scope: Any) -> Callable[..., Any]:
        method = cache(lambda: create(name, *source, **scope))

        def call(*operands: Any) -> Any:
            return method()(*operands)

        call.__name__ = name
        return method() if name == "__init__" else call

    if create:
        vars(dataclasses)["_create_fn"] = create_later
