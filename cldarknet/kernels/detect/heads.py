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

_DECODERS = 64  # work-items for a box, over the whole batch: one alone keeps a GPU waiting


class HeadDecoder(Decoder):
    def __init__(self, heads: Sequence[Head]) -> None:
        self._heads, self.tensors = heads, tuple(head.inputs[0] for head in heads)
        self.classes, self.nms_beta = heads[0].classes, heads[-1].nms_beta

    def decode(self, target: Target, lists: Sequence[Argument]) -> list[Launch]:
        launches, first_box = [], 0
        for head in self._heads:
            x = target.views[head.inputs[0]]
            anchors = head_anchors(head, target)
            arguments = *x.arguments, head_record(head), anchors, first_box, *lists
            sharers = 1 if target.profile.is_serial else min(_DECODERS // x.batch + 1, head.classes)
            items, group = (x.batch * head.boxes, sharers), target.profile.group
            launches.append(Launch(head_program(head, x), "decode_head", items, group, arguments))
            first_box += head.boxes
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
