"""The lines that Darknet prints, which people's scripts parse."""

from collections.abc import Iterator, Sequence

import numpy as np

from cldarknet.base.errors import printable
from cldarknet.evaluation.metrics import Ranking, darknets_mean_ap
from cldarknet.results.classifications import Classifications
from cldarknet.results.detections import Detections


def timing(name: str, seconds: float) -> str:
    return f"{printable(name)}: Predicted in {1000 * seconds:f} milli-seconds."


def objects(found: Detections, with_boxes: bool) -> Iterator[str]:
    """By left edge. The classes of one box stay together, best first."""
    for row in np.lexsort(found.xyxy.T[::-1]).tolist():
        left, top, right, bottom = found.xyxy[row].tolist()
        box = (
            f"\t(left_x: {left:4.0f}   top_y: {top:4.0f}   "
            f"width: {right - left:4.0f}   height: {bottom - top:4.0f})"
        )
        line = f"{printable(found.labels[row])}: {found.confidence[row]:.0%}"
        yield line + box if with_boxes else line


def classes(best: Classifications) -> Iterator[str]:
    for label, score in zip(best.labels, best.confidence.tolist(), strict=True):
        yield f"{printable(label)}: {score:f}"


def mean_average_precision(
    classes: Sequence[Ranking],
    names: Sequence[str],
    thresh: float,
    least_iou: float,
    points: int = 0,
) -> Iterator[str]:
    pooled, mean = Ranking.pooled(classes), darknets_mean_ap(classes, points)
    yield f" detections_count = {len(pooled.scores)}, unique_truth_count = {pooled.truths}"
    for k, (name, one) in enumerate(zip(names, classes, strict=True)):
        own = one.counts(thresh)
        yield (
            f"class_id = {k}, name = {printable(name)}, ap = {one.ap(points):.2%}   "
            f"\t (TP = {own.hits}, FP = {own.false})"
        )
    total = pooled.counts(thresh)
    precision, recall, f1 = total.precision, total.recall, total.f1
    method = f"{points} Recall-points" if points else "Area-Under-Curve for each unique Recall"
    at = f" for conf_thresh = {thresh:.2f}"
    yield ""
    yield f"{at}, precision = {precision:.2f}, recall = {recall:.2f}, F1-score = {f1:.2f}"
    yield (
        f"{at}, TP = {total.hits}, FP = {total.false}, FN = {total.truths - total.hits}, "
        f"average IoU = {100 * pooled.average_iou(thresh):.2f} %"
    )
    yield ""
    yield f" IoU threshold = {100 * least_iou:2.0f} %, used {method}"
    yield f" mean average precision (mAP@{least_iou:.2f}) = {mean:f}, or {100 * mean:.2f} %"
