"""Running a network over labelled examples."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain

import numpy as np

from cldarknet.base.display import tracked
from cldarknet.data.dataset import THREADS, Example
from cldarknet.evaluation.shapes import shapes_of
from cldarknet.evaluation.tables import Judged
from cldarknet.graph.tensors import Floats
from cldarknet.kernels.detect.boxes import Candidates, picture_slices, upright
from cldarknet.media.images.reader import Picture, read_image
from cldarknet.results.detections import Detections, relative_boxes
from cldarknet.runtime.device import Device
from cldarknet.stream.stages import Stages
from cldarknet.tasks.box_predictor import BoxPredictor
from cldarknet.tasks.classifier import ClassPredictor
from cldarknet.tasks.detector import Detector

THRESH, NMS = 0.005, 0.45  # Darknet's, for mAP

_MOST_DECODED_BYTES = 2**30
_DECODED_SHARE = 8  # of the device's memory, which on a small board is the host's too


def decode_first(examples: Sequence[Example], device: Device) -> list[Picture]:
    """As many pictures as may stay in memory from one evaluation to the next."""
    room = min(_MOST_DECODED_BYTES, device.memory // _DECODED_SHARE)
    count = sum(size <= room for size in accumulate(3 * math.prod(e.size) for e in examples))
    with Stages() as stages:
        return list(_pictures(examples[:count], (), stages, "Loading valid")) if count else []


def judge(
    detector: Detector, examples: Sequence[Example], decoded: Sequence[Picture] = ()
) -> list[Judged]:
    """NMS works within each class. Boxes are clipped to the picture if their makers' are."""
    predictor = detector.predictor(THRESH, None)
    settings = predictor.settings
    if math.isfinite(settings.overlap_threshold):  # an end-to-end head needs no NMS
        settings = replace(settings, overlap_threshold=NMS, across_classes=False, margin=0)
    clips = settings.preprocess.placement != "darknet"
    predictor = replace(predictor, settings=settings, clips=clips)
    with Stages() as stages:
        pictures = _pictures(examples, decoded, stages)
        if detector.task != "detect":
            return list(map(_with_shapes, examples, _batch_by_batch(predictor, pictures)))
        found = predictor.each(pictures, partial(_rows, clips=clips))
    return [Judged(*pair) for pair in zip(examples, found, strict=True)]


def _batch_by_batch(predictor: BoxPredictor, pictures: Iterator[Picture]) -> Iterator[Detections]:
    """A whole set's masks would not fit in memory before they are encoded."""
    for group in predictor.groups(pictures, lambda picture: picture):
        yield from predictor.run(group)


def _with_shapes(example: Example, found: Detections) -> Judged:
    rows = np.column_stack((found.class_id, found.confidence, relative_boxes(found, example.size)))
    return Judged(example, rows, shapes_of(found))


def _rows(group: Sequence[Picture], kept: Candidates, clips: bool) -> list[Floats]:
    sizes = np.array([picture.size for picture in group])
    xywh = upright(kept, sizes[kept["picture"]])
    if clips:
        low, high = ((xywh[:, :2] + side * xywh[:, 2:]).clip(0, 1) for side in (-0.5, 0.5))
        xywh = np.hstack(((low + high) / 2, high - low))
    rows = np.column_stack((kept["class_id"], kept["score"], xywh))
    return [rows[own] for own in picture_slices(kept, len(group))]


def verdicts(
    predictor: ClassPredictor, examples: Sequence[Example], decoded: Sequence[Picture] = ()
) -> Iterator[tuple[bool, bool]]:
    """For each example, whether its class is the first answer, and whether it is among them."""
    with Stages() as stages:
        answers = predictor.run(_pictures(examples, decoded, stages))
        for best, example in zip(answers, examples, strict=True):
            is_right = best.class_id == example.boxes[0, 0]
            yield bool(is_right[0]), bool(is_right.any())


def _pictures(
    examples: Sequence[Example],
    decoded: Sequence[Picture],
    stages: Stages,
    title: str = "Evaluating",
) -> Iterator[Picture]:
    rest = stages.map("", lambda e: Picture(read_image(e.image)), examples[len(decoded) :], THREADS)
    return stages.enter_context(closing(tracked(chain(decoded, rest), title, len(examples))))
