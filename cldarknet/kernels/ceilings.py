"""The most that a device can compute, and move to and from its memory, in a second."""

from dataclasses import dataclass

import numpy as np

from cldarknet.graph.tensors import DType
from cldarknet.kernels.matrix_units import probe_tensor_cores
from cldarknet.kernels.target import Target
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Buffer, Launch, Plan, Queue

_CHAINS = 12
_COPY_BYTES = 2**27  # more than caches hold


@dataclass(frozen=True)
class Ceilings:
    flops: float  # of tensor cores, if the target uses them
    bytes: float


def measure_ceilings(
    target: Target, dtype: DType, rounds: int = 2048, items_per_unit: int = 2048
) -> Ceilings:
    queue, profile = Queue(target.queue.device, profiling=True), target.profile
    has_tensor_cores = dtype is DType.FP16 and probe_tensor_cores(queue.device, False) > 0
    constants = {"WIDTH": profile.vector_width, "CHAINS": _CHAINS, "GROUP_ITEMS": profile.group}
    program = Program.of(
        "gemm/ceilings.cl", IS_HALF=dtype is DType.FP16, USE_PTX=has_tensor_cores, **constants
    )

    def seconds(kernel: str, items: int, *arguments: Buffer | float) -> float:
        plan = Plan(queue, [Launch(program, kernel, (items,), profile.group, arguments)])
        return min(plan.profile()[0] for _ in range(5))

    size = min(_COPY_BYTES, 2 ** (queue.max_buffer.bit_length() - 1))
    source, result = queue.constant(np.ones(size // 4, np.float32)), Buffer(queue, size)
    moved = 2 * size / seconds("copy_memory", size // 4 // profile.vector_width, source, result)

    room = size // (4 * max(profile.vector_width, 4))  # each item stores a vector in `result`
    items = min(items_per_unit * queue.device.compute_units, room)
    kernel = "multiply_matrices" if has_tensor_cores else "multiply_add"
    products = 16**3 // 32 if has_tensor_cores else profile.vector_width  # of an item in a chain
    flops = 2 * products * _CHAINS * rounds * items
    return Ceilings(flops / seconds(kernel, items, result, rounds, 0.5), moved)
