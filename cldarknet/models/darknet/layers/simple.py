"""Layers too small for a file of their own."""

import math
from typing import ClassVar

from cldarknet.formats.darknet.cfg import Section
from cldarknet.graph import operations as ops, training as train
from cldarknet.graph.tensors import Shape, Tensor
from cldarknet.models.darknet.layers.layer import Builder, Layer, Ranges


class Empty(Layer):
    names: ClassVar[tuple[str, ...]] = ("empty", "silence")

    def configure(self, options: Section, x: Shape) -> Shape:
        return x

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        return x


class Dropout(Empty):
    names = ("dropout",)
    training_keys = ("probability", "dropblock", "dropblock_size_abs", "dropblock_size_rel")
    untrainable_keys = ("dropblock",)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        if not graph.training:
            return x
        probability = self.section.real("probability", 0.2)
        if not 0 <= probability < 1:
            raise self.section.error("probability is from 0 to below 1.", "probability")
        y = graph.add(train.Dropout((x,), Tensor(x.shape), probability, self.index))
        # Darknet drops in place, so later readers of the layer before see the dropped values too.
        graph.outputs[-1:] = [y] * len(graph.outputs[-1:])
        return y


class Cost(Empty):
    names = ("cost",)
    training_keys = ("type", "scale", "ratio", "noobj", "thresh")
    untrainable_keys = ("ratio", "noobj", "thresh")

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        if graph.training:
            kind = self.section.word("type", "sse", ("sse", "smooth"))
            scale, smoothing = self.section.real("scale", 1.0), graph.training.label_smooth_eps
            softmaxes = (op for op in graph.operations if isinstance(op, ops.Softmax))
            raw = next((op.inputs[0] for op in softmaxes if op.output is x), x)
            graph.add(train.ClassLoss((raw, x), Tensor(raw.shape), kind, scale, smoothing))
        return x


class Implicit(Layer):
    names = ("implicit",)
    can_train = False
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
    ranges: ClassVar[Ranges] = {"temperature": (1e-6, math.inf)}

    def configure(self, options: Section, x: Shape) -> Shape:
        options.refuse("tree", "spatial")
        self.groups = options.integer("groups", 1, 1)
        self.temperature = options.real("temperature", 1.0)
        if x.size % self.groups:
            raise options.error(f"groups={self.groups} does not divide {x.size} inputs.", "groups")
        return Shape(x.size, 1, 1)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        y = graph.add(ops.Softmax((x,), Tensor(self.output), self.groups, self.temperature))
        if graph.training and not self.section.flag("noloss"):
            smoothing = graph.training.label_smooth_eps
            graph.add(train.ClassLoss((x, y), Tensor(x.shape), "cross_entropy", 1.0, smoothing))
        return y
