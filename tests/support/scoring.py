"""Labelled pictures and detections that need no file and no network, and pycocotools' scores."""

from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from cldarknet.data.dataset import Example
from cldarknet.evaluation.tables import Judged
from cldarknet.formats.annotations.objects import ROW, Objects
from cldarknet.formats.labels import NO_BOXES


def judged(found, truths, difficult=(), crowds=(), size=(100, 100)):
    """Rows of class, score and box, and of class and box. A box is centre and size in fractions."""
    labels = np.reshape([*truths, *difficult, *crowds], (-1, 5))
    rows, (centres, sides) = np.zeros(len(labels), ROW), np.split(labels[:, 1:] * (size * 2), 2, 1)
    rows["class_id"], rows["area"] = labels[:, 0], sides.prod(axis=1)
    rows["box"] = np.hstack((centres - sides / 2, sides))
    rows["is_difficult"][len(truths) :][: len(difficult)] = True
    rows["is_crowd"][len(truths) + len(difficult) :] = True
    example = Example(Path("a.png"), NO_BOXES, NO_BOXES, size, Objects(rows=rows))
    return Judged(example, np.reshape(found, (-1, 6)))


def by_pycocotools(truths, results, kind="bbox"):
    """Each is a file or its content. The keys are those of our scores."""
    labelled = COCO(None if isinstance(truths, dict) else truths)
    if isinstance(truths, dict):
        labelled.dataset = truths
        labelled.createIndex()
    scoring = COCOeval(labelled, labelled.loadRes(results), kind)
    for stage in (scoring.evaluate, scoring.accumulate, scoring.summarize):
        stage()
    names = "map50_95 map50 map75 map_small map_medium map_large".split()
    if kind == "keypoints":
        names.remove("map_small")
    return {name: None if value < 0 else value for name, value in zip(names, scoring.stats)}  # noqa: B905
