"""Layers that take the maximum or the mean of a window."""

from typing import ClassVar, Literal

from cldarknet.formats.darknet.cfg import Section
from cldarknet.graph.operations import DepthMax, Pool, Window
from cldarknet.graph.tensors import Shape, Tensor
from cldarknet.models.darknet.layers.layer import WINDOW_RANGES, Builder, Layer
from cldarknet.models.darknet.layers.windows import Antialiasing, describe


class LocalAvgpool(Layer):
    names: ClassVar[tuple[str, ...]] = ("local_avgpool", "local_avg")
    method: ClassVar[Literal["max", "mean"]] = "mean"
    ranges = WINDOW_RANGES

    def configure(self, options: Section, x: Shape) -> Shape:
        size = options.integer("size", options.integer("stride", 1, 1), 1)
        padding = options.integer("padding", size - 1, 0)  # the total over both sides
        if padding - padding // 2 >= size:
            raise options.error(f"padding={padding} leaves whole windows empty.", "padding")
        self.blur = Antialiasing(options)
        stride = self.blur.layer_stride
        self.window = Window((size, size), stride, (padding // 2, padding // 2))
        rows = (x.height + padding - size) // stride[0] + 1
        self.pooled = Shape(x.channels, rows, (x.width + padding - size) // stride[1] + 1)
        self.summary = describe(self.window)
        return self.blur.output(self.pooled)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        y = graph.add(Pool((x,), Tensor(self.pooled), self.method, self.window))
        return self.blur.lower(y, graph)


class Maxpool(LocalAvgpool):
    names = ("maxpool", "max")
    method = "max"

    def configure(self, options: Section, x: Shape) -> Shape:
        if not options.is_saved:  # such a model was made without it
            options.refuse("maxpool_zero_nonmax")
        pooled = super().configure(options, x)
        self.over_depth = options.flag("maxpool_depth")
        channels = options.integer("out_channels", 1, 1)
        if not self.over_depth:
            return pooled
        if channels > x.channels:
            problem = f"out_channels={channels} is more than the input's {x.channels}."
            raise options.error(problem, "out_channels")
        self.summary = "over channels"
        return Shape(channels, x.height, x.width)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        if self.over_depth:
            return graph.add(DepthMax((x,), Tensor(self.output)))
        return super().lower(x, graph)


class Avgpool(Layer):
    names = ("avgpool", "avg")

    def configure(self, options: Section, x: Shape) -> Shape:
        return Shape(x.channels, 1, 1)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        # Rows first, so that a large map is not left to one work-item for each vector.
        channels, height, width = x.shape.channels, x.shape.height, x.shape.width
        rows = graph.add(Pool((x,), Tensor(Shape(channels, height, 1)), "mean", Window((1, width))))
        return graph.add(Pool((rows,), Tensor(self.output), "mean", Window((height, 1))))
