"""Checks on what callers pass in."""

import numpy as np
from numpy.typing import ArrayLike

from cldarknet.errors import CldarknetError
from cldarknet.graph.tensors import Floats

PRECISIONS = ("fp32",)


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise CldarknetError(f"precision can be {' or '.join(PRECISIONS)}, not {precision!r}.")


def as_floats(values: ArrayLike, what: str) -> Floats:
    try:
        return np.asarray(values).astype(np.float32, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise CldarknetError(f"{what} must be an array of real numbers ({error}).") from error
