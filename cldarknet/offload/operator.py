"""A function's outputs and gradients, from NCHW arrays on the host.

A call keeps nothing. The backward pass is given the input again, and works out once more whatever
it needs of the forward one, which for a lone convolution is nothing. So a framework may call in any
order, from any thread, and as often as it likes.
"""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from cldarknet.base.arguments import check_precision
from cldarknet.base.errors import CldarknetError, logger
from cldarknet.graph.backward import with_supplied_gradients, without_gradients
from cldarknet.graph.operations import Graph
from cldarknet.graph.tensors import DType, Floats, Shape
from cldarknet.kernels.target import HalfOverflowError
from cldarknet.kernels.train.optimiser import live_parameters, split
from cldarknet.offload.functions import Function
from cldarknet.offload.session import Session, nchw
from cldarknet.runtime.device import Device
from cldarknet.runtime.selection import DeviceSpec, select_device

log = logger(__name__)

Sides = tuple[int, ...]


def refuse_second_derivatives(*_: object) -> NoReturn:
    """Left alone, both frameworks would take them to be zero."""
    raise CldarknetError("cldarknet's operations have no second derivatives.")


def saved_device(spec: DeviceSpec) -> DeviceSpec:
    """A model must still load on a machine that lacks the device that it was saved on."""
    try:
        if spec is not None:
            select_device(spec)
    except CldarknetError:
        log.warning(f"this model's OpenCL device, {spec!r}, is not available. Using the default.")
        return None
    return spec


class Placement:
    """Where, and in what precision. A copy or a saved one looks for its device when first used."""

    def __init__(self, device: DeviceSpec, precision: str, is_saved: bool = False) -> None:
        check_precision(precision)
        self._device: Device | None = None if is_saved else select_device(device)
        self.spec = device.index if isinstance(device, Device) else device
        self.precision = precision

    @property
    def dtype(self) -> DType:
        return DType(self.precision)

    @property
    def device(self) -> Device:
        self._device = self._device or select_device(saved_device(self.spec))
        return self._device

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_device": None}


class Operator:
    """A `seed` makes a pass one of training: it drops values, and takes the batch's statistics."""

    def __init__(self, function: Function, placement: Placement) -> None:
        self.function, self.placement = function, placement
        self._sessions: dict[tuple[Sides, ...], Session] = {}  # one, unless arrays are replaced
        self._outputs: dict[tuple[Sides, ...], list[Sides]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sessions": {}}

    def output_shapes(self, x: Sides, arrays: Sequence[Sides]) -> list[Sides]:
        if (key := (x, *arrays)) not in self._outputs:
            self._outputs[key] = [nchw(x[0], y) for y in self._graph(x, arrays, None).outputs]
        return self._outputs[key]

    def forward(
        self, x: Floats, arrays: Sequence[Floats], seed: int | None = None
    ) -> tuple[list[Floats], list[Floats]]:
        """The outputs and, after a pass of training, the function's new statistics."""
        shapes = tuple(array.shape for array in arrays)
        if not x.size:
            return [np.zeros(y, np.float32) for y in self.output_shapes(x.shape, shapes)], []

        def graph() -> Graph:
            return without_gradients(self._graph(x.shape, shapes, seed))

        session, changed = self._session(shapes), self.function.statistics
        with session.queue.lock:
            session.load(_joined(arrays), seed)
            outputs = session.run(seed is None, graph, [x])
            after = split(session.values(), shapes) if changed and seed is not None else []
        self._check_range("the values are", [x, *arrays], outputs)
        return outputs, [after[number] for number in changed if after]

    def backward(
        self,
        x: Floats,
        arrays: Sequence[Floats],
        dys: Sequence[Floats],
        seed: int | None = None,
        of_input: bool = True,
        of_arrays: bool = True,
    ) -> tuple[list[Floats], list[Floats]]:
        """From each output's gradient to the input's and to each array's, or to empty lists."""
        shapes = tuple(array.shape for array in arrays)
        if not x.size:
            zeros = [np.zeros(shape, np.float32) for shape in shapes]
            return [0 * x] if of_input else [], zeros if of_arrays else []

        def graph() -> Graph:
            self.function.check_trainable()
            return with_supplied_gradients(self._graph(x.shape, shapes, seed), of_input, of_arrays)

        # A mean loss has gradients too small for halves. Results are linear in them, so scale them.
        scale = _scale_towards_one(dys) if self.placement.dtype is DType.FP16 else None
        scaled = [dy * scale for dy in dys] if scale else dys
        session = self._session(shapes)
        with session.queue.lock:
            session.load(_joined(arrays), seed)
            session.clear_gradients()
            dx = session.run((seed is None, of_input, of_arrays), graph, [x, *scaled])
            others = split(session.gradients(), shapes) if of_arrays else []
        self._check_range("the gradients are", [x, *arrays, *dys], [*dx, *others])
        for gradient in (*dx, *others) if scale else ():
            gradient /= np.float32(scale)
        return dx, others

    def _graph(self, x: Sides, arrays: Sequence[Sides], seed: int | None) -> Graph:
        if len(x) != 4 or 0 in x[1:]:
            raise CldarknetError(
                f"the input must be a batch of maps, on four axes; its shape is {x}."
            )
        return self.function.graph(Shape(*x[1:]), live_parameters(arrays), seed is not None)

    def _session(self, shapes: tuple[Sides, ...]) -> Session:
        if (session := self._sessions.get(shapes)) is None:
            size = sum(map(math.prod, shapes))
            session = Session(self.placement.device, self.placement.dtype, size)
            self._sessions = {shapes: session}
        return session

    def _check_range(self, what: str, given: Sequence[Floats], found: Sequence[Floats]) -> None:
        if self.placement.dtype is DType.FP16 and not _are_finite(found) and _are_finite(given):
            raise HalfOverflowError(what)


def _joined(arrays: Sequence[Floats]) -> Floats:
    return np.concatenate([np.zeros(0, np.float32), *(array.ravel() for array in arrays)])


def _are_finite(arrays: Sequence[Floats]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


def _scale_towards_one(arrays: Sequence[Floats]) -> float:
    """A power of two, which changes no digit."""
    _, exponent = math.frexp(max(float(np.abs(array).max()) for array in arrays))
    return 2.0 ** min(-exponent, 100)
