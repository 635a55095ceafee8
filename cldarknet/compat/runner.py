"""A network that gives what scripts for other libraries read: any layer, and every box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cldarknet.graph.operations import Graph, Head
from cldarknet.graph.tensors import DType, Floats, Tensor
from cldarknet.kernels.detect.box_rows import list_boxes
from cldarknet.kernels.target import HalfOverflowError
from cldarknet.network.executor import Executor, Options, Readout
from cldarknet.runtime.device import Device


@dataclass(frozen=True)
class Rows:
    """A head's boxes: centre, size, objectness and each class's score."""

    head: Head
    least_score: float = -math.inf  # those that are not above it become 0


Wanted = Tensor | Rows


class Runner:
    def __init__(
        self, graph: Graph, wanted: Sequence[Wanted], device: Device, precision: str = "fp32"
    ) -> None:
        tensors = (one.head.inputs[0] if isinstance(one, Rows) else one for one in wanted)
        graph = replace(graph, outputs=tuple(dict.fromkeys(tensors)))
        options, readouts = Options(precision=precision), [*map(_readout, wanted)]
        self._executor = Executor(graph, device, options, readouts)

    def run(self, x: Floats) -> list[Floats]:
        """From NCHW to NCHW for each tensor, and [picture][box][column] for each Rows."""
        results = self._executor.forward(x)
        if self._executor.dtype is DType.FP16 and not all(np.isfinite(y).all() for y in results):
            raise HalfOverflowError("the network's values are")
        return results


def _readout(wanted: Wanted) -> Readout:
    if isinstance(wanted, Rows):
        head = wanted.head
        return Readout(
            (head.boxes, 5 + head.classes), partial(list_boxes, head, wanted.least_score)
        )
    return Readout.of(wanted)
