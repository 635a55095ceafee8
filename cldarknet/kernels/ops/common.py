"""Launching a kernel whose first arguments are an operation's inputs and its output."""

from collections.abc import Sequence

from cldarknet.graph.operations import Operation
from cldarknet.graph.tensors import ALIGNMENT
from cldarknet.kernels.target import Target, View
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Argument, Launch

Code = Program | str  # or a file that needs no constants of its own


def views_of(op: Operation, target: Target) -> list[View]:
    return [target.views[tensor] for tensor in (*op.inputs, op.output)]


def activation_constants(activation: str) -> dict[str, str]:
    return {"ACTIVATION": f"activate_{activation}", "SLOPE": f"slope_{activation}"}


def launch(
    target: Target, code: Code, kernel: str, items: int, views: Sequence[View], *extra: Argument
) -> Launch:
    program = views[-1].program(code, WIDTH=ALIGNMENT) if isinstance(code, str) else code
    arguments = (*(argument for view in views for argument in view.arguments), *extra)
    return Launch(program, kernel, (items,), target.profile.group, arguments)


def per_vector(
    target: Target, file: str, kernel: str, op: Operation, *extra: Argument, **constants: int | str
) -> list[Launch]:
    views = views_of(op, target)
    width = target.width(*(view.shape.padded_channels for view in views))
    program = views[-1].program(file, WIDTH=width, **constants)
    return [launch(target, program, kernel, views[-1].values // width, views, *extra)]


def per_value(
    target: Target, file: str, kernel: str, op: Operation, *extra: Argument
) -> list[Launch]:
    views = views_of(op, target)
    return [launch(target, file, kernel, views[-1].values, views, *extra)]
