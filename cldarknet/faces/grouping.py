"""From a cascade's hits to one box for each object, as OpenCV's groupRectangles gives them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Wholes = NDArray[np.int_]

_MARGIN = 0.2  # of a box, by which one inside it may stick out
_FEW = 3
_AT_ONCE = 1024  # boxes that are compared with all the others


def group_hits(hits: NDArray[Any], min_neighbors: int) -> tuple[Wholes, Wholes]:
    """Return x, y, width and height, and the hits that each box stands for. The most come first."""
    counted = hits["parent"] >= 0
    if min_neighbors == 0:
        boxes, counts = hits["xywh"][counted], np.ones(counted.sum(), int)
    else:
        boxes, counts = _mean_boxes(hits["xywh"][counted], _roots(hits["parent"])[counted])
        boxes, counts = boxes[counts > min_neighbors], counts[counts > min_neighbors]
        kept = ~_is_swallowed(boxes, counts)
        boxes, counts = boxes[kept], counts[kept]
    order = np.lexsort((*boxes.T[[3, 2, 0, 1]], -counts))
    return boxes[order], counts[order]


def _roots(parents: Wholes) -> Wholes:
    parents = np.maximum(parents, 0)
    while not np.array_equal(parents, higher := parents[parents]):
        parents = higher
    return parents


def _mean_boxes(boxes: Wholes, roots: Wholes) -> tuple[Wholes, Wholes]:
    counts = np.bincount(roots)
    (clusters,) = counts.nonzero()
    sums = np.array([np.bincount(roots, column)[clusters] for column in boxes.T], np.float32)
    return np.rint(sums * (1 / counts[clusters].astype(np.float32))).astype(int).T, counts[clusters]


def _is_swallowed(boxes: Wholes, counts: Wholes) -> NDArray[np.bool_]:
    """A box inside another goes if that has more hits, or if its own are few."""
    low, high = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    margins = np.rint(_MARGIN * boxes[:, 2:])
    swallowed = np.zeros(len(boxes), bool)
    for first in range(0, len(boxes), _AT_ONCE):
        own = np.arange(first, min(first + _AT_ONCE, len(boxes)))
        inside = ((low[own, None] >= low - margins) & (high[own, None] <= high + margins)).all(2)
        inside[own - first, own] = False
        is_weaker = (counts > np.maximum(counts[own, None], _FEW)) | (counts[own, None] < _FEW)
        swallowed[own] = (inside & is_weaker).any(axis=1)
    return swallowed
