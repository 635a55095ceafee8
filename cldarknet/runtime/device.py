"""One OpenCL device: what it reports about itself, and the programs built for it."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

from cldarknet.errors import CldarknetError
from cldarknet.runtime.program import Program

_OUT_OF_MEMORY = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)

# Drivers log chatter even when a build succeeds, and pyopencl turns that into a warning.
warnings.filterwarnings("ignore", category=cl.CompilerWarning)


class BuildError(CldarknetError):
    """The device's compiler refused a program."""


class Device:
    """An OpenCL device. `index`, `name`, `kind`, `platform`, `driver` and `memory` are public."""

    def __init__(self, index: int, handle: cl.Device) -> None:
        self.index = index
        self.name = " ".join(handle.name.split())
        self.kind = _kind(handle.type)
        self.platform = handle.platform.name.strip()
        self.driver = handle.driver_version.strip()
        self.memory = handle.global_mem_size
        self.max_buffer = handle.max_mem_alloc_size
        self.compute_units = handle.max_compute_units
        self.max_group = min(handle.max_work_group_size, handle.max_work_item_sizes[0])
        self.vector_width = handle.native_vector_width_float
        self.shares_host_memory = bool(handle.host_unified_memory)
        # Where "local" memory is ordinary memory, as on CPUs and Mali, there is none to tile in.
        on_chip = handle.local_mem_type == cl.device_local_mem_type.LOCAL
        self.fast_local_memory = on_chip and self.kind != "cpu"
        self.local_memory = handle.local_mem_size
        self.takes_ptx = "cl_nv_compiler_options" in handle.extensions
        self.handle = handle
        self._programs: dict[Program, cl.Program] = {}
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._context: cl.Context | None = None

    def __str__(self) -> str:
        return f"{self.name} ({self.platform})"

    def __repr__(self) -> str:
        return f"<Device {self.index}: {self}>"

    @property
    def context(self) -> cl.Context:
        with self._lock, self.errors():
            if self._context is None:
                self._context = cl.Context([self.handle])
            return self._context

    def kernel(self, program: Program, name: str) -> cl.Kernel:
        """Return a kernel with arguments of its own. Its program is built only once."""
        context = self.context
        with self._lock:
            try:
                if program not in self._programs:
                    self._programs[program] = cl.Program(context, program.source()).build()
                return cl.Kernel(self._programs[program], name)
            except cl.Error as error:
                raise BuildError(f"{self} could not build {program.file}:\n{error}") from error

    def group_limit(self, kernel: cl.Kernel) -> int:
        """The most work-items in a group of this kernel, which can be below the device's limit."""
        limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.handle)
        return min(limit, self.max_group)

    def can_launch(self, program: Program, name: str, group: int) -> bool:
        try:
            return group <= self.max_group and group <= self.group_limit(self.kernel(program, name))
        except BuildError:
            return False

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn the driver's errors into ones that name the device."""
        if os.getpid() != self._process:  # most drivers would hang
            raise CldarknetError(
                "OpenCL was started before this process was forked. Start processes with "
                '"spawn", or use cldarknet only after the fork.'
            )
        try:
            yield
        except cl.Error as error:
            advice = (
                "It is out of memory: try a smaller batch or size, or another device."
                if error.code in _OUT_OF_MEMORY
                else "If its driver was reset, try a smaller batch or size, or another device."
            )
            raise CldarknetError(f"{self} failed ({error}). {advice}") from error


def _kind(device_type: int) -> str:
    if device_type & cl.device_type.GPU:
        return "gpu"
    return "cpu" if device_type & cl.device_type.CPU else "accelerator"
