"""Made-up masks, poses and rotated boxes, and a predictor that finds them in every picture."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from cldarknet import Detections
from cldarknet.results.masks import Masks, Patch
from cldarknet.stream.predictor import Predictor

WIDTH, HEIGHT = 200, 100
NAMES = "person", "dog"


def boxes(xyxy, classes=None, **more):
    xyxy = np.float32(xyxy).reshape(-1, 4)
    classes = np.int32(classes or [0] * len(xyxy))
    scores = np.linspace(0.9, 0.5, len(xyxy), dtype=np.float32)
    return Detections(xyxy, scores, classes, [NAMES[k] for k in classes], **more)


def block(left, top, right, bottom):
    return Patch(left, top, np.ones((bottom - top, right - left), bool))


def segments(*patches, classes=None, made=None):
    """`made` gets the rows that each call is asked to make."""

    def make(rows):
        if made is not None:
            made.append(list(rows))
        return [patches[row] for row in rows]

    xyxy = [(p.left, p.top, p.left + p.pixels.shape[1], p.top + len(p.pixels)) for p in patches]
    return boxes(xyxy, classes, masks=Masks((WIDTH, HEIGHT), range(len(patches)), make))


def pose(points):
    return boxes([10, 20, 190, 100], keypoints=np.float32([points]))


def rotated(*corners):
    corners = np.float32(corners)
    enclosing = np.hstack((corners.min(axis=1), corners.max(axis=1)))
    return boxes(enclosing.clip(0, (WIDTH, HEIGHT) * 2), corners=corners)


@dataclass(frozen=True, kw_only=True)
class Finder(Predictor):
    find: Callable[[], Detections]
    device: object = field(default_factory=lambda: SimpleNamespace(max_buffer=2**30))
    batch: int = 1
    names: tuple = NAMES

    def submit(self, group, ahead):
        return lambda: [self.find() for _ in group]

    def warm_up(self, batch):
        pass
