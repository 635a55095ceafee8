"""How much boxes overlap, for the work that is done on the host."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


@np.errstate(over="ignore", invalid="ignore")  # an untrained network gives infinite boxes
def iou(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """Of every pair of boxes, given as centres and sizes."""
    a_size, b_size = a[:, None, 2:], np.maximum(b[:, 2:], 0)
    reach = (a_size + b_size) / 2 - np.abs(a[:, None, :2] - b[:, :2])
    shared = np.minimum(reach, np.minimum(a_size, b_size)).clip(0).prod(axis=2)
    either = a_size.prod(axis=2) + b_size.prod(axis=1) - shared
    return np.asarray(np.nan_to_num(shared / (either + 1e-12)))
