"""Anchors for a set of boxes: k-means, with 1 - IoU as the distance."""

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.results.overlap import Array

_STARTS, _ROUNDS, _MOST_BOXES = 8, 200, 20_000


def fit_anchors(sizes: Array, count: int) -> tuple[Array, float]:
    """From [box][width, height] to anchors by rising area, and their mean IoU with the boxes.

    It gives the best of a few starts, and the same result every time.
    """
    if not len(sizes):
        raise CldarknetError("there are no boxes to fit anchors to.")
    generator, attempts = np.random.default_rng(0), []
    sizes = generator.permutation(sizes.astype(np.float64))[:_MOST_BOXES]
    for _ in range(_STARTS):
        anchors = generator.choice(sizes, count, replace=len(sizes) < count)
        for _ in range(_ROUNDS):
            nearest, before = _overlaps(sizes, anchors).argmax(axis=1), anchors.copy()
            for index in np.unique(nearest):
                anchors[index] = sizes[nearest == index].mean(axis=0)
            if np.array_equal(anchors, before):
                break
        fit = float(_overlaps(sizes, anchors).max(axis=1).mean())
        attempts.append((anchors[anchors.prod(axis=1).argsort()], fit))
    return max(attempts, key=lambda attempt: attempt[1])


def _overlaps(sizes: Array, anchors: Array) -> Array:
    shared = np.minimum(sizes[:, None], anchors).prod(axis=2)
    return np.asarray(shared / (sizes.prod(axis=1)[:, None] + anchors.prod(axis=1) - shared))
