"""Labelled pictures and detections that need no file and no network, and pycocotools' scores."""

from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from cldarknet.data.dataset import Example
from cldarknet.evaluation.tables import Judged
from cldarknet.formats.annotations.objects import ROW, Objects
from cldarknet.formats.labels import NO_BOXES
from cldarknet.results.detections import relative_boxes
from tests.support.builders import random_pixels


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


def label_with_own_boxes(detector, names, pictures=3, folder="set"):
    """The labels are the detector's best box of each class in each picture."""
    Path(folder).mkdir()
    for number in range(pictures):
        pixels = random_pixels(96, 64, number)
        Image.fromarray(pixels).save(f"{folder}/{number}.png")
        found = detector(pixels, 0.005)
        best = found[np.unique(found.class_id, return_index=True)[1]]
        rows = np.column_stack((best.class_id, relative_boxes(best, (96, 64))))
        np.savetxt(f"{folder}/{number}.txt", rows, "%g")
    Path(folder, "classes.txt").write_text("\n".join(names), "utf-8")
    Path(folder, "valid.txt").write_text("".join(f"{n}.png\n" for n in range(pictures)))
    Path(folder, "test.txt").write_text("0.png")
    Path(folder, "set.data").write_text("valid=valid.txt\ntest=test.txt\nnames=classes.txt")
    return f"{folder}/set.data"
