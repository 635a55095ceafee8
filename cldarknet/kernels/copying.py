"""Copying a batch's pixels on the host, which one thread does more slowly than a GPU detects."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import cache
from queue import SimpleQueue
from threading import Thread

import numpy as np
from numpy.typing import NDArray

Copy = tuple[NDArray[np.uint8], NDArray[np.uint8]]  # to, from
_Calls = SimpleQueue[tuple[Iterator[Copy], Future[None]]]

_HELPERS = 5  # more only queue for Python's lock
_HELPER_BYTES = 2**21  # less is not worth waking one


def copy_all(copies: Sequence[Copy]) -> None:
    wanted = min(_HELPERS, len(copies) - 1, sum(to.size for to, _ in copies) // _HELPER_BYTES)
    left, helps = iter(copies), [Future[None]() for _ in range(wanted)]
    for done in helps:
        _helpers(os.getpid()).put((left, done))
    try:
        _copy(left)
    finally:
        for done in helps:
            if not done.cancel():  # nobody waits for a helper that has not woken yet
                done.result()


@cache
def _helpers(_process: int) -> _Calls:
    """Not the standard pool, which is dead after a fork and once the main thread has ended."""
    calls = _Calls()
    for _ in range(_HELPERS):
        Thread(target=_help, args=(calls,), name="cldarknet copier", daemon=True).start()
    return calls


def _help(calls: _Calls) -> None:
    while True:
        _answer(*calls.get())


def _answer(left: Iterator[Copy], done: Future[None]) -> None:
    if done.set_running_or_notify_cancel():
        try:
            _copy(left)
        except Exception as error:
            done.set_exception(error)
        else:
            done.set_result(None)


def _copy(left: Iterator[Copy]) -> None:
    for to, source in left:
        to[...] = source
