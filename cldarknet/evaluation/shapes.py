"""How masks, keypoints and rotated boxes overlap with their truths, for COCO's rule."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_masks

from cldarknet.base.errors import logger
from cldarknet.evaluation.coco import Rule
from cldarknet.evaluation.tables import Tables
from cldarknet.formats.annotations.objects import Outline
from cldarknet.formats.annotations.rle import Rle
from cldarknet.results.detections import Detections
from cldarknet.results.masks import Patch
from cldarknet.results.overlap import Array, paired_rotated_iou

log = logger(__name__)

Encoded = dict[str, Any]  # a mask as pycocotools keeps it: its size, and its runs as short text

# How widely COCO's labellers scatter each of a person's joints, as a share of the person's size.
_PERSON = np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1000
_FILLED = 0.53  # the share of its box that stands in for an object's area, as in Ultralytics
_MOST_POSES = 20
_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def shapes_of(found: Detections) -> Array | None:
    """A row for each detection, small enough to keep for a whole set."""
    if found.masks is None:
        return found.corners if found.keypoints is None else found.keypoints
    size = found.masks.size
    return np.array([_encoded(_runs(patch, size), size) for patch in found.masks.patches()], object)


def mask_of(shape: Encoded | Outline, size: tuple[int, int]) -> Array:
    """[height][width], with 1 inside."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "__array__")  # pycocotools 2.0.11 under NumPy 2
        return np.asarray(
            coco_masks.decode(shape if isinstance(shape, dict) else _encoded(shape, size))
        )


def mask_rule(tables: Tables) -> Rule | None:
    """None if the labels have no such shapes."""
    examples = [one.example for one in tables.pictures]
    outlines = [one for e in examples for one in e.objects.outlines or [None] * len(e.objects)]
    is_unscored = np.array([outline is None for outline in outlines], bool)
    if (is_unscored | tables.truths.is_ignored).all():
        return None
    masks = _all_shapes(tables)

    def measure(found: Array, truths: Array) -> Array:
        overlaps, pictures = tables.box_overlap(found, truths), tables.found.picture[found]
        for picture in np.unique(pictures[~is_unscored[truths]]):
            own = (pictures == picture) & ~is_unscored[truths]
            ours, rows = np.unique(found[own], return_inverse=True)
            theirs, columns = np.unique(truths[own], return_inverse=True)
            labelled = [_encoded(outlines[row], examples[picture].size) for row in theirs]
            table = coco_masks.iou(list(masks[ours]), labelled, tables.truths.is_crowd[theirs])
            overlaps[own] = table[rows, columns]
        return overlaps

    return Rule(measure=measure, is_unscored=is_unscored)


def keypoint_rule(tables: Tables) -> Rule | None:
    """The overlap is COCO's object keypoint similarity."""
    examples, poses = [one.example for one in tables.pictures], _all_shapes(tables)
    objects, count = [example.objects for example in examples], poses.shape[1]
    is_unscored = np.concatenate([own.rows["num_keypoints"] == 0 for own in objects])
    if is_unscored.all():
        return None
    given = {k: own.keypoints for k, own in enumerate(objects) if own.keypoints is not None}
    if (most := max((points.shape[1] for points in given.values()), default=0)) != count:
        log.warning(f"keypoints get no score: the labels have {most}, and the model {count}.")
        return None
    labelled = np.zeros((len(tables.truths), count, 3))
    for picture, points in given.items():
        labelled[tables.truths.of_picture(picture), : points.shape[1]] = points
    states_areas = np.array([example.image_id is not None for example in examples])
    areas = tables.truths.area * np.where(states_areas[tables.truths.picture], 1, _FILLED)
    sigmas = _PERSON if count == len(_PERSON) else np.full(count, 1 / count)

    def measure(found: Array, truths: Array) -> Array:
        ours, theirs, boxes = poses[found, :, :2], labelled[truths], tables.truths.box[truths, None]
        is_labelled = theirs[..., 2] > 0
        is_bare = is_labelled.sum(axis=1, keepdims=True) == 0  # anywhere near its box will do
        beyond_box = (np.abs(ours - boxes[..., :2]) - 1.5 * boxes[..., 2:]).clip(0)
        offsets = np.where(is_bare[..., None], beyond_box, ours - theirs[..., :2])
        spread = 8 * sigmas**2 * (areas[truths, None] + np.spacing(1))
        nearness = np.exp(-(offsets**2).sum(axis=2) / spread)
        return np.asarray(nearness.mean(axis=1, where=is_labelled | is_bare))

    return Rule(measure=measure, is_unscored=is_unscored, most=_MOST_POSES)


def rotated_rule(tables: Tables) -> Rule | None:
    """An object without corners is an upright box."""
    objects, truths = [one.example.objects for one in tables.pictures], tables.truths
    if all(own.corners is None for own in objects):
        return None
    corners = _all_shapes(tables)
    labelled = truths.box[:, None, :2] + _SIGNS * truths.box[:, None, 2:] / 2
    for picture, own in enumerate(objects):
        if own.corners is not None:
            labelled[truths.of_picture(picture)] = own.corners

    def measure(found: Array, rows: Array) -> Array:
        overlaps = tables.box_overlap(found, rows)
        own = (overlaps > 0) & ~truths.is_crowd[rows] & np.isfinite(corners[found]).all(axis=(1, 2))
        overlaps[own] = paired_rotated_iou(corners[found[own]], labelled[rows[own]])
        return overlaps

    return Rule(measure=measure)


def _all_shapes(tables: Tables) -> Array:
    return np.concatenate([one.shapes for one in tables.pictures if one.shapes is not None])


def _runs(patch: Patch, size: tuple[int, int]) -> Rle:
    """Without making the whole mask, which for most objects is a hundred times as large."""
    columns, rows = np.nonzero(np.diff(patch.pixels.T, prepend=False, append=False))
    changes = (patch.left + columns) * size[1] + patch.top + rows
    changes, times = np.unique(changes, return_counts=True)  # twice where a run enters a column
    runs = np.diff(changes[times == 1], prepend=0, append=size[0] * size[1])
    return Rle(np.trim_zeros(runs, "b").astype(np.uint32), size)


def _encoded(outline: Outline | None, size: tuple[int, int]) -> Encoded:
    width, height = size
    if isinstance(outline, Rle):
        runs = {"counts": outline.counts.tolist(), "size": [height, width]}
        return dict(coco_masks.frPyObjects(runs, height, width))
    polygons: Sequence[list[float]] = [
        one.ravel().tolist() for one in outline or () if len(one) > 2
    ]
    return dict(coco_masks.merge(coco_masks.frPyObjects(polygons or [[0] * 6], height, width)))
