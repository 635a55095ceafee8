"""NMS for calls that come with their own boxes, and no network or device."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.results.overlap import iou

Indices = NDArray[np.intp]


@np.errstate(invalid="ignore", over="ignore")  # an untrained network gives infinite boxes
def survivors(
    boxes: NDArray[Any],
    ranked: Indices,
    overlaps: Callable[[int, Indices], NDArray[Any]],
    threshold: float,
) -> list[int]:
    """Each box that is left removes the later ones that it overlaps by more than the threshold.

    Boxes are centres and sizes. Only neighbours in x are compared: if more than `threshold` of
    one box lies in another, their centres are under the other's width / (2 threshold) apart.
    """
    x, widths = boxes[ranked, 0].astype(float), boxes[ranked, 2].astype(float)
    reach = widths / (2 * threshold) if threshold > 0 else np.inf
    by_x = x.argsort()
    firsts, ends = x[by_x].searchsorted(x - reach), x[by_x].searchsorted(x + reach, "right")
    is_left = np.ones(len(ranked), bool)
    for place, (first, end) in enumerate(zip(firsts, ends, strict=True)):
        if is_left[place]:
            near = by_x[first:end]
            near = near[is_left[near] & (near > place)]
            is_left[near] = overlaps(ranked[place], ranked[near]) <= threshold
    return list(map(int, ranked[is_left]))


def suppress(boxes: NDArray[Any], scores: NDArray[Any], threshold: float) -> None:
    """Set the losers' scores to 0. Boxes are centres and sizes."""
    (present,) = (scores > 0).nonzero()
    ranked = present[np.argsort(-scores[present], kind="stable")]
    kept = survivors(
        boxes, ranked, lambda one, rest: iou(boxes[None, one], boxes[rest])[0], threshold
    )
    scores[np.setdiff1d(present, kept)] = 0


def suppress_by_class(boxes: NDArray[Any], scores: NDArray[Any], threshold: float) -> None:
    """`scores` is [box][class]."""
    for class_id in np.flatnonzero((scores > 0).sum(axis=0) > 1):
        suppress(boxes, scores[:, class_id], threshold)
