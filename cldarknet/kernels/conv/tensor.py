"""The tensor-core family, for halves on NVIDIA's GPUs from the Ampere generation on."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.graph.operations import Convolution
from cldarknet.graph.tensors import ALIGNMENT, DType, Floats, round_up
from cldarknet.kernels.conv.common import product_of
from cldarknet.kernels.conv.tiling import Constants, Costs, TiledMethod, part_counts
from cldarknet.kernels.target import Target, View, padded
from cldarknet.profiles.tiles import TensorTile
from cldarknet.runtime.device import Device
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Launch, Plan, Queue

_WIDEST_WINDOW = 16  # see tap_bits
_CACHED_CHANNELS = 32  # on an H100 that gains 5 to 30% up to here, and loses 2% beyond
# Every GPU with these instructions has 99 KB, and reports 48. The driver needs a little itself.
_LOCAL_SIZES = (97 * 1024, 47 * 1024)


class TensorCores(TiledMethod[TensorTile]):
    family, deepest_tile = "tensor", 128
    costs = Costs(
        lanes=2048, setup_terms=232, half_rate_items=186, split_cycles=21000, adding_cycles=0.007
    )

    def pack(self, matrices: Floats) -> Floats:
        return padded(matrices.swapaxes(1, 2), round_up(matrices.shape[1], self.deepest_tile))

    def constants(self, target: Target, groups: int, read: Sequence[View]) -> Constants:
        return {
            "TILE": self.tile.members,
            "GROUP_ITEMS": self.tile.items,
            "RING_VECTORS": self.tile.local_bytes // 16,
            "COPY_TERMS": 8 if copies_eight(read, groups) else 4,
            "IS_CACHED": any(x.shape.channels <= _CACHED_CHANNELS for x in read[:1]),
            "IS_SPLIT": self.parts > 1,
        }


def copies_eight(read: Sequence[View], groups: int) -> bool:
    numbers = ((x.offset, x.pixel_stride, x.shape.padded_channels // groups) for x in read)
    return not any(number % 8 for each in numbers for number in each)


def suits_tensor_cores(conv: Convolution) -> bool:
    return max(conv.window.size) <= _WIDEST_WINDOW


def tensor_room(target: Target, dtype: DType) -> int:
    """The local memory that a tile may have; 0 without tensor cores."""
    if not (dtype is DType.FP16 and "mma" in target.profile.matrix_instructions):
        return 0
    return probe_tensor_cores(target.queue.device, target.profile.emulates_tensor_cores)


def fitting_tensor_tiles(target: Target, dtype: DType) -> list[TensorTile]:
    room = tensor_room(target, dtype)
    return [tile for tile in target.profile.tensor_tiles if tile.local_bytes <= room]


def tensor_methods(conv: Convolution, target: Target) -> list[TensorCores]:
    product, dtype = product_of(conv, target), target.views[conv.output].dtype
    tiles = fitting_tensor_tiles(target, dtype) if suits_tensor_cores(conv) else []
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
