"""From an operation to the launches that compute it."""

import struct
from collections.abc import Sequence
from functools import singledispatch

import numpy as np

from cldarknet.graph import operations as ops
from cldarknet.graph.fusion import scale_and_shift
from cldarknet.graph.splitting import Rows
from cldarknet.graph.tensors import ALIGNMENT, Floats
from cldarknet.kernels.conv.choice import choose_method
from cldarknet.kernels.conv.pair import pair_launch
from cldarknet.kernels.detect.boxes import activate_head
from cldarknet.kernels.ops import user_kernel
from cldarknet.kernels.target import Target, View, padded
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Argument, Buffer, Launch

_REARRANGE, OPERAND_WEIGHTS, _SOFTMAX = (
    "ops/rearrange.cl",
    "ops/operand_weights.cl",
    "ops/softmax.cl",
)


@singledispatch
def launches_for(operation: ops.Operation, target: Target) -> list[Launch]:
    raise TypeError(f"no kernel computes {type(operation).__name__}")


launches_for.register(ops.Custom, user_kernel.forward_launches)


@launches_for.register
def _convolution(conv: ops.Convolution, target: Target) -> list[Launch]:
    return choose_method(conv, target).launches(conv, target)


@launches_for.register
def _depthwise_pair(pair: ops.DepthwisePair, target: Target) -> list[Launch]:
    return [pair_launch(pair, target)]


@launches_for.register
def _locally_connected(op: ops.LocallyConnected, target: Target) -> list[Launch]:
    filters, window = op.output.shape.padded_channels, op.window
    weights = target.weights(
        op.weights, "local", lambda: padded(op.weights.values.transpose(0, 3, 4, 2, 1), filters)
    )
    biases = target.floats(op.biases, "local", lambda: padded(op.biases.values.T, filters))
    extra = weights, biases, window.size[0], window.stride[0], window.padding[0]
    return per_vector(target, "ops/locally_connected.cl", "locally_connected", op, *extra)


@launches_for.register
def _batch_norm(op: ops.BatchNorm, target: Target) -> list[Launch]:
    factors = _factors(op, target, np.stack(scale_and_shift(op)))
    return elementwise(target, "scale_and_shift", op, factors)


@launches_for.register
def _activate(op: ops.Activate, target: Target) -> list[Launch]:
    return elementwise(target, "apply_activation", op, activation=op.activation)


@launches_for.register
def _add(op: ops.Add, target: Target) -> list[Launch]:
    values = op.factors.values if op.factors else np.ones((2, op.output.shape.channels), "f4")
    return elementwise(target, "add_source", op, _factors(op, target, values))


@launches_for.register
def _weigh(op: ops.Weigh, target: Target) -> list[Launch]:
    y = target.views[op.output]
    factors = target.scratch.reserve(4 * 2 * y.shape.padded_channels)
    arguments = *mix_arguments(op, target), y.arguments[1], factors
    first = launch(
        target, OPERAND_WEIGHTS, "operand_factors", y.shape.padded_channels, (), *arguments
    )
    return [first, *elementwise(target, "scale_and_shift", op, factors)]


@launches_for.register
def _multiply(op: ops.Multiply, target: Target) -> list[Launch]:
    return elementwise(target, "multiply", op)


@launches_for.register
def _pool(op: ops.Pool, target: Target) -> list[Launch]:
    window = window_record(op)
    if op.method == "max":
        return per_vector(target, "ops/resample.cl", "pool_max", op, window)
    return per_vector(
        target, "ops/resample.cl", "pool_sum", op, window, op.scale, op.method == "mean"
    )


@launches_for.register
def _upsample(op: ops.Upsample, target: Target) -> list[Launch]:
    stride = op.output.shape.width // op.inputs[0].shape.width
    return per_vector(target, "ops/resample.cl", "upsample_nearest", op, stride, op.scale)


@launches_for.register
def _crop(op: ops.Crop, target: Target) -> list[Launch]:
    return per_vector(target, "ops/resample.cl", "crop_centre", op, op.scale, op.shift)


@launches_for.register
def _copy(op: ops.Copy, target: Target) -> list[Launch]:
    x, y = views_of(op, target)
    if op.source_start % ALIGNMENT == op.target_start % ALIGNMENT == op.count % ALIGNMENT == 0:
        parts = x.channels(op.source_start, op.count), y.channels(op.target_start, op.count)
        width = target.width(op.count)
        program, items = target.program("ops/resample.cl", WIDTH=width), parts[1].values // width
        return [launch(target, program, "crop_centre", items, parts, 1.0, 0.0)]
    is_last = op.target_start + op.count == y.shape.channels
    written = y.shape.padded_channels - op.target_start if is_last else op.count
    extra = op.source_start, op.target_start, written
    return [launch(target, _REARRANGE, "copy_channels", y.pixels * written, (x, y), *extra)]


