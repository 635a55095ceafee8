"""Darknet's heads: their outputs, and their candidates."""

import struct
from collections.abc import Sequence

import numpy as np

from cldarknet.graph.operations import Head
from cldarknet.graph.tensors import ALIGNMENT
from cldarknet.kernels.detect.boxes import Decoder
from cldarknet.kernels.target import Target, View
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Argument, Buffer, Launch

_DECODERS = 2**18  # work-items in all. With one for each box, a GPU waits for its classes.


class HeadDecoder(Decoder):
    def __init__(self, heads: Sequence[Head]) -> None:
        self._heads, self.tensors = heads, tuple(head.inputs[0] for head in heads)
        self.classes, self.nms_beta = heads[0].classes, heads[-1].nms_beta

    def decode(self, target: Target, lists: Sequence[Argument]) -> list[Launch]:
        first_box, anchors = 0, list[tuple[float, float]]()
        batch = target.views[self.tensors[0]].batch
        alike: dict[tuple[Program, Buffer], list[tuple[int, bytes]]] = {}
        for head in self._heads:
            x = target.views[head.inputs[0]]
            source = head_record(head) + x.layout + struct.pack("2i", len(anchors), first_box)
            alike.setdefault((head_program(head, x), x.buffer), []).append((head.boxes, source))
            first_box += head.boxes
            anchors += head.anchors
        sizes, launches = target.constant(tuple(anchors), lambda: np.array(anchors, "f4")), []
        for (program, buffer), heads in alike.items():
            counts, sources = zip(*heads, strict=True)
            most = min(max(_DECODERS // (batch * sum(counts)), 1), self.classes)
            items = batch * max(counts), 1 if target.profile.is_serial else most, len(heads)
            arguments = buffer, target.table(sources), sizes, *lists
            launches.append(Launch(program, "decode_heads", items, target.profile.group, arguments))
        return launches


def head_launches(head: Head, target: Target) -> list[Launch]:
    x, y = target.views[head.inputs[0]], target.views[head.output]
    arguments = *x.arguments, *y.arguments, head_record(head)
    items, group = (x.batch * head.boxes,), target.profile.group
    return [Launch(head_program(head, x), "activate_head", items, group, arguments)]


def list_boxes(head: Head, least_score: float, rows: Buffer, target: Target) -> Launch:
    """Every box of a head, decoded into a table. cl/detect/box_rows.cl has its columns."""
    x = target.views[head.inputs[0]]
    program = head_program(head, x, "detect/box_rows.cl")
    arguments = *x.arguments, head_record(head), head_anchors(head, target), least_score, rows
    return Launch(program, "list_boxes", (x.batch * head.boxes,), target.profile.group, arguments)


def head_anchors(head: Head, target: Target) -> Buffer:
    return target.constant(head, lambda: np.array(head.anchors, np.float32))


def head_record(head: Head) -> bytes:
    counts = head.classes, *head.grid, len(head.anchors)
    return struct.pack("4i2f", *counts, head.scale_x_y, head.centre_shift)


def head_program(head: Head, x: View, file: str = "detect/decode.cl") -> Program:
    is_grid = head.kind == "grid"
    return x.program(
        file,
        WIDTH=ALIGNMENT,
        IS_GRID=is_grid,
        IS_GAUSSIAN=head.kind == "gaussian",
        LOGISTIC_BOXES=not is_grid and not head.activated,
        LOGISTIC_CLASSES=head.kind in ("yolo", "gaussian") and not head.activated,
        SOFTMAX_CLASSES=head.softmax,
        SQUARED_SIZES=head.squared_sizes,
        EXPONENTIAL_SIZES=not is_grid and not head.squared_sizes,
        STOP_AT_OBJECTNESS=not is_grid,
    )
