"""From one of training's own operations to the launches that compute it."""

import struct
from functools import singledispatch

import numpy as np

from cldarknet.errors import CldarknetError
from cldarknet.graph import operations as ops
from cldarknet.graph import training as train
from cldarknet.graph.tensors import ALIGNMENT
from cldarknet.kernels import launches as forward
from cldarknet.kernels import losses
from cldarknet.kernels.launches import elementwise, per_value, per_vector, views_of
from cldarknet.kernels.training_target import TrainingTarget
from cldarknet.kernels.weight_gradient import weight_gradient_launches
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Argument, Buffer, Launch

_EXACT_IN_A_HALF = 2048
_STATE_ROWS = 6  # see cl/batch_norm.cl


@singledispatch
def training_launches(op: ops.Operation, target: TrainingTarget) -> list[Launch]:
    return forward.launches_for(op, target)


training_launches.register(train.WeightGradient, weight_gradient_launches)
training_launches.register(train.YoloLoss, losses.in_floats(losses.yolo_launches))
training_launches.register(train.RegionLoss, losses.in_floats(losses.region_launches))
training_launches.register(train.ClassLoss, losses.in_floats(losses.class_launches))


@training_launches.register
def _normalize(op: train.Normalize, target: TrainingTarget) -> list[Launch]:
    x, y = views_of(op, target)
    program, state, starts = _batch_norm(op, target)
    sums, parts = target.channel_sums(program, "sum_channels", [x], True)
    if op.is_frozen:
        sums, parts = [], (parts[0], 0)
    arguments = *parts, *x.arguments, state, target.master.values, starts
    items = y.values // target.width(y.shape.padded_channels)
    return [
        *sums,
        _per_channel(target, program, "finish_statistics", x.shape.channels, *arguments),
        forward.launch(target, program, "apply_batch_norm", items, (x, y), state),
    ]


@training_launches.register
def _input_gradient(op: train.InputGradient, target: TrainingTarget) -> list[Launch]:
    match op.of:
        case train.Normalize():
            return _batch_norm_gradient(op, op.of, target)
        case ops.Activate(activation=activation):
            return elementwise(target, "activation_gradient", op, activation=activation)
        case ops.Pool(method="max"):
            return per_vector(
                target, "resample.cl", "pool_max_gradient", op, forward.window_record(op.of)
            )
        case ops.Pool(method=method, scale=scale):
            extra = forward.window_record(op.of), scale, method == "mean"
            return per_vector(target, "resample.cl", "pool_sum_gradient", op, *extra)
        case ops.NormalizeChannels():
            return forward.per_pixel(target, "normalize_channels_gradient", op, op.of)
    return per_value(target, "depth_max_gradient", op)


@training_launches.register
def _pool_choice(op: train.PoolChoice, target: TrainingTarget) -> list[Launch]:
    if target.is_half and op.of.window.taps > _EXACT_IN_A_HALF:
        raise CldarknetError("a [maxpool] larger than 45x45 cannot be trained in fp16. Use fp32.")
    return per_vector(target, "resample.cl", "pool_choice", op, forward.window_record(op.of))


@training_launches.register
def _interleave(op: train.Interleave, target: TrainingTarget) -> list[Launch]:
    return per_vector(target, "resample.cl", "interleave", op, *op.stride)


@training_launches.register
def _zeros(op: train.Zeros, target: TrainingTarget) -> list[Launch]:
    return elementwise(target, "fill_with_zeros", op)


@training_launches.register
def _dropout(op: train.Dropout, target: TrainingTarget) -> list[Launch]:
    program, views = target.program("dropout.cl", WIDTH=ALIGNMENT), views_of(op, target)
    extra = target.truth_arguments[0], op.layer, op.probability
    return [forward.launch(target, program, "dropout", views[1].values, views, *extra)]


@training_launches.register
def _bias_gradient(op: train.BiasGradient, target: TrainingTarget) -> list[Launch]:
    dy = target.views[op.inputs[0]]
    program = target.program("channel_sums.cl", WIDTH=target.width(dy.shape.padded_channels))
    sums, parts = target.channel_sums(program, "sum_channels", [dy], False)
    arguments = *parts, dy.arguments[1], target.master.gradients, op.biases.start
    return [
        *sums,
        _per_channel(target, program, "add_channel_totals", dy.shape.channels, *arguments),
    ]


@training_launches.register
def _operand_gradient(op: train.OperandGradient, target: TrainingTarget) -> list[Launch]:
    product, program = (
        target.views[op.inputs[0]],
        target.program(forward.OPERAND_WEIGHTS, WIDTH=ALIGNMENT),
    )
    sums, parts = target.channel_sums(program, "sum_channels", [product], False)
    mix = forward.mix_arguments(op.of, target)
    arguments = *parts, product.arguments[1], *mix, target.master.gradients, op.of.weights.start
    columns = op.of.weights.values.shape[1]
    return [*sums, _per_channel(target, program, "operand_gradient", columns, *arguments)]


def _batch_norm_gradient(
    op: train.InputGradient, norm: train.Normalize, target: TrainingTarget
) -> list[Launch]:
    dy, x, dx = views_of(op, target)
    program, state, starts = _batch_norm(norm, target)
    sums, parts = target.channel_sums(program, "sum_gradients", [dy, x], state)
    arguments = *parts, x.arguments[1], state, target.master.gradients, starts
    items = dx.values // target.width(dx.shape.padded_channels)
    return [
        *sums,
        _per_channel(target, program, "finish_gradients", x.shape.channels, *arguments),
        forward.launch(target, program, "batch_norm_gradient", items, (dy, x, dx), state),
    ]


def _batch_norm(op: train.Normalize, target: TrainingTarget) -> tuple[Program, Buffer, bytes]:
    channels = op.output.shape.padded_channels
    functions = forward.activation_constants(op.activation)
    program = target.program("batch_norm.cl", WIDTH=target.width(channels), **functions)
    state = target.constant((op, "state"), lambda: np.zeros((_STATE_ROWS, channels), np.float32))
    arrays = op.biases, op.scales, op.rolling_mean, op.rolling_variance
    return program, state, struct.pack("4i", *(array.start for array in arrays))


def _per_channel(
    target: TrainingTarget, program: Program, kernel: str, channels: int, *arguments: Argument
) -> Launch:
    return Launch(program, kernel, (channels,), min(target.profile.group, 32), arguments)
