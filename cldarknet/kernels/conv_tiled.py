"""The local-tiled family: a tile, and a split of the sum."""

from dataclasses import dataclass

from cldarknet.graph.operations import Convolution
from cldarknet.graph.tensors import ALIGNMENT, Floats, divide_up, round_up
from cldarknet.kernels.conv_common import MatrixMethod, Product, convolution_program, product_of
from cldarknet.kernels.profiles import Tile
from cldarknet.kernels.target import Target, padded
from cldarknet.kernels.tiling import part_counts, tile_count, tile_launches
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Buffer, Launch

# Weights are padded to a multiple of every tile's depth, so one packing serves any batch size.
_DEEPEST_TILE = 32

# Fitted to an H100, where the choices take 2 to 10% longer than the best of a full search.
_LANES = 128  # multiply-adds in a cycle of one compute unit
_SETUP_TERMS = 21  # a tile's addressing and store cost as much as this many terms of its sum
_HALF_RATE_ITEMS = 57  # with so few work-items, a unit waits for memory half of the time
_SPLIT_CYCLES = 17600
_CYCLES_PER_PARTIAL_SUM = 0.14


@dataclass(frozen=True)
class Tiled(MatrixMethod):
    tile: Tile
    parts: int = 1

    def __str__(self) -> str:
        return f"tiled {self.tile} in {self.parts}"

    @property
    def layout(self) -> str:
        return "tiled"

    def pack(self, matrices: Floats) -> Floats:
        _, terms, filters = matrices.shape
        return padded(matrices, round_up(terms, _DEEPEST_TILE), filters)

    def cycles(self, conv: Convolution, target: Target) -> float:
        return self.product_cycles(product_of(conv, target), target.queue.device.compute_units)

    def product_cycles(self, product: Product, compute_units: int) -> float:
        tile, parts = self.tile, self.parts
        groups = divide_up(tile_count(product, tile) * product.groups * parts, compute_units)
        terms = divide_up(divide_up(product.terms, tile.depth), parts) * tile.depth + _SETUP_TERMS
        rate = _LANES * tile.efficiency / (1 + _HALF_RATE_ITEMS / (groups * tile.items))
        partial_sums = parts * product.groups * product.pixels * product.filters / compute_units
        adding = _SPLIT_CYCLES + _CYCLES_PER_PARTIAL_SUM * partial_sums if parts > 1 else 0
        return groups * tile.pixels * tile.filters * terms / rate + adding

    def can_launch(self, conv: Convolution, target: Target) -> bool:
        return target.queue.device.can_launch(*self._code(conv, target), self.tile.items)

    def multiply(self, conv: Convolution, target: Target, weights: Buffer) -> list[Launch]:
        rows, code = (
            round_up(product_of(conv, target).terms, _DEEPEST_TILE),
            self._code(conv, target),
        )
        return tile_launches(conv, target, code, self.tile, self.parts, weights, rows)

    def program(self, file: str, conv: Convolution, target: Target, groups: int) -> Program:
        return convolution_program(
            file,
            conv,
            target,
            WIDTH=ALIGNMENT,
            GROUPS=groups,
            TILE_PIXELS=self.tile.pixels,
            TILE_FILTERS=self.tile.filters,
            TILE_DEPTH=self.tile.depth,
            ITEM_PIXELS=self.tile.item_pixels,
            ITEM_FILTERS=self.tile.item_filters,
        )

    def _code(self, conv: Convolution, target: Target) -> tuple[Program, str]:
        groups = product_of(conv, target).groups
        return self.program("conv_tiled.cl", conv, target, groups), "convolve_tiled"


def fitting_tiles(target: Target) -> list[Tile]:
    room = target.queue.device.local_memory
    return [tile for tile in target.profile.tiles if tile.local_bytes <= room]


def tiled_methods(product: Product, target: Target) -> list[Tiled]:
    tiles = fitting_tiles(target)
    return [Tiled(tile, parts) for tile in tiles for parts in part_counts(product, tile, target)]
