"""Passes for inference that cut up what is too large for one buffer. `most` counts values."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cldarknet.graph import operations as ops
from cldarknet.graph.tensors import Tensor, divide_up, round_up

_WHOLE_FILTERS = 64  # no family pads a multiple of this
_PIXELWISE = ops.Activate, ops.Add, ops.BatchNorm, ops.Concat, ops.Slice


@dataclass(frozen=True, eq=False)
class Rows(ops.Operation):
    """A run of rows from each input, one below another."""

    runs: tuple[range, ...]


def split_filters(graph: ops.Graph, most: int) -> ops.Graph:
    """A convolution with too many weights becomes several, each with some of its filters."""

    def split(conv: ops.Operation) -> Iterator[ops.Operation]:
        if not isinstance(conv, ops.Convolution) or conv.groups > 1:
            yield conv
            return
        x, shape = conv.inputs[0], conv.output.shape
        terms = round_up(conv.window.taps * x.shape.padded_channels, _WHOLE_FILTERS)
        step = max(most // terms // _WHOLE_FILTERS, 1) * _WHOLE_FILTERS
        if step >= shape.channels:
            yield conv
            return
        parts = []
        for start in range(0, shape.channels, step):
            own = slice(start, start + step)
            weights, biases = conv.weights.filters(own), conv.biases and conv.biases.filters(own)
            y = Tensor(replace(shape, channels=weights.shape[0]))
            shortcuts = [ops.Slice((source,), Tensor(y.shape), start) for source in conv.inputs[1:]]
            yield from shortcuts
            inputs = x, *(shortcut.output for shortcut in shortcuts)
            yield replace(conv, inputs=inputs, output=y, weights=weights, biases=biases)
            parts.append(y)
        yield ops.Concat(tuple(parts), conv.output)

    return replace(graph, operations=tuple(new for op in graph.operations for new in split(op)))


def split_rows(graph: ops.Graph, most: int) -> ops.Graph:
    """The first layers, whose maps are too large, run on one band of rows after another.

    Bands overlap by as far as those layers' windows reach. A graph that allows none is returned.
    """
    large = [
        place
        for place, op in enumerate(graph.operations)
        if any(tensor.shape.padded_size > most for tensor in (*op.inputs, op.output))
    ]
    if not large:
        return graph
    first, rest = graph.operations[: large[-1] + 1], graph.operations[large[-1] + 1 :]
    if not (reach := _reach(graph.input, first)):
        return graph
    height = graph.input.shape.height
    stride = math.lcm(*(height // tensor.shape.height for tensor in reach))
    overlap = round_up(max(reach.values()), stride)
    largest = max(tensor.shape.padded_size for tensor in reach)
    tallest = (most * height // largest - 2 * overlap) // stride * stride
    if tallest <= 0:
        return graph

    wanted = {*graph.outputs, *(tensor for op in rest for tensor in op.inputs)}
    pieces: dict[Tensor, dict[Tensor, range]] = {op.output: {} for op in first}
    operations: list[ops.Operation] = []
    step = round_up(divide_up(height, divide_up(height, tallest)), stride)
    for top in range(0, height, step):
        bottom = min(top + step, height)
        band = range(max(top - overlap, 0), min(bottom + overlap, height))
        twins = {
            t: Tensor(replace(t.shape, height=len(band) * t.shape.height // height)) for t in reach
        }
        operations.append(Rows((graph.input,), twins[graph.input], (band,)))
        for op in first:
            twin, scale = twins[op.output], height // op.output.shape.height
            operations.append(replace(op, inputs=tuple(twins[x] for x in op.inputs), output=twin))
            own = (top - band.start) // scale, (bottom - band.start) // scale
            pieces[op.output][twin] = range(*own)
    joins = [Rows((*runs,), y, (*runs.values(),)) for y, runs in pieces.items() if y in wanted]
    return replace(graph, operations=(*operations, *joins, *rest))


def _reach(x: Tensor, operations: Sequence[ops.Operation]) -> dict[Tensor, int] | None:
    """For each tensor, the rows of `x` beyond its own that it depends on. None if not so local."""
    reach = {x: 0}
    for op in operations:
        if isinstance(op, ops.Convolution | ops.Pool):
            window = op.window
        elif isinstance(op, _PIXELWISE):
            window = ops.Window((1, 1))
        else:
            return None
        height, heights = op.output.shape.height, [one.shape.height for one in op.inputs]
        if heights != [height * window.stride[0], *[height] * (len(heights) - 1)]:
            return None
        rows = max(window.padding[0], (window.size[0] - 1) * window.dilation - window.padding[0])
        inherited = max(reach[one] for one in op.inputs)
        reach[op.output] = inherited + rows * x.shape.height // heights[0]
    return reach
