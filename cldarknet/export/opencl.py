"""All the kernels that one network needs on an FPGA, as one source."""

from dataclasses import dataclass, replace

from cldarknet.export.opencl_source import join_programs
from cldarknet.graph.model import Model
from cldarknet.graph.operations import Convolution, Head
from cldarknet.kernels.conv.engine import Engine, marker_of
from cldarknet.kernels.conv.pipelined import Pipelined
from cldarknet.kernels.detect.boxes import BoxFinder
from cldarknet.kernels.detect.heads import HeadDecoder, list_boxes
from cldarknet.kernels.detect.pictures import resize_launch
from cldarknet.kernels.ops.rearrange import from_planes, to_planes
from cldarknet.network.executor import Executor, Options
from cldarknet.profiles.catalogue import load_profile
from cldarknet.profiles.profile import Budget
from cldarknet.runtime.program import SELF_TEST
from cldarknet.runtime.selection import devices, select_device

_HEADER = """\
// Written by `cldarknet export --opencl`. Build it with your FPGA's OpenCL compiler, and give the
// result to --binary.

kernel void {name}(global int *unused) {{}}

"""


@dataclass(frozen=True)
class FpgaSource:
    text: str
    engine: Engine
    cycles: float  # for one picture's convolutions; calculated


def model_as_opencl(model: Model, budget: Budget, precision: str) -> FpgaSource:
    """No kernel depends on the weights, the size or the batch."""
    # It only holds buffers meanwhile, so it need not pass the self-test, which an FPGA cannot.
    device = max(devices(), key=lambda one: one.max_buffer, default=None) or select_device()
    graph, engine = model.graph, Engine.within(budget)
    options = Options(
        replace(load_profile("fpga"), engine_budget=budget), precision=precision, tuning={}
    )
    executor = Executor(graph, device, options)
    target = executor.place(1)
    x, unused = target.views[graph.input], target.scratch
    heads = [op for op in graph.operations if isinstance(op, Head)]
    launches = [
        *executor.binding(1).launches,
        resize_launch(unused, x, model.preprocess, target),
        from_planes(unused, x, target),
        to_planes(x, unused, target),
        *(BoxFinder(target, HeadDecoder(heads)).launches(target, unused) if heads else ()),
        *(list_boxes(head, 0, unused, target) for head in heads),  # for dnn and darknet
    ]
    kernels = [SELF_TEST, *((launch.program, launch.kernel) for launch in launches)]
    convolutions = (op for op in executor.schedule.operations if isinstance(op, Convolution))
    cycles = sum(Pipelined(engine).cycles(conv, target) for conv in convolutions)
    return FpgaSource(
        _HEADER.format(name=marker_of(budget)) + join_programs(kernels), engine, cycles
    )
