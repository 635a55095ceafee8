"""Lines of YOLO text that were read as polygons, but may be boxes with keypoints, or with ids.

A polygon and a rotated box need not be told apart here, since they give the same upright box.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from cldarknet.formats.annotations.objects import Floats, Objects
from cldarknet.formats.annotations.yolo import ONLY_BOXES, SAY_WHICH
from cldarknet.formats.labels import FAR_OUTSIDE, ROUNDING, Problem

_Line = tuple[Objects, int, Floats]  # its file's objects, its row, and its numbers

_MOST, _SEVERAL = 0.75, 6


def ambiguous_lines(labels: Sequence[Objects]) -> list[Problem]:
    """Lines of keypoints have one length, and start with a box that holds their points.

    That is judged over the whole set, and then by folder, as sets are merged from several tools.
    """
    by_folder = defaultdict(list)
    for objects in labels:
        for row, outline in enumerate(objects.outlines or ()):
            if isinstance(outline, list) and objects.file:
                by_folder[objects.file.parent].append((objects, row, outline[0].ravel()))
    whole = [line for lines in by_folder.values() for line in lines]
    for lines in (whole, *(own for own in by_folder.values() if _SEVERAL <= len(own) < len(whole))):
        for test, extra, advice in (
            (_has_keypoints, "keypoints", SAY_WHICH),
            (_has_an_id, "a score and an id", f"{ONLY_BOXES} {SAY_WHICH}"),
        ):
            if doubtful := _mostly(test, lines):
                objects, row, numbers = doubtful[0]
                what = f"its {len(numbers) + 1} columns may be a polygon, or a box with {extra}"
                more = f", and so may {len(doubtful) - 1:,} more lines" if doubtful[1:] else ""
                return [Problem(f"{objects.where(row)}: {what}{more}. {advice}")]
    return []


def _mostly(test: Callable[[Floats], Floats], lines: Sequence[_Line]) -> list[_Line]:
    by_length = defaultdict(list)
    for line in lines:
        by_length[len(line[2])].append(line)
    usual = max(by_length.values(), key=len, default=[])
    if 2 * len(usual) <= len(lines):
        return []
    fits = test(np.array([line[2] for line in usual]))
    return [usual[index] for index in np.flatnonzero(fits)] if fits.mean() >= _MOST else []


def _has_keypoints(numbers: Floats) -> Floats:
    return np.asarray(np.logical_or.reduce([_holds_its_points(numbers, each) for each in (2, 3)]))


def _has_an_id(numbers: Floats) -> Floats:
    """For each line, whether it is a box and two more numbers, of which one is whole."""
    is_box = (np.abs(numbers[:, :2] - 0.5) + numbers[:, 2:4] / 2 <= 0.5 + FAR_OUTSIDE).all(axis=1)
    return np.asarray(is_box & (numbers[:, 4:] % 1 == 0).any(axis=1) & (numbers.shape[1] == 6))


def _holds_its_points(numbers: Floats, each: int) -> Floats:
    """For each line, whether it is a box in the picture around most keypoints of `each` numbers."""
    if (numbers.shape[1] - 4) % each:
        return np.zeros(len(numbers))
    centre, size = numbers[:, None, :2], numbers[:, None, 2:4]
    points = numbers[:, 4:].reshape(len(numbers), -1, each)[..., :2]
    is_box = (np.abs(centre - 0.5) + size / 2 <= 0.5 + ROUNDING).all(axis=(1, 2))
    is_near = (np.abs(points - centre) <= 0.6 * size + ROUNDING).all(axis=2)
    is_unlabelled = (points <= 0).all(axis=2)
    return np.asarray(is_box & ((is_near | is_unlabelled).mean(axis=1) >= _MOST))
