"""Operations that compute each value from its own place in their inputs."""

import struct

import numpy as np

from cldarknet.graph import operations as ops
from cldarknet.graph.fusion import scale_and_shift
from cldarknet.graph.tensors import ALIGNMENT, Floats
from cldarknet.graph.training import Dropout, InputGradient, OperandGradient, Zeros
from cldarknet.kernels.ops.common import activation_constants, launch, per_value, per_vector
from cldarknet.kernels.target import Target, padded
from cldarknet.kernels.train.target import TrainingTarget
from cldarknet.runtime.queue import Argument, Buffer, Launch

_OPERAND_WEIGHTS = "ops/operand_weights.cl"


def activate(op: ops.Activate, target: Target) -> list[Launch]:
    return _launches(target, "apply_activation", op, activation=op.activation)


def activate_gradient(op: InputGradient, of: ops.Activate, target: Target) -> list[Launch]:
    return _launches(target, "activation_gradient", op, activation=of.activation)


def batch_norm(op: ops.BatchNorm, target: Target) -> list[Launch]:
    factors = _factors(op, target, np.stack(scale_and_shift(op)))
    return _launches(target, "scale_and_shift", op, factors)


def add(op: ops.Add, target: Target) -> list[Launch]:
    values = op.factors.values if op.factors else np.ones((2, op.output.shape.channels), "f4")
    return _launches(target, "add_source", op, _factors(op, target, values))


def multiply(op: ops.Multiply, target: Target) -> list[Launch]:
    return _launches(target, "multiply", op)


def zeros(op: Zeros, target: Target) -> list[Launch]:
    return _launches(target, "fill_with_zeros", op)


def dropout(op: Dropout, target: TrainingTarget) -> list[Launch]:
    extra = target.truth_arguments[0], op.layer, op.probability
    return per_value(target, "train/dropout.cl", "dropout", op, *extra)


def weigh(op: ops.Weigh, target: Target) -> list[Launch]:
    y, channels = target.views[op.output], op.output.shape.padded_channels
    factors = target.scratch.reserve(4 * 2 * channels)
    program = y.program(_OPERAND_WEIGHTS, WIDTH=ALIGNMENT)
    arguments = *_mix_arguments(op, target), y.arguments[1], factors
    first = launch(target, program, "operand_factors", channels, (), *arguments)
    return [first, *_launches(target, "scale_and_shift", op, factors)]


def operand_gradient(op: OperandGradient, target: TrainingTarget) -> list[Launch]:
    product, weights = target.views[op.inputs[0]], op.of.weights
    program = product.program(_OPERAND_WEIGHTS, WIDTH=ALIGNMENT)
    sums, parts = target.channel_sums(program, "sum_channels", [product], False)
    mix, columns = _mix_arguments(op.of, target), weights.values.shape[1]
    arguments = *parts, product.arguments[1], *mix, target.parameters.gradients, weights.start
    return [*sums, target.per_channel(program, "operand_gradient", columns, *arguments)]


def _mix_arguments(op: ops.Weigh, target: Target) -> tuple[Buffer, bytes]:
    normalization = ("none", "relu", "softmax").index(op.normalization)
    mix = struct.pack("4if", op.operand, *op.weights.values.shape, normalization, op.least)
    return target.floats(op.weights, "plain", lambda: op.weights.values), mix


def _factors(op: ops.Operation, target: Target, values: Floats) -> Buffer:
    return target.constant(op, lambda: padded(values, op.output.shape.padded_channels))


def _launches(
    target: Target, kernel: str, op: ops.Operation, *extra: Argument, activation: str = "linear"
) -> list[Launch]:
    constants = activation_constants(activation)
    return per_vector(target, "ops/elementwise.cl", kernel, op, *extra, **constants)
