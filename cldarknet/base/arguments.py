"""Checks on what callers pass in."""

import operator
from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cldarknet.base.errors import CldarknetError

Size = int | tuple[int, int] | None  # one side of a square, or (width, height)

PRECISIONS = ("fp32", "fp16")


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise CldarknetError(f"precision can be {' or '.join(PRECISIONS)}, not {precision!r}.")


def check_number(name: str, value: object, least: float, most: float) -> None:
    if not (isinstance(value, Real) and least <= float(value) <= most):
        raise CldarknetError(f"{name} is a number from {least:g} to {most:g}, not {value!r}.")


def check_count(name: str, value: object, least: int = 1) -> int:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise CldarknetError(f"{name} is {_whole_number(least)}, not {value!r}.")
    return int(value)


def check_size(name: str, size: int | tuple[int, int], least: int = 1) -> tuple[int, int]:
    """From one side of a square, or (width, height)."""
    try:
        width, height = map(operator.index, size if isinstance(size, Sequence) else (size, size))
    except (TypeError, ValueError):
        width = height = -1
    if min(width, height) < least:
        raise CldarknetError(f"{name} is {_whole_number(least)}, or (width, height); not {size!r}.")
    return width, height


def _whole_number(least: int) -> str:
    return f"a whole number above {least - 1}" if least else "a whole number from 0 up"


def as_floats(values: ArrayLike, what: str) -> NDArray[np.float32]:
    try:
        return np.asarray(values).astype(np.float32, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise CldarknetError(f"{what} must be an array of real numbers ({error}).") from error
