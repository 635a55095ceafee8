"""Score the ids in `detect --track --json FILE` against ground truth in MOTChallenge's form.

    python -m tools.score_tracks gt.txt tracks.json

MOTA is by Bernardin and Stiefelhagen (2008), and IDF1 by Ristani et al. (2016).
"""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cldarknet.analytics.assignment import assign
from cldarknet.results.overlap import Array, iou

_LEAST_IOU = 0.5


class Scores(NamedTuple):
    idf1: float
    mota: float
    switches: int
    ids: int


def score(truth_file: Path, results_file: Path) -> Scores:
    """Over the frames that the results have. A box without an id is no part of any track."""
    truth = np.loadtxt(truth_file, delimiter=",")
    agreements: Counter[tuple[int, int]] = Counter()
    latest: dict[int, int] = {}  # the id that each true object had last
    true_boxes = own_boxes = matched = switches = 0
    ids: set[int] = set()
    for record in map(json.loads, results_file.read_text().splitlines()):
        rows = truth[truth[:, 0] == record["frame"] + 1]
        tracked = [one for one in record["detections"] if one["track_id"] is not None]
        true_ids, own_ids = rows[:, 1].astype(int).tolist(), [one["track_id"] for one in tracked]
        corners = np.reshape([one["box"] for one in tracked], (-1, 4))
        corners[:, 2:] -= corners[:, :2]
        overlaps = iou(_centred(rows[:, 2:6]), _centred(corners))
        down, across = np.nonzero(overlaps >= _LEAST_IOU)
        pairs = [(true_ids[row], own_ids[column]) for row, column in zip(down, across, strict=True)]
        agreements.update(pairs)
        # An earlier match stands while it is good enough. Then come the most pairs, and the best.
        stands = np.array([latest.get(true) == own for true, own in pairs])
        gains = 0.9 * stands + 0.09 + 0.001 * overlaps[down, across]
        for row, column in assign(down, across, gains).items():
            switches += latest.get(true_ids[row], own_ids[column]) != own_ids[column]
            latest[true_ids[row]], matched = own_ids[column], matched + 1
        true_boxes, own_boxes = true_boxes + len(rows), own_boxes + len(tracked)
        ids.update(own_ids)
    down, across = np.transpose(list(agreements))
    identities = assign(down, across, np.array([*agreements.values()]) / matched)
    idf1 = 2 * sum(agreements[pair] for pair in identities.items()) / (true_boxes + own_boxes)
    errors = (true_boxes - matched) + (own_boxes - matched) + switches
    return Scores(idf1, 1 - errors / true_boxes, switches, len(ids))


def _centred(boxes: Array) -> Array:
    return np.hstack((boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]))


if __name__ == "__main__":
    scores = score(*map(Path, sys.argv[1:3]))
    print("IDF1 {:.3f}, MOTA {:.3f}, {} switches, {} ids".format(*scores))
