"""The functions of cl/common/activations.cl, in ONNX's operators."""

from collections.abc import Callable

from cldarknet.export.onnx_nodes import Value


def _bent(x: Value, least: float, most: float, inner_slope: float, outer_slope: float) -> Value:
    inside = x.clipped(least, most)
    return inside * inner_slope + (x - inside) * outer_slope


def _stair(x: Value) -> Value:
    steps = (x * 0.5).then("Floor")
    return steps + (x - steps * 2 - 1).then("Relu")


ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "linear": lambda x: x,
    "leaky": lambda x: x.then("LeakyRelu", alpha=0.1),
    "relu": lambda x: x.then("Relu"),
    "relu6": lambda x: x.clipped(0, 6),
    "relie": lambda x: x.then("LeakyRelu", alpha=0.01),
    "ramp": lambda x: x.then("Relu") + x * 0.1,
    "elu": lambda x: x.then("Elu"),
    "selu": lambda x: x.then("Selu", alpha=1.6732, gamma=1.0507),
    "gelu": lambda x: x * (x * (x * x * (2 * 0.035677) + 2 * 0.797885)).then("Sigmoid"),
    "swish": lambda x: x * x.then("Sigmoid"),
    "mish": lambda x: x * x.then("Softplus").then("Tanh"),
    "hard_mish": lambda x: x * (x * 0.5 + 1).clipped(0, 1),
    "logistic": lambda x: x.then("Sigmoid"),
    "loggy": lambda x: (x * 0.5).then("Tanh"),
    "tanh": lambda x: x.then("Tanh"),
    "hardtan": lambda x: x.clipped(-1, 1),
    "lhtan": lambda x: _bent(x, 0, 1, 1, 0.001),
    "plse": lambda x: _bent(x, -4, 4, 0.125, 0.01) + 0.5,
    "stair": _stair,
}
