"""From one of training's own operations to the launches that compute it."""

from functools import singledispatch

from cldarknet.base.errors import CldarknetError
from cldarknet.graph import operations as ops
from cldarknet.graph import training as train
from cldarknet.graph.tensors import ALIGNMENT
from cldarknet.kernels import launches as forward
from cldarknet.kernels.launches import elementwise, per_value, per_vector, views_of
from cldarknet.kernels.ops import user_kernel
from cldarknet.kernels.train import batch_norm, losses
from cldarknet.kernels.train.target import TrainingTarget
from cldarknet.kernels.train.weight_gradient import weight_gradient_launches
from cldarknet.runtime.queue import Launch

_EXACT_IN_A_HALF = 2048


@singledispatch
def training_launches(op: ops.Operation, target: TrainingTarget) -> list[Launch]:
    return forward.launches_for(op, target)


training_launches.register(train.MeasuredConvolution, batch_norm.measured_launches)
training_launches.register(train.Normalize, batch_norm.normalize_launches)
training_launches.register(train.WeightGradient, weight_gradient_launches)
training_launches.register(train.YoloLoss, losses.in_floats(losses.yolo_launches))
training_launches.register(train.RegionLoss, losses.in_floats(losses.region_launches))
training_launches.register(train.ClassLoss, losses.in_floats(losses.class_launches))


@training_launches.register
def _input_gradient(op: train.InputGradient, target: TrainingTarget) -> list[Launch]:
    match op.of:
        case train.Normalize():
            return batch_norm.gradient_launches(op, op.of, target)
        case ops.Activate(activation=activation):
            return elementwise(target, "activation_gradient", op, activation=activation)
        case ops.Pool(method="max"):
            return per_vector(
                target, "ops/resample.cl", "pool_max_gradient", op, forward.window_record(op.of)
            )
        case ops.Pool(method=method, scale=scale):
            extra = forward.window_record(op.of), scale, method == "mean"
            return per_vector(target, "ops/resample.cl", "pool_sum_gradient", op, *extra)
        case ops.Custom():
            dy, *_, dx = views_of(op, target)
            return [user_kernel.backward_launch(op.of, target, dy, dx)]
        case ops.NormalizeChannels():
            return forward.per_pixel(target, "normalize_channels_gradient", op, op.of)
    return per_value(target, "depth_max_gradient", op)


@training_launches.register
def _custom_gradient(op: train.CustomGradient, target: TrainingTarget) -> list[Launch]:
    return user_kernel.parameter_launches(op.of, target, target.views[op.inputs[0]])


@training_launches.register
def _pool_choice(op: train.PoolChoice, target: TrainingTarget) -> list[Launch]:
    if target.is_half and op.of.window.taps > _EXACT_IN_A_HALF:
        raise CldarknetError("a [maxpool] larger than 45x45 cannot be trained in fp16. Use fp32.")
    return per_vector(target, "ops/resample.cl", "pool_choice", op, forward.window_record(op.of))


@training_launches.register
def _interleave(op: train.Interleave, target: TrainingTarget) -> list[Launch]:
    return per_vector(target, "ops/resample.cl", "interleave", op, *op.stride)


@training_launches.register
def _zeros(op: train.Zeros, target: TrainingTarget) -> list[Launch]:
    return elementwise(target, "fill_with_zeros", op)


@training_launches.register
def _dropout(op: train.Dropout, target: TrainingTarget) -> list[Launch]:
    program, views = target.program("train/dropout.cl", WIDTH=ALIGNMENT), views_of(op, target)
    extra = target.truth_arguments[0], op.layer, op.probability
    return [forward.launch(target, program, "dropout", views[1].values, views, *extra)]


@training_launches.register
def _bias_gradient(op: train.BiasGradient, target: TrainingTarget) -> list[Launch]:
    dy = target.views[op.inputs[0]]
    program = target.program("common/channel_sums.cl", WIDTH=target.width(dy.shape.padded_channels))
    sums, parts = target.channel_sums(program, "sum_channels", [dy], False)
    arguments = *parts, dy.arguments[1], target.optimiser.gradients, op.biases.start
    return [
        *sums,
        target.per_channel(program, "add_channel_totals", dy.shape.channels, *arguments),
    ]


@training_launches.register
def _operand_gradient(op: train.OperandGradient, target: TrainingTarget) -> list[Launch]:
    product, program = (
        target.views[op.inputs[0]],
        target.program(forward.OPERAND_WEIGHTS, WIDTH=ALIGNMENT),
    )
    sums, parts = target.channel_sums(program, "sum_channels", [product], False)
    mix = forward.mix_arguments(op.of, target)
    arguments = *parts, product.arguments[1], *mix, target.optimiser.gradients, op.of.weights.start
    columns = op.of.weights.values.shape[1]
    return [*sums, target.per_channel(program, "operand_gradient", columns, *arguments)]
