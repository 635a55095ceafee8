"""Batch norm, as a layer and as a part of others."""

from cldarknet.formats.darknet.cfg import Section
from cldarknet.graph.operations import BatchNorm
from cldarknet.graph.tensors import Shape, Tensor
from cldarknet.graph.training import Normalize
from cldarknet.models.darknet.layers.layer import Builder, Layer

_STATISTICS = ("scales", "rolling_mean", "rolling_variance")


def batch_norm_arrays(channels: int) -> dict[str, tuple[int, ...]]:
    """The arrays that batch norm stores besides the layer's biases."""
    return dict.fromkeys(_STATISTICS, (channels,))


def batch_norm(x: Tensor, owner: Layer, graph: Builder) -> Tensor:
    biases, scales, mean, variance = (graph.parameter(owner, n) for n in ("biases", *_STATISTICS))
    fields = (x,), Tensor(x.shape), biases, scales, mean, variance
    if graph.training:
        return graph.add(Normalize(*fields, is_frozen=owner.index < graph.training.frozen_below))
    return graph.add(BatchNorm(*fields))


class BatchNormLayer(Layer):
    names = ("batchnorm",)

    def configure(self, options: Section, x: Shape) -> Shape:
        self.arrays = {"biases": (x.channels,), **batch_norm_arrays(x.channels)}
        return x

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        return batch_norm(x, self, graph)
