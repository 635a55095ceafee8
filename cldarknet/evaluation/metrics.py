"""Average precision, as Darknet and as COCO compute it. Boxes are centre and size, in fractions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cldarknet.formats.labels import Boxes
from cldarknet.results.overlap import Array, iou, paired_iou

_COCO_IOUS = np.linspace(0.5, 0.95, 10)
_COCO_MOST = 100  # detections of one class in one picture
_HIT, _MISS, _IGNORED = 1, 0, -1


@dataclass(frozen=True)
class Judged:
    """One picture."""

    found: Array  # [detection][class, score, box], best first
    truths: Boxes
    difficult: Boxes


@dataclass(frozen=True)
class ClassScore:
    truths: int
    scores: Array  # of its detections, best first, without those on difficult objects
    hits: Array  # whether each is a true positive by Darknet's rule, usually at IoU 0.5
    overlaps: Array  # of each with its nearest truth
    ap50_95: float

    def curve(self) -> tuple[Array, Array]:
        return _curve(self.hits, self.truths)

    def ap50(self, points: int = 0) -> float:
        """The area under the curve or, with `points`, its mean at that many recalls."""
        return _average_precision(self.hits, self.truths, points)

    def counts(self, thresh: float) -> tuple[int, int]:
        """True and false positives."""
        hits = self.hits[self.scores > thresh]
        return int(hits.sum()), int((~hits).sum())


@dataclass(frozen=True)
class Scores:
    classes: list[ClassScore]

    def map50(self, points: int = 0) -> float:
        """As in Darknet, a class without truths counts as 0."""
        return float(np.mean([score.ap50(points) for score in self.classes]))

    def average_iou(self, thresh: float) -> float:
        """Darknet's: over all detections, with false ones as 0."""
        shares = [np.where(one.hits, one.overlaps, 0)[one.scores > thresh] for one in self.classes]
        return float(sum(map(np.sum, shares)) / max(sum(map(len, shares)), 1))

    @property
    def map50_95(self) -> float:
        """As in COCO, a class without truths is left out."""
        return float(np.mean([score.ap50_95 for score in self.classes if score.truths] or [0]))


@dataclass(frozen=True)
class _Rows:
    """Many pictures' rows of class, ..., box. A group is one class of one picture."""

    table: Array  # by group, and within it as they were given
    groups: Array

    @classmethod
    def of(cls, tables: Sequence[Array], classes: int, columns: int) -> "_Rows":
        table = np.concatenate([np.zeros((0, columns)), *tables])
        pictures = np.repeat(np.arange(len(tables)), [len(one) for one in tables])
        groups = pictures * classes + table[:, 0].astype(int)
        order = groups.argsort(kind="stable")
        return cls(table[order], groups[order])

    @property
    def boxes(self) -> Array:
        return self.table[:, -4:]

    def spans(self, groups: Array) -> tuple[Array, Array]:
        """Where each of these groups starts and ends."""
        return self.groups.searchsorted(groups), self.groups.searchsorted(groups, "right")


def score(
    pictures: Sequence[Judged], classes: int, with_coco: bool = True, least_iou: float = 0.5
) -> Scores:
    """All pictures at once: one by one, this took longer than a fast GPU takes to detect."""
    found = _Rows.of([picture.found for picture in pictures], classes, 6)
    easy = _Rows.of([picture.truths for picture in pictures], classes, 5)
    hard = _Rows.of([picture.difficult for picture in pictures], classes, 5)
    (overlaps, nearest), (on_hard, _) = _nearest(found, easy), _nearest(found, hard)
    darknet = _as_darknet(overlaps, nearest, on_hard, least_iou)
    coco = _as_coco(found, easy, on_hard) if with_coco else np.zeros((len(darknet), 0))

    class_ids, scores = found.table[:, :2].T
    order = np.lexsort((-scores, class_ids))
    by_class = np.split(order, class_ids[order].searchsorted(np.arange(1, classes)))
    truths, results = np.bincount(easy.groups % classes, minlength=classes).tolist(), []
    for count, own in zip(truths, by_class, strict=True):
        aps = [_average_precision(v[v != _IGNORED] == _HIT, count, 101) for v in coco[own].T]
        counted = own[darknet[own] != _IGNORED]
        hits, ap50_95 = darknet[counted] == _HIT, float(np.mean(aps or [0]))
        results.append(ClassScore(count, scores[counted], hits, overlaps[counted], ap50_95))
    return Scores(results)


