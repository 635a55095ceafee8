"""[convolutional], and the two layers that are convolutions in disguise."""

import math
from typing import ClassVar

from cldarknet.base.limits import LARGEST_WINDOW
from cldarknet.formats.darknet.cfg import Section
from cldarknet.graph.operations import Convolution, LocallyConnected, Window
from cldarknet.graph.tensors import Parameter, Shape, Tensor
from cldarknet.models.darknet.layers.activations import activate, read_activation
from cldarknet.models.darknet.layers.batchnorm import batch_norm, batch_norm_arrays
from cldarknet.models.darknet.layers.layer import WINDOW_RANGES, Builder, Layer, Ranges
from cldarknet.models.darknet.layers.windows import Antialiasing, describe


class Convolutional(Layer):
    names = ("convolutional", "conv")
    ranges: ClassVar[Ranges] = {**WINDOW_RANGES, "dilation": (1, LARGEST_WINDOW)}
    training_keys = ("assisted_excitation", "grad_centr")
    idle_keys = ("angle",)
    untrainable_keys = ("cbn", "assisted_excitation", "grad_centr")

    def configure(self, options: Section, x: Shape) -> Shape:
        options.refuse("binary", "xnor", "bin_output", "coordconv", "deform", "reverse")
        options.refuse("sway", "rotate", "stretch", "stretch_sway")
        filters, size = options.integer("filters", 1, 1), options.integer("size", 1, 1)
        self.groups = options.integer("groups", 1, 1)
        if x.channels % self.groups or filters % self.groups:
            counts = f"the input's {x.channels} channels and filters={filters}"
            raise options.error(f"groups={self.groups} must divide both {counts}.", "groups")
        self.activation = read_activation(options, "logistic")
        self.normalized = options.flag("batch_normalize") | options.flag("cbn")
        self.flipped = options.flag("flipped")

        padding = options.integer("padding", 0, 0)
        padding = size // 2 if options.flag("pad") else padding
        dilation = options.integer("dilation", 1, 1)
        dilation = 1 if size == 1 else dilation
        self.blur = Antialiasing(options)
        stride = self.blur.layer_stride
        self.window = Window((size, size), stride, (padding * dilation,) * 2, dilation)
        # Darknet's formula, in which dilation has no part.
        rows = (x.height + 2 * padding - size) // stride[0] + 1
        columns = (x.width + 2 * padding - size) // stride[1] + 1
        self.convolved = Shape(filters, rows, columns)

        self.weight_shape: tuple[int, ...] = (filters, x.channels // self.groups, size, size)
        self.owner = self._read_owner(options)
        if self.owner is self:
            statistics = batch_norm_arrays(filters) if self.normalized else {}
            self.arrays = {"biases": (filters,), **statistics, "weights": self.weight_shape}
        self.flops = 2 * math.prod(self.weight_shape) * self.convolved.pixels
        groups = f" in {self.groups} groups" if self.groups > 1 else ""
        self.summary = f"{describe(self.window)}{groups} {self.activation}"
        return self.blur.output(self.convolved)

    def _read_owner(self, options: Section) -> "Convolutional":
        """The layer whose arrays this one uses."""
        if "share_index" not in options:
            return self
        other = self.source("share_index")
        layout = self.weight_shape, self.normalized
        if not isinstance(other, Convolutional) or (other.weight_shape, other.normalized) != layout:
            problem = f"layer {other.index} is not a convolution with the same shape of weights."
            raise options.error(problem, "share_index")
        return other.owner

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        weights = graph.parameter(self.owner, "weights")
        biases = None if self.normalized else graph.parameter(self.owner, "biases")
        y = Tensor(self.convolved)
        graph.add(Convolution((x,), y, weights, biases, self.window, self.groups))
        y = batch_norm(y, self.owner, graph) if self.normalized else y
        return self.blur.lower(activate(y, self.activation, graph), graph)


class Connected(Layer):
    """A convolution whose window is the whole map, since both order their weights as CHW."""

    names = ("connected", "conn")

    def configure(self, options: Section, x: Shape) -> Shape:
        outputs = options.integer("output", 1, 1)
        self.summary = self.activation = read_activation(options, "logistic")
        self.normalized = options.flag("batch_normalize")
        statistics = batch_norm_arrays(outputs) if self.normalized else {}
        self.arrays = {"biases": (outputs,), "weights": (outputs, x.size), **statistics}
        self.flops = 2 * outputs * x.size
        return Shape(outputs, 1, 1)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        size = x.shape.height, x.shape.width
        flat = graph.parameter(self, "weights")
        weights = Parameter(flat.values.reshape(-1, x.shape.channels, *size), flat.is_live)
        biases = None if self.normalized else graph.parameter(self, "biases")
        y = Tensor(self.output)
        graph.add(Convolution((x,), y, weights, biases, Window(size)))
        y = batch_norm(y, self, graph) if self.normalized else y
        return activate(y, self.activation, graph)


class Local(Layer):
    names = ("local",)
    ranges: ClassVar[Ranges] = {key: WINDOW_RANGES[key] for key in ("size", "stride")} | {
        "pad": WINDOW_RANGES["padding"]
    }
    can_train = False

    def configure(self, options: Section, x: Shape) -> Shape:
        filters, size = options.integer("filters", 1, 1), options.integer("size", 1, 1)
        stride, pad = options.integer("stride", 1, 1), options.integer("pad", 0, 0)
        self.activation = read_activation(options, "logistic")
        self.window = Window((size, size), (stride, stride), (pad, pad))
        reach = 1 if pad else size
        y = Shape(filters, (x.height - reach) // stride + 1, (x.width - reach) // stride + 1)
        weights = (y.pixels, filters, x.channels, size, size)
        self.arrays = {"biases": (filters, y.pixels), "weights": weights}
        self.flops = 2 * math.prod(weights)
        self.summary = f"{describe(self.window)} {self.activation}"
        return y

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        weights, biases = graph.parameter(self, "weights"), graph.parameter(self, "biases")
        y = graph.add(LocallyConnected((x,), Tensor(self.output), weights, biases, self.window))
        return activate(y, self.activation, graph)
