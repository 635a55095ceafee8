"""Layers too small for a file of their own."""

from typing import ClassVar

from cldarknet.formats.cfg import Section
from cldarknet.graph import operations as ops
from cldarknet.graph.tensors import Shape, Tensor
from cldarknet.layers.layer import Builder, Layer


class Empty(Layer):
    names: ClassVar[tuple[str, ...]] = ("empty", "silence")

    def configure(self, options: Section, x: Shape) -> Shape:
        return x

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        return x


class Dropout(Empty):
    names = ("dropout",)
    training_keys = ("probability", "dropblock", "dropblock_size_abs", "dropblock_size_rel")


class Cost(Empty):
    names = ("cost",)
    training_keys = ("type", "scale", "ratio", "noobj", "thresh")


class Implicit(Layer):
    names = ("implicit",)
    training_keys = ("mean", "std")

    def configure(self, options: Section, x: Shape) -> Shape:
        filters, atoms = options.integer("filters", 128, 1), options.integer("atoms", 1, 1)
        self.arrays = {"weights": (filters, atoms)}
        return Shape(filters, atoms, 1)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        return graph.add(ops.Constant((), Tensor(self.output), graph.parameter(self, "weights")))


class Softmax(Layer):
    names = ("softmax", "soft")
    training_keys = ("noloss",)

    def configure(self, options: Section, x: Shape) -> Shape:
        options.refuse("tree", "spatial")
        self.groups = options.integer("groups", 1, 1)
        self.temperature = options.real("temperature", 1.0)
        if self.temperature <= 0:
            raise options.error("temperature must be above 0.", "temperature")
        if x.size % self.groups:
            raise options.error(f"groups={self.groups} does not divide {x.size} inputs.", "groups")
        return Shape(x.size, 1, 1)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        return graph.add(ops.Softmax((x,), Tensor(self.output), self.groups, self.temperature))
