"""What can be offloaded: a convolution, a custom layer or a network. They hold no values."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cldarknet.base.errors import CldarknetError, StrPath, logger
from cldarknet.base.output import Output
from cldarknet.formats.darknet.cfg import Section
from cldarknet.formats.darknet.weights import Weights, write_weights
from cldarknet.graph import operations as ops
from cldarknet.graph.fusion import drop_unused
from cldarknet.graph.tensors import Floats, Parameter, Shape, Tensor
from cldarknet.graph.training import Normalize
from cldarknet.models.darknet import user_layer
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.layers.layer import Training
from cldarknet.models.darknet.start import starting_weights

log = logger(__name__)

Pair = tuple[int, int]  # rows, columns


class Function(ABC):
    """From an input and some arrays to one output or more."""

    statistics: Sequence[int] = ()  # the arrays that a training pass updates, and that do not learn

    @abstractmethod
    def graph(self, x: Shape, arrays: Sequence[Parameter], is_training: bool) -> ops.Graph: ...

    def check_trainable(self) -> None:  # noqa: B027
        """Raise if there are no gradients."""


@dataclass(frozen=True)
class Convolution(Function):
    """Its arrays are the weights, as [filter][channel in its group][row][column], and any bias."""

    stride: Pair
    padding: Pair | None  # on each side. None is TensorFlow's "same", which puts an odd one last.
    dilation: Pair
    groups: int

    def __post_init__(self) -> None:
        if self.dilation[0] != self.dilation[1]:
            raise CldarknetError(f"the dilation must be the same both ways, not {self.dilation}.")

    def graph(self, x: Shape, arrays: Sequence[Parameter], is_training: bool) -> ops.Graph:
        weights, *biases = arrays
        filters, channels, rows, columns = weights.values.shape
        if x.channels != channels * self.groups:
            needed = channels * self.groups
            raise CldarknetError(f"this convolution takes {needed} channels, not {x.channels}.")
        top, height = self._axis(0, x.height, rows)
        left, width = self._axis(1, x.width, columns)
        if min(height, width) < 1:
            raise CldarknetError(f"an input of {x} is smaller than this convolution's window.")
        window = ops.Window((rows, columns), self.stride, (top, left), self.dilation[0])
        y, bias = Tensor(Shape(filters, height, width)), biases[0] if biases else None
        return _alone(ops.Convolution((Tensor(x),), y, weights, bias, window, self.groups))

    def _axis(self, axis: int, side: int, taps: int) -> tuple[int, int]:
        """The padding before the map, and the output's side."""
        stride, reach = self.stride[axis], (taps - 1) * self.dilation[axis] + 1
        if self.padding is not None:
            return self.padding[axis], (side + 2 * self.padding[axis] - reach) // stride + 1
        steps = (side - 1) // stride
        return max(steps * stride + reach - side, 0) // 2, steps + 1


class CustomLayer(Function):
    """Its arrays are those that the layer has for an input of the shape that it was made for."""

    def __init__(self, layer: user_layer.Layer, x: Shape) -> None:
        self.fitted = user_layer.Fitted(layer, x)

    def graph(self, x: Shape, arrays: Sequence[Parameter], is_training: bool) -> ops.Graph:
        fitted, own = user_layer.Fitted(self.fitted.layer, x), self.fitted.array_shapes
        if fitted.array_shapes != own:
            raise CldarknetError(
                f"an input of {x} needs the parameters {fitted.array_shapes}, but this "
                f"[{fitted.layer.section}] was made with {own}."
            )
        return _alone(fitted.operation(Tensor(x), arrays))

    def check_trainable(self) -> None:
        self.fitted.check_trainable()


class Darknet(Function):
    """A cfg. Its outputs are what its heads read, or its last softmax: a loss wants those."""

    def __init__(self, cfg: StrPath, sections: Sequence[Section] = ()) -> None:
        self.architecture = architecture = Architecture(cfg, None, sections)
        for layer in architecture.layers:
            layer.check_trainable()
        specs = architecture.specs
        self.names = [f"{spec.name}_{spec.layer}" for spec in specs]
        self.statistics = [n for n, spec in enumerate(specs) if spec.name.startswith("rolling")]

    def start(self, weights: StrPath | None, seed: int) -> list[Floats]:
        arrays, origin = starting_weights(self.architecture, weights, seed)
        log.info(origin)
        # Darknet starts a variance at 0, with which a pass outside training would overflow.
        return [
            values + 1 if spec.name == "rolling_variance" and not values.any() else values
            for spec, values in arrays.items()
        ]

    def save(self, path: StrPath, arrays: Sequence[Floats], force: bool) -> None:
        file = Output(path, force, "Choose another name, or pass force=True.")
        named = dict(zip(self.architecture.specs, arrays, strict=True))
        for spec, values in named.items():
            if not np.isfinite(values).all():
                raise CldarknetError(f"there is NaN or infinity in {spec}; {path} is not written.")
        with file.writing(durable=True) as temporary:
            write_weights(temporary, Weights(named))

    def graph(self, x: Shape, arrays: Sequence[Parameter], is_training: bool) -> ops.Graph:
        cfg, channels = self.architecture.cfg, self.architecture.input.channels
        if x.channels != channels:
            raise CldarknetError(f"{cfg} takes {channels} channels, not {x.channels}.")
        architecture = self.architecture.resized((x.width, x.height))
        if architecture.specs != self.architecture.specs:
            raise CldarknetError(f"{cfg} takes only {self.architecture.input}, not {x}.")
        named = dict(zip(architecture.specs, arrays, strict=True))
        graph = architecture.lower(named, Training() if is_training else None)
        ends = {op.output: op.inputs[0] for op in graph.operations if _ends_a_network(op)}
        graph = drop_unused(replace(graph, outputs=tuple(ends.get(y, y) for y in graph.outputs)))
        if any(map(_ends_a_network, graph.operations)):
            raise CldarknetError(f"{cfg} has layers that read a head or a [softmax].")
        return replace(graph, operations=tuple(map(_with_live_statistics, graph.operations)))

    def to_data(self) -> dict[str, Any]:
        """The cfg as JSON can hold it, so that a saved model needs no other file."""
        sections = [self.architecture.net, *(layer.section for layer in self.architecture.layers)]
        listed = [section.to_data() for section in sections]
        return {"name": Path(self.architecture.cfg).name, "sections": listed}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Darknet":
        return cls(data["name"], [Section.from_data(data["name"], s) for s in data["sections"]])


def _alone(op: ops.Operation) -> ops.Graph:
    return ops.Graph(op.inputs[0], (op,), (op.output,))


def _ends_a_network(op: ops.Operation) -> bool:
    return isinstance(op, ops.Head | ops.Softmax)


def _with_live_statistics(op: ops.Operation) -> ops.Operation:
    """Inference's batch norm is worked out on the host, and has no gradient."""
    return Normalize(**vars(op), is_frozen=True) if type(op) is ops.BatchNorm else op
