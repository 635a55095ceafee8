"""Boxes, masks and keypoints score as in pycocotools, on generated truths."""

from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco_masks

from cldarknet import Detections
from cldarknet.data.dataset import Example
from cldarknet.evaluation import coco, shapes, tables
from cldarknet.evaluation.tables import Judged, Tables
from cldarknet.formats.annotations.objects import ROW, Objects
from cldarknet.formats.annotations.rle import Rle
from cldarknet.formats.labels import NO_BOXES
from cldarknet.results.masks import Masks, Patch
from cldarknet.results.overlap import paired_rotated_iou
from tests.support.scoring import by_pycocotools

SIZE = WIDTH, HEIGHT = 260, 200
CLASSES = 3  # the last has no truths
RULES = {"bbox": lambda _: coco.Rule(), "segm": shapes.mask_rule, "keypoints": shapes.keypoint_rule}


def blob(box):
    """An ellipse in this box, cut off at the picture's edges."""
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    return np.hypot((x - box[0]) / box[2] - 0.5, (y - box[1]) / box[3] - 0.5) < 0.5


def encoded(mask):
    return coco_masks.encode(np.asfortranarray(mask, np.uint8))


def truths_of(generator, count):
    """They overlap much. Some are crowds, some have no keypoints, some lie on a size's border."""
    rows, sides = np.zeros(count, ROW), generator.choice([20, 32, 60, 96, 130], (count, 1))
    rows["box"] = np.hstack((generator.uniform(40, 70, (count, 2)), sides, sides))
    rows["class_id"] = generator.integers(CLASSES - 1, size=count)
    rows["area"] = sides[:, 0] ** 2 * generator.choice([0.6, 1], count)
    rows["is_crowd"] = generator.random(count) < 0.15
    points = rows["box"][:, None, :2] + generator.random((count, 17, 2)) * sides[..., None]
    states = generator.integers(3, size=(count, 17, 1)) * (generator.random((count, 1, 1)) < 0.8)
    rows["num_keypoints"] = np.count_nonzero(states, axis=(1, 2))
    angles = np.arange(9) * 2 * np.pi / 9
    ring = np.column_stack((np.cos(angles), np.sin(angles))) / 2 + 0.5
    outlines = [
        Rle.of(blob(box)) if is_crowd else [box[:2] + ring * box[2:], box[:2] + ring * 5]
        for box, is_crowd in zip(rows["box"], rows["is_crowd"], strict=True)
    ]
    keypoints = np.concatenate((points * (states > 0), states), axis=2)
    return Objects(rows=rows, outlines=outlines, keypoints=keypoints), points


def annotations_of(objects):
    for row, outline, points in zip(objects.rows, objects.outlines, objects.keypoints, strict=True):
        is_rle = isinstance(outline, Rle)
        yield {
            "category_id": int(row["class_id"]),
            "bbox": row["box"].tolist(),
            "area": row["area"],
            "iscrowd": int(row["is_crowd"]),
            "num_keypoints": row["num_keypoints"],
            "keypoints": points.ravel().tolist(),
            "segmentation": encoded(outline.mask()) if is_rle else [p.ravel() for p in outline],
        }


def generated(kind, seed):
    """The same in our terms and in COCO's. One picture has more detections than COCO counts."""
    generator, pictures, annotations, results = np.random.default_rng(seed), [], [], []
    for image, count in enumerate([260, 0, *[25] * 10]):
        objects, points = truths_of(generator, 9)
        aims, noise = generator.integers(9, size=count), generator.uniform(0, 0.1, (count, 1))
        boxes = objects.rows["box"][aims]
        boxes = boxes + generator.normal(size=(count, 4)) * noise * boxes[:, 2:3]
        poses = (
            points[aims] + generator.normal(size=(count, 17, 2)) * (noise * boxes[:, 2:3])[:, None]
        )
        poses = np.concatenate((poses, np.ones((count, 17, 1))), axis=2)
        class_ids = objects.rows["class_id"][aims] + (generator.random(count) < 0.1)
        scores = np.sort(generator.integers(1, 60, count) / 60)[::-1]  # with ties
        masks = list(map(blob, boxes)) if kind == "segm" else []
        own = {
            "segm": {"masks": Masks(SIZE, [Patch(0, 0, mask) for mask in masks], list)},
            "keypoints": {"keypoints": poses},
        }
        found = Detections(boxes, scores, class_ids, [""] * count, **own.get(kind, {}))
        rows = np.c_[
            class_ids, scores, (boxes[:, :2] + boxes[:, 2:] / 2) / SIZE, boxes[:, 2:] / SIZE
        ]
        example = Example(Path(), NO_BOXES, NO_BOXES, SIZE, objects, image)
        pictures.append(Judged(example, rows, shapes.shapes_of(found)))
        annotations += [one | {"image_id": image} for one in annotations_of(objects)]
        results += [
            {"image_id": image, "category_id": int(class_ids[row]), "score": scores[row]}
            | {"bbox": boxes[row].tolist(), "keypoints": poses[row].ravel().tolist()}
            | ({"segmentation": encoded(masks[row])} if masks else {})
            for row in range(count)
        ]
    truths = {
        "images": [{"id": n, "width": WIDTH, "height": HEIGHT} for n in range(len(pictures))],
        "categories": [{"id": number} for number in range(CLASSES)],
        "annotations": [one | {"id": number} for number, one in enumerate(annotations, 1)],
    }
    return Tables(pictures, CLASSES), truths, results


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.sweep) for n in (1, 2, 3))]
)
@pytest.mark.parametrize("kind", RULES)
def test_every_score_is_pycocotools(kind, seed, monkeypatch):
    monkeypatch.setattr(tables, "_PAIRS_AT_ONCE", 300)
    ours, truths, results = generated(kind, seed)
    aps = coco.average_precisions(ours, RULES[kind](ours))
    scores, expected = (
        asdict(coco.CocoScores.of(aps, range(CLASSES))),
        by_pycocotools(truths, results, kind),
    )
    assert 0.05 < expected["map50_95"] < 0.9
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "patch",
    [
        Patch(0, 0, np.ones((4, 5), bool)),
        Patch(3, 0, np.ones((4, 2), bool)),
        Patch(1, 2, np.eye(2, dtype=bool)),
        Patch(2, 1, np.zeros((0, 0), bool)),
    ],
)
def test_a_mask_is_encoded_as_by_pycocotools(patch):
    masks = Masks((5, 4), [patch], list)
    found = Detections(np.zeros((1, 4)), np.ones(1), np.zeros(1, int), [""], masks=masks)
    assert shapes.shapes_of(found).tolist() == [encoded(found.mask[0])]


def test_rotated_boxes_overlap_as_in_opencv():
    generator = np.random.default_rng(0)
    sides = generator.uniform((40, 40, 5, 5, 0), (60, 60, 60, 60, 360), (2, 300, 5))
    a, b = (np.array([cv2.boxPoints((r[:2], r[2:4], r[4])) for r in own]) for own in sides)
    shared = np.array([cv2.intersectConvexConvex(*pair)[0] for pair in zip(a, b, strict=True)])
    expected = shared / (sides[..., 2:4].prod(axis=2).sum(axis=0) - shared)
    assert paired_rotated_iou(a, b) == pytest.approx(expected, abs=1e-4)
    assert paired_rotated_iou(a[:, ::-1], b) == pytest.approx(expected, abs=1e-4)
    assert paired_rotated_iou(a, a) == pytest.approx(1)
    assert paired_rotated_iou(a * 0, b) == pytest.approx(0)
