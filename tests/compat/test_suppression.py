"""NMS on the host, which compares a box only with its neighbours."""

import numpy as np
import pytest

from cldarknet import darknet
from cldarknet.compat import suppression
from cldarknet.results.overlap import iou


def crowd():
    random = np.random.default_rng(0)
    return np.hstack((random.uniform(0, 300, (400, 2)), np.exp(random.uniform(0, 6, (400, 2)))))


def by_every_pair(ranked, overlaps, threshold):
    kept = []
    for box in ranked:
        if (overlaps[kept, box] <= threshold).all():
            kept.append(box)
    return kept


@pytest.mark.parametrize("threshold", [0, 0.05, 0.45, 0.9, 1])
def test_iou_keeps_what_every_pair_would(threshold):
    boxes, scores = crowd(), np.linspace(1, 0.1, 400)
    boxes[[3, 50], 2], boxes[7, 0], boxes[9] = np.inf, np.nan, boxes[8]
    expected = by_every_pair(range(400), iou(boxes, boxes), threshold)
    suppression.suppress(boxes, scores, threshold)
    assert np.flatnonzero(scores).tolist() == expected


@pytest.mark.parametrize("threshold", [0, 0.05, 0.45, 0.9])
def test_covering_keeps_what_every_pair_would(threshold):
    boxes = crowd()
    low, high = boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2 + 1
    shared = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    covered = shared.clip(0).prod(axis=2) / (high - low).prod(axis=1)
    kept = darknet.non_max_suppression_fast(list(enumerate(boxes)), threshold)
    expected = by_every_pair(high[:, 1].argsort()[::-1], covered, threshold)
    assert [number for number, _ in kept] == expected


def test_distant_boxes_are_not_compared():
    boxes = np.array([(20 * (n % 50), 20 * (n // 50), 10, 10) for n in range(2500)], np.float32)
    pairs = []

    def overlaps(one, rest):
        pairs.append(len(rest))
        return iou(boxes[None, one], boxes[rest])[0]

    assert len(suppression.survivors(boxes, np.arange(2500), overlaps, 0.45)) == 2500
    assert sum(pairs) < 2500 * 50