def confusion(pictures: Sequence[Judged], classes: int, thresh: float) -> Array:
    """[true class][found class], matched at IoU 0.5 whatever the class. The last is background."""
    table = np.zeros((classes + 1, classes + 1), int)
    for picture in pictures:
        found = picture.found[picture.found[:, 1] > thresh]
        overlaps, missed = iou(found[:, 2:], picture.truths[:, 1:]), set(range(len(picture.truths)))
        on_hard = iou(found[:, 2:], picture.difficult[:, 1:]).max(axis=1, initial=0) > 0.5
        for class_id, row, is_ignored in zip(
            found[:, 0].astype(int), overlaps, on_hard, strict=True
        ):
            if row.max(initial=0) > 0.5:
                table[int(picture.truths[row.argmax(), 0]), class_id] += 1
                missed.discard(int(row.argmax()))
                overlaps[:, row.argmax()] = 0
            elif not is_ignored:
                table[classes, class_id] += 1
        np.add.at(table[:, classes], picture.truths[sorted(missed), 0].astype(int), 1)
    return table


def _nearest(found: _Rows, truths: _Rows) -> tuple[Array, Array]:
    """For each detection, its highest IoU with a truth of its group, and the first that has it."""
    places, ends = truths.spans(found.groups)
    best, nearest = np.zeros(len(places)), places.copy()
    left = np.flatnonzero(places < ends)
    while left.size:  # each group's first truth, then its second: a table of pairs could be huge
        overlaps = paired_iou(found.boxes[left], truths.boxes[places[left]])
        is_nearer = overlaps > best[left]
        nearer = left[is_nearer]
        best[nearer], nearest[nearer] = overlaps[is_nearer], places[nearer]
        places[left] += 1
        left = left[places[left] < ends[left]]
    return best, nearest


def _as_darknet(overlaps: Array, nearest: Array, on_hard: Array, least_iou: float) -> Array:
    """A detection wants only the truth that it overlaps most, and the best one gets it."""
    matched = np.flatnonzero(overlaps > least_iou)
    verdicts = np.where(on_hard > least_iou, _IGNORED, _MISS)
    verdicts[matched] = _MISS
    verdicts[matched[np.unique(nearest[matched], return_index=True)[1]]] = _HIT
    return verdicts


def _as_coco(found: _Rows, truths: _Rows, on_hard: Array) -> Array:
    """[detection][IoU]. A detection takes the best truth that is still free."""
    verdicts = np.where(on_hard[:, None] >= _COCO_IOUS, _IGNORED, _MISS).astype(np.int8)
    verdicts[np.arange(len(verdicts)) - found.spans(found.groups)[0] >= _COCO_MOST] = _IGNORED
    groups = np.intersect1d(found.groups, truths.groups)
    for first, end, *own in zip(*found.spans(groups), *truths.spans(groups), strict=True):
        overlaps = iou(found.boxes[first:end][:_COCO_MOST], truths.boxes[slice(*own)])
        is_free = np.ones((len(_COCO_IOUS), overlaps.shape[1]), bool)
        for row in np.flatnonzero(overlaps.max(axis=1) >= _COCO_IOUS[0]):
            offers = np.where(is_free, overlaps[row], 0)
            levels = np.flatnonzero(offers.max(axis=1) >= _COCO_IOUS)
            verdicts[first + row, levels] = _HIT
            is_free[levels, offers.argmax(axis=1)[levels]] = False
    return verdicts


def _curve(hits: Array, truths: int) -> tuple[Array, Array]:
    """The recall after each detection, and the best precision at that recall or beyond."""
    found = hits.cumsum()
    precision = found / np.arange(1, len(hits) + 1)
    return found / max(truths, 1), np.maximum.accumulate(precision[::-1])[::-1]


def _average_precision(hits: Array, truths: int, points: int) -> float:
    recall, precision = _curve(hits, truths)
    if not points:
        return float(precision[hits].sum() / max(truths, 1))
    reached = np.searchsorted(recall, np.arange(points) / (points - 1))
    return float(np.append(precision, 0)[reached].mean())
