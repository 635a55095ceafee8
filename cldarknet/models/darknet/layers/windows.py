"""The options that convolutions and pooling share."""

import numpy as np

from cldarknet.formats.darknet.cfg import Section
from cldarknet.graph.operations import Convolution, Window
from cldarknet.graph.tensors import Parameter, Shape, Tensor
from cldarknet.models.darknet.layers.layer import Builder


def describe(window: Window) -> str:
    down, across = window.stride
    stride = str(down) if down == across else f"{across}x{down}"
    dilation = f" dilated {window.dilation}" if window.dilation > 1 else ""
    return f"{window.size[1]}x{window.size[0]}/{stride}{dilation}"


class Antialiasing:
    """Reads the stride. With `antialiasing`, the layer runs at 1 and a fixed blur then strides."""

    def __init__(self, options: Section) -> None:
        both = options.integer("stride", 1, 1)
        stride = options.integer("stride_y", both, 1), options.integer("stride_x", both, 1)
        mode = options.integer("antialiasing", 0, 0)
        self._taps = np.array([1, 1] if mode == 2 else [1, 2, 1], np.float32)
        size, padding = len(self._taps), (len(self._taps) - 1) // 2
        self._window = Window((size, size), stride, (padding, padding)) if mode else None
        self.layer_stride = (1, 1) if mode else stride

    def output(self, x: Shape) -> Shape:
        if (window := self._window) is None:
            return x
        change = 2 * window.padding[0] - window.size[0]
        rows = (x.height + change) // window.stride[0] + 1
        return Shape(x.channels, rows, (x.width + change) // window.stride[1] + 1)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        if self._window is None:
            return x
        channels = x.shape.channels
        blur = np.outer(self._taps, self._taps) / self._taps.sum() ** 2
        weights = Parameter(np.tile(blur, (channels, 1, 1, 1)))
        y = Tensor(self.output(x.shape))
        return graph.add(Convolution((x,), y, weights, None, self._window, channels))
