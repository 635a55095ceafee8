"""A convolution's input gradient, as convolutions of stride 1 over its output's gradient.

They have the same weights, with channels and filters swapped and the window turned around. Under a
stride, an input pixel is reached by only some taps, which depend on its phase: its place modulo the
stride. So each phase has its own smaller convolution. A 3x3 at stride 2 has a 1x1, a 1x2, a 2x1 and
a 2x2, and nothing is multiplied by zero.
"""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from cldarknet.graph.operations import Concat, Convolution, Operation, Window
from cldarknet.graph.tensors import Shape, Tensor, divide_up
from cldarknet.graph.training import Interleave, Zeros


def transposed(conv: Convolution, dy: Tensor) -> list[Operation]:
    """The last one's output is the gradient."""
    x, (down, across) = conv.inputs[0].shape, conv.window.stride
    if down == across == 1:
        return [_of_phase(conv, dy, (0, 0), x)]
    height, width = divide_up(x.height, down), divide_up(x.width, across)
    parts: list[Operation] = []
    for phase in product(range(down), range(across)):
        parts.append(_of_phase(conv, dy, phase, Shape(x.channels, height, width)))
        if spare := x.padded_channels - x.channels:
            parts.append(Zeros((), Tensor(Shape(spare, height, width))))
    phases = Tensor(Shape(down * across * x.padded_channels, height, width))
    joined = Concat(tuple(part.output for part in parts), phases)
    return [*parts, joined, Interleave((phases,), Tensor(x), (down, across))]


def _of_phase(conv: Convolution, dy: Tensor, phase: tuple[int, int], shape: Shape) -> Operation:
    window = conv.window
    rows, columns = (_reach(window, axis, phase[axis]) for axis in (0, 1))
    if not (rows and columns):
        return Zeros((), Tensor(shape))
    _, channels, *size = conv.weights.shape
    by_group = conv.weights.values.reshape(conv.groups, -1, channels, *size).swapaxes(1, 2)
    swapped = by_group.reshape(shape.channels, -1, *size)

    dilation = window.dilation // math.gcd(window.dilation, math.lcm(*window.stride))
    top, left = min(rows.values()), min(columns.values())
    height, width = (
        (max(reach.values()) - first) // dilation + 1
        for reach, first in ((rows, top), (columns, left))
    )
    weights = np.zeros((*swapped.shape[:2], height, width), swapped.dtype)
    for row, column in product(rows, columns):
        tap = (rows[row] - top) // dilation, (columns[column] - left) // dilation
        weights[:, :, tap[0], tap[1]] = swapped[:, :, row, column]
    turned = Window((height, width), (1, 1), (-top, -left), dilation)
    parameter = replace(conv.weights, stored=weights, scales=None)
    return Convolution((dy,), Tensor(shape), parameter, None, turned, conv.groups)


def _reach(window: Window, axis: int, phase: int) -> dict[int, int]:
    """The taps that reach input number `phase` of an axis, each with the output that it feeds."""
    stride, start = window.stride[axis], phase + window.padding[axis]
    distances = {tap: start - tap * window.dilation for tap in range(window.size[axis])}
    return {tap: far // stride for tap, far in distances.items() if far % stride == 0}
