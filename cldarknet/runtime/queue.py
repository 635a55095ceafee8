"""A command queue, its buffers, and plans: launches that are bound once and then replayed."""

import ctypes
import sys
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from cldarknet.errors import CldarknetError, megabytes
from cldarknet.runtime.device import Device
from cldarknet.runtime.program import Program

# Kernels index floats with `int`.
_ADDRESSABLE = 4 * (2**31 - 1)

# pyopencl asks for an event with every launch, which takes NVIDIA's driver 9.2 us for 7.1. So plans
# call the loader that pyopencl uses, and leave to pyopencl only what that refuses.
try:
    _loader = ctypes.PyDLL("OpenCL" if sys.platform == "win32" else cl._cl.__file__)
    _enqueue: Callable[..., int] = _loader.clEnqueueNDRangeKernel
except (OSError, AttributeError):

    def _enqueue(*_: object) -> int:
        return cl.status_code.INVALID_OPERATION


class Queue:
    """An in-order queue on one device. Its owner keeps each plan to one thread at a time."""

    def __init__(self, device: Device, profiling: bool = False) -> None:
        self.device = device
        self.max_buffer = min(device.max_buffer, _ADDRESSABLE)
        self.allocated = 0  # bytes in this queue's buffers
        self.revision = 0  # rises when a buffer moves, so that plans bind to it again
        properties: Any = cl.command_queue_properties.PROFILING_ENABLE if profiling else 0
        with device.errors():
            self.handle = cl.CommandQueue(device.context, properties=properties)

    def constant(self, values: NDArray[Any]) -> "Buffer":
        buffer = Buffer(self, values.nbytes)
        buffer.write(values)
        return buffer

    def flush(self) -> None:
        """Make sure that the device has begun."""
        with self.device.errors():
            self.handle.flush()

    def finish(self) -> None:
        with self.device.errors():
            self.handle.finish()


class Buffer:
    """Device memory that can grow. It is allocated when first used; growing drops its contents."""

    def __init__(self, queue: Queue, size: int = 4) -> None:
        self.size = 0
        self._queue = queue
        self._handle: cl.Buffer | None = None
        self.reserve(size)

    def reserve(self, size: int) -> "Buffer":
        queue = self._queue
        if size <= self.size:
            return self
        if size > queue.max_buffer:
            raise CldarknetError(
                f"this needs one buffer of {megabytes(size)}, but {queue.device} allows "
                f"{megabytes(queue.max_buffer)}. Try a smaller size or another device."
            )
        queue.allocated += size - self.size
        queue.revision += self._handle is not None
        self.size, self._handle = size, None
        return self

    @property
    def handle(self) -> cl.Buffer:
        if self._handle is None:
            self._handle = cl.Buffer(self._queue.device.context, cl.mem_flags.READ_WRITE, self.size)
        return self._handle

    def write(self, values: NDArray[Any], start: int = 0) -> None:
        with self._queue.device.errors():
            source = np.ascontiguousarray(values)
            cl.enqueue_copy(self._queue.handle, self.handle, source, dst_offset=start)

    def fill(self, byte: int) -> None:
        with self._queue.device.errors():
            cl.enqueue_fill_buffer(
                self._queue.handle, self.handle, np.array([byte], np.uint8), 0, self.size
            )

    def read(self, into: NDArray[Any]) -> None:
        """Wait for the queue, then fill `into` from the start of the buffer."""
        with self._queue.device.errors():
            cl.enqueue_copy(self._queue.handle, into, self.handle)


