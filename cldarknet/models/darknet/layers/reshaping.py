"""Layers that move values about and have no weights."""

from typing import ClassVar

from cldarknet.formats.darknet.cfg import Section
from cldarknet.graph import operations as ops
from cldarknet.graph.tensors import Shape, Tensor
from cldarknet.models.darknet.layers.layer import Builder, Layer


class Upsample(Layer):
    names = ("upsample",)

    def configure(self, options: Section, x: Shape) -> Shape:
        self.stride, self.scale = options.integer("stride", 2), options.real("scale", 1.0)
        if self.stride == 0:
            raise options.error("stride cannot be 0.", "stride")
        self.summary = f"{self.stride}x"
        if self.stride < 0:
            return Shape(x.channels, x.height // -self.stride, x.width // -self.stride)
        return Shape(x.channels, x.height * self.stride, x.width * self.stride)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        y = Tensor(self.output)
        if self.stride > 0:
            return graph.add(ops.Upsample((x,), y, self.scale))
        block = -self.stride, -self.stride
        return graph.add(ops.Pool((x,), y, "sum", ops.Window(block, block), self.scale))


class Reorg3d(Layer):
    names = ("reorg3d",)
    scrambled: ClassVar[bool] = False

    def configure(self, options: Section, x: Shape) -> Shape:
        self.stride = stride = options.integer("stride", 1, 1)
        self.reverse = options.flag("reverse")
        cells = stride * stride
        if (self.reverse or self.scrambled) and x.channels % cells:
            problem = f"stride={stride} needs a multiple of {cells} channels, not {x.channels}."
            raise options.error(problem, "stride")
        if self.reverse:
            self.summary = f"{stride}x"
            return Shape(x.channels // cells, x.height * stride, x.width * stride)
        if x.height % stride or x.width % stride:
            raise self.size_error(f"cannot cut {x} into squares of {stride}.")
        self.summary = f"/{stride}"
        return Shape(x.channels * cells, x.height // stride, x.width // stride)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        y = Tensor(self.output)
        return graph.add(ops.Reorg((x,), y, self.stride, not self.reverse, self.scrambled))


class Reorg(Reorg3d):
    names = ("reorg",)
    scrambled = True

    def configure(self, options: Section, x: Shape) -> Shape:
        options.refuse("reverse", "flatten", "extra")
        return super().configure(options, x)


class Crop(Layer):
    names = ("crop",)
    can_train = False
    training_keys = ("flip", "angle", "saturation", "exposure", "shift")

    def configure(self, options: Section, x: Shape) -> Shape:
        height, width = options.integer("crop_height", 1, 1), options.integer("crop_width", 1, 1)
        self.adjust = not options.flag("noadjust")
        if height > x.height or width > x.width:
            raise self.size_error(f"cannot cut {width}x{height} out of {x}.")
        return Shape(x.channels, height, width)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        scale, shift = (2.0, -1.0) if self.adjust else (1.0, 0.0)
        return graph.add(ops.Crop((x,), Tensor(self.output), scale, shift))
