"""The `activation` option that many layers have, and the layer that has nothing else."""

from typing import Literal

from cldarknet.formats.darknet.cfg import Section
from cldarknet.graph.operations import Activate, NormalizeChannels
from cldarknet.graph.tensors import Shape, Tensor
from cldarknet.models.darknet.layers.layer import Builder, Layer

# Each has a function in cl/common/activations.cl.
ELEMENTWISE = (
    *("linear", "leaky", "relu", "relu6", "relie", "ramp", "elu", "selu", "gelu", "swish", "mish"),
    *("hard_mish", "logistic", "loggy", "tanh", "hardtan", "lhtan", "plse", "stair"),
)
_OVER_CHANNELS: dict[str, Literal["relu", "softmax", "softmax_maxval"]] = {
    "normalize_channels": "relu",
    "normalize_channels_softmax": "softmax",
    "normalize_channels_softmax_maxval": "softmax_maxval",
}


def read_activation(options: Section, default: str) -> str:
    name = options.word("activation", default, (*ELEMENTWISE, *_OVER_CHANNELS, "revleaky"))
    return "leaky" if name == "revleaky" else name


def activate(x: Tensor, name: str, graph: Builder) -> Tensor:
    if name in _OVER_CHANNELS:
        return graph.add(NormalizeChannels((x,), Tensor(x.shape), _OVER_CHANNELS[name]))
    return x if name == "linear" else graph.add(Activate((x,), Tensor(x.shape), name))


class Activation(Layer):
    names = ("activation",)

    def configure(self, options: Section, x: Shape) -> Shape:
        self.summary = self.activation = read_activation(options, "linear")
        return x

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        return activate(x, self.activation, graph)
