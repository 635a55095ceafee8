"""How much boxes overlap, for the work that is done on the host."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def iou(a: Array, b: Array) -> Array:
    """Of every pair of boxes, given as centres and sizes."""
    return paired_iou(a[:, None], b)


def close_pairs(a: Array, b: Array, least: float) -> tuple[Array, Array, Array]:
    """The row in `a`, the row in `b` and the IoU of each pair whose IoU is above `least`.

    Only neighbours in x are compared: such a pair's centres are under width / (2 least) apart.
    """
    order, reach = np.argsort(b[:, 0]), a[:, 2] / (2 * least)
    first, end = b[order, 0].searchsorted((a[:, 0] - reach, a[:, 0] + reach))
    counts = np.maximum(end - first, 0)
    rows = np.repeat(np.arange(len(a)), counts)
    columns = order[np.arange(len(rows)) + np.repeat(first + counts - counts.cumsum(), counts)]
    is_near = np.abs(a[rows, 1] - b[columns, 1]) < a[rows, 3] / (2 * least)
    rows, columns = rows[is_near], columns[is_near]
    overlaps = paired_iou(a[rows], b[columns])
    return rows[overlaps > least], columns[overlaps > least], overlaps[overlaps > least]


@np.errstate(over="ignore", invalid="ignore")  # an untrained network gives infinite boxes
def paired_iou(a: Array, b: Array) -> Array:
    a_size, b_size = a[..., 2:], np.maximum(b[..., 2:], 0)
    reach = (a_size + b_size) / 2 - np.abs(a[..., :2] - b[..., :2])
    shared = _area(np.minimum(reach, np.minimum(a_size, b_size)).clip(0))
    either = _area(a_size) + _area(b_size) - shared
    return np.asarray(np.nan_to_num(shared / (either + 1e-12)))


def _area(sizes: Array) -> Array:
    return np.asarray(sizes[..., 0] * sizes[..., 1])  # prod() is slow over so short an axis
