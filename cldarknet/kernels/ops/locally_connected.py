"""A convolution with its own weights at each position."""

from cldarknet.graph.operations import LocallyConnected
from cldarknet.kernels.ops.common import per_vector
from cldarknet.kernels.target import Target, padded
from cldarknet.runtime.queue import Launch


def launches(op: LocallyConnected, target: Target) -> list[Launch]:
    filters, window = op.output.shape.padded_channels, op.window
    by_tap, dtype = op.weights.values.transpose(0, 3, 4, 2, 1), target.views[op.output].dtype
    weights = target.packed(op.weights, "local", lambda: padded(by_tap, filters), dtype)
    biases = target.floats(op.biases, "local", lambda: padded(op.biases.values.T, filters))
    extra = weights, biases, window.size[0], window.stride[0], window.padding[0]
    return per_vector(target, "ops/locally_connected.cl", "locally_connected", op, *extra)
