"""Whether labels are centres and sizes. One box seldom shows that, but a set of them does."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from cldarknet.formats.labels import FAR_OUTSIDE, NO_BOXES, ROUNDING, Boxes, Problem
from cldarknet.results.overlap import Array

_NEARLY_ALL = 0.95
_FEW, _SEVERAL = 3, 6  # boxes: fewer may be chance
_SPECK = 0.02
# How to get centre x, centre y, width and height from columns in another order.
_ORDERS: dict[str, Callable[..., tuple[Array, ...]]] = {
    "left, right, top and bottom": lambda a, b, c, d: ((a + b) / 2, (c + d) / 2, b - a, d - c),
    "centre, height and width": lambda x, y, h, w: (x, y, w, h),
    "size and then centre": lambda w, h, x, y: (x, y, w, h),
    "centre x, width, centre y and height": lambda x, w, y, h: (x, y, w, h),
}


def wrong_coordinates(images: Sequence[Path], boxes: list[Boxes], source: str) -> Problem | None:
    """Over the whole set, and then by folder, as sets are merged from several tools."""
    by_folder = defaultdict(list)
    for image, own in zip(images, boxes, strict=True):
        by_folder[str(image.parent)].append(own)
    for place, some in ((source, boxes), *by_folder.items()):
        if kind := _other_coordinates(np.concatenate([NO_BOXES, *some])):
            advice = "Write each box as centre x, centre y, width, height, within its picture."
            return Problem(f"the numbers in the labels of {place} look like {kind}. {advice}")
    return None


def _other_coordinates(boxes: Boxes) -> str | None:
    """What the four numbers look like, if that is not a centre and a size."""
    numbers = np.unique(boxes[:, 1:], axis=0).astype(float)
    if len(numbers) < _FEW:
        return None
    if (numbers < _SPECK).all():
        return "fractions that were divided by the picture's size twice"
    if _are_corners(numbers):
        return "corners (left, top, right, bottom)"
    outside = _is_outside(numbers).sum()
    if outside >= max(_SEVERAL, len(numbers) / 20):
        misfits = {
            name: _is_outside(np.column_stack(order(*numbers.T))).sum()
            for name, order in _ORDERS.items()
        }
        if misfits[best := min(misfits, key=misfits.__getitem__)] <= outside / 20:
            return best
    if _are_corner_and_size(numbers):
        return "the top left corner and the size"
    if (_overshoot(numbers) > FAR_OUTSIDE).any(axis=1).sum() >= max(_SEVERAL, len(numbers) / 2):
        return "something else, since most boxes reach far outside their pictures"
    return None


def _overshoot(numbers: Array) -> Array:
    """How far each box reaches out of its picture, in x and y."""
    return np.asarray(np.abs(numbers[:, :2] - 0.5) + numbers[:, 2:] / 2 - 0.5)


def _is_outside(numbers: Array) -> Array:
    return np.asarray(((_overshoot(numbers) > ROUNDING) | (numbers[:, 2:] <= 0)).any(axis=1))


def _are_corners(numbers: Array) -> bool:
    """The second pair is beyond the first. So it is for close-ups, but they are near the middle."""
    first, second = numbers[:, :2], numbers[:, 2:]
    if (second > first).all(axis=1).mean() < _NEARLY_ALL:
        return False
    is_far_out = _overshoot(numbers) > np.maximum(second / 8, ROUNDING)
    is_astray = (is_far_out & (np.abs(first - 0.5) > 0.2)).any(axis=1)
    if is_astray.sum() >= max(_FEW, len(numbers) / 10):
        return True
    # Or else the "size" keeps its distance from the "centre", wherever the box is.
    keeps_distance = (second - first).std(axis=0) < first.std(axis=0) / 2
    return len(numbers) >= 2 * _SEVERAL and bool(keeps_distance.all())


def _are_corner_and_size(numbers: Array) -> bool:
    """Boxes that were merely not clipped would cross the right and bottom edges too."""
    first, size = numbers[:, :2], numbers[:, 2:]
    slack = (size / 10).clip(0.001, ROUNDING)
    is_before = size / 2 - first > slack
    before, beyond = is_before.any(axis=1).sum(), (first + size - 1 > slack).any(axis=1).sum()
    is_clear = before >= max(_FEW, len(numbers) / 100) and is_before.any(axis=0).all()
    return bool(is_clear and beyond <= before // 5)
