"""The local-tiled family: choosing a tile and a split of the sum, and launching them."""

from cldarknet.graph.operations import Convolution
from cldarknet.graph.tensors import ALIGNMENT, divide_up, round_up
from cldarknet.kernels.conv_common import (
    Product,
    convolution_arguments,
    convolution_program,
    product_of,
    weight_matrices,
)
from cldarknet.kernels.profiles import Tile
from cldarknet.kernels.target import Target, padded
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Launch

# Weights are padded to a multiple of every tile's depth, so one packing serves any batch size.
_DEEPEST_TILE = 32
_PART_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)


def choose_tile(conv: Convolution, target: Target) -> tuple[Tile, int] | None:
    """The fastest tile that the device can run, if any, and the number of parts of the sum."""
    product, device = product_of(conv, target), target.queue.device
    candidates = [
        (tile, parts)
        for tile in target.profile.tiles
        for parts in _PART_COUNTS
        if tile.local_bytes <= device.local_memory and parts <= divide_up(product.terms, tile.depth)
    ]
    candidates.sort(key=lambda choice: estimated_cycles(product, *choice, device.compute_units))
    for tile, parts in candidates:
        if device.can_launch(_program(conv, product, tile), "convolve_tiled", tile.items):
            return tile, parts
    return None


def estimated_cycles(product: Product, tile: Tile, parts: int, compute_units: int) -> float:
    groups_per_unit = divide_up(_tile_count(product, tile) * product.groups * parts, compute_units)
    terms = divide_up(divide_up(product.terms, tile.depth), parts) * tile.depth
    busy = min(1.0, 0.35 + groups_per_unit * tile.items / 600)
    cycles = groups_per_unit * tile.pixels * tile.filters * (terms + 24) / 128
    outputs = product.groups * product.pixels * product.filters
    adding = 5000 + parts * outputs / compute_units / 2 if parts > 1 else 0
    return cycles / (tile.efficiency * busy) + adding


def tiled_launches(conv: Convolution, target: Target, tile: Tile, parts: int) -> list[Launch]:
    product, outputs = product_of(conv, target), target.views[conv.output].values
    rows = round_up(product.terms, _DEEPEST_TILE)
    weights = target.constant(
        (conv, "tiled"), lambda: padded(weight_matrices(conv, product), rows, product.filters)
    )
    scratch = target.scratch.reserve(4 * parts * outputs) if parts > 1 else None
    arguments = (*convolution_arguments(conv, target, weights), scratch)
    program = _program(conv, product, tile)
    items = (_tile_count(product, tile) * tile.items, product.groups, parts)
    multiply = Launch(program, "convolve_tiled", items, tile.items, (*arguments, rows))
    if parts == 1:
        return [multiply]
    vectors = (outputs // ALIGNMENT,)
    add = Launch(program, "add_parts", vectors, target.profile.group, (*arguments, parts))
    return [multiply, add]


def _tile_count(product: Product, tile: Tile) -> int:
    return divide_up(product.pixels, tile.pixels) * divide_up(product.filters, tile.filters)


def _program(conv: Convolution, product: Product, tile: Tile) -> Program:
    return convolution_program(
        "conv_tiled.cl",
        conv,
        WIDTH=ALIGNMENT,
        GROUPS=product.groups,
        TILE_PIXELS=tile.pixels,
        TILE_FILTERS=tile.filters,
        TILE_DEPTH=tile.depth,
        ITEM_PIXELS=tile.item_pixels,
        ITEM_FILTERS=tile.item_filters,
    )
