"""A custom layer's launches: the kernels of cl/ops/custom.cl, around the user's functions."""

import struct
from itertools import accumulate

from cldarknet.graph.operations import Custom
from cldarknet.graph.tensors import DType, divide_up
from cldarknet.graph.training import CustomGradient, InputGradient
from cldarknet.kernels.target import Target, View
from cldarknet.kernels.train.target import TrainingTarget
from cldarknet.runtime.program import FramedProgram, Program
from cldarknet.runtime.queue import Argument, Launch

_FORWARD, _BACKWARD, _PARAMETERS = range(3)
_SHORTEST_RUN = 32  # pixels
_MOST_RUNS = 1024  # one work-item adds up a parameter's runs
_MOST_PARTIAL_SUMS = 2**22


def forward(op: Custom, target: Target) -> list[Launch]:
    return [_map_values(op, target, None, target.views[op.output])]


def input_gradient(op: InputGradient, of: Custom, target: Target) -> list[Launch]:
    return [_map_values(of, target, target.views[op.inputs[0]], target.views[op.output])]


def parameter_gradient(gradient: CustomGradient, target: TrainingTarget) -> list[Launch]:
    op, dy = gradient.of, target.views[gradient.inputs[0]]
    assert op.parameters
    places = op.parameters.values
    most_runs = max(min(_MOST_RUNS, _MOST_PARTIAL_SUMS // places.size), 1)
    run_length = max(divide_up(dy.pixels, most_runs), _SHORTEST_RUN)
    runs = divide_up(dy.pixels, run_length)
    parts = target.scratch.reserve(4 * runs * places.size)
    program, items = _program(op, dy.dtype, _PARAMETERS), (runs * places.size,)
    arguments = *_arguments(op, target, dy), parts, run_length
    return [
        Launch(program, "cldarknet_sum_shares", items, target.profile.group, arguments),
        target.parameters.collect(op.parameters, lambda: places, parts, runs),
    ]


def _map_values(op: Custom, target: Target, dy: View | None, result: View) -> Launch:
    program = _program(op, result.dtype, _BACKWARD if dy else _FORWARD)
    arguments = *_arguments(op, target, dy), *result.arguments
    items, group = (result.values,), target.profile.group
    return Launch(program, "cldarknet_map_values", items, group, arguments)


def _arguments(op: Custom, target: Target, dy: View | None) -> tuple[Argument, ...]:
    x, y = target.views[op.inputs[0]], target.views[op.output]
    later = (*y.arguments, *dy.arguments) if dy else (None, y.arguments[1]) * 2
    sizes = op.array_sizes.values()
    *starts, count = accumulate(sizes, initial=0)
    spans = [number for span in zip(starts, sizes, strict=True) for number in span]
    own = op.parameters
    values = target.floats(own, "plain", lambda: own.values) if own else None
    return *x.arguments, *later, values, struct.pack(f"{len(spans) + 1}i", *spans, count)


def _program(op: Custom, dtype: DType, kernel: int) -> Program:
    options = (
        f"DO(float, {name}, {value.hex()}f)"
        if isinstance(value, float)
        else f"DO(int, {name}, {value:d})"
        for name, value in op.options.items()
    )
    constants = (
        ("CLDARKNET_OPTIONS(DO)", " ".join(options)),
        ("CLDARKNET_PARAMETERS(DO)", " ".join(f"DO({name})" for name in op.array_sizes)),
        ("CLDARKNET_IS_HALF", dtype is DType.FP16),
        ("CLDARKNET_KERNEL", kernel),
    )
    return FramedProgram(op.file, constants, frame="ops/custom.cl", text=op.text)
