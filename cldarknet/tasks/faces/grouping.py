"""From a cascade's hits to one box for each object, as OpenCV's groupRectangles gives them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Wholes = NDArray[np.int_]

_MARGIN = 0.2  # of a box, by which one inside it may stick out
_FEW = 3
_AT_ONCE = 1024  # boxes that are compared with all the others


@dataclass(frozen=True)
class Groups:
    """One box for each object. Those of the most hits come first."""

    xywh: Wholes
    counts: Wholes
    hits: NDArray[Any]  # all that count, also those that made no box
    _clusters: Wholes  # of each box
    _roots: Wholes  # the cluster of each hit

    def largest(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """From a value for each hit to the largest of each box's."""
        largest = np.full(self._roots.max(initial=0) + 1, -np.inf)
        np.maximum.at(largest, self._roots, values)
        return largest[self._clusters]


def group_hits(hits: NDArray[Any], min_neighbors: int) -> Groups:
    counted = hits["parent"] >= 0
    roots = _roots(hits["parent"])[counted] if min_neighbors else np.arange(counted.sum())
    hits, sizes = hits[counted], np.bincount(roots)
    (clusters,) = (sizes > min_neighbors).nonzero()
    boxes, counts = _mean_boxes(hits["xywh"], roots, clusters, sizes[clusters]), sizes[clusters]
    order = np.lexsort((*boxes.T[[3, 2, 0, 1]], -counts))
    if min_neighbors:
        order = order[~_is_swallowed(boxes, counts)[order]]
    return Groups(boxes[order], counts[order], hits, clusters[order], roots)


def _roots(parents: Wholes) -> Wholes:
    parents = np.maximum(parents, 0)
    while not np.array_equal(parents, higher := parents[parents]):
        parents = higher
    return parents


def _mean_boxes(boxes: Wholes, roots: Wholes, clusters: Wholes, counts: Wholes) -> Wholes:
    sums = np.array([np.bincount(roots, column)[clusters] for column in boxes.T], np.float32)
    return np.rint(sums * (1 / counts.astype(np.float32))).astype(int).T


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
