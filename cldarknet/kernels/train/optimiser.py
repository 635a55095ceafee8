"""The one fp32 copy of a network's parameters on the device, with all that the optimiser keeps."""

import math
import struct
from collections.abc import Hashable, Sequence
from dataclasses import astuple, dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.graph.tensors import ALIGNMENT, DType, Floats, Parameter
from cldarknet.kernels.target import Pack
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Buffer, Launch, Plan, Queue

_CHUNK = 1024
_CHUNK_RECORD = np.dtype("i4, i4, i4, f4, f4, f4")  # Chunk in cl/train/parameters.cl
_GROUP = 128
_FIRST_SCALE = 64  # Darknet's deltas are sums over the batch, so they are large to begin with

SCALING = Program.of("train/loss/loss_scale.cl", WIDTH=ALIGNMENT, IS_HALF=True)


@dataclass(frozen=True)
class OptimiserConfig:
    """OptimiserConfig in cl/train/parameters.cl."""

    batch: float
    momentum: float
    b1: float
    b2: float
    eps: float
    ema_alpha: float
    adam: bool


@dataclass(frozen=True)
class Span:
    """One array that learns."""

    start: int
    count: int
    first_step: int
    decay: float
    rate_factor: float
    limit: float


class ParameterBuffer:
    """Values, their gradients, and the packed copies that kernels read."""

    def __init__(
        self, queue: Queue, values: Floats, adam: bool = False, first_scale: float = 1
    ) -> None:
        self._queue, self._size = queue, values.size
        self._program = Program.of("train/parameters.cl", ADAM=adam)
        self.values, self.gradients = queue.constant(values), queue.constant(np.zeros_like(values))
        self.scaling = queue.constant(np.array([first_scale, 0, 0], np.float32))
        self._packing: list[Plan] = []
        self._places: dict[Hashable, Buffer] = {}
        self._packed: dict[Hashable, Buffer] = {}

    def packed(self, parameter: Parameter, layout: str, pack: Pack, dtype: DType) -> Buffer:
        """A copy in a kernel's layout, which `refresh` keeps up with the values."""
        key = _key(parameter, layout), dtype
        if key not in self._packed:
            places = self._places_of(key, pack)
            self._packed[key] = packed = Buffer(self._queue, places.size // 4 * dtype.size)
            arguments = self.values, places, places.size // 4, packed
            kernel = "pack_halves" if dtype is DType.FP16 else "pack"
            launch = Launch(self._program, kernel, (places.size // 4,), _GROUP, arguments)
            self._packing.append(Plan(self._queue, [launch]))
            self._packing[-1].run()
        return self._packed[key]

    def collect(self, parameter: Parameter, pack: Pack, parts: Buffer, part_count: int) -> Launch:
        """Add the parts of a gradient, each laid out as `pack` gives, to the parameter's own."""
        places = self._places_of(_key(parameter, "gradient"), pack)
        arguments = parts, part_count, places, places.size // 4, self.gradients
        return Launch(self._program, "collect", (places.size // 4,), _GROUP, arguments)

    def refresh(self) -> None:
        for plan in self._packing:
            plan.run()

    def _places_of(self, key: Hashable, pack: Pack) -> Buffer:
        if key not in self._places:
            self._places[key] = self._queue.constant(pack())
        return self._places[key]


class Optimiser(ParameterBuffer):
    """The parameters with their update rule, and what that keeps from step to step."""

    def __init__(
        self,
        queue: Queue,
        values: Floats,
        spans: Sequence[Span],
        rule: OptimiserConfig,
        step: Buffer,
        dtype: DType,
    ) -> None:
        self._is_scaled = dtype is DType.FP16  # see cl/train/loss/loss_scale.cl
        super().__init__(queue, values, rule.adam, _FIRST_SCALE if self._is_scaled else 1)
        extra = ["means", "squares"] if rule.adam else []
        extra += ["averages"] if rule.ema_alpha > 0 else []
        # Resume states call the momentum "gradients", after the array that Darknet keeps it in.
        self._state = {name: queue.constant(0 * values) for name in ("gradients", *extra)}
        chunks = [
            (span.start + done, min(span.count - done, _CHUNK), *astuple(span)[2:])
            for span in spans
            for done in range(0, span.count, _CHUNK)
        ]
        table = queue.constant(np.array(chunks, _CHUNK_RECORD))
        record = struct.pack("6f", *astuple(rule)[:6])
        arguments = table, step, record, self.scaling, self.values, self.gradients
        others = (self._state.get(name) for name in ("gradients", "means", "squares", "averages"))
        items = _CHUNK, len(chunks)
        update = Launch(self._program, "update", items, _GROUP, (*arguments, *others))
        checked = self.gradients, values.size, self.scaling
        check = Launch(SCALING, "find_overflow", values.shape, _GROUP, checked)
        rescale = Launch(SCALING, "rescale", (1,), 1, (self.scaling,))
        self._update = Plan(queue, [check, update, rescale] if self._is_scaled else [update])

    def statistics_plans(self, places: NDArray[np.int32], fading: float) -> list[Plan]:
        """Those that remember, offer and adopt the rolling statistics at these places."""
        queue, room = self._queue, np.resize(places, max(places.size, 1))  # no buffer is empty
        lists = queue.constant(room), places.size, Buffer(queue, room.nbytes)
        arguments = *lists, self.values, self.gradients, fading
        kernels = (f"{verb}_statistics" for verb in ("remember", "offer", "adopt"))
        launches = (Launch(self._program, name, room.shape, _GROUP, arguments) for name in kernels)
        return [Plan(queue, [launch]) for launch in launches]

    def update(self) -> None:
        self._update.run()
        self.refresh()

    def read(self, with_state: bool = False) -> dict[str, Floats]:
        buffers = {"values": self.values} | (self._state if with_state else {})
        arrays = {name: one.read(np.empty(self._size, np.float32)) for name, one in buffers.items()}
        if with_state and self._is_scaled:
            arrays["scaling"] = self.scaling.read(np.empty(2, np.float32))
        return arrays

    def write(self, arrays: dict[str, Floats]) -> None:
        for name, buffer in ({"values": self.values} | self._state).items():
            if name in arrays:
                buffer.write(arrays[name])
        if self._is_scaled and "scaling" in arrays:
            self.scaling.write(arrays["scaling"])
        self.refresh()


def live_parameters(shapes: Sequence[tuple[int, ...]]) -> list[Parameter]:
    """For arrays that lie one after another in a ParameterBuffer."""
    places = np.arange(1, sum(map(math.prod, shapes)) + 1, dtype=np.int32)
    return [Parameter(own, is_live=True) for own in split(places, shapes)]


def split(values: NDArray[Any], shapes: Sequence[tuple[int, ...]]) -> list[NDArray[Any]]:
    """The arrays that lie one after another from the start of `values`."""
    pieces = np.split(values, list(accumulate(map(math.prod, shapes))))
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=False)]


def _key(parameter: Parameter, layout: str) -> Hashable:
    """Equal for the same arrangement of the same array, whichever graph it is in."""
    places = parameter.values
    corners = places[tuple(slice(2) for _ in places.shape)]
    return layout, places.shape, corners.tobytes()
