"""Everything that is worked out from one model's detections on one labelled set."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from cldarknet.data.dataset import Dataset, Split
from cldarknet.evaluation import coco, metrics, shapes
from cldarknet.evaluation.errors import Errors, confusion, find_errors
from cldarknet.evaluation.matching import Matching
from cldarknet.evaluation.mistakes import Suspect, find_suspects
from cldarknet.evaluation.tables import NONE, Tables
from cldarknet.results.overlap import Array

_RULES = {"segment": shapes.mask_rule, "pose": shapes.keypoint_rule, "obb": shapes.rotated_rule}


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """All classes take part, so that an object of one that is not chosen is no background."""

    model: str  # its weights, its file or its name
    task: str
    usual_nms: float  # with which it detects by default
    dataset: Dataset
    split: Split | None  # None for the whole of a set that has no splits
    matching: Matching
    chosen: Sequence[int]  # the set's classes that count
    tables: Tables
    thresh: float
    inputs: Sequence[Path] = ()  # the files of the set and the model, which no result may replace

    @property
    def names(self) -> list[str]:
        return self.matching.names

    @cached_property
    def matches(self) -> metrics.Matches:
        return metrics.match(self.tables)

    @cached_property
    def rankings(self) -> dict[int, metrics.Ranking]:
        every = metrics.rank(self.tables, self.matches)
        return {class_id: every[class_id] for class_id in self.chosen}

    @cached_property
    def pooled(self) -> metrics.Ranking:
        return metrics.Ranking.pooled(list(self.rankings.values()))

    @cached_property
    def box_aps(self) -> Array:
        return coco.average_precisions(self.tables, coco.Rule())

    @cached_property
    def shape_aps(self) -> Array | None:
        """Of masks, keypoints or rotated boxes, if both the model and the labels have them."""
        rule = _RULES[self.task](self.tables) if self.task in _RULES else None
        return coco.average_precisions(self.tables, rule) if rule else None

    @cached_property
    def errors(self) -> Errors:
        return self._all_errors[self.blamed(self._all_errors) != NONE]

    def blamed(self, errors: Errors) -> Array:
        """The class under which each counts: the truth's or, failing that, the detection's."""
        found = np.where(np.isin(errors.found_class, self.chosen), errors.found_class, NONE)
        return np.where(np.isin(errors.true_class, self.chosen), errors.true_class, found)

    @property
    def confusion(self) -> Array:
        """Among the chosen classes. The others count as background."""
        table = confusion(self.tables, self.matches, self._all_errors, self.thresh)
        is_chosen = np.isin(np.arange(len(table)), self.chosen)
        for _ in range(2):  # rows, then columns
            table = np.vstack((table[is_chosen], table[~is_chosen].sum(axis=0))).T
        table[-1, -1] = 0
        return table

    @cached_property
    def suspects(self) -> list[Suspect]:
        return [
            one
            for one in find_suspects(self.tables, self.matches)
            if one.class_id in self.rankings
            or (one.truth != NONE and self.tables.truths.class_id[one.truth] in self.rankings)
        ]

    def short(self, path: Path) -> str:
        """From the set's own folder, so that a shared report tells nothing of the machine."""
        given = self.dataset.path
        home, whole = (Path(os.path.abspath(one)) for one in (given, path))  # noqa: PTH100
        home = home if given.is_dir() else home.parent
        is_below = whole.is_relative_to(home)
        return (whole.relative_to(home) if is_below else Path(*whole.parts[-2:])).as_posix()

    @cached_property
    def _all_errors(self) -> Errors:
        return find_errors(self.tables, self.matches, self.thresh)
