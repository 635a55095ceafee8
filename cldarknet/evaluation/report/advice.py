"""What the scores mean for a model's owner, in plain sentences."""

from collections import Counter
from collections.abc import Iterator
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from cldarknet.base.text import listed
from cldarknet.evaluation.coco import has_size
from cldarknet.evaluation.errors import Kind
from cldarknet.evaluation.judging import NMS
from cldarknet.evaluation.mistakes import Doubt

if TYPE_CHECKING:
    from cldarknet.evaluation.result import Evaluation

MEANINGS = {
    Kind.MISSED: "A labelled object that has no detection.",
    Kind.WRONG_CLASS: "A detection on a labelled object of another class.",
    Kind.BADLY_PLACED: "A detection of the right class that fits its object too loosely.",
    Kind.DUPLICATE: "One more detection of an object that has been found.",
    Kind.BACKGROUND: "A detection where nothing of the kind is labelled.",
}
_PROBLEMS = {
    Kind.MISSED: "The model misses objects",
    Kind.WRONG_CLASS: "The model confuses classes",
    Kind.BADLY_PLACED: "The model's boxes fit loosely",
    Kind.DUPLICATE: "The model reports objects twice",
    Kind.BACKGROUND: "The model reports objects where there is no label",
}
_REMEDIES = {
    Kind.MISSED: "Train longer, or on more pictures like the worst ones. A lower threshold finds "
    "more, with more false alarms.",
    Kind.WRONG_CLASS: "Check that the labels keep these classes apart, and add examples of each.",
    Kind.BADLY_PLACED: "Check that all labels are drawn equally tightly, and train longer.",
    Kind.DUPLICATE: f"Detect with an --nms below {NMS:g}.",
    Kind.BACKGROUND: "If those objects are real, label them. If not, raise the threshold, or train "
    "on more pictures of that background.",
}
_FEW = 10  # truths, below which a score is largely chance
_MOST_NAMED = 5
_WORTH_TELLING = 0.2  # an error kind's share of all errors
_WEAK = 0.7  # a score's share of its peers'
_OFTEN = 0.1  # suspected objects without a label, for each that has one
_LIKELY = 0.5  # a lower score is no sign of a missing label, however usual it is
_PLAINLY = 0.8  # of the detections on a class's objects
_GAIN = 0.02  # of F1, for which a class deserves a threshold of its own

Finding = tuple[str, str]  # a headline, and what follows it


def verdict(result: "Evaluation") -> Finding:
    pooled, best = result.analysis.pooled, result.best_thresh
    if not pooled.truths:
        return "There is nothing to score.", "These pictures have no labelled objects."
    if swaps := _other_order(result):
        return (
            "The model's classes seem to be in another order than the set's.",
            f"It nearly always takes {listed(swaps, _MOST_NAMED)}, so these scores mean little. "
            "List the model's classes in its own order in a file, and give that with --names.",
        )
    if best is None:
        return (
            "The model finds nothing at any threshold.",
            "It may need more training, or may have learnt other classes than these.",
        )
    counts = pooled.counts(best)
    nms = "" if result.nms == result.analysis.usual_nms else f", with --nms {result.nms:g}"
    return (
        f"Use a threshold of {best:g}{nms}.",
        f"The model then finds {counts.recall:.0%} of the labelled objects, and "
        f"{counts.precision:.0%} of its detections match a label.",
    )


def findings(result: "Evaluation") -> list[Finding]:
    """The weightiest first."""
    if result.best_thresh is None or _other_order(result):
        return []
    topics = _errors, _labels, _weak_classes, _sizes, _own_thresholds, _thin_evidence
    return [finding for topic in topics for finding in topic(result)]


def score_rows(result: "Evaluation") -> list[tuple[str, list[float | None]]]:
    """For each shape that has them: mAP@0.5, mAP@0.5:0.95, and the latter for each size."""
    shapes = {
        "Boxes": result,
        "Masks": result.masks,
        "Keypoints": result.keypoints,
        "Rotated boxes": result.rotated_boxes,
    }
    scores = attrgetter("map50", "map50_95", "map_small", "map_medium", "map_large")
    return [(title, list(scores(one))) for title, one in shapes.items() if one]


def score_text(score: float | None, digits: int = 3) -> str:
    return "-" if score is None else f"{score:.{digits}f}"


def confused_pairs(result: "Evaluation") -> list[tuple[str, str, int]]:
    """The true class, the one that was found, and how often. The most frequent come first."""
    errors, names = result.analysis.errors, result.analysis.names
    errors = errors[errors.kind == Kind.WRONG_CLASS]
    pairs = Counter(zip(errors.true_class.tolist(), errors.found_class.tolist(), strict=True))
    return [(names[true], names[found], count) for (true, found), count in pairs.most_common()]


