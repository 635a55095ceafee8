"""Kernels that were compiled ahead of time, for a device that cannot compile."""

import hashlib
import re
from functools import cache
from pathlib import Path

import pyopencl as cl

from cldarknet.base.errors import CldarknetError, StrPath, file_errors
from cldarknet.runtime.compiler import status_of
from cldarknet.runtime.program import Program


@cache
def suffix_of(program: Program) -> str:
    """What a program's names end in there. It changes with the code, so no stale kernel runs."""
    code = re.sub(r"//.*|#line.*|\s+", "", program.source())
    return "_" + hashlib.sha256(code.encode()).hexdigest()[:8]


class Binary:
    def __init__(self, path: StrPath, context: cl.Context) -> None:
        self.path = Path(path)
        with file_errors("read", path):
            content = self.path.read_bytes()
        try:
            self._program = cl.Program(context, context.devices, [content]).build()
            self.names: list[str] = self._program.kernel_names.split(";")
        except cl.Error as error:
            raise CldarknetError(
                f"{path} is no binary for {context.devices[0].name.strip()} ({status_of(error)}). "
                "Build one with its maker's compiler, from `cldarknet export --opencl`."
            ) from error

    def check_local_memory(self, kernel: cl.Kernel) -> None:
        """Only for a kernel that was refused, since FPGAs give more than they report."""
        (device,) = kernel.context.devices
        needed = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, device)
        if needed > device.local_mem_size:
            raise CldarknetError(
                f"{self.path} needs {needed / 1024:,.0f} KiB of local memory, but "
                f"{device.name.strip()} has {device.local_mem_size // 1024:,} KiB. Export it again "
                "with a smaller --memory."
            )

    def kernel(self, program: Program, name: str) -> cl.Kernel:
        if name + suffix_of(program) not in self.names:
            raise CldarknetError(
                f"{self.path} lacks the kernel {name}. A binary serves one cfg, one precision and "
                "one version of cldarknet: for another, export and build it again. No binary can "
                "train, run cascades or measure ceilings (bench --layers), and none is made for an "
                "ONNX model."
            )
        return cl.Kernel(self._program, name + suffix_of(program))
