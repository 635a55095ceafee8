"""A network that gives what scripts for other libraries read: any layer, and every box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from cldarknet.graph.operations import Graph, Head
from cldarknet.graph.tensors import Tensor
from cldarknet.kernels.detect.heads import list_boxes
from cldarknet.network.executor import Executor, Options, Readout
from cldarknet.runtime.device import Device


@dataclass(frozen=True)
class Rows:
    """A head's boxes: centre, size, objectness and each class's score."""

    head: Head
    least_score: float = -math.inf  # those that are not above it become 0


Wanted = Tensor | Rows


def executor_for(
    graph: Graph, wanted: Sequence[Wanted], device: Device, precision: str = "fp32"
) -> Executor:
    """It gives NCHW for each tensor, and [picture][box][column] for each Rows."""
    tensors = (one.head.inputs[0] if isinstance(one, Rows) else one for one in wanted)
    graph = replace(graph, outputs=tuple(dict.fromkeys(tensors)))
    return Executor(graph, device, Options(precision=precision), [*map(_readout, wanted)])


def _readout(wanted: Wanted) -> Readout:
    if not isinstance(wanted, Rows):
        return Readout.of(wanted)
    head = wanted.head
    return Readout((head.boxes, 5 + head.classes), partial(list_boxes, head, wanted.least_score))
