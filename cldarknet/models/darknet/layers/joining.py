"""Layers that bring in the outputs of earlier ones."""

from dataclasses import replace

import numpy as np

from cldarknet.formats.darknet.cfg import Section
from cldarknet.graph.operations import Add, Concat, Multiply, Slice, Weigh
from cldarknet.graph.tensors import Parameter, Shape, Tensor
from cldarknet.models.darknet.layers.activations import activate, read_activation
from cldarknet.models.darknet.layers.layer import Builder, Layer


def _numbers(layers: list[Layer]) -> str:
    return ", ".join(str(layer.index) for layer in layers)


class Route(Layer):
    names = ("route",)

    def configure(self, options: Section, x: Shape) -> Shape:
        self.layers = self.sources("layers")
        self.groups = options.integer("groups", 1, 1)
        self.group_id = options.integer("group_id", 0, 0)
        if self.group_id >= self.groups:
            raise options.error(f"group_id must be below groups={self.groups}.", "group_id")
        first = self.layers[0].output
        for layer in self.layers:
            if (layer.output.height, layer.output.width) != (first.height, first.width):
                raise self.size_error(f"joins maps of different sizes, {first} and {layer.output}.")
            if layer.output.channels % self.groups:
                channels = f"layer {layer.index}'s {layer.output.channels} channels"
                raise options.error(f"groups={self.groups} does not divide {channels}.", "groups")
        part = f" (part {self.group_id + 1} of {self.groups})" if self.groups > 1 else ""
        self.summary = _numbers(self.layers) + part
        channels_in_all = sum(layer.output.channels for layer in self.layers)
        return replace(first, channels=channels_in_all // self.groups)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        parts = [self._part(graph.outputs[layer.index], graph) for layer in self.layers]
        return parts[0] if len(parts) == 1 else graph.add(Concat(tuple(parts), Tensor(self.output)))

    def _part(self, whole: Tensor, graph: Builder) -> Tensor:
        if self.groups == 1:
            return whole
        shape = replace(whole.shape, channels=whole.shape.channels // self.groups)
        return graph.add(Slice((whole,), Tensor(shape), self.group_id * shape.channels))


class Shortcut(Layer):
    names = ("shortcut",)

    def configure(self, options: Section, x: Shape) -> Shape:
        self.layers = self.sources("from")
        self.activation = read_activation(options, "linear")
        self.alpha, self.beta = options.real("alpha", 1.0), options.real("beta", 1.0)
        kinds = "none", "per_feature", "per_layer", "per_channel"
        weights_type = options.word("weights_type", "none", kinds)
        methods = "none", "relu", "avg_relu", "softmax"
        self.normalization = options.word("weights_normalization", "none", methods)
        if weights_type != "none":
            per_operand = x.channels if weights_type == "per_channel" else 1
            self.arrays = {"weights": (1 + len(self.layers), per_operand)}
        for layer in self.layers:
            small, large = sorted((x, layer.output), key=lambda shape: shape.pixels)
            factor = large.width // small.width
            if (small.height * factor, small.width * factor) != (large.height, large.width):
                raise self.size_error(f"adds maps that do not line up, {x} and {layer.output}.")
        self.summary = f"{_numbers(self.layers)} {self.activation}"
        return x

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        x = self._weighed(x, 0, graph)
        for operand, layer in enumerate(self.layers, 1):
            source = self._weighed(graph.outputs[layer.index], operand, graph)
            factors = np.ones((2, x.shape.channels), np.float32)
            factors[:, : source.shape.channels] = [[self.alpha], [self.beta]]
            scaled = Parameter(factors) if (factors != 1).any() else None
            x = graph.add(Add((x, source), Tensor(x.shape), scaled))
        return activate(x, self.activation, graph)

    def _weighed(self, x: Tensor, operand: int, graph: Builder) -> Tensor:
        if not self.arrays:
            return x
        weights, normalization = graph.parameter(self, "weights"), self.normalization
        least = 0.0 if graph.training else 0.001  # as Darknet has it
        method = normalization.removeprefix("avg_")
        return graph.add(Weigh((x,), Tensor(x.shape), weights, operand, method, least))


class ScaleChannels(Layer):
    names = ("scale_channels",)

    def configure(self, options: Section, x: Shape) -> Shape:
        self.layer = self.source("from")
        self.activation = read_activation(options, "linear")
        y = self.layer.output
        needed = self._factor_shape(options, y)
        if x != needed:
            raise self.size_error(f"needs an input of {needed} to scale {y}, not {x}.")
        self.summary = f"{self.layer.index} {self.activation}"
        return y

    def _factor_shape(self, options: Section, y: Shape) -> Shape:
        return Shape(1, y.height, y.width) if options.flag("scale_wh") else Shape(y.channels, 1, 1)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        y = graph.add(Multiply((graph.outputs[self.layer.index], x), Tensor(self.output)))
        return activate(y, self.activation, graph)


class Sam(ScaleChannels):
    names = ("sam",)

    def _factor_shape(self, options: Section, y: Shape) -> Shape:
        return y
