"""The nodes that are one of our operations, or a few. Each function takes the node's operands."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cldarknet.base import limits
from cldarknet.graph import operations as ops
from cldarknet.graph.tensors import Parameter, Shape, Tensor, divide_up
from cldarknet.models.onnx.nodes import Array, Node, UnreadableError
from cldarknet.models.onnx.views import Builder, View, numbers_of

_LARGEST_WEIGHT = 1e17  # larger ones come only from damage
_POINT = ops.Window((1, 1))


def convolution(node: Node, builder: Builder, x: View, weights: Any, biases: Any = None) -> View:
    tensor, groups = builder.tensor_of(x), node.attributes.get("group", 1)
    filters, channels, *size = _learned(weights).shape
    if (
        len(size) != 2
        or groups < 1
        or channels * groups != tensor.shape.channels
        or filters % groups
    ):
        raise UnreadableError(f"has weights of shape {weights.shape} for a map of {tensor.shape}")
    window, sides = _window(node, tensor.shape, size)
    if node.inputs[1] not in builder.parameters:
        builder.parameters[node.inputs[1]] = Parameter(weights)
    parameters = builder.parameters[node.inputs[1]], _biases(biases, filters)
    y = Tensor(Shape(filters, *sides))
    return builder.add(ops.Convolution((tensor,), y, *parameters, window, groups))


def transposed(node: Node, builder: Builder, x: View, weights: Any, biases: Any = None) -> View:
    """One whose windows do not overlap is a 1x1 convolution whose channels are then spread out."""
    tensor, own = builder.tensor_of(x), node.attributes
    channels, filters, side, _ = _learned(weights).shape
    is_plain = own.get("group", 1) == 1 and own.get("dilations", [1, 1]) == [1, 1]
    is_padded = (
        any(own.get("pads", ())) or any(own.get("output_padding", ())) or "output_shape" in own
    )
    if not is_plain or is_padded or {side, weights.shape[3], *own.get("strides", [1])} != {side}:
        raise UnreadableError(
            "needs a square window as large as its stride, and no padding or groups"
        )
    if channels != tensor.shape.channels:
        raise UnreadableError(f"has weights of shape {weights.shape} for a map of {tensor.shape}")
    matrix = Parameter(weights.transpose(2, 3, 1, 0).reshape(-1, channels, 1, 1))
    shifts = _biases(biases, filters)
    shifts = shifts and Parameter(np.tile(shifts.values, side * side))
    deep = Tensor(replace(tensor.shape, channels=filters * side * side))
    builder.add(ops.Convolution((tensor,), deep, matrix, shifts, _POINT))
    y = Tensor(Shape(filters, side * deep.shape.height, side * deep.shape.width))
    return builder.add(ops.Reorg((deep,), y, side, to_depth=False))


def connected(node: Node, builder: Builder, x: View, weights: Any, biases: Any = None) -> View:
    """A Gemm or MatMul is a convolution whose window is the whole map."""
    own, shape = node.attributes, x.tensor.shape
    matrix = _learned(weights) if own.get("transB") else _learned(weights).T
    flat = View(x.tensor, x.batch).numbers.reshape(x.batch, -1)
    if (
        own.get("transA")
        or matrix.shape[1:] != (shape.size,)
        or not np.array_equal(x.numbers, flat)
    ):
        raise UnreadableError("is not a connected layer over a whole map")
    matrix = matrix.reshape(-1, shape.channels, shape.height, shape.width) * own.get("alpha", 1.0)
    shifts = _biases(None if biases is None else biases * own.get("beta", 1.0), len(matrix))
    y, window = Tensor(Shape(len(matrix), 1, 1)), ops.Window((shape.height, shape.width))
    builder.add(ops.Convolution((x.tensor,), y, Parameter(matrix * x.scale), shifts, window))
    return View(y, x.batch, numbers_of((x.batch, len(matrix))))


def batch_norm(node: Node, builder: Builder, x: View, *arrays: Any) -> View:
    scales, biases, mean, variance = map(_learned, arrays)
    scale = scales / np.sqrt(np.maximum(variance, 0) + node.attributes.get("epsilon", 1e-5))
    return builder.scaled(builder.tensor_of(x), scale, biases - scale * mean)


def pool(node: Node, builder: Builder, x: View) -> View:
    tensor = builder.tensor_of(x)
    window, sides = _window(node, tensor.shape, node.attributes["kernel_shape"])
    if window.dilation > 1:
        raise UnreadableError("is dilated")
    y = Tensor(Shape(tensor.shape.channels, *sides))
    if node.kind == "MaxPool":
        return builder.add(ops.Pool((tensor,), y, "max", window))
    if node.attributes.get("count_include_pad") and any(node.attributes.get("pads", ())):
        return builder.add(ops.Pool((tensor,), y, "sum", window, 1 / window.taps))
    return builder.add(ops.Pool((tensor,), y, "mean", window))


def global_mean(node: Node, builder: Builder, x: View, axes: Any = None) -> View:
    tensor = builder.tensor_of(x)
    axes = node.attributes.get("axes", ()) if axes is None else axes
    if node.kind == "ReduceMean" and sorted(axis % 4 for axis in axes) != [2, 3]:
        raise UnreadableError("is not a mean over the pixels")
    y, window = Tensor(Shape(tensor.shape.channels, 1, 1)), ops.Window(x.sides[2:4])  # type: ignore[arg-type]
    mean = builder.add(ops.Pool((tensor,), y, "mean", window))
    return (
        mean if node.attributes.get("keepdims", 1) else replace(mean, picks=mean.numbers[..., 0, 0])
    )


def depth_max(node: Node, builder: Builder, x: View) -> View:
    """As our export has it: the rivals for each channel are gathered along a new axis."""
    _, count, channels, *sides = x.sides
    rivals = np.arange(count * channels).reshape(count, channels)
    rivals = np.where(rivals < x.tensor.shape.channels, rivals, rivals[0])
    is_ours = (node.attributes.get("axes"), node.attributes.get("keepdims"), x.scale) == ([1], 0, 1)
    if not is_ours or not np.array_equal(x.numbers, View(x.tensor, x.batch).numbers[:, rivals]):
        raise UnreadableError("is not Darknet's maxpool over channels")
    return builder.add(ops.DepthMax((x.tensor,), Tensor(Shape(channels, *sides))))


def resize(node: Node, builder: Builder, x: View, _: Any, scales: Any, sizes: Any = None) -> View:
    tensor, own = builder.tensor_of(x), node.attributes
    axes, sides = own.get("axes", range(4)), np.array(x.sides)
    factors = np.ones(4)
    factors[axes] = scales if sizes is None or not sizes.size else sizes / sides[axes]
    factor = int(factors[3])
    # With a whole factor these all repeat each pixel.
    way = own.get("coordinate_transformation_mode", "half_pixel"), own.get("nearest_mode", "round")
    repeats = way == ("asymmetric", "floor") or (
        "half_pixel" in way[0] and way[1].startswith("round")
    )
    if (
        own.get("mode", "nearest") != "nearest"
        or not repeats
        or [*factors] != [1, 1, factor, factor]
    ):
        raise UnreadableError("is not an enlargement to the nearest pixel by a whole factor")
    y = Tensor(
        Shape(tensor.shape.channels, factor * tensor.shape.height, factor * tensor.shape.width)
    )
    return x if factor == 1 else builder.add(ops.Upsample((tensor,), y, 1.0))


def pad(node: Node, builder: Builder, x: View, pads: Any, value: Any = None) -> View:
    tensor, (before, after) = builder.tensor_of(x), pads.reshape(2, 4).tolist()
    is_zeros = node.attributes.get("mode", "constant") == "constant" and not np.any(value)
    channels, height, width = np.add(x.sides, np.add(before, after))[1:].tolist()
    y = Tensor(Shape(channels, height, width))
    if is_zeros and after[1] == np.abs(pads).sum() > 0:  # Darknet's shortcut from fewer channels
        zeros = builder.constant(0, replace(y.shape, channels=after[1])).tensor
        return builder.add(ops.Concat((tensor, zeros), y))
    is_near = 0 <= pads.min() <= pads.max() <= limits.LARGEST_WINDOW
    if not (is_zeros and is_near) or any(before[:2] + after[:2]):
        raise UnreadableError("does not put zeros around the pixels")
    # A depthwise convolution that changes nothing, since those pad with zeros.
    ones, window = np.ones((channels, 1, 1, 1), np.float32), replace(_POINT, padding=(*before[2:],))
    return builder.add(ops.Convolution((tensor,), y, Parameter(ones), None, window, channels))


def softmax(node: Node, builder: Builder, x: View) -> View:
    """Over equal runs of a picture's values, in the order that they have."""
    whole, rank = View(x.tensor, x.batch).numbers, len(x.sides)
    axis = node.attributes.get("axis", -1 if node.opset >= 13 else 1) % rank
    length = int(np.prod(x.sides[axis:]))
    is_last = node.opset < 13 or length == x.sides[axis]
    if not (axis and is_last and x.scale > 0 and np.array_equal(x.numbers.ravel(), whole.ravel())):
        raise UnreadableError("is neither a classifier's nor part of attention")
    y = Tensor(Shape(x.tensor.shape.size, 1, 1))
    builder.add(ops.Softmax((x.tensor,), y, y.shape.channels // length, 1 / x.scale))
    return View(y, x.batch, numbers_of(x.sides))


LAYERS: dict[str, Callable[..., View]] = {
    "AveragePool": pool,
    "BatchNormalization": batch_norm,
    "Conv": convolution,
    "ConvTranspose": transposed,
    "Gemm": connected,
    "GlobalAveragePool": global_mean,
    "MatMul": connected,
    "MaxPool": pool,
    "Pad": pad,
    "ReduceMax": depth_max,
    "ReduceMean": global_mean,
    "Resize": resize,
    "Softmax": softmax,
}


def _learned(values: object) -> Array:
    if not isinstance(values, np.ndarray) or values.dtype != np.float32 or not values.size:
        raise UnreadableError("has weights that are not constant floats")
    if not max(values.max(), -values.min()) < _LARGEST_WEIGHT:
        raise UnreadableError(
            "has weights that are not finite: the file is damaged, or training failed"
        )
    return values


def _biases(values: Array | None, filters: int) -> Parameter | None:
    return None if values is None else Parameter(_learned(values).reshape(filters))


def _window(node: Node, shape: Shape, size: Sequence[int]) -> tuple[ops.Window, list[int]]:
    """The window, and the output's height and width."""
    own, sides = node.attributes, np.array([shape.height, shape.width])
    stride, dilations = np.array(own.get("strides", (1, 1))), own.get("dilations", (1, 1))
    before, after = np.reshape(own.get("pads", (0, 0, 0, 0)), (2, 2))
    numbers = *size, *dilations, *(before + 1), *(after + 1), *stride
    if (
        dilations[0] != dilations[1]
        or not 1 <= min(numbers) <= max(numbers) <= limits.LARGEST_WINDOW
    ):
        raise UnreadableError("has a window, padding or dilation that cldarknet has not")
    if stride.max() > limits.LARGEST_STRIDE:
        raise UnreadableError(f"has a stride above {limits.LARGEST_STRIDE}")
    reach = (np.array(size) - 1) * dilations[0] + 1
    if (automatic := own.get("auto_pad", "")).startswith("SAME"):
        total = np.maximum(-sides % stride + reach - stride, 0)
        before = (total + (automatic == "SAME_LOWER")) // 2
        after = total - before
    steps = (sides + before + after - reach) // stride
    if own.get("ceil_mode"):  # but no window starts in the padding
        rounded_up = map(divide_up, sides + before + after - reach, stride)
        steps = np.minimum([*rounded_up], (sides + before - 1) // stride)
    window = ops.Window((size[0], size[1]), (*stride.tolist(),), (*before.tolist(),), dilations[0])
    return window, (steps + 1).tolist()
