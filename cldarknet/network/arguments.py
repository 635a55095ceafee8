"""Checks on what callers pass in."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from cldarknet.errors import CldarknetError
from cldarknet.graph.tensors import Floats

PRECISIONS = ("fp32", "fp16")


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise CldarknetError(f"precision can be {' or '.join(PRECISIONS)}, not {precision!r}.")


def check_number(name: str, value: object, least: float, most: float) -> None:
    if not (isinstance(value, Real) and least <= float(value) <= most):
        raise CldarknetError(f"{name} is a number from {least:g} to {most:g}, not {value!r}.")


def check_count(name: str, value: object) -> int:
    if not (isinstance(value, Integral) and int(value) > 0):
        raise CldarknetError(f"{name} is a whole number above 0, not {value!r}.")
    return int(value)


def as_floats(values: ArrayLike, what: str) -> Floats:
    try:
        return np.asarray(values).astype(np.float32, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise CldarknetError(f"{what} must be an array of real numbers ({error}).") from error
