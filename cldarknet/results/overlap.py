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

    Only neighbours are compared: such a pair's centres are under width / (2 least) apart.
    """
    rows, columns = pairs_within(a, b, a[:, 2:] / (2 * least))
    overlaps = paired_iou(a[rows], b[columns])
    return rows[overlaps > least], columns[overlaps > least], overlaps[overlaps > least]


def pairs_within(a: Array, b: Array, reach: Array) -> tuple[Array, Array]:
    """The rows of the pairs whose centres are within `a`'s reach in x and y, found by sorting."""
    order = np.argsort(b[:, 0])
    first, end = b[order, 0].searchsorted((a[:, 0] - reach[:, 0], a[:, 0] + reach[:, 0]))
    counts = np.maximum(end - first, 0)
    rows = np.repeat(np.arange(len(a)), counts)
    columns = order[np.arange(len(rows)) + np.repeat(first + counts - counts.cumsum(), counts)]
    is_near = np.abs(a[rows, 1] - b[columns, 1]) < reach[rows, 1]
    return rows[is_near], columns[is_near]


@np.errstate(over="ignore", invalid="ignore")  # an untrained network gives infinite boxes
def paired_iou(a: Array, b: Array) -> Array:
    shared = _shared(a, b)
    either = _area(a[..., 2:]) + _area(np.maximum(b[..., 2:], 0)) - shared
    return np.asarray(np.nan_to_num(shared / (either + 1e-12)))


def paired_cover(a: Array, b: Array) -> Array:
    """The share of each box of `a` that lies in its box of `b`."""
    return np.asarray(_shared(a, b) / (_area(a[..., 2:]) + 1e-12))


def paired_rotated_iou(a: Array, b: Array) -> Array:
    """Of polygons, given as [pair][corner][x, y]. Those of `a` are convex."""
    a, b = (one @ (1, 1j) for one in (a, b))
    a = np.where(_signed_area(a)[:, None] < 0, a[:, ::-1], a)
    inside = b
    for start, end in zip(a.T, np.roll(a, -1, axis=1).T, strict=True):
        inside = _clipped(inside, start[:, None], np.exp(1j * np.angle(end - start))[:, None])
    own, other, shared = (np.abs(_signed_area(one)) for one in (a, b, inside))
    return np.asarray(np.minimum(shared, own) / (own + other - np.minimum(shared, own) + 1e-12))


def _clipped(polygons: Array, start: Array, direction: Array) -> Array:
    """What lies left of a line. Points are complex numbers.

    Corners beyond the line move onto it, where they enclose nothing, and each gains a successor
    where its edge crosses. So all polygons keep equally many corners.
    """
    here = (polygons - start) / direction  # the line is now the real axis
    following = np.roll(here, -1, axis=1)
    crosses = here.imag * following.imag < 0
    share = here.imag / np.where(crosses, here.imag - following.imag, 1)
    moved = here.real + 1j * np.maximum(here.imag, 0)
    crossings = np.where(crosses, here + share * (following - here), moved)
    corners = np.stack((moved, crossings), axis=2).reshape(len(here), 2 * here.shape[1])
    return np.asarray(corners * direction + start)


def _signed_area(polygons: Array) -> Array:
    return np.asarray((polygons.conj() * np.roll(polygons, -1, axis=1)).imag.sum(axis=1) / 2)


def _shared(a: Array, b: Array) -> Array:
    a_size, b_size = a[..., 2:], np.maximum(b[..., 2:], 0)
    reach = (a_size + b_size) / 2 - np.abs(a[..., :2] - b[..., :2])
    return _area(np.minimum(reach, np.minimum(a_size, b_size)).clip(0))


def _area(sizes: Array) -> Array:
    return np.asarray(sizes[..., 0] * sizes[..., 1])  # prod() is slow over so short an axis
