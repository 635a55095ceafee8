"""The candidates of today's YOLOs, and the keypoints or mask coefficients of those that stay."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cldarknet.graph.heads import Channels, DenseHead, Level
from cldarknet.graph.tensors import ALIGNMENT
from cldarknet.kernels.detect.boxes import Decoder
from cldarknet.kernels.target import Target, View
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Argument, Buffer, Launch

_GATHERING_GROUPS = 16  # for each picture


class DenseDecoder(Decoder):
    def __init__(self, head: DenseHead) -> None:
        self._head, self.tensors, self.classes = head, head.tensors, head.classes
        self.is_oriented = head.is_oriented
        self._parts = head.prototypes.shape.channels if head.prototypes else head.keypoints
        self.extras = 3 * head.keypoints or self._parts

    def decode(self, target: Target, lists: Sequence[Argument]) -> list[Launch]:
        batch, anchors = target.views[self.tensors[0]].batch, list[tuple[float, float]]()
        by_buffers: dict[tuple[Buffer, ...], list[tuple[int, bytes]]] = {}
        for level, record in self._levels():
            parts = level.boxes, level.scores, level.objectness, level.extras
            views = [_view(part or level.boxes, target) for part in parts]
            source = record, *(view.layout for view in views), struct.pack("i", len(anchors))
            buffers = tuple(view.buffer for view in views)
            by_buffers.setdefault(buffers, []).append((level.count, b"".join(source)))
            anchors += level.anchors
        sizes, launches = target.constant(tuple(anchors), lambda: np.array(anchors, "f4")), []
        for buffers, levels in by_buffers.items():
            counts, sources = zip(*levels, strict=True)
            arguments = *buffers, target.table(sources), sizes, *lists
            items, group = (max(counts), batch, len(levels)), target.profile.group
            launches.append(Launch(self._program(target), "decode_levels", items, group, arguments))
        return launches

    def gather(self, target: Target, lists: Sequence[Argument]) -> list[Launch]:
        group, batch = target.profile.group, target.views[self.tensors[0]].batch
        return [
            Launch(
                self._program(target),
                "gather_extras",
                (_GATHERING_GROUPS * batch * group,),
                group,
                (*_view(level.extras, target).arguments, record, self._parts, *lists),
            )
            for level, record in self._levels()
            if level.extras and self._parts
        ]

    def _levels(self) -> Iterator[tuple[Level, bytes]]:
        first_box = 0
        for level in self._head.levels:
            anchors = len(level.anchors)
            anchor_channels = level.boxes.tensor.shape.channels // anchors
            yield level, struct.pack("4i", self.classes, anchors, anchor_channels, first_box)
            first_box += level.count

    def _program(self, target: Target) -> Program:
        head = self._head
        return target.views[self.tensors[0]].program(
            "detect/dense.cl",
            WIDTH=ALIGNMENT,
            HAS_ANCHORS=head.boxes == "anchors",
            HAS_EXPONENTS=head.boxes == "exponents",
            BINS=head.bins,
            EVERY_CLASS=head.every_class,
            IS_ORIENTED=head.is_oriented,
            KEYPOINT_VALUES=head.keypoint_values if head.keypoints else 0,
            HAS_RAW_EXTRAS=head.has_raw_extras,
        )


def _view(part: Channels, target: Target) -> View:
    view = target.views[part.tensor]
    return replace(view, offset=view.offset + part.start)
