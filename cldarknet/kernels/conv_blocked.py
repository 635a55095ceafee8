"""The register-blocked family: weights packed in panels, and one block of sums per work-item."""

import numpy as np

from cldarknet.graph.operations import Convolution
from cldarknet.graph.tensors import Floats, divide_up
from cldarknet.kernels.conv_common import (
    convolution_arguments,
    convolution_program,
    product_of,
    weight_matrices,
)
from cldarknet.kernels.target import Target, padded
from cldarknet.runtime.queue import Launch


def blocked_launch(conv: Convolution, target: Target) -> Launch:
    product, profile = product_of(conv, target), target.profile
    width = target.width(product.filters)
    fitting = (block for block in profile.blocks if block.vectors * width <= product.filters)
    block = next(fitting, profile.blocks[-1])
    panel = block.vectors * width
    panels = divide_up(product.filters, panel)

    def pack() -> Floats:
        matrices = padded(weight_matrices(conv, product), panels * panel)
        return matrices.reshape(product.groups, product.terms, panels, panel).swapaxes(1, 2)

    weights = target.weights(conv.weights, "blocked", pack)
    zeros = target.constant(("zeros", product.channels), lambda: np.zeros(product.channels, "f4"))
    program = convolution_program(
        "conv_blocked.cl",
        conv,
        WIDTH=width,
        GROUPS=product.groups,
        ITEM_PIXELS=block.pixels,
        ITEM_VECTORS=block.vectors,
    )
    items = (divide_up(product.pixels, block.pixels), panels, product.groups)
    arguments = (*convolution_arguments(conv, target, weights), zeros)
    return Launch(program, "convolve_blocked", items, profile.block_group, arguments)
