"""Scores by Darknet's rule, thresholds and the kinds of error, on small cases and Darknet's own."""

import numpy as np
import pytest

from cldarknet.evaluation import coco, metrics
from cldarknet.evaluation.errors import Kind, confusion, find_errors
from cldarknet.evaluation.metrics import Ranking
from cldarknet.evaluation.mistakes import Doubt, find_suspects
from cldarknet.evaluation.tables import Tables
from tests.support.scoring import judged

HERE, THERE, ELSEWHERE = ([x, 0.5, 0.1, 0.1] for x in (0.2, 0.5, 0.8))


def rankings(pictures, classes):
    tables = Tables(pictures, classes)
    return metrics.rank(tables, metrics.match(tables))


def shifted(box, share):
    return [box[0] + share * box[2], *box[1:]]


def test_darknets_figures(shared):
    golden = np.load(shared("reference/forward/map_example.npz"))
    truths, found = golden["truth"], golden["detections"]
    found = found[np.argsort(-found[:, 2], kind="stable")]
    pictures = [
        judged(found[found[:, 0] == i, 1:], truths[truths[:, 0] == i, 1:]) for i in range(5)
    ]
    classes = rankings(pictures, 80)
    for points in (0, 11, 101):
        assert np.abs([one.ap(points) for one in classes] - golden[f"ap_{points}"]).max() <= 1e-4
        assert abs(metrics.darknets_mean_ap(classes, points) - golden[f"map_{points}"]) <= 1e-4
    pooled = Ranking.pooled(classes)
    counts = pooled.counts(0.25)
    assert [counts.hits, counts.false, len(truths) - counts.hits] == golden["tp_fp_fn"].tolist()
    assert abs(pooled.average_iou(0.25) - 0.2890) <= 1e-4  # by score; see the golden's README


def test_only_darknets_mean_counts_a_class_without_truths():
    classes = rankings([judged([[0, 0.9, *HERE], [2, 0.9, *THERE]], [[0, *HERE]])], 4)
    assert (metrics.mean_ap(classes), metrics.darknets_mean_ap(classes)) == (1, 0.25)


def test_detections_on_difficult_objects_and_in_crowds_are_ignored():
    found, truths = [[0, 0.9, *THERE], [0, 0.85, *THERE], [0, 0.8, *HERE]], [[0, *HERE]]
    region = [0, 0.6, 0.5, 0.5, 0.9]  # whose IoU with the detections is tiny
    cases = {}, {"difficult": [[0, *THERE]]}, {"crowds": [region]}, {"difficult": [region]}
    for case, expected in zip(cases, (1 / 3, 1, 1, 1 / 3), strict=True):
        pictures = [judged(found, truths, **case)]
        assert rankings(pictures, 1)[0].ap() == pytest.approx(expected)
        aps = coco.average_precisions(Tables(pictures, 1), coco.Rule())
        assert aps[0, 0] == pytest.approx(expected)


def test_the_best_threshold_is_the_best_of_all_and_lies_amid_its_equals():
    found = [[0, 0.9, *HERE], [0, 0.605, *THERE], [0, 0.2, *ELSEWHERE]]
    one, other = rankings([judged(found, [[0, *HERE], [0, *THERE], [1, *HERE]])], 2)
    assert (one.best_thresh(), other.best_thresh()) == (0.4, None)

    generator = np.random.default_rng(0)
    scores = np.sort(generator.random(500))[::-1]
    hits = generator.random(500) < scores
    f1 = {t: 2 * hits[scores > t].sum() / ((scores > t).sum() + 300) for t in metrics.THRESHOLDS}
    assert f1[Ranking(300, scores, hits, scores).best_thresh()] == max(f1.values())


@pytest.mark.parametrize(
    ("found", "expected", "table"),
    [
        ([[0, 0.9, *HERE]], [], [[1, 0, 0], [0, 0, 0], [0, 0, 0]]),
        ([[0, 0.2, *HERE]], [Kind.MISSED], [[0, 0, 1], [0, 0, 0], [0, 0, 0]]),
        ([[1, 0.9, *HERE]], [Kind.WRONG_CLASS], [[0, 1, 0], [0, 0, 0], [0, 0, 0]]),
        ([[0, 0.9, *shifted(HERE, 0.5)]], [Kind.BADLY_PLACED], [[0, 0, 1], [0, 0, 0], [1, 0, 0]]),
        ([[0, 0.9, *HERE], [0, 0.8, *shifted(HERE, 0.4)]], [Kind.DUPLICATE], None),
        ([[0, 0.9, *HERE], [0, 0.8, *shifted(HERE, 0.7)]], [Kind.BACKGROUND], None),
        ([[1, 0.9, *shifted(HERE, 0.5)]], [Kind.BACKGROUND, Kind.MISSED], None),
        ([[0, 0.9, *THERE]], [Kind.BACKGROUND, Kind.MISSED], [[0, 0, 1], [0, 0, 0], [1, 0, 0]]),
    ],
)
def test_each_kind_of_error(found, expected, table):
    tables = Tables([judged([], []), judged(found, [[0, *HERE]])], 2)
    matches = metrics.match(tables)
    errors = find_errors(tables, matches, 0.25)
    assert errors.kind.tolist() == expected
    assert (errors.picture == 1).all()
    assert table in (None, confusion(tables, matches, errors, 0.25).tolist())


def suspects_in(pictures):
    tables = Tables(pictures, 3)
    return [(one.doubt, one.picture) for one in find_suspects(tables, metrics.match(tables))]


def test_each_kind_of_mistake_in_the_labels():
    label, right = [[0, *HERE]], [0, 0.9, *HERE]
    pictures = [
        judged([[1, 0.95, *HERE], [2, 0.5, *HERE]], []),  # two names for one object
        judged([[1, 0.9, *HERE], [0, 0.1, *HERE]], label),
        judged([], label),
        judged([[0, 0.9, *shifted(HERE, 0.5)]], label),
        judged([[1, 0.95, *HERE], right], label),  # the model doubts itself, not the label
        judged([], [[2, *HERE]]),  # it is not known to see this class
        judged([], [*label, [0, *shifted(HERE, 0.5)]]),  # a heap hides them
        *[judged([right], label)] * 80,
    ]
    doubts = Doubt.NO_LABEL, Doubt.WRONG_CLASS, Doubt.NO_OBJECT, Doubt.LOOSE_BOX
    assert suspects_in(pictures) == list(zip(doubts, range(4), strict=True))


def test_a_wrong_class_needs_a_lower_score_than_a_missing_label():
    pictures = [judged([[1, 0.7, *HERE]], []), judged([[1, 0.6, *HERE]], [[0, *HERE]])]
    assert suspects_in(pictures) == [(Doubt.WRONG_CLASS, 1), (Doubt.NO_LABEL, 0)]


def test_a_class_that_often_lacks_labels_does_not_bury_the_others():
    pictures = [judged([[1, 0.6, *HERE]], [])] + [judged([[0, 0.99, *HERE]], [])] * 500
    assert (Doubt.NO_LABEL, 0) in suspects_in(pictures)[:10]


def test_boxes_of_an_untrained_network_are_only_false():
    found = [[0, 0.9, 0.5, 0.5, np.inf, np.inf], [0, 0.8, *[np.nan] * 4], [0, 0.7, *HERE]]
    pictures = [judged(found, [[0, *HERE]], crowds=[[0, *THERE]])]
    assert rankings(pictures, 1)[0].ap() == pytest.approx(1 / 3)
