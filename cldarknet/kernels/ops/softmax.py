"""Operations that divide by a sum."""

from cldarknet.graph.operations import NormalizeChannels, Operation, Softmax
from cldarknet.graph.training import InputGradient
from cldarknet.kernels.ops.common import launch, views_of
from cldarknet.kernels.target import Target
from cldarknet.runtime.queue import Launch

_FILE = "ops/softmax.cl"


def softmax(op: Softmax, target: Target) -> list[Launch]:
    x, y = views_of(op, target)
    items = y.batch * op.groups
    return [launch(target, _FILE, "softmax", items, (x, y), op.groups, op.temperature)]


def normalize(op: NormalizeChannels, target: Target) -> list[Launch]:
    return _per_pixel(target, "normalize_channels", op, op.method)


def normalize_gradient(op: InputGradient, of: NormalizeChannels, target: Target) -> list[Launch]:
    return _per_pixel(target, "normalize_channels_gradient", op, of.method)


def _per_pixel(target: Target, kernel: str, op: Operation, method: str) -> list[Launch]:
    views, extra = views_of(op, target), (method != "relu", method == "softmax_maxval")
    return [launch(target, _FILE, kernel, views[-1].pixels, views, *extra)]
