"""Each operation of the graph in ONNX's operators, on NCHW values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.export import onnx_heads
from cldarknet.export.onnx_activations import ACTIVATIONS
from cldarknet.export.onnx_nodes import Nodes, Value
from cldarknet.graph import operations as ops
from cldarknet.graph.fusion import scale_and_shift
from cldarknet.graph.tensors import round_up

_EPSILON = 1e-4  # that Darknet adds to a sum before it divides by it


def translate(op: ops.Operation, inputs: list[Value], nodes: Nodes) -> Value | None:
    """None for an operation that has no translation. Shortcuts must not have been fused."""
    x, shape = inputs[0] if inputs else nodes.input, op.output.shape
    match op:
        case ops.Convolution(has_shortcut=False) if op.activation in ACTIVATIONS:
            return ACTIVATIONS[op.activation](_convolution(op, x))
        case ops.LocallyConnected():
            return _locally_connected(op, x)
        case ops.BatchNorm():
            scale, shift = scale_and_shift(op)
            return x * _per_channel(scale) + _per_channel(shift)
        case ops.Activate() if op.activation in ACTIVATIONS:
            return ACTIVATIONS[op.activation](x)
        case ops.NormalizeChannels():
            x = x - x.then("ReduceMax", axes=[1]) if op.method == "softmax_maxval" else x
            weights = x.then("Relu" if op.method == "relu" else "Exp")
            return weights / (weights.then("ReduceSum", [1]) + _EPSILON)
        case ops.Pool(window=window):
            kind = "MaxPool" if op.method == "max" else "AveragePool"
            pooled = x.then(kind, **_geometry(op, window))
            return pooled * (op.scale * (window.taps if op.method == "sum" else 1))
        case ops.DepthMax():
            channels = op.inputs[0].shape.channels
            rivals = np.arange(round_up(channels, shape.channels)).reshape(-1, shape.channels)
            gathered = x.then("Gather", np.where(rivals < channels, rivals, rivals[0]), axis=1)
            return gathered.then("ReduceMax", axes=[1], keepdims=0)
        case ops.Upsample():
            return _enlarged(x, shape.width // op.inputs[0].shape.width) * op.scale
        case ops.Reorg(scrambled=True):
            whole = op.inputs[0].shape
            x = x.reshaped(-1, whole.height * op.stride, whole.width * op.stride)
            return x.then("SpaceToDepth", blocksize=op.stride).shaped(shape)
        case ops.Reorg():
            return x.then("SpaceToDepth" if op.to_depth else "DepthToSpace", blocksize=op.stride)
        case ops.Crop():
            whole = op.inputs[0].shape
            top, left = (whole.height - shape.height) // 2, (whole.width - shape.width) // 2
            x = x.part(2, top, top + shape.height).part(3, left, left + shape.width)
            return x * op.scale + op.shift
        case ops.Add():
            return _add(op, *inputs)
        case ops.Weigh():
            return x * _per_channel(np.resize(_operand_weights(op)[op.operand], shape.channels))
        case ops.Multiply():
            return x * inputs[1]
        case ops.Constant():
            sides = nodes.add("Concat", x.then("Shape").part(0, 0, 1), [1, 1, 1], axis=0)
            return nodes.add("Expand", op.value.values[None, :, :, None], sides)
        case ops.Softmax():
            groups = x.reshaped(op.groups, shape.size // op.groups) / op.temperature
            return groups.then("Softmax", axis=2).shaped(shape)
        case ops.Slice():
            return x.part(1, op.start, op.start + shape.channels)
        case ops.Concat():
            return nodes.join(inputs, 1)
        case ops.Head():
            return onnx_heads.activated(op, x)
    return None


def _convolution(op: ops.Convolution, x: Value) -> Value:
    window, shape = op.window, op.output.shape
    parameters = [op.weights.values, *([op.biases.values] if op.biases else [])]
    spread = {"dilations": [window.dilation] * 2, "group": op.groups}
    y = x.then("Conv", *parameters, **spread, **_geometry(op, window))
    if window.dilation > 1:  # Darknet's sizes take no account of it, and may be smaller
        y = y.part(2, 0, shape.height).part(3, 0, shape.width)
    return y


def _geometry(op: ops.Operation, window: ops.Window) -> dict[str, Any]:
    """The padding after the map is that before it, where that gives the output's size."""
    x, y = op.inputs[0].shape, op.output.shape
    before, stride = np.array(window.padding), np.array(window.stride)
    reach = window.dilation * (np.array(window.size) - 1) + 1
    least = (np.array([y.height, y.width]) - 1) * stride + reach - before - [x.height, x.width]
    after = before.clip(least, least + stride - 1).clip(0)
    pads = [*window.padding, *after.tolist()]
    return {"kernel_shape": window.size, "strides": window.stride, "pads": pads}


def _locally_connected(op: ops.LocallyConnected, x: Value) -> Value:
    """A convolution gathers each position's window, for a product with its own weights."""
    shape, channels, taps = op.output.shape, op.inputs[0].shape.channels, op.window.taps
    picks = np.tile(np.eye(taps), (channels, 1)).reshape(-1, 1, *op.window.size)
    windows = x.then("Conv", picks, group=channels, **_geometry(op, op.window))
    rows = windows.then("Transpose", perm=(0, 2, 3, 1)).reshaped(shape.pixels, 1, -1)
    weights = op.weights.values.reshape(shape.pixels, shape.channels, -1).transpose(0, 2, 1)
    y = rows.then("MatMul", weights).then("Transpose", perm=(0, 3, 1, 2)).shaped(shape)
    return y + op.biases.values.reshape(-1, shape.height, shape.width)


def _add(op: ops.Add, x: Value, source: Value) -> Value:
    shape, other = op.output.shape, op.inputs[1].shape
    first, second = _per_channel(op.factors.values if op.factors else np.ones((2, shape.channels)))
    if other.channels > shape.channels:
        source = source.part(1, 0, shape.channels)
    if (sample := other.width // shape.width) > 1:
        source = source.part(2, 0, other.height, sample).part(3, 0, other.width, sample)
    if other.channels < shape.channels:
        source = source.then("Pad", [0, 0, 0, 0, 0, shape.channels - other.channels, 0, 0])
    if (spread := shape.width // other.width) > 1:
        is_met = (np.indices((shape.height, shape.width)) % spread == 0).all(axis=0)
        source, first = _enlarged(source, spread) * is_met, np.where(is_met, first, 1)
    return x * np.asarray(first) + source * np.asarray(second)


def _operand_weights(op: ops.Weigh) -> NDArray[Any]:
    weights = op.weights.values
    if op.normalization == "none":
        return weights
    is_relu = op.normalization == "relu"
    weights = np.maximum(weights, op.least) if is_relu else np.exp(weights - weights.max(axis=0))
    return np.asarray(weights / (weights.sum(axis=0) + _EPSILON))


def _enlarged(x: Value, factor: int) -> Value:
    # ONNX Runtime keeps its blocked layout through this kind of resizing.
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    scales = np.array([1, 1, factor, factor], float)
    return x.then("Resize", None, scales, mode="nearest", **nearest)  # OpenCV has no default mode


def _per_channel(values: NDArray[Any]) -> NDArray[Any]:
    return values[..., None, None]