class Upload:
    """A buffer filled through pinned host memory, which a GPU reads several times faster."""

    def __init__(self, queue: Queue, buffer: Buffer | None = None) -> None:
        self.buffer = buffer or Buffer(queue)
        self._queue = queue
        self._host = np.empty(0, np.uint8)
        self._size = 0
        self._copy: cl.Event | None = None
        self._side = Queue(queue.device)  # never waits for the device's other work

    def stage(self, size: int) -> NDArray[np.uint8]:
        """Return `size` bytes of host memory to fill before `send`."""
        self._copy = None  # pyopencl waits for a copy when its event is dropped
        self.buffer.reserve(size)
        if size > self._host.size:
            room = min(size + size // 4, self._queue.max_buffer)  # pinning is slow, so do it seldom
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
            use: Any = cl.map_flags.READ | cl.map_flags.WRITE
            with self._queue.device.errors():
                pinned = cl.Buffer(self._queue.device.context, flags, room)
                mapped: Any = cl.enqueue_map_buffer(
                    self._side.handle, pinned, use, 0, (room,), self._host.dtype
                )
            self._host = mapped[0]  # pyopencl's annotation omits the event that comes with it
        self._size = size
        return self._host[:size]

    def send(self, ahead: bool = False) -> None:
        """Copy in the queue's own order or, `ahead`, beside whatever it is doing: then `wait`."""
        queue, staged = self._side if ahead else self._queue, self._host[: self._size]
        with queue.device.errors():
            self._copy = cl.enqueue_copy(
                queue.handle, self.buffer.handle, staged, is_blocking=False
            )
        if ahead:
            queue.flush()

    def wait(self) -> None:
        self._side.finish()


class Mailbox:
    """A buffer that gets new contents in the queue's order, while the host runs `depth` ahead."""

    def __init__(self, queue: Queue, depth: int) -> None:
        self.buffer = Buffer(queue)
        self._uploads = deque(Upload(queue, self.buffer) for _ in range(depth))

    def post(self, *contents: NDArray[Any] | bytes) -> None:
        pieces = [np.frombuffer(content, np.uint8) for content in contents]
        size = sum(piece.size for piece in pieces)
        self._uploads.rotate()
        staged = self._uploads[0].stage(max(size, 4))
        np.concatenate(pieces, out=staged[:size])
        self._uploads[0].send()


class Receipt:
    """One float on its way back from the device. The buffer is zero again afterwards."""

    def __init__(self, queue: Queue, buffer: Buffer) -> None:
        self._queue, self._value = queue, np.zeros(1, np.float32)
        with queue.device.errors():
            self._copy = cl.enqueue_copy(
                queue.handle, self._value, buffer.handle, is_blocking=False
            )
            cl.enqueue_fill_buffer(queue.handle, buffer.handle, np.zeros(1, np.float32), 0, 4)
            queue.handle.flush()

    def wait(self) -> float:
        with self._queue.device.errors():
            self._copy.wait()
        return float(self._value[0])


# `bytes` is a struct passed by value, and None a null pointer.
Argument = Buffer | int | float | bytes | None


@dataclass(frozen=True)
class Launch:
    """One kernel call. Groups lie along the first dimension, which is rounded up to fill them."""

    program: Program
    kernel: str
    items: tuple[int, ...]
    group: int  # shrinks to the kernel's limit; a kernel that depends on it asks `can_launch` first
    arguments: tuple[Argument, ...]


class Plan:
    """Launches whose arguments are already set, so that running them is one driver call each."""

    def __init__(self, queue: Queue, launches: Sequence[Launch]) -> None:
        self.launches = launches  # a kernel does not keep its buffers alive; these do
        self._queue = queue
        self._revision: int | None = None
        self._calls = [self._call(launch) for launch in launches]
        self._driver_calls = [_driver_call(queue, *call) for call in self._calls]

    def run(self) -> None:
        """Enqueue every launch without waiting."""
        with self._queue.device.errors():
            self._bind()
            for place, arguments in enumerate(self._driver_calls):
                if _enqueue(*arguments):  # an error code
                    cl.enqueue_nd_range_kernel(self._queue.handle, *self._calls[place])

    def profile(self) -> list[float]:
        """Run on a profiling queue, and return each launch's seconds on the device."""
        with self._queue.device.errors():
            self._bind()
            events = [cl.enqueue_nd_range_kernel(self._queue.handle, *call) for call in self._calls]
            self._queue.handle.finish()
            return [(event.profile.end - event.profile.start) * 1e-9 for event in events]

    def _call(self, launch: Launch) -> tuple[cl.Kernel, tuple[int, ...], tuple[int, ...]]:
        device = self._queue.device
        kernel = device.kernel(launch.program, launch.kernel)
        group = min(launch.group, device.group_limit(kernel))
        first, *rest = launch.items
        return kernel, (first + -first % group, *rest), (group, *[1] * len(rest))

    def _bind(self) -> None:
        revision = self._queue.revision  # read once: another thread's upload may grow meanwhile
        if self._revision == revision:
            return
        for launch, (kernel, _, _) in zip(self.launches, self._calls, strict=True):
            for position, argument in enumerate(launch.arguments):
                kernel.set_arg(position, _native(argument))
        self._revision = revision


def _driver_call(
    queue: Queue, kernel: cl.Kernel, items: tuple[int, ...], group: tuple[int, ...]
) -> tuple[Any, ...]:
    handles = ctypes.c_void_p(queue.handle.int_ptr), ctypes.c_void_p(kernel.int_ptr)
    sizes = ctypes.c_size_t * len(items)
    return *handles, len(items), None, sizes(*items), sizes(*group), 0, None, None


def _native(argument: Argument) -> Any:
    if isinstance(argument, Buffer):
        return argument.handle
    if isinstance(argument, int):
        return np.int32(argument)
    return np.float32(argument) if isinstance(argument, float) else argument
