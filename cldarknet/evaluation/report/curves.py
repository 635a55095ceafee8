"""The lines of the charts, which the report and the plots share."""

from dataclasses import dataclass

import numpy as np

from cldarknet.base.errors import printable
from cldarknet.evaluation.analysis import Analysis
from cldarknet.evaluation.metrics import THRESHOLDS, Ranking
from cldarknet.results.overlap import Array

# No more than these can be told apart.
_COLOURS = "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #8c564b #e377c2 #bcbd22 #17becf #555555".split()
_GREY = "#c4c4c4"
_RECALLS = np.linspace(0, 1, 201)
_LONGEST_NAME = 30


@dataclass(frozen=True)
class Curve:
    points: Array  # [point][x, y], from 0 to 1
    title: str
    colour: str = _GREY

    @property
    def is_named(self) -> bool:
        return self.colour != _GREY

    @property
    def legend(self) -> str:
        return self.title if self.is_named else "other classes"


def by_class(analysis: Analysis) -> list[Curve]:
    """Precision over recall. The classes with the most truths come first, and have colours."""
    rankings = [(k, ranking) for k, ranking in analysis.rankings.items() if ranking.truths]
    rankings.sort(key=lambda pair: -pair[1].truths)
    return [
        Curve(
            precision_over_recall(ranking),
            f"{printable(analysis.names[k])[:_LONGEST_NAME]} {ranking.ap():.2f}",
            _COLOURS[place] if place < len(_COLOURS) else _GREY,
        )
        for place, (k, ranking) in enumerate(rankings)
    ]


def precision_over_recall(ranking: Ranking) -> Array:
    """Without the points that lie within a level stretch."""
    precisions = ranking.precision_at(_RECALLS)
    steps = np.diff(precisions, prepend=np.inf, append=np.inf) != 0
    return np.column_stack((_RECALLS, precisions)).compress(steps[:-1] | steps[1:], axis=0)


def by_threshold(ranking: Ranking) -> list[Curve]:
    counts = ranking.counts(THRESHOLDS)
    has_precision = counts.hits + counts.false > 0
    return [
        Curve(np.c_[THRESHOLDS, counts.precision][has_precision], "Precision", _COLOURS[0]),
        Curve(np.c_[THRESHOLDS, counts.recall], "Recall", _COLOURS[1]),
        Curve(np.c_[THRESHOLDS, counts.f1], "F1", _COLOURS[2]),
    ]
