"""A custom layer's launches: the kernels of cl/ops/custom.cl, around the user's functions."""

import struct
from itertools import accumulate

from cldarknet.graph.operations import Custom
from cldarknet.graph.tensors import Parameter, divide_up
from cldarknet.kernels.target import Target, View
from cldarknet.kernels.train.target import TrainingTarget
from cldarknet.runtime.program import FramedProgram, Program
from cldarknet.runtime.queue import Argument, Launch

_FORWARD, _BACKWARD, _PARAMETERS = range(3)
_SHORTEST_RUN = 32  # pixels
_MOST_RUNS = 1024  # one work-item adds up a parameter's runs
_MOST_PARTIAL_SUMS = 2**22


def forward_launches(op: Custom, target: Target) -> list[Launch]:
    return [_map_values(op, target, None, target.views[op.output])]


def backward_launch(op: Custom, target: Target, dy: View, dx: View) -> Launch:
    return _map_values(op, target, dy, dx)


def parameter_launches(op: Custom, target: TrainingTarget, dy: View) -> list[Launch]:
    assert op.parameters
    places = op.parameters.values
    most_runs = max(min(_MOST_RUNS, _MOST_PARTIAL_SUMS // places.size), 1)
    run_length = max(divide_up(dy.pixels, most_runs), _SHORTEST_RUN)
    runs = divide_up(dy.pixels, run_length)
    parts = target.scratch.reserve(4 * runs * places.size)
    program, items = _program(op, target, _PARAMETERS), (runs * places.size,)
    arguments = *_arguments(op, target, dy), parts, run_length
    return [
        Launch(program, "cldarknet_sum_shares", items, target.profile.group, arguments),
        target.optimiser.collect(op.parameters, lambda: places, parts, runs),
    ]


def _map_values(op: Custom, target: Target, dy: View | None, result: View) -> Launch:
    program = _program(op, target, _BACKWARD if dy else _FORWARD)
    arguments = *_arguments(op, target, dy), *result.arguments
    items, group = (result.values,), target.profile.group
    return Launch(program, "cldarknet_map_values", items, group, arguments)


def _arguments(op: Custom, target: Target, dy: View | None) -> tuple[Argument, ...]:
    x, y = target.views[op.inputs[0]], target.views[op.output]
    later = (*y.arguments, *dy.arguments) if dy else (None, y.arguments[1]) * 2
    sizes = op.array_sizes.values()
    *starts, count = accumulate(sizes, initial=0)
    spans = [number for span in zip(starts, sizes, strict=True) for number in span]
    values = _floats(op.parameters, target) if op.parameters else None
    return *x.arguments, *later, values, struct.pack(f"{len(spans) + 1}i", *spans, count)


def _floats(parameter: Parameter, target: Target) -> Argument:
    return target.floats(parameter, "plain", lambda: parameter.values)


def _program(op: Custom, target: Target, kernel: int) -> Program:
    options = (
        f"DO(float, {name}, {value.hex()}f)"
        if isinstance(value, float)
        else f"DO(int, {name}, {value:d})"
        for name, value in op.options.items()
    )
    constants = (
        ("CLDARKNET_OPTIONS(DO)", " ".join(options)),
        ("CLDARKNET_PARAMETERS(DO)", " ".join(f"DO({name})" for name in op.array_sizes)),
        ("CLDARKNET_IS_HALF", target.is_half),
        ("CLDARKNET_KERNEL", kernel),
    )
    return FramedProgram(op.file, constants, frame="ops/custom.cl", text=op.text)
