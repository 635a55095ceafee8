"""A convolution's weight gradient: the same three families, with the sum over pixels in parts."""

import math
from dataclasses import replace

from cldarknet.graph.operations import Convolution
from cldarknet.graph.tensors import ALIGNMENT, divide_up
from cldarknet.graph.training import WeightGradient
from cldarknet.kernels.conv_common import Product, convolution_program, product_of, weight_matrices
from cldarknet.kernels.conv_direct import direct_weights, is_depthwise
from cldarknet.kernels.conv_tiled import COSTS, Tiled, fitting_tiles
from cldarknet.kernels.tiling import tile_count
from cldarknet.kernels.training_target import TrainingTarget
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Launch

_TILED = "weight_gradient_tiled"
_PART_COUNTS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, *(round(16 * 1.2**n) for n in range(22)))
_COSTS = replace(COSTS, cycles_per_partial_sum=0.14)  # so many parts do not stay in the cache
_PART_PIXELS = 1024  # without tiles: their inputs and gradients stay in a CPU's cache
_MOST_PARTIAL_SUMS = 2**24


def weight_gradient_launches(op: WeightGradient, target: TrainingTarget) -> list[Launch]:
    conv, (dy, x) = op.of, (target.views[tensor] for tensor in op.inputs)
    product, profile = product_of(conv, target, dy.pixels), target.profile
    arguments = *dy.arguments, *x.arguments, target.scratch
    depthwise = is_depthwise(conv)
    channels = x.shape.padded_channels
    size = (
        product.taps * channels if depthwise else product.groups * product.terms * product.filters
    )

    turned = Product(product.groups, product.terms, 1, product.pixels, product.filters)
    if not depthwise and (choice := _best_tile(conv, turned, target)):
        method, program = choice
        tile, parts = method.tile, method.parts
        items = tile_count(turned, tile) * tile.items, product.groups, parts
        launch = Launch(program, _TILED, items, tile.items, arguments)
    else:
        width = target.width(channels if depthwise else product.filters)
        vectors = 1 if depthwise else math.gcd(profile.blocks[0].vectors, product.filters // width)
        blocks = size // width if depthwise else size // (ALIGNMENT * vectors * width)
        lines = dy.batch * dy.shape.height
        wanted = min(divide_up(dy.pixels, _PART_PIXELS), max(_MOST_PARTIAL_SUMS // size, 1))
        part_rows = divide_up(lines, wanted)
        parts = divide_up(lines, part_rows)
        constants = {"WIDTH": width, "GROUPS": product.groups, "ITEM_VECTORS": vectors}
        program = convolution_program("wgrad_blocked.cl", conv, target, **constants)
        kernel = "weight_gradient_depthwise" if depthwise else "weight_gradient_blocked"
        group = 1 if profile.is_serial else profile.block_group
        launch = Launch(program, kernel, (blocks, parts), group, (*arguments, part_rows))

    target.scratch.reserve(4 * parts * size)
    pack = (lambda: direct_weights(conv)) if depthwise else lambda: weight_matrices(conv, product)
    return [launch, target.master.collect(conv.weights, pack, target.scratch, parts)]


def _best_tile(
    conv: Convolution, turned: Product, target: TrainingTarget
) -> tuple[Tiled, Program] | None:
    device = target.queue.device
    methods = [
        Tiled(tile, parts)
        for tile in fitting_tiles(target)
        for parts in _PART_COUNTS
        if parts <= divide_up(turned.terms, tile.depth)
    ]
    methods.sort(key=lambda one: _COSTS.cycles(turned, one.tile, one.parts, device.compute_units))
    for method in methods:
        program = method.program("wgrad_tiled.cl", conv, target, turned.groups)
        if device.can_launch(program, _TILED, method.tile.items):
            return method, program
    return None
