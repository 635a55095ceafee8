"""Each operation of the graph."""

from functools import singledispatch

import numpy as np

from cldarknet.graph import operations as ops, training


def logistic(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


ACTIVATIONS = {
    "linear": lambda x: x,
    "leaky": lambda x: np.maximum(x, 0.1 * x),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: x.clip(0, 6),
    "relie": lambda x: np.maximum(x, 0.01 * x),
    "ramp": lambda x: np.maximum(x, 0) + 0.1 * x,
    "elu": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "selu": lambda x: 1.0507 * (np.maximum(x, 0) + 1.6732 * np.expm1(np.minimum(x, 0))),
    "gelu": lambda x: 0.5 * x * (1 + np.tanh(0.797885 * x + 0.035677 * x**3)),
    "swish": lambda x: x * logistic(x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "hard_mish": lambda x: np.select([x > 0, x > -2], [x, x * x / 2 + x]),
    "logistic": logistic,
    "loggy": lambda x: 2 * logistic(x) - 1,
    "tanh": np.tanh,
    "hardtan": lambda x: x.clip(-1, 1),
    "lhtan": lambda x: np.select([x < 0, x > 1], [0.001 * x, 1 + 0.001 * (x - 1)], x),
    "plse": lambda x: np.select([x < -4, x > 4], [0.01 * (x + 4), 1 + 0.01 * (x - 4)], x / 8 + 0.5),
    "stair": lambda x: np.floor(x / 2) + np.floor(x) % 2 * (x % 1),
}


def run(graph, x):
    """Return every tensor's value for the input x."""
    values = {graph.input: x.astype(np.float64)}
    for op in graph.operations:
        y, shape = compute(op, *(values[tensor] for tensor in op.inputs)), op.output.shape
        values[op.output] = np.broadcast_to(y, (len(x), shape.channels, shape.height, shape.width))
    return values


def forward(graph, x):
    values = run(graph, x)
    return [values[tensor] for tensor in graph.outputs]


def windows(x, window, shape, outside):
    """[picture][channel][tap][row][column]: the input under each tap of each output pixel."""
    taps = []
    for down, across in np.ndindex(window.size):
        rows = np.arange(shape.height) * window.stride[0] - window.padding[0]
        columns = np.arange(shape.width) * window.stride[1] - window.padding[1]
        rows, columns = rows[:, None] + down * window.dilation, columns + across * window.dilation
        inside = (rows >= 0) & (rows < x.shape[2]) & (columns >= 0) & (columns < x.shape[3])
        taps.append(np.where(inside, x[:, :, rows % x.shape[2], columns % x.shape[3]], outside))
    return np.stack(taps, axis=2)


def per_channel(parameter):
    return parameter.values.astype(np.float64)[..., None, None]


@singledispatch
def compute(op, *inputs):
    raise NotImplementedError(op)


@compute.register(ops.Convolution)
def _(op, x, shortcut=None):
    shape = op.output.shape
    patches = windows(x, op.window, shape, 0).reshape(len(x), op.groups, -1, shape.pixels)
    weights = op.weights.values.reshape(op.groups, shape.channels // op.groups, -1)
    y = (weights @ patches).reshape(len(x), -1, shape.height, shape.width)
    y = ACTIVATIONS[op.activation](y + per_channel(op.biases) if op.biases else y)
    return y if shortcut is None else ACTIVATIONS[op.shortcut_activation](y + shortcut)


@compute.register(ops.LocallyConnected)
def _(op, x):
    shape = op.output.shape
    patches = windows(x, op.window, shape, 0).reshape(len(x), -1, shape.pixels)
    weights = op.weights.values.reshape(shape.pixels, shape.channels, -1)
    y = np.einsum("nkp,pfk->nfp", patches, weights) + op.biases.values
    return y.reshape(len(x), -1, shape.height, shape.width)


@compute.register(ops.BatchNorm)
def _(op, x):
    normal = (x - per_channel(op.rolling_mean)) / np.sqrt(per_channel(op.rolling_variance) + 1e-5)
    return per_channel(op.scales) * normal + per_channel(op.biases)


@compute.register(training.Normalize)
def _(op, x):
    normal = (x - x.mean((0, 2, 3), keepdims=True)) / np.sqrt(
        x.var((0, 2, 3), keepdims=True) + 1e-5
    )
    return per_channel(op.scales) * normal + per_channel(op.biases)


@compute.register(training.Loss)
def _(op, x, *_):
    return 0 * x  # tests work out the cost themselves


@compute.register(ops.Activate)
def _(op, x):
    return ACTIVATIONS[op.activation](x)


@compute.register(ops.NormalizeChannels)
def _(op, x):
    x = x - x.max(1, keepdims=True) if op.method == "softmax_maxval" else x
    weights = np.maximum(x, 0) if op.method == "relu" else np.exp(x)
    return weights / (1e-4 + weights.sum(1, keepdims=True))


@compute.register(ops.Pool)
def _(op, x):
    reduce = {"max": np.nanmax, "mean": np.nanmean, "sum": np.nansum}[op.method]
    return op.scale * reduce(windows(x, op.window, op.output.shape, np.nan), axis=2)


@compute.register(ops.DepthMax)
def _(op, x):
    count = op.output.shape.channels
    return np.stack([x[:, first::count].max(1) for first in range(count)], axis=1)


@compute.register(ops.Upsample)
def _(op, x):
    stride = op.output.shape.width // x.shape[3]
    return op.scale * x.repeat(stride, 2).repeat(stride, 3)


@compute.register(ops.Reorg)
def _(op, x):
    (n, c, h, w), s, shape = x.shape, op.stride, op.output.shape
    if not op.to_depth:
        y = x.reshape(n, s, s, c // s**2, h, w).transpose(0, 3, 4, 1, 5, 2)
    elif op.scrambled:
        y = x.reshape(n, c // s**2, h, s, w, s).transpose(0, 3, 5, 1, 2, 4)
    else:
        y = x.reshape(n, c, h // s, s, w // s, s).transpose(0, 3, 5, 1, 2, 4)
    return y.reshape(n, shape.channels, shape.height, shape.width)


@compute.register(ops.Crop)
def _(op, x):
    shape = op.output.shape
    top, left = (x.shape[2] - shape.height) // 2, (x.shape[3] - shape.width) // 2
    return op.scale * x[:, :, top : top + shape.height, left : left + shape.width] + op.shift


@compute.register(ops.Add)
def _(op, x, source):
    first, second = per_channel(op.factors) if op.factors else np.ones((2, x.shape[1], 1, 1))
    sample, spread = max(source.shape[3] // x.shape[3], 1), max(x.shape[3] // source.shape[3], 1)
    shared, y = min(x.shape[1], source.shape[1]), x.copy()
    y[:, :, ::spread, ::spread] *= first
    y[:, :shared, ::spread, ::spread] += second[:shared] * source[:, :shared, ::sample, ::sample]
    return y


@compute.register(ops.Weigh)
def _(op, x):
    weights = op.weights.values.astype(np.float64)
    if op.normalization != "none":
        relu = op.normalization == "relu"
        weights = np.maximum(weights, op.least) if relu else np.exp(weights - weights.max(0))
        weights = weights / (1e-4 + weights.sum(0))
    return x * np.resize(weights[op.operand], x.shape[1])[:, None, None]


@compute.register(ops.Multiply)
def _(op, x, factor):
    return x * factor


@compute.register(ops.Constant)
def _(op):
    shape = op.output.shape
    return op.value.values.reshape(shape.channels, shape.height, shape.width)


@compute.register(ops.Attention)
def _(op, queries, keys, values):
    def runs(x):  # [picture][area][head][pixel][channel]
        sides = len(x), op.heads, -1, op.areas, op.output.shape.pixels // op.areas
        return x.reshape(sides).transpose(0, 3, 1, 4, 2)

    weights = softmax(op.scale * runs(queries) @ runs(keys).swapaxes(-1, -2), -1)
    return (weights @ runs(values)).transpose(0, 2, 4, 1, 3).reshape(values.shape)


@compute.register(ops.Softmax)
def _(op, x):
    return softmax(x.reshape(len(x), op.groups, -1) / op.temperature, 2).reshape(len(x), -1, 1, 1)


@compute.register(ops.Custom)
def _(op, x):
    """The example's [prelu], and [blend] of tests/support/custom_layers.py."""
    if op.section == "prelu":
        return np.minimum(np.where(x > 0, x, per_channel(op.parameters) * x), op.options["ceiling"])
    stride, shape = op.options["stride"], op.output.shape
    means = windows(x, ops.Window((3, 3), (stride, stride), (1, 1)), shape, 0).mean(axis=2)
    matrix, gain = op.parameters.values[:-1].reshape(shape.channels, -1), op.parameters.values[-1]
    y = np.einsum("fc,nchw->nfhw", matrix, means) * gain + op.options["shift"]
    return np.tanh(y) if op.options["squash"] else y


@compute.register(ops.Slice)
def _(op, x):
    return x[:, op.start : op.start + op.output.shape.channels]


@compute.register(ops.Concat)
def _(op, *parts):
    return np.concatenate(parts, axis=1)


@compute.register(ops.Head)
def _(op, x):
    if op.kind == "grid":
        y, count = x.reshape(len(x), -1).copy(), op.grid[0] * op.grid[1] * op.classes
        if op.softmax:
            classes = y[:, :count].reshape(len(x), -1, op.classes)
            y[:, :count] = softmax(classes, 2).reshape(len(x), -1)
        return y.reshape(x.shape)
    raw = x.reshape(len(x), len(op.anchors), -1, *op.grid)
    step = 2 if op.kind == "gaussian" else 1
    y = raw.copy() if op.activated else logistic(raw)
    y[:, :, [2 * step, 3 * step]] = raw[:, :, [2 * step, 3 * step]]
    y[:, :, [0, step]] = op.scale_x_y * y[:, :, [0, step]] - (op.scale_x_y - 1) / 2
    if op.kind == "region":
        y[:, :, 5:] = softmax(raw[:, :, 5:], 2) if op.softmax else raw[:, :, 5:]
    return y.reshape(x.shape)
