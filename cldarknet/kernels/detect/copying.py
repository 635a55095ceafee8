"""Copying a batch's pixels on the host, which one thread does more slowly than a GPU detects."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.errors import this_process
from cldarknet.base.workers import Workers

Copy = tuple[NDArray[np.uint8], NDArray[np.uint8]]  # to, from

_HELPERS = 5  # more only queue for Python's lock
_HELPER_BYTES = 2**21  # less is not worth waking one


def copy_all(copies: Sequence[Copy], size: int) -> None:
    left = iter(copies)
    if (wanted := min(_HELPERS, len(copies) - 1, size // _HELPER_BYTES)) < 1:
        _copy(left)
        return
    helps = [_helpers(this_process()).submit(_copy, left) for _ in range(wanted)]
    try:
        _copy(left)
    finally:
        for done in helps:
            if not done.cancel():  # nobody waits for a helper that has not woken yet
                done.result()


@cache
def _helpers(_process: int) -> Workers:
    """A forked child has none of its parent's threads."""
    return Workers(_HELPERS)


def _copy(left: Iterator[Copy]) -> None:
    for to, source in left:
        to[...] = source
