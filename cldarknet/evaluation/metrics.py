"""Scores by Darknet's rule: average precision at one IoU, and what each threshold gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cldarknet.evaluation.tables import NONE, Tables
from cldarknet.results.overlap import Array

IOU = 0.5  # above which a box is in the right place
THRESHOLDS = np.arange(1, 100) / 100  # among which the best is sought: those that one would type


@dataclass(frozen=True)
class Counts:
    """At one threshold, or as arrays at several."""

    hits: Array
    false: Array
    truths: int

    @property
    def precision(self) -> Array:
        return np.asarray(self.hits / np.maximum(self.hits + self.false, 1))

    @property
    def recall(self) -> Array:
        return self.hits / max(self.truths, 1)

    @property
    def f1(self) -> Array:
        return np.asarray(2 * self.hits / np.maximum(self.hits + self.false + self.truths, 1))


@dataclass(frozen=True)
class Ranking:
    """The detections of a class, or of several, best first and without the ignored ones."""

    truths: int
    scores: Array
    hits: Array  # whether each is a true positive
    overlaps: Array  # of each with the truth that it has found, or 0

    @classmethod
    def pooled(cls, rankings: Sequence["Ranking"]) -> "Ranking":
        columns = zip(*((one.scores, one.hits, one.overlaps) for one in rankings), strict=True)
        scores, hits, overlaps = map(np.concatenate, columns)
        order = np.argsort(-scores, kind="stable")
        return cls(sum(one.truths for one in rankings), scores[order], hits[order], overlaps[order])

    def precision_at(self, recalls: Array) -> Array:
        return precision_at(recalls, self.hits, self.truths)

    def ap(self, points: int = 0) -> float:
        """The area under the curve or, with `points`, its mean at that many recalls."""
        if points:
            return float(self.precision_at(np.arange(points) / (points - 1)).mean())
        return float(_best_precisions(self.hits).sum() / max(self.truths, 1))

    def counts(self, thresh: float | Array) -> Counts:
        above = np.searchsorted(-self.scores, -np.asarray(thresh))
        hits = np.flatnonzero(self.hits).searchsorted(above)
        return Counts(np.asarray(hits), np.asarray(above - hits), self.truths)

    def best_thresh(self) -> float | None:
        """By F1. Of equally good ones it is the middle one, which leaves a margin to both sides."""
        f1 = self.counts(THRESHOLDS).f1
        best = THRESHOLDS[f1 == f1.max()]
        return float(best[len(best) // 2]) if f1.any() else None

    def average_iou(self, thresh: float) -> float:
        """Darknet's: over all detections, with false ones as 0."""
        overlaps = self.overlaps[self.scores > thresh]
        return float(overlaps.sum() / max(len(overlaps), 1))


@dataclass(frozen=True)
class Matches:
    """What became of each detection."""

    truth: Array  # the row of the one that it has found, or NONE
    overlap: Array  # with that one
    is_ignored: Array

    @property
    def is_false(self) -> Array:
        return np.asarray((self.truth == NONE) & ~self.is_ignored)


def match(tables: Tables, least_iou: float = IOU) -> Matches:
    """A detection wants only the truth that it overlaps most, and the best one gets it."""
    pairs, count = tables.pairs(least_iou), len(tables.found)
    pairs = pairs[pairs.overlap > least_iou]
    matches = Matches(np.full(count, NONE), np.zeros(count), np.zeros(count, bool))
    is_excused = tables.truths.is_ignored[pairs.truth]
    wishes = pairs[~is_excused].nearest()
    matches.is_ignored[np.setdiff1d(pairs.found[is_excused], wishes.found)] = True
    hits = wishes[np.unique(wishes.truth, return_index=True)[1]]
    matches.truth[hits.found], matches.overlap[hits.found] = hits.truth, hits.overlap
    return matches


def rank(tables: Tables, matches: Matches) -> list[Ranking]:
    """One for each class."""
    truths = tables.truths
    counts = np.bincount(truths.class_id[~truths.is_ignored], minlength=tables.classes).tolist()
    rows = (own[~matches.is_ignored[own]] for own in tables.by_class)
    return [
        Ranking(count, tables.found.score[own], matches.truth[own] != NONE, matches.overlap[own])
        for count, own in zip(counts, rows, strict=True)
    ]


def mean_ap(classes: Sequence[Ranking]) -> float:
    """A class without truths is left out."""
    return float(np.mean([one.ap() for one in classes if one.truths] or [0]))


def darknets_mean_ap(classes: Sequence[Ranking], points: int = 0) -> float:
    """A class without truths counts as 0."""
    return float(np.mean([one.ap(points) for one in classes]))


def precision_at(recalls: Array, hits: Array, truths: int) -> Array:
    """The best precision at each of these recalls or beyond, and 0 where it is never reached."""
    precisions = _best_precisions(hits)
    reached = np.arange(1, len(precisions) + 1) / max(truths, 1)
    return np.asarray(np.append(precisions, 0)[reached.searchsorted(recalls)])


def _best_precisions(hits: Array) -> Array:
    """At each hit or a later one."""
    places = np.flatnonzero(hits) + 1
    precisions = np.arange(1, len(places) + 1) / places
    return np.asarray(np.maximum.accumulate(precisions[::-1])[::-1])
