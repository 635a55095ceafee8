"""The tensor-core family, for halves on NVIDIA's GPUs from the Ampere generation on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.graph.operations import Convolution
from cldarknet.graph.tensors import ALIGNMENT, DType, Floats, round_up
from cldarknet.kernels.conv.common import MatrixMethod, convolution_program, product_of
from cldarknet.kernels.conv.tiling import Costs, moment_parts, part_counts, tile_launches
from cldarknet.kernels.target import Target, View, padded
from cldarknet.profiles.tiles import TensorTile
from cldarknet.runtime.device import Device
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Buffer, Launch, Plan, Queue

_DEEPEST_TILE = 128
_WIDEST_WINDOW = 16  # see tap_bits
# Every GPU with these instructions has 99 KB, and reports 48. The driver needs a little itself.
_LOCAL_SIZES = (97 * 1024, 47 * 1024)

COSTS = Costs(2048, 232, 186, 21000, 0.007)


@dataclass(frozen=True)
class TensorCores(MatrixMethod):
    tile: TensorTile
    parts: int = 1

    def __str__(self) -> str:
        return f"tensor {self.tile} in {self.parts}"

    @property
    def layout(self) -> str:
        return "tensor"

    def pack(self, matrices: Floats) -> Floats:
        return padded(matrices.swapaxes(1, 2), round_up(matrices.shape[1], _DEEPEST_TILE))

    def cycles(self, conv: Convolution, target: Target) -> float:
        units = target.queue.device.compute_units
        return COSTS.cycles(product_of(conv, target), self.tile, self.parts, units)

    def can_launch(self, conv: Convolution, target: Target) -> bool:
        return target.queue.device.can_launch(*self._code(conv, target), self.tile.items)

    def moment_parts(self, conv: Convolution, target: Target) -> int:
        return moment_parts(conv, target, self.tile, self.parts)

    def multiply(self, conv: Convolution, target: Target, weights: Buffer) -> list[Launch]:
        terms = round_up(product_of(conv, target).terms, _DEEPEST_TILE)
        code = self._code(conv, target)
        return tile_launches(conv, target, code, self.tile, self.parts, weights, terms)

    def program(
        self, file: str, conv: Convolution, target: Target, groups: int, copied: Sequence[View]
    ) -> Program:
        numbers = ((x.offset, x.pixel_stride, x.shape.padded_channels // groups) for x in copied)
        is_aligned, tile = not any(number % 8 for each in numbers for number in each), self.tile
        return convolution_program(
            file,
            conv,
            target,
            WIDTH=ALIGNMENT,
            GROUPS=groups,
            TILE_PIXELS=tile.pixels,
            TILE_FILTERS=tile.filters,
            TILE_DEPTH=tile.depth,
            WARP_PIXELS=tile.warp_pixels,
            WARP_FILTERS=tile.warp_filters,
            STAGES=tile.stages,
            COPY_TERMS=8 if is_aligned else 4,
            IS_SPLIT=self.parts > 1,
            MEASURES=bool(target.moments) and self.parts == 1,
            USE_PTX=not target.profile.emulates_tensor_cores,
        )

    def _code(self, conv: Convolution, target: Target) -> tuple[Program, str]:
        groups, x = product_of(conv, target).groups, target.views[conv.inputs[0]]
        return self.program("conv/conv_tensor.cl", conv, target, groups, [x]), "convolve_tensor"


def fitting_tensor_tiles(target: Target, dtype: DType) -> list[TensorTile]:
    profile = target.profile
    if not (dtype is DType.FP16 and "mma" in profile.matrix_instructions):
        return []
    room = probe_tensor_cores(target.queue.device, profile.emulates_tensor_cores)
    return [tile for tile in profile.tensor_tiles if tile.local_bytes <= room]


def tensor_methods(conv: Convolution, target: Target) -> list[TensorCores]:
    product, dtype = product_of(conv, target), target.views[conv.output].dtype
    tiles = fitting_tensor_tiles(target, dtype) if max(conv.window.size) <= _WIDEST_WINDOW else []
    return [
        TensorCores(tile, parts) for tile in tiles for parts in part_counts(product, tile, target)
    ]


@cache
def probe_tensor_cores(device: Device, emulated: bool) -> int:
    """The local memory with which tensor cores give a right product; 0 if they never do."""
    if not (emulated or device.takes_ptx):  # other compilers can abort on it
        return 0
    return next((size for size in _LOCAL_SIZES if _multiplies(device, emulated, size)), 0)


def _multiplies(device: Device, emulated: bool, local_bytes: int) -> bool:
    operands = (np.arange(512) ** 2 % 13).reshape(2, 16, 16).astype(np.float16)
    constants = {"WIDTH": ALIGNMENT, "IS_HALF": True, "LOCAL_BYTES": local_bytes}
    program = Program.of("gemm/tensor_probe.cl", USE_PTX=not emulated, **constants)
    by_lane = np.zeros((8, 4, 2, 2, 2), np.float32)  # [g][t][upper, lower][left, right][column]
    try:
        queue = Queue(device)
        buffers = queue.constant(operands), queue.constant(by_lane)
        Plan(queue, [Launch(program, "multiply_squares", (32,), 32, buffers)]).run()
        buffers[1].read(by_lane)
    except CldarknetError:
        return False
    product = by_lane.transpose(2, 0, 3, 1, 4).reshape(16, 16)
    return np.array_equal(product, operands[0] @ operands[1])