def _other_order(result: "Evaluation") -> list[str]:
    """Classes that each nearly always get one other's name, which is as seldom used rightly."""
    pairs, right = confused_pairs(result), {o.label: o.recall * o.truths for o in result.classes}
    seen = Counter[str]()
    for true, _, count in pairs:
        seen[true] += count
    swaps = [
        (true, found, count)
        for true, found, count in pairs
        if count >= _PLAINLY * (seen[true] + right.get(true, 0))
        and right.get(found, 0) <= (1 - _PLAINLY) * count
    ]
    is_one_to_one = len({found for _, found, _ in swaps}) == len(swaps) > 1
    is_sure = is_one_to_one and sum(count for *_, count in swaps) >= _FEW
    return [f"{true} for {found}" for true, found, _ in swaps] if is_sure else []


def _errors(result: "Evaluation") -> Iterator[Finding]:
    total = sum(result.errors.values())
    for key, count in Counter(result.errors).most_common():
        if not count or count < _WORTH_TELLING * total:
            break
        kind, worst = Kind[key.upper()], max(result.classes, key=lambda one: one.errors[key])
        text = f"That is {count:,} of its {total:,} errors at a threshold of {result.thresh:g}."
        if kind == Kind.WRONG_CLASS:
            text += " Most often it takes {} for {}.".format(*confused_pairs(result)[0])
        elif len(result.classes) > 1:
            text += f" The class with the most is {worst.label}, with {worst.errors[key]:,}."
        yield f"{_PROBLEMS[kind]}.", f"{text} {_REMEDIES[kind]}"


def _labels(result: "Evaluation") -> Iterator[Finding]:
    """A model seldom is as sure of a false detection as of three in four of its true ones."""
    analysis, found = result.analysis, result.analysis.tables.found
    rows = np.array([s.found for s in analysis.suspects if s.doubt == Doubt.NO_LABEL], int)
    patchy = []
    for class_id, ranking in analysis.rankings.items():
        if ranking.hits.any():
            usual = max(float(np.percentile(ranking.scores[ranking.hits], 25)), _LIKELY)
            count = ((found.class_id[rows] == class_id) & (found.score[rows] >= usual)).sum()
            if count >= max(_FEW, _OFTEN * ranking.truths):
                patchy.append(f"{analysis.names[class_id]} ({count:,})")
    if patchy:
        yield (
            "Some objects seem to have no label.",
            "The model is as sure of many detections without a label as of those with one: "
            f"{listed(patchy, _MOST_NAMED)}. If they are real, the model is better than its "
            "scores.",
        )


def _weak_classes(result: "Evaluation") -> Iterator[Finding]:
    analysis = result.analysis
    known = set(analysis.matching.pairs.values())
    scored = [(k in known, one) for k, one in zip(analysis.chosen, result.classes, strict=True)]
    if lacking := [one.label for is_known, one in scored if one.truths and not is_known]:
        yield "The model lacks some classes.", f"They score 0: {listed(lacking, _MOST_NAMED)}."
    judged = [one for is_known, one in scored if is_known and one.truths >= _FEW]
    judged.sort(key=lambda one: one.ap50)
    if weak := [f"{o.label} ({o.ap50:.2f})" for o in judged if o.ap50 < _WEAK * result.map50]:
        yield (
            "Some classes are much weaker than the rest.",
            f"Against a mean AP@0.5 of {result.map50:.2f}, these lag: "
            f"{listed(weak, _MOST_NAMED)}. More labelled examples of them should help most.",
        )


def _sizes(result: "Evaluation") -> Iterator[Finding]:
    small, larger = result.map_small, result.map_large or result.map_medium
    if small is not None and larger and truths_by_size(result)[0] >= _FEW and small < larger / 2:
        yield (
            "Small objects are hard for it.",
            f"Their mAP@0.5:0.95 is {small:.2f}, against {larger:.2f} for larger ones. Train at "
            "a larger input size, or detect with --tile.",
        )


def truths_by_size(result: "Evaluation") -> list[int]:
    truths = result.analysis.tables.truths
    counts = np.isin(truths.class_id, result.analysis.chosen) & ~truths.is_ignored
    return list(has_size(truths.area[counts])[1:].sum(axis=1).tolist())


def _own_thresholds(result: "Evaluation") -> Iterator[Finding]:
    pairs = zip(result.classes, result.analysis.rankings.values(), strict=True)
    gains = [(one.best_f1 - own.counts(result.best_thresh or 0).f1, one) for one, own in pairs]
    gains.sort(key=lambda pair: -pair[0])
    apart = [one for gain, one in gains if gain >= _GAIN and one.truths >= _FEW]
    if own := [f"{one.best_thresh:g} for {one.label}" for one in apart]:
        yield (
            "Some classes do better at a threshold of their own.",
            f"Use {listed(own, _MOST_NAMED)}.",
        )


def _thin_evidence(result: "Evaluation") -> Iterator[Finding]:
    if thin := [one.label for one in result.classes if 0 < one.truths < _FEW]:
        yield (
            "Some scores rest on few objects.",
            f"These classes have fewer than {_FEW} here, so their scores and thresholds are "
            f"largely chance: {listed(thin, _MOST_NAMED)}.",
        )
