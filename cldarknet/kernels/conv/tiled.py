"""The local-tiled family: a tile, and a split of the sum."""

from dataclasses import dataclass

from cldarknet.graph.operations import Convolution
from cldarknet.graph.tensors import ALIGNMENT, Floats, round_up
from cldarknet.kernels.conv.common import MatrixMethod, Product, convolution_program, product_of
from cldarknet.kernels.conv.tiling import Costs, moment_parts, part_counts, tile_launches
from cldarknet.kernels.target import Target, padded
from cldarknet.profiles.tiles import Tile
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Buffer, Launch

# Weights are padded to a multiple of every tile's depth, so one packing serves any batch size.
_DEEPEST_TILE = 64
# For a device that can run none of its profile's tiles. It fits in 16 KB.
_LEAST_TILE = Tile(32, 32, 16, item_pixels=4, item_filters=4, teams=1, efficiency=0.57, resident=4)

# Its choices take 1 to 4% longer than the best of a full search.
COSTS = Costs(128, 30, 100, 17000, 0.009)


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
        units = target.queue.device.compute_units
        return COSTS.cycles(product_of(conv, target), self.tile, self.parts, units)

    def can_launch(self, conv: Convolution, target: Target) -> bool:
        return target.queue.device.can_launch(*self._code(conv, target), self.tile.items)

    def moment_parts(self, conv: Convolution, target: Target) -> int:
        return moment_parts(conv, target, self.tile, self.parts)

    def multiply(self, conv: Convolution, target: Target, weights: Buffer) -> list[Launch]:
        rows = round_up(product_of(conv, target).terms, _DEEPEST_TILE)
        code = self._code(conv, target)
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
            TEAMS=self.tile.teams,
            MEASURES=bool(target.moments) and self.parts == 1,
        )

    def _code(self, conv: Convolution, target: Target) -> tuple[Program, str]:
        groups = product_of(conv, target).groups
        return self.program("conv/conv_tiled.cl", conv, target, groups), "convolve_tiled"


def fitting_tiles(target: Target) -> list[Tile]:
    device, tiles = target.queue.device, target.profile.tiles

    def fits(tile: Tile) -> bool:
        return tile.local_bytes <= device.local_memory and tile.items <= device.max_group

    return [*filter(fits, tiles)] or [*filter(fits, [_LEAST_TILE] if tiles else [])]


def tiled_methods(product: Product, target: Target) -> list[Tiled]:
    tiles = fitting_tiles(target)
    return [Tiled(tile, parts) for tile in tiles for parts in part_counts(product, tile, target)]
