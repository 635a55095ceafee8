"""A whole set's detections and truths as columns, and the pairs of them that overlap.

Picture by picture, scoring would take longer than a fast GPU takes to detect.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from cldarknet.data.dataset import Example
from cldarknet.formats.annotations.objects import NO_OBJECTS, ROW, Objects
from cldarknet.results.overlap import Array, paired_cover, paired_iou

NONE = -1  # in the place of a row

Measure = Callable[[Array, Array], Array]  # the overlaps of rows of detections and rows of truths

_PAIRS_AT_ONCE = 2**15
_FARTHEST = 1e4  # pictures away; an untrained network gives infinite boxes, and NaN


@dataclass(frozen=True)
class Judged:
    """One picture, and what was found in it."""

    example: Example
    found: Array  # [detection][class, score, centre and size in fractions], best first
    shapes: Array | None = None  # each one's encoded mask, keypoints or corners, in pixels


@dataclass(frozen=True, kw_only=True)
class _Rows:
    """By picture, and within it as they were given."""

    picture: Array
    class_id: Array
    box: Array  # centre and size, in pixels

    def __len__(self) -> int:
        return len(self.picture)

    def of_picture(self, picture: int) -> Array:
        return np.arange(*self.picture.searchsorted((picture, picture + 1)))

    def place(self, row: int) -> int:
        """Among the rows of its picture."""
        return int(row - self.picture.searchsorted(self.picture[row]))

    def xyxy(self, row: int) -> Array:
        centre, size = self.box[row].reshape(2, 2)
        return np.concatenate((centre - size / 2, centre + size / 2))


@dataclass(frozen=True, kw_only=True)
class Found(_Rows):
    score: Array


@dataclass(frozen=True, kw_only=True)
class Truths(_Rows):
    area: Array
    is_crowd: Array
    is_ignored: Array  # a crowd or a difficult object, on which a detection is not right or wrong


@dataclass(frozen=True)
class Pairs:
    found: Array
    truth: Array
    overlap: Array

    def __getitem__(self, which: Array) -> "Pairs":
        return Pairs(self.found[which], self.truth[which], self.overlap[which])

    def nearest(self) -> "Pairs":
        """Each detection's best pair, in the detections' order. Of equals, the first truth wins."""
        ordered = self[np.lexsort((self.truth, -self.overlap, self.found))]
        return ordered[np.unique(ordered.found, return_index=True)[1]]


class Tables:
    def __init__(self, pictures: Sequence[Judged], classes: int) -> None:
        self.pictures, self.classes = pictures, classes
        self.found, self.truths = _found(pictures), _truths(pictures)

    @cached_property
    def ranks(self) -> Array:
        """How many detections of its class and picture are better than each."""
        groups = self._groups(self.found)
        order, ranks = groups.argsort(kind="stable"), np.empty(len(groups), int)
        ranks[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
        return ranks

    @cached_property
    def by_class(self) -> list[Array]:
        """The rows of each class's detections, best first."""
        class_ids, scores = self.found.class_id, self.found.score
        ends = np.bincount(class_ids, minlength=self.classes).cumsum()
        groups = np.split(class_ids.argsort(kind="stable"), ends[:-1])
        return [rows[np.argsort(-scores[rows], kind="stable")] for rows in groups]

    def box_overlap(self, found: Array, truths: Array) -> Array:
        """IoU or, with a crowd, the share of the detection that lies in it."""
        ours, theirs = self.found.box.take(found, 0), self.truths.box.take(truths, 0)
        overlaps, in_crowd = paired_iou(ours, theirs), self.truths.is_crowd[truths]
        overlaps[in_crowd] = paired_cover(ours[in_crowd], theirs[in_crowd])
        return overlaps

    def pairs(self, least: float, measure: Measure | None = None) -> Pairs:
        """Those of one class that overlap by `least` or more."""
        rows, groups = np.arange(len(self.found)), self._groups(self.found)
        candidates = _sharing_a_group(rows, groups, self._groups(self.truths))
        return _overlapping(candidates, measure or self.box_overlap, least)

    def pairs_of_any_class(self, least: float, rows: Array) -> Pairs:
        """For these rows of detections."""
        candidates = _sharing_a_group(rows, self.found.picture[rows], self.truths.picture)
        return _overlapping(candidates, self.box_overlap, least)

    def overshadowed(self, rows: Array, least: float) -> Array:
        """Those of these detections that overlap a better one of them, of whichever class."""
        pictures, boxes = self.found.picture[rows], self.found.box[rows]
        candidates = _sharing_a_group(np.arange(len(rows)), pictures, pictures)
        pairs = _overlapping(candidates, lambda a, b: paired_iou(boxes[a], boxes[b]), least)
        return np.asarray(rows[pairs.found[pairs.truth < pairs.found]])

    def _groups(self, rows: _Rows) -> Array:
        return np.asarray(rows.picture * self.classes + rows.class_id)


def _found(pictures: Sequence[Judged]) -> Found:
    rows = np.concatenate([np.zeros((0, 6)), *(one.found for one in pictures)])
    picture = np.repeat(np.arange(len(pictures)), [len(one.found) for one in pictures])
    sizes = np.array([one.example.size * 2 for one in pictures]).reshape(-1, 4)
    box = np.fmax(np.fmin(rows[:, 2:], _FARTHEST), -_FARTHEST) * sizes.take(picture, 0)
    return Found(picture=picture, class_id=rows[:, 0].astype(int), score=rows[:, 1].copy(), box=box)


def _truths(pictures: Sequence[Judged]) -> Truths:
    objects = [NO_OBJECTS, *(one.example.objects for one in pictures)]
    rows = np.concatenate([own.rows for own in objects], dtype=ROW)
    corner, size = np.split(rows["box"], 2, axis=1)
    return Truths(
        picture=np.repeat(np.arange(len(pictures)), list(map(len, objects[1:]))),
        class_id=rows["class_id"].astype(int),
        box=np.hstack((corner + size / 2, size)),
        area=rows["area"],
        is_crowd=rows["is_crowd"],
        is_ignored=~Objects(rows=rows).is_ordinary,
    )


def _sharing_a_group(
    rows: Array, groups: Array, truths_groups: Array
) -> Iterator[tuple[Array, Array]]:
    """Rows of detections beside rows of truths, a few at a time: all pairs could be too many."""
    order = truths_groups.argsort(kind="stable")
    firsts = truths_groups[order].searchsorted(groups)
    counts = truths_groups[order].searchsorted(groups, "right") - firsts
    starts = np.unique(counts.cumsum() // _PAIRS_AT_ONCE, return_index=True)[1]
    for own in (slice(*span) for span in pairwise([*starts, len(rows)])):
        offsets = np.repeat(firsts[own] + counts[own] - counts[own].cumsum(), counts[own])
        if len(offsets):
            yield np.repeat(rows[own], counts[own]), order[offsets + np.arange(len(offsets))]


def _overlapping(
    candidates: Iterator[tuple[Array, Array]], measure: Measure, least: float
) -> Pairs:
    parts = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for found, truths in candidates:
        overlaps = measure(found, truths)
        is_close = (overlaps >= least) & (overlaps > 0)
        parts.append((found[is_close], truths[is_close], overlaps[is_close]))
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))
