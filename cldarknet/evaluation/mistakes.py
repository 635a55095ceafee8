"""Labels that are likelier to be wrong than the model that disagrees with them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

import numpy as np

from cldarknet.evaluation import coco
from cldarknet.evaluation.errors import TOUCHING, Kind, find_errors
from cldarknet.evaluation.metrics import IOU, Matches
from cldarknet.evaluation.tables import NONE, Tables
from cldarknet.results.overlap import iou

SURE = 0.25  # the least score with which the model may contradict a label

_LOOSE = 0.5  # a disputed edge, or a label on nothing, is weaker evidence than a sure detection
_RELIABLY = 0.95  # the share of a label's peers that the model sees, if its silence is to count
_PEERS = 20  # at least
_PATIENCE = 1500  # of 100 sure suspects that are alike, the sixteenth then counts half


class Doubt(Enum):
    NO_LABEL = "no label"
    WRONG_CLASS = "wrong class"
    LOOSE_BOX = "loose box"
    NO_OBJECT = "no object"


@dataclass(frozen=True)
class Suspect:
    doubt: Doubt
    picture: int
    class_id: int  # the detection's, if there is one
    found: int  # its row, or NONE
    truth: int  # likewise
    strength: float


def find_suspects(tables: Tables, matches: Matches) -> list[Suspect]:
    """The likeliest first, but a fault that runs through a whole class does not bury the others.

    Within a kind and a class, each further suspect counts less. They fade the faster the more
    there are: a handful deserve a look each, while hundreds say one thing, and a few show it.
    """
    alike, ranked = defaultdict(list), []
    for one in [*_contradicted(tables, matches), *_unseen(tables)]:
        alike[one.doubt, one.class_id].append(one)
    for own in alike.values():
        own.sort(key=lambda one: -one.strength)
        fading = sum(one.strength for one in own) / _PATIENCE
        ranked += [(one.strength / (1 + place * fading), one) for place, one in enumerate(own)]
    return [one for _, one in sorted(ranked, key=lambda pair: -pair[0])]


def _contradicted(tables: Tables, matches: Matches) -> Iterator[Suspect]:
    """By false detections. A label is doubted once, and only as far as its own class is weaker."""
    errors, support = find_errors(tables, matches, SURE), np.zeros(len(tables.truths))
    is_hit = matches.truth != NONE
    support[matches.truth[is_hit]] = tables.found.score[is_hit]
    errors = errors[~np.isin(errors.kind, (Kind.MISSED, Kind.DUPLICATE))]
    echoes = tables.overshadowed(errors.found[errors.kind == Kind.BACKGROUND], IOU)
    errors, doubted = errors[~np.isin(errors.found, echoes)], set()
    columns = errors.kind, errors.picture, errors.found_class, errors.found, errors.truth
    for kind, picture, class_id, found, truth in np.transpose(columns).tolist():
        score = float(tables.found.score[found])
        if kind == Kind.BACKGROUND:
            yield Suspect(Doubt.NO_LABEL, picture, class_id, found, NONE, score)
        elif truth not in doubted and score - support[truth] > SURE:
            doubted.add(truth)
            lead = float(score - support[truth])
            if kind == Kind.WRONG_CLASS:  # the label vouches for an object, so a lower score tells
                yield Suspect(Doubt.WRONG_CLASS, picture, class_id, found, truth, lead**0.5)
            else:
                yield Suspect(Doubt.LOOSE_BOX, picture, class_id, found, truth, _LOOSE * lead)


def _unseen(tables: Tables) -> Iterator[Suspect]:
    """Labels with no trace of a detection, where nearly all of their class and size have one.

    One that touches another of its class is passed over, since a model loses objects in a heap.
    """
    truths = tables.truths
    is_seen = np.isin(np.arange(len(truths)), tables.pairs(TOUCHING).truth)
    sure = tables.pairs_of_any_class(IOU, np.flatnonzero(tables.found.score > SURE))
    is_seen[sure.truth] = True
    sizes = coco.has_size(truths.area)[1:].argmax(axis=0)
    peers = np.where(truths.is_ignored, 0, 1 + 3 * truths.class_id + sizes)
    counts, seen = np.bincount(peers)[peers], np.bincount(peers, is_seen)[peers]
    is_telling = (counts >= _PEERS) & (seen >= _RELIABLY * counts) & ~truths.is_ignored
    for row in np.flatnonzero(is_telling & ~is_seen).tolist():
        picture, class_id = int(truths.picture[row]), int(truths.class_id[row])
        others = truths.of_picture(picture)
        others = others[(truths.class_id[others] == class_id) & (others != row)]
        if not iou(truths.box[[row]], truths.box[others]).any():
            strength = _LOOSE * seen[row] / counts[row]
            yield Suspect(Doubt.NO_OBJECT, picture, class_id, NONE, row, strength)
