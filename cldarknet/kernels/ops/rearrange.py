"""Operations that move single values, and the way in from NCHW floats and back out."""

from cldarknet.graph.operations import Constant, Copy, DepthMax, Reorg
from cldarknet.graph.tensors import ALIGNMENT
from cldarknet.graph.training import InputGradient, Supplied
from cldarknet.kernels.ops.common import launch, per_value, per_vector, views_of
from cldarknet.kernels.ops.resample import copy_vectors
from cldarknet.kernels.target import Target, View
from cldarknet.kernels.train.target import TrainingTarget
from cldarknet.runtime.queue import Buffer, Launch

_FILE = "ops/rearrange.cl"


def copy(op: Copy, target: Target) -> list[Launch]:
    if ends := copied_vectors(op, target):
        return [copy_vectors(*ends, target.width(op.count), target)]
    x, y = views_of(op, target)
    is_last = op.target_start + op.count == y.shape.channels
    written = y.shape.padded_channels - op.target_start if is_last else op.count
    extra = op.source_start, op.target_start, written
    return [launch(target, _FILE, "copy_channels", y.pixels * written, (x, y), *extra)]


def copied_vectors(op: Copy, target: Target) -> tuple[View, View] | None:
    """From where to where, if it moves whole vectors."""
    x, y = views_of(op, target)
    if op.source_start % ALIGNMENT == op.target_start % ALIGNMENT == op.count % ALIGNMENT == 0:
        return x.channels(op.source_start, op.count), y.channels(op.target_start, op.count)
    return None


def depth_max(op: DepthMax, target: Target) -> list[Launch]:
    return per_value(target, _FILE, "depth_max", op)


def depth_max_gradient(op: InputGradient, of: DepthMax, target: Target) -> list[Launch]:
    return per_value(target, _FILE, "depth_max_gradient", op)


def reorg(op: Reorg, target: Target) -> list[Launch]:
    if not (op.to_depth or op.scrambled or op.output.shape.channels % ALIGNMENT):
        return per_vector(target, "ops/resample.cl", "spread_channels", op, op.stride)
    kernel = "space_to_depth" if op.to_depth else "depth_to_space"
    return per_value(target, _FILE, kernel, op, op.stride, op.stride if op.scrambled else 1)


def constant(op: Constant, target: Target) -> list[Launch]:
    planes = target.constant(op, lambda: op.value.values)
    return per_value(target, _FILE, "from_planes", op, planes, 0)


def supplied(op: Supplied, target: TrainingTarget) -> list[Launch]:
    return [from_planes(target.supplied[op.number], target.views[op.output], target)]


def from_planes(planes: Buffer, y: View, target: Target) -> Launch:
    """Fill a tensor from a buffer of NCHW floats."""
    return launch(target, _FILE, "from_planes", y.values, [y], planes, y.shape.size)


def to_planes(x: View, planes: Buffer, target: Target) -> Launch:
    return launch(target, _FILE, "to_planes", x.batch * x.shape.size, [x], planes)
