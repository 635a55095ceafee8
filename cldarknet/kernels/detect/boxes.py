"""From the heads' raw inputs to final boxes: decoding and NMS, both on the device."""

import struct
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.errors import TooManyBoxesError
from cldarknet.graph.operations import Head
from cldarknet.graph.tensors import ALIGNMENT
from cldarknet.kernels.target import HalfOverflowError, Target, View
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Buffer, Launch, Plan

# Candidate in cl/common/pictures.cl. `xywh` is centre and size, in fractions of the picture.
CANDIDATE = np.dtype(
    [("xywh", "f4", 4), ("score", "f4"), ("class_id", "i4"), ("box", "i4"), ("picture", "i4")]
)
Candidates = NDArray[Any]

_FIRST_CAPACITY = 4096  # candidates for each picture; it grows when one has more
_SHARE_OF_MEMORY = 8  # one list takes at most the device's memory over this
_SCRATCH_BYTES = 16  # that NMS needs for each candidate
_DECODERS = 64  # work-items for a box, over the whole batch: one alone keeps a GPU waiting
_FIRST_READ = 128  # results for each picture that come back without a second copy


class BoxFinder:
    """The last stage of detection, with buffers that grow to hold every candidate."""

    def __init__(self, target: Target, heads: Sequence[Head]) -> None:
        self._target, self._heads = target, heads
        self._classes = heads[0].classes
        self._capacities: dict[int, int] = {}  # by batch size, once they have grown
        self._counters, self._candidates = Buffer(target.queue), Buffer(target.queue)
        self._scratch, self._results = Buffer(target.queue), Buffer(target.queue)
        self._plans: dict[tuple[int, Buffer], Plan] = {}

    def start(self, target: Target, pictures: Buffer) -> None:
        """Queue decoding and NMS behind the network."""
        key = self._batch(target), pictures
        if key not in self._plans:
            self._plans[key] = Plan(target.queue, self.launches(target, pictures))
        self._plans[key].run()

    def launches(self, target: Target, pictures: Buffer) -> list[Launch]:
        batch = self._batch(target)
        clear = self._clear(batch)
        return [clear, *self._decode(target, pictures), self._suppress(batch, pictures)]

    def collect(self, target: Target, pictures: Buffer) -> Candidates:
        """Wait for them, and return what NMS keeps, in any order.

        A TooManyBoxesError says that the device cannot list them all at this batch size.
        """
        batch = self._batch(target)
        while True:
            kept, needed_capacity = self._read(batch)
            if not needed_capacity:
                return kept
            self._grow(batch, needed_capacity)
            self.start(target, pictures)

    def merge(self, candidates: Candidates, pictures: Buffer) -> Candidates:
        """Run NMS on one picture's candidates from the host."""
        if not len(candidates):
            return candidates
        self._grow(1, len(candidates))
        queue = self._target.queue
        Plan(queue, [self._clear(1)]).run()
        per_class = np.bincount(candidates["class_id"], minlength=self._classes)
        self._counters.write(np.array([len(candidates), *per_class], np.int32))
        self._candidates.write(candidates)
        Plan(queue, [self._suppress(1, pictures)]).run()
        return self._read(1)[0]

    def _batch(self, target: Target) -> int:
        return target.views[self._heads[0].inputs[0]].batch

    def _most(self, batch: int) -> int:
        """Candidates for each picture. The results start with a header of the same size."""
        queue = self._target.queue
        room = min(queue.max_buffer, queue.device.memory // _SHARE_OF_MEMORY)
        return max((room // CANDIDATE.itemsize - 1) // batch, 1)

    def _capacity(self, batch: int) -> int:
        return self._capacities.get(batch) or min(_FIRST_CAPACITY, self._most(batch))

    def _grow(self, batch: int, needed: int) -> None:
        if needed > (most := self._most(batch)):
            raise TooManyBoxesError(
                f"{needed:,} boxes are above the threshold, and {self._target.queue.device} can "
                f"list {most:,}. Raise the threshold."
            )
        if needed > self._capacity(batch):
            self._capacities[batch] = min(needed + needed // 4, most)
            self._plans.clear()

    def _read(self, batch: int) -> tuple[Candidates, int]:
        """What NMS kept, or the capacity that it needs."""
        records = np.empty(1 + min(_FIRST_READ, self._capacity(batch)) * batch, CANDIDATE)
        self._results.read(records)
        count, needed_capacity, overflowed = struct.unpack_from("3i", records[:1].tobytes())
        if overflowed:
            raise HalfOverflowError("the network's values are")
        if 1 + count > len(records):
            records = self._results.read(np.empty(1 + count, CANDIDATE))
        return records[1 : 1 + count], needed_capacity

    def _clear(self, batch: int) -> Launch:
        """The first launch of the stage. It also makes room for the others."""
        counters, places = batch * (1 + self._classes), batch * self._capacity(batch)
        self._counters.reserve(4 * counters)
        self._scratch.reserve(_SCRATCH_BYTES * places)
        self._candidates.reserve(CANDIDATE.itemsize * places)
        self._results.reserve(CANDIDATE.itemsize * (1 + places))
        arguments = self._counters, counters, self._results
        group = self._target.profile.group
        return Launch(self._nms_program()[0], "clear_counters", (counters,), group, arguments)

    def _decode(self, target: Target, pictures: Buffer) -> list[Launch]:
        launches, first_box = [], 0
        for head in self._heads:
            x = target.views[head.inputs[0]]
            anchors = head_anchors(head, target)
            inputs = *x.arguments, head_record(head), anchors, first_box, pictures
            lists = self._counters, self._candidates, self._capacity(x.batch)
            arguments = *inputs, *lists, self._results
            sharers = 1 if target.profile.is_serial else min(_DECODERS // x.batch + 1, head.classes)
            items, group = (x.batch * head.boxes, sharers), target.profile.group
            launches.append(Launch(head_program(head, x), "decode_head", items, group, arguments))
            first_box += head.boxes
        return launches

    def _suppress(self, batch: int, pictures: Buffer) -> Launch:
        program, group = self._nms_program()
        beta = self._heads[-1].nms_beta
        inputs = pictures, self._counters, self._candidates, self._capacity(batch)
        arguments = *inputs, self._scratch, self._results, beta is not None, beta or 0.0
        return Launch(program, "suppress", (self._classes * group, batch), group, arguments)

    def _nms_program(self) -> tuple[Program, int]:
        group = self._target.profile.nms_group
        while True:
            program = Program.of("detect/nms.cl", WIDTH=ALIGNMENT, GROUP_ITEMS=group)
            if group == 1 or self._target.queue.device.can_launch(program, "suppress", group):
                return program, group
            group //= 2


def in_order(kept: Candidates) -> Candidates:
    """By picture, then best first."""
    return kept.take(np.lexsort((kept["class_id"], kept["box"], -kept["score"], kept["picture"])))


def picture_slices(ordered: Candidates, pictures: int) -> list[slice]:
    edges = ordered["picture"].searchsorted(np.arange(pictures + 1)).tolist()
    return [slice(*pair) for pair in pairwise(edges)]


def by_picture(ordered: Candidates, pictures: int) -> list[Candidates]:
    return [ordered[part] for part in picture_slices(ordered, pictures)]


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
