"""The heads of today's YOLOs, as plain data. Darknet's is the operation `Head`.

The graph ends at the last convolutions, and cl/detect/dense.cl decodes what they give.
"""

from dataclasses import dataclass
from typing import Literal

from cldarknet.graph.tensors import Tensor


@dataclass(frozen=True)
class Channels:
    """The channels of a tensor from `start` on."""

    tensor: Tensor
    start: int = 0


@dataclass(frozen=True, kw_only=True)
class Level:
    """The predictions at one stride. With anchors, each has an equal run of the same tensor."""

    boxes: Channels
    scores: Channels
    objectness: Channels | None = None
    extras: Channels | None = None  # mask coefficients, keypoints or an angle
    anchors: tuple[tuple[float, float], ...] = ((1.0, 1.0),)  # width and height, in cells

    @property
    def count(self) -> int:
        return self.boxes.tensor.shape.pixels * len(self.anchors)


@dataclass(frozen=True, kw_only=True)
class DenseHead:
    levels: tuple[Level, ...]  # finest first
    classes: int
    # `sides` are the distances from a cell's centre. `anchors` is YOLOv5's, `exponents` YOLOX's.
    boxes: Literal["sides", "anchors", "exponents"]
    bins: int = 1  # logits for each side, whose softmax gives its distance; 1: the distance itself
    every_class: bool = False  # a box offers each of its classes, not only its best
    keypoints: int = 0
    keypoint_values: int = 3  # x, y and perhaps a score
    is_oriented: bool = False
    has_raw_extras: bool = False  # as in YOLO26: offsets from the centre, and angles in radians
    prototypes: Tensor | None = None  # each mask is a weighted sum of its channels

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """All that decoding reads."""
        parts = (
            p for one in self.levels for p in (one.boxes, one.scores, one.objectness, one.extras)
        )
        tensors = *(part.tensor for part in parts if part), *filter(None, [self.prototypes])
        return tuple(dict.fromkeys(tensors))
