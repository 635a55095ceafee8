"""What goes wrong at one threshold, by kind."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from cldarknet.evaluation.metrics import IOU, Matches
from cldarknet.evaluation.tables import NONE, Tables
from cldarknet.results.overlap import Array

TOUCHING = 0.1  # the IoU above which a box may be meant for an object
_SAME_OBJECT = 0.3  # for an object that has been found. Less is likelier to be its neighbour.


class Kind(IntEnum):
    MISSED = 0
    WRONG_CLASS = 1
    BADLY_PLACED = 2
    DUPLICATE = 3
    BACKGROUND = 4

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Errors:
    """A row for each false detection, and for each missed truth that none of those explains."""

    kind: Array
    found: Array  # its row, or NONE
    truth: Array  # likewise
    found_class: Array  # or NONE
    true_class: Array  # likewise
    picture: Array

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, which: Array) -> "Errors":
        return Errors(*(column[which] for column in vars(self).values()))


def find_errors(tables: Tables, matches: Matches, thresh: float) -> Errors:
    found, truths = tables.found, tables.truths
    is_reported = found.score > thresh
    is_found = np.isin(np.arange(len(truths)), matches.truth[is_reported])
    false = np.flatnonzero(is_reported & matches.is_false)
    pairs = tables.pairs_of_any_class(TOUCHING, false)
    pairs = pairs[~truths.is_crowd[pairs.truth]]
    agrees = found.class_id[pairs.found] == truths.class_id[pairs.truth]
    is_taken = is_found[pairs.truth]

    kinds, about = np.full(len(false), Kind.BACKGROUND), np.full(len(false), NONE)
    for kind, applies in (  # a later explanation is the better one
        (Kind.DUPLICATE, agrees & is_taken & (pairs.overlap > _SAME_OBJECT)),
        (Kind.BADLY_PLACED, agrees & ~is_taken),
        (Kind.WRONG_CLASS, ~agrees & (pairs.overlap > IOU)),
        (Kind.DUPLICATE, agrees & is_taken & (pairs.overlap > IOU)),
    ):
        nearest = pairs[applies].nearest()
        places = false.searchsorted(nearest.found)
        kinds[places], about[places] = kind, nearest.truth

    missed = np.setdiff1d(np.flatnonzero(~is_found & ~truths.is_ignored), about)
    rows, about = np.append(false, np.full(len(missed), NONE)), np.append(about, missed)
    return Errors(
        kind=np.append(kinds, np.full(len(missed), Kind.MISSED)),
        found=rows,
        truth=about,
        found_class=np.append(found.class_id, NONE)[rows],
        true_class=np.append(truths.class_id, NONE)[about],
        picture=np.append(found.picture[false], truths.picture[missed]),
    )


def confusion(tables: Tables, matches: Matches, errors: Errors, thresh: float) -> Array:
    """[true class][found class]. The last row and column are the background."""
    table = np.zeros((tables.classes + 1, tables.classes + 1), int)
    hits = matches.truth[(matches.truth != NONE) & (tables.found.score > thresh)]
    is_confused = errors.kind == Kind.WRONG_CLASS
    is_lost = ~tables.truths.is_ignored
    is_lost[hits] = is_lost[errors.truth[is_confused]] = False
    is_false = errors.found != NONE
    true_classes = np.where(is_confused, errors.true_class, NONE)
    np.add.at(table, (tables.truths.class_id[hits],) * 2, 1)
    np.add.at(table, (true_classes[is_false], errors.found_class[is_false]), 1)
    np.add.at(table[:, NONE], tables.truths.class_id[is_lost], 1)
    return table
