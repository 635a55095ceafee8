"""Large buffers of a processor's own driver, whose cost lies in the first touch of each page."""

import ctypes
import mmap
import sys
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from cldarknet.base.workers import in_parts
from cldarknet.runtime.device import Device

_LEAST_BYTES = 2**20


def is_worth_mapping(device: Device, size: int) -> bool:
    return device.kind == "cpu" and size >= _LEAST_BYTES


def fill_new(queue: cl.CommandQueue, buffer: cl.Buffer, values: NDArray[Any]) -> None:
    """Copy values of any strides straight into a buffer that nothing has touched yet."""
    use = cl.map_flags.WRITE_INVALIDATE_REGION
    mapping: Any = cl.enqueue_map_buffer(queue, buffer, use, 0, values.shape, values.dtype)
    mapped = mapping[0]
    _ask_for_huge_pages(mapped)
    source, target = values.squeeze(), mapped.squeeze()
    in_parts(lambda part: np.copyto(target[part], source[part]), len(source), values.nbytes)
    mapped.base.release(queue).wait()


def _ask_for_huge_pages(memory: NDArray[Any]) -> None:
    """They take a third of the time to fault in. NumPy asks for them too, but drivers do not."""
    if sys.platform == "linux":
        start, before = memory.ctypes.data, memory.ctypes.data % mmap.PAGESIZE
        span = ctypes.c_void_p(start - before), ctypes.c_size_t(before + memory.nbytes)
        ctypes.CDLL(None).madvise(*span, mmap.MADV_HUGEPAGE)
