"""A depthwise convolution and the 1x1 one after it in one launch, which is faster on CPUs."""

from dataclasses import replace

from cldarknet.graph.fusion import absorb
from cldarknet.graph.operations import Convolution, DepthwisePair, Graph, Operation, Window
from cldarknet.graph.tensors import ALIGNMENT, divide_up
from cldarknet.kernels.conv.blocked import Blocked
from cldarknet.kernels.conv.common import arguments_of, biases_of, program_of
from cldarknet.kernels.conv.direct import is_depthwise, packed_direct, slides
from cldarknet.kernels.target import Target
from cldarknet.profiles.tiles import Block
from cldarknet.runtime.queue import Launch

_MOST_CHANNELS = 256  # with more, the arithmetic outweighs the memory
_RUN = 4  # pixels; with three vectors of filters, their sums fill 12 of 16 registers


def fuse_depthwise_pairs(graph: Graph) -> Graph:
    def fuse(first: Convolution, second: Operation) -> DepthwisePair | None:
        if not (is_depthwise(first) and slides(first) and isinstance(second, Convolution)):
            return None
        is_pointwise = (second.window, second.groups) == (Window((1, 1)), 1)
        # The two share one width of vector, and so few filters would narrow the first's.
        pays = first.groups <= _MOST_CHANNELS and second.output.shape.channels > ALIGNMENT
        if (
            first.has_shortcut
            or second.inputs[0] is not first.output
            or not (is_pointwise and pays)
        ):
            return None
        return DepthwisePair((*first.inputs, *second.inputs[1:]), second.output, first, second)

    return absorb(graph, Convolution, fuse)


def pair_launches(pair: DepthwisePair, target: Target) -> list[Launch]:
    first, second, y = pair.depthwise, pair.pointwise, target.views[pair.output]
    width = target.width(first.output.shape.padded_channels, y.shape.padded_channels)
    vectors = min((3, 2, 1), key=lambda n: divide_up(y.shape.padded_channels, n * width) * (n + 1))
    whole = replace(second, inputs=pair.inputs, window=first.window)
    program = program_of(
        "conv/conv_pair.cl",
        whole,
        target,
        WIDTH=width,
        RUN_PIXELS=_RUN,
        ITEM_VECTORS=vectors,
        IS_SERIAL=True,
        IS_DEPTHWISE=True,
        CHANNELS=1,
        MOST_CHANNELS=_MOST_CHANNELS,
        DEPTHWISE_ACTIVATION=f"activate_{first.activation}",
    )
    weights = Blocked(Block(_RUN, vectors), width).weights(second, target)
    taps = packed_direct(first, target)
    arguments = *arguments_of(whole, target, weights), taps, biases_of(first, target)
    runs = y.batch * y.shape.height * divide_up(y.shape.width, _RUN)
    group = target.group(target.profile.group, runs)
    return [Launch(program, "convolve_pair", (runs,), group, arguments)]
