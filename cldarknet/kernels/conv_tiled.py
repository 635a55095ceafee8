"""The local-tiled family: choosing a tile and a split of the sum, and launching them."""

from collections.abc import Sequence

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

_FILE = "conv_tiled.cl"
# Weights are padded to a multiple of every tile's depth, so one packing serves any batch size.
_DEEPEST_TILE = 32
_PART_COUNTS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 20, 24, 32)

# Fitted to an H100, where the choices take 2 to 10% longer than the best of a full search.
_LANES = 128  # multiply-adds in a cycle of one compute unit
_SETUP_TERMS = 21  # a tile's addressing and store cost as much as this many terms of its sum
_HALF_RATE_ITEMS = 57  # with so few work-items, a unit waits for memory half of the time
_SPLIT_CYCLES = 17600
_CYCLES_PER_PARTIAL_SUM = 0.14


def choose_tile(conv: Convolution, target: Target) -> tuple[Tile, int] | None:
    return best_tile(conv, product_of(conv, target), target, _FILE, "convolve_tiled", _PART_COUNTS)


def best_tile(
    conv: Convolution,
    product: Product,
    target: Target,
    file: str,
    kernel: str,
    part_counts: Sequence[int],
) -> tuple[Tile, int] | None:
    """The fastest tile that the device can run, if any, and the number of parts of the sum."""
    device = target.queue.device
    candidates = [
        (tile, parts)
        for tile in target.profile.tiles
        for parts in part_counts
        if tile.local_bytes <= device.local_memory and parts <= divide_up(product.terms, tile.depth)
    ]
    candidates.sort(key=lambda choice: _estimated_cycles(product, device.compute_units, *choice))
    for tile, parts in candidates:
        if device.can_launch(tiled_program(file, conv, product, tile), kernel, tile.items):
            return tile, parts
    return None


def _estimated_cycles(product: Product, compute_units: int, tile: Tile, parts: int) -> float:
    """The time of the busiest compute unit."""
    groups = divide_up(tile_count(product, tile) * product.groups * parts, compute_units)
    terms = divide_up(divide_up(product.terms, tile.depth), parts) * tile.depth + _SETUP_TERMS
    rate = _LANES * tile.efficiency / (1 + _HALF_RATE_ITEMS / (groups * tile.items))
    partial_sums = parts * product.groups * product.pixels * product.filters / compute_units
    adding = _SPLIT_CYCLES + _CYCLES_PER_PARTIAL_SUM * partial_sums if parts > 1 else 0
    return groups * tile.pixels * tile.filters * terms / rate + adding


def tiled_launches(conv: Convolution, target: Target, tile: Tile, parts: int) -> list[Launch]:
    product, outputs = product_of(conv, target), target.views[conv.output].values
    rows = round_up(product.terms, _DEEPEST_TILE)
    weights = target.weights(
        conv.weights, "tiled", lambda: padded(weight_matrices(conv, product), rows, product.filters)
    )
    scratch = target.scratch.reserve(4 * parts * outputs) if parts > 1 else None
    arguments = (*convolution_arguments(conv, target, weights), scratch)
    program = tiled_program(_FILE, conv, product, tile)
    items = (tile_count(product, tile) * tile.items, product.groups, parts)
    multiply = Launch(program, "convolve_tiled", items, tile.items, (*arguments, rows))
    if parts == 1:
        return [multiply]
    vectors = (outputs // ALIGNMENT,)
    add = Launch(program, "add_parts", vectors, target.profile.group, (*arguments, parts))
    return [multiply, add]


def tile_count(product: Product, tile: Tile) -> int:
    return divide_up(product.pixels, tile.pixels) * divide_up(product.filters, tile.filters)


def tiled_program(file: str, conv: Convolution, product: Product, tile: Tile) -> Program:
    return convolution_program(
        file,
        conv,
        WIDTH=ALIGNMENT,
        GROUPS=product.groups,
        TILE_PIXELS=tile.pixels,
        TILE_FILTERS=tile.filters,
        TILE_DEPTH=tile.depth,
        ITEM_PIXELS=tile.item_pixels,
        ITEM_FILTERS=tile.item_filters,
    )
