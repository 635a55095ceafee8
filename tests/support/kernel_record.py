"""A pytest plug-in that keeps each program that is run, as KERNEL_RECORD/kernel.number.cl."""

import os
from pathlib import Path

from cldarknet.runtime.queue import Plan

_bind = Plan._bind  # pyopencl cannot say this: it gets cached programs without their source


def _bind_and_record(plan):
    for launch in plan.launches:
        name = f"{launch.kernel}.{hash(launch.program):x}.cl"
        if not (path := Path(os.environ["KERNEL_RECORD"], name)).exists():
            path.write_text(launch.program.source(), encoding="utf-8")
    _bind(plan)


Plan._bind = _bind_and_record  # running and profiling both begin with it