@launches_for.register
def _rows(op: Rows, target: Target) -> list[Launch]:
    *sources, y = views_of(op, target)
    launches, top = [], 0
    for x, run in zip(sources, op.runs, strict=True):
        for picture in range(y.batch):
            parts = x.band(picture, run.start, len(run)), y.band(picture, top, len(run))
            items = parts[1].values // ALIGNMENT
            launches.append(
                launch(target, "ops/resample.cl", "crop_centre", items, parts, 1.0, 0.0)
            )
        top += len(run)
    return launches


@launches_for.register
def _depth_max(op: ops.DepthMax, target: Target) -> list[Launch]:
    return per_value(target, "depth_max", op)


@launches_for.register
def _reorg(op: ops.Reorg, target: Target) -> list[Launch]:
    kernel = "space_to_depth" if op.to_depth else "depth_to_space"
    return per_value(target, kernel, op, op.stride, op.stride if op.scrambled else 1)


@launches_for.register
def _constant(op: ops.Constant, target: Target) -> list[Launch]:
    return per_value(target, "from_planes", op, target.constant(op, lambda: op.value.values), 0)


@launches_for.register
def _softmax(op: ops.Softmax, target: Target) -> list[Launch]:
    x, y = views_of(op, target)
    items = y.batch * op.groups
    return [launch(target, _SOFTMAX, "softmax", items, (x, y), op.groups, op.temperature)]


@launches_for.register
def _normalize_channels(op: ops.NormalizeChannels, target: Target) -> list[Launch]:
    return per_pixel(target, "normalize_channels", op, op)


@launches_for.register
def _head(head: ops.Head, target: Target) -> list[Launch]:
    return [activate_head(head, target)]


def from_planes(planes: Buffer, y: View, target: Target) -> Launch:
    """Fill a tensor from a buffer of NCHW floats."""
    return launch(target, _REARRANGE, "from_planes", y.values, [y], planes, y.shape.size)


def to_planes(x: View, planes: Buffer, target: Target) -> Launch:
    return launch(target, _REARRANGE, "to_planes", x.batch * x.shape.size, [x], planes)


def views_of(op: ops.Operation, target: Target) -> list[View]:
    return [target.views[tensor] for tensor in (*op.inputs, op.output)]


def activation_constants(activation: str) -> dict[str, str]:
    return {"ACTIVATION": f"activate_{activation}", "SLOPE": f"slope_{activation}"}


def window_record(op: ops.Pool) -> bytes:
    return struct.pack("6i", *op.window.size, *op.window.stride, *op.window.padding)


def mix_arguments(op: ops.Weigh, target: Target) -> tuple[Buffer, bytes]:
    normalization = ("none", "relu", "softmax").index(op.normalization)
    mix = struct.pack("4if", op.operand, *op.weights.values.shape, normalization, op.least)
    return target.floats(op.weights, "plain", lambda: op.weights.values), mix


def per_pixel(
    target: Target, kernel: str, op: ops.Operation, of: ops.NormalizeChannels
) -> list[Launch]:
    views, extra = views_of(op, target), (of.method != "relu", of.method == "softmax_maxval")
    return [launch(target, _SOFTMAX, kernel, views[-1].pixels, views, *extra)]


def _factors(op: ops.Operation, target: Target, values: Floats) -> Buffer:
    return target.constant(op, lambda: padded(values, op.output.shape.padded_channels))


def launch(
    target: Target,
    code: Program | str,
    kernel: str,
    items: int,
    views: Sequence[View],
    *extra: Argument,
) -> Launch:
    """`code` can be a file that needs no constants of its own."""
    program = target.program(code, WIDTH=ALIGNMENT) if isinstance(code, str) else code
    arguments = (*(argument for view in views for argument in view.arguments), *extra)
    return Launch(program, kernel, (items,), target.profile.group, arguments)


def per_vector(
    target: Target, file: str, kernel: str, op: ops.Operation, *extra: Argument, **constants: str
) -> list[Launch]:
    views = views_of(op, target)
    width = target.width(*(view.shape.padded_channels for view in views))
    program = target.program(file, WIDTH=width, **constants)
    return [launch(target, program, kernel, views[-1].values // width, views, *extra)]


def elementwise(
    target: Target, kernel: str, op: ops.Operation, *extra: Argument, activation: str = "linear"
) -> list[Launch]:
    return per_vector(
        target, "ops/elementwise.cl", kernel, op, *extra, **activation_constants(activation)
    )


def per_value(target: Target, kernel: str, op: ops.Operation, *extra: Argument) -> list[Launch]:
    views = views_of(op, target)
    return [launch(target, _REARRANGE, kernel, views[-1].values, views, *extra)]
