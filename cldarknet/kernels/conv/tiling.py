"""What the two tiled families share: the grid of tiles, the split of the sum, and a cost model."""

from dataclasses import dataclass

from cldarknet.graph.operations import Convolution
from cldarknet.graph.tensors import ALIGNMENT, divide_up
from cldarknet.kernels.conv.common import Product, convolution_arguments, product_of
from cldarknet.kernels.target import Target
from cldarknet.profiles.tiles import TensorTile, Tile
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Buffer, Launch

_PART_COUNTS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 20, 24, 32)
_MOST_GROUPS_PER_UNIT = 12  # with more, splitting never pays


@dataclass(frozen=True)
class Costs:
    """A family's model of time, fitted to an H100."""

    lanes: int  # multiply-adds in a cycle of one compute unit
    setup_terms: int  # a tile's addressing and store cost as much as this many terms of its sum
    half_rate_items: int  # with so few work-items, a unit waits for memory half of the time
    split_cycles: int
    cycles_per_partial_sum: float

    def cycles(self, product: Product, tile: Tile | TensorTile, parts: int, units: int) -> float:
        groups = divide_up(tile_count(product, tile) * product.groups * parts, units)
        steps = divide_up(divide_up(product.terms, tile.depth), parts)
        work = groups * tile.pixels * tile.filters * (steps * tile.depth + self.setup_terms)
        at_once = groups * tile.items / divide_up(groups, tile.resident)
        rate = self.lanes * tile.efficiency / (1 + self.half_rate_items / at_once)
        partial_sums = parts * product.groups * product.pixels * product.filters / units
        adding = self.split_cycles + self.cycles_per_partial_sum * partial_sums
        return work / rate + (adding if parts > 1 else 0)


def tile_count(product: Product, tile: Tile | TensorTile) -> int:
    return divide_up(product.pixels, tile.pixels) * divide_up(product.filters, tile.filters)


def part_counts(product: Product, tile: Tile | TensorTile, target: Target) -> list[int]:
    room = _MOST_GROUPS_PER_UNIT * target.queue.device.compute_units
    most = min(
        divide_up(product.terms, tile.depth),
        room // (tile_count(product, tile) * product.groups),
        target.most_floats // (product.groups * product.pixels * product.filters),
    )
    return [parts for parts in _PART_COUNTS if parts <= max(most, 1)]


def moment_parts(conv: Convolution, target: Target, tile: Tile | TensorTile, parts: int) -> int:
    return divide_up(target.views[conv.output].pixels, tile.pixels) if parts == 1 else 0


def tile_launches(
    conv: Convolution,
    target: Target,
    code: tuple[Program, str],
    tile: Tile | TensorTile,
    parts: int,
    weights: Buffer,
    padded_terms: int,
) -> list[Launch]:
    product, outputs = product_of(conv, target), target.views[conv.output].values
    scratch = target.scratch.reserve(4 * parts * outputs) if parts > 1 else None
    arguments = (*convolution_arguments(conv, target, weights), scratch)
    items = (tile_count(product, tile) * tile.items, product.groups, parts)
    more, pieces = (padded_terms, target.moments), target.pieces(product.flops)
    multiply = Launch(*code, items, tile.items, (*arguments, *more), pieces)
    if parts == 1:
        return [multiply]
    vectors = (outputs // ALIGNMENT,)
    add = Launch(code[0], "add_parts", vectors, target.profile.group, (*arguments, parts))
    return [multiply, add]
