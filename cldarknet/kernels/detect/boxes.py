"""From the heads' raw inputs to final boxes: decoding and NMS, both on the device."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.errors import TooManyBoxesError
from cldarknet.graph.tensors import ALIGNMENT, Tensor
from cldarknet.kernels.target import ChainGaveUpError, HalfOverflowError, Target
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Argument, Buffer, Launch, Plan

# Candidate in cl/common/pictures.cl. `xywh` is centre and size, in fractions of the picture.
CANDIDATE = np.dtype(
    [
        *(("xywh", "f4", 4), ("angle", "f4"), ("score", "f4")),
        *(("class_id", "i4"), ("box", "i4"), ("picture", "i4")),
    ]
)
Candidates = NDArray[Any]  # those fields, and perhaps `keypoints` or `mask` after them

_FIRST_CAPACITY = 4096  # candidates for each picture; it grows when one has more
_SHARE_OF_MEMORY = 8  # one list takes at most the device's memory over this
_SCRATCH_BYTES = 16  # that NMS needs for each candidate
_PAIR_FLOPS = 20  # that oriented NMS spends on most pairs of boxes
_FEW, _FEW_BYTES = 128, 16_384  # see nms_few.cl, which takes half of that local memory
_FIRST_READ = 128  # results for each picture that come back without a second copy


class Decoder(ABC):
    """The launches that turn one kind of head into candidates."""

    tensors: tuple[Tensor, ...]  # that they read
    classes: int
    nms_beta: float | None = None  # see Head
    is_oriented = False
    extras = 0  # floats that `gather` gives for each box

    @abstractmethod
    def decode(self, target: Target, lists: Sequence[Argument]) -> list[Launch]:
        """`lists` are the kernels' last arguments, from the pictures to the results."""

    def gather(self, target: Target, lists: Sequence[Argument]) -> list[Launch]:
        """Those after NMS. `lists` are the pictures, the results and the rows for their extras."""
        return []


class BoxFinder:
    """The last stage of detection, with buffers that grow to hold every candidate."""

    def __init__(self, target: Target, decoder: Decoder) -> None:
        self._target, self._decoder, self._classes = target, decoder, decoder.classes
        self._capacities: dict[int, int] = {}  # by batch size, once they have grown
        self._counters, self._candidates = Buffer(target.queue), Buffer(target.queue)
        self._scratch, self._results = Buffer(target.queue), Buffer(target.queue)
        self.extras = Buffer(target.queue)  # a row for each box that `collect` gave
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
        lists = pictures, self._counters, self._candidates, self._capacity(batch), self._results
        gather = self._decoder.gather(target, (pictures, self._results, self.extras))
        return [
            clear,
            *self._decoder.decode(target, lists),
            self._suppress(batch, pictures),
            *gather,
        ]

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
        """Run NMS on one picture's candidates from the host. No two have the same `box`."""
        if not len(candidates):
            return candidates
        self._grow(1, len(candidates))
        queue = self._target.queue
        Plan(queue, [self._clear(1)]).run()
        per_class = np.bincount(candidates["class_id"], minlength=self._classes)
        self._counters.write(np.array([len(candidates), *per_class], np.int32))
        self._candidates.write(candidates[list(CANDIDATE.names or ())].astype(CANDIDATE))
        Plan(queue, [self._suppress(1, pictures)]).run()
        order = np.argsort(candidates["box"])
        return candidates[order[candidates["box"][order].searchsorted(self._read(1)[0]["box"])]]

    def _batch(self, target: Target) -> int:
        return target.views[self._decoder.tensors[0]].batch

    def _most(self, batch: int) -> int:
        """Candidates for each picture. The results start with a header of the same size."""
        queue = self._target.queue
        room = min(queue.max_buffer, queue.device.memory // _SHARE_OF_MEMORY)
        return max((room // max(CANDIDATE.itemsize, 4 * self._decoder.extras) - 1) // batch, 1)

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
        count, needed_capacity, overflowed, gave_up = struct.unpack_from("4i", records.data)
        if gave_up:
            raise ChainGaveUpError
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
        self.extras.reserve(4 * self._decoder.extras * places)
        arguments = self._counters, counters, self._results, self._target.chain_state
        group = self._target.profile.group
        return Launch(self._nms_program()[0], "clear_counters", (counters,), group, arguments)

    def _suppress(self, batch: int, pictures: Buffer) -> Launch:
        capacity = self._capacity(batch)
        inputs = pictures, self._counters, self._candidates, capacity
        if self._decoder.is_oriented:
            return Launch(
                Program.of("detect/nms_oriented.cl", WIDTH=ALIGNMENT),
                "suppress_oriented",
                (capacity, batch),
                self._target.profile.group,
                (*inputs, self._classes, self._results),
                self._target.pieces(_PAIR_FLOPS * batch * capacity**2),
            )
        (program, group), beta = self._nms_program(), self._decoder.nms_beta
        arguments = *inputs, self._scratch, self._results, beta is not None, beta or 0.0
        return Launch(program, "suppress", (self._classes * group, batch), group, arguments)

    def _nms_program(self) -> tuple[Program, int]:
        group = self._target.profile.nms_group
        while True:
            few = _FEW if group > 1 and self._target.queue.device.local_memory >= _FEW_BYTES else 0
            program = Program.of("detect/nms.cl", WIDTH=ALIGNMENT, GROUP_ITEMS=group, FEW=few)
            if group == 1 or self._target.queue.device.can_launch(program, "suppress", group):
                return program, group
            group //= 2


def in_order(kept: Candidates) -> Candidates:
    return kept.take(order_of(kept))


def order_of(kept: Candidates) -> NDArray[np.intp]:
    """By picture, then best first."""
    return np.lexsort((kept["class_id"], kept["box"], -kept["score"], kept["picture"]))


def with_field(kept: Candidates, name: str, values: NDArray[Any]) -> Candidates:
    wider = np.empty(len(kept), [*CANDIDATE.descr, (name, values.dtype, values.shape[1:])])
    wider[list(CANDIDATE.names or ())], wider[name] = kept, values
    return wider


def half_axes(kept: Candidates, sizes: NDArray[Any]) -> NDArray[np.float32]:
    """[box][along, across][x, y], in pixels of pictures with these widths and heights."""
    cos, sin = np.cos(kept["angle"]), np.sin(kept["angle"])
    turns = np.stack((cos, sin, -sin, cos), axis=1).reshape(-1, 2, 2)
    return np.asarray(turns * (kept["xywh"][:, 2:] * sizes / 2)[:, :, None], np.float32)


def upright(kept: Candidates, sizes: NDArray[Any]) -> NDArray[np.float32]:
    """`xywh`, in which an oriented box is replaced by the upright one around it."""
    xywh: NDArray[np.float32] = kept["xywh"]
    if not kept["angle"].any():
        return xywh
    sides = 2 * np.abs(half_axes(kept, sizes)).sum(axis=1) / sizes
    return np.hstack((xywh[:, :2], sides), dtype=np.float32)


def picture_slices(ordered: Candidates, pictures: int) -> list[slice]:
    if pictures == 1:
        return [slice(None)]
    edges = ordered["picture"].searchsorted(np.arange(pictures + 1)).tolist()
    return [slice(*pair) for pair in pairwise(edges)]


def by_picture(ordered: Candidates, pictures: int) -> list[Candidates]:
    return [ordered[part] for part in picture_slices(ordered, pictures)]
