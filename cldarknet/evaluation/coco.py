"""Average precision by COCO's rule: at ten IoUs, for objects of all sizes and of three."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cldarknet.evaluation.metrics import precision_at
from cldarknet.evaluation.tables import Measure, Pairs, Tables
from cldarknet.results.overlap import Array

SMALL, LARGE = 32, 96  # pixels: the sides of the squares whose areas part the sizes

_IOUS, _RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
_AREAS = np.array([[0, np.inf], [0, SMALL], [SMALL, LARGE], [LARGE, np.inf]]) ** 2  # ends included
_HIT, _FALSE, _IGNORED = 1, 0, -1


@dataclass(frozen=True, kw_only=True)
class Rule:
    """What differs between boxes and other shapes."""

    measure: Measure | None = None
    is_unscored: Array | bool = False  # truths that lack the shape: one detection each is ignored
    most: int = 100  # detections of one class in one picture


@dataclass(frozen=True, kw_only=True)
class CocoScores:
    """Means over the classes that have truths. A size is None if no truth has it."""

    map50: float
    map75: float
    map50_95: float
    map_small: float | None
    map_medium: float | None
    map_large: float | None

    @classmethod
    def of(cls, aps: Array, classes: Sequence[int]) -> "CocoScores":
        whole, small, medium, large = aps[list(classes)].swapaxes(0, 1)
        return cls(
            map50=_mean(whole[:, 0]) or 0.0,
            map75=_mean(whole[:, 5]) or 0.0,
            map50_95=_mean(whole) or 0.0,
            map_small=_mean(small),
            map_medium=_mean(medium),
            map_large=_mean(large),
        )


def average_precisions(tables: Tables, rule: Rule) -> Array:
    """[class][all, small, medium, large][IoU], with NaN where there are no truths."""
    truths, is_counted = tables.truths, tables.ranks < rule.most
    is_wanted = has_size(truths.area) & ~(truths.is_ignored | rule.is_unscored)
    pairs = tables.pairs(_IOUS[0], rule.measure)
    verdicts = _verdicts(tables, pairs[is_counted[pairs.found]], is_wanted)
    counts = [np.bincount(truths.class_id[own], minlength=tables.classes) for own in is_wanted]
    aps = np.full((tables.classes, len(_AREAS), len(_IOUS)), np.nan)
    for size, class_id in np.argwhere(counts):
        rows, count = tables.by_class[class_id], counts[size][class_id]
        for level, own in enumerate(verdicts[size][:, rows[is_counted[rows]]]):
            hits = own[own != _IGNORED] == _HIT
            aps[class_id, size, level] = precision_at(_RECALLS, hits, count).mean()
    return aps


def has_size(areas: Array) -> Array:
    """[all, small, medium, large][object]"""
    return np.asarray((areas >= _AREAS[:, :1]) & (areas <= _AREAS[:, 1:]))


def _verdicts(tables: Tables, pairs: Pairs, is_wanted: Array) -> Array:
    """[size][IoU][detection]. In turn, each takes the best truth that is free, a wanted one first.

    Pictures and classes do not compete. So all their best detections go together, then the next.
    """
    unmatched = np.where(has_size(tables.found.box[:, 2:].prod(axis=1)), _FALSE, _IGNORED)
    verdicts = np.repeat(unmatched.astype(np.int8)[:, None], len(_IOUS), axis=1)
    is_free = np.ones((len(_AREAS), len(_IOUS), len(tables.truths)), bool)
    pairs = pairs[np.lexsort((pairs.truth, pairs.overlap, pairs.found))]  # favourites last
    ranks = tables.ranks[pairs.found]
    for turn in (pairs[ranks == rank] for rank in np.unique(ranks)):
        count, starts = len(turn.found), np.unique(turn.found, return_index=True)[1]
        appeal = np.arange(count) + count * is_wanted[:, None, turn.truth]
        is_offered = is_free[..., turn.truth] & (turn.overlap >= _IOUS[:, None])
        choices = np.maximum.reduceat(np.where(is_offered, appeal, -1), starts, axis=2)
        size, level, _ = made = np.nonzero(choices >= 0)
        taken = turn[choices[made] % count]
        verdicts[size, level, taken.found] = np.where(is_wanted[size, taken.truth], _HIT, _IGNORED)
        is_free[size, level, taken.truth] = tables.truths.is_ignored[taken.truth]
    return verdicts


def _mean(aps: Array) -> float | None:
    known = aps[~np.isnan(aps)]
    return float(known.mean()) if known.size else None
