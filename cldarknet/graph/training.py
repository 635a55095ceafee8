"""The operations that only training has. Gradients point downhill, and come first among inputs."""

from dataclasses import dataclass

from cldarknet.graph.operations import BatchNorm, Convolution, Custom, Head, Operation, Pool, Weigh
from cldarknet.graph.tensors import Parameter


@dataclass(frozen=True, eq=False)
class Normalize(BatchNorm):
    """Batch norm by the mini-batch's own statistics, unless frozen, and then an activation."""

    activation: str = "linear"
    is_frozen: bool = False
    is_measured: bool = False  # a MeasuredConvolution has found its statistics


@dataclass(frozen=True, eq=False, kw_only=True)
class MeasuredConvolution(Convolution):
    """It also finds the statistics of its output, for the Normalize that follows."""

    norm: Normalize


@dataclass(frozen=True, eq=False)
class Dropout(Operation):
    probability: float
    layer: int  # two with the same number drop the same values


class Zeros(Operation):
    pass


@dataclass(frozen=True, eq=False)
class Supplied(Operation):
    """The gradient of one of the graph's outputs, which comes from outside."""

    number: int


@dataclass(frozen=True, eq=False)
class Interleave(Operation):
    """Each pixel holds a block of `stride` output pixels, padded, row by row. The edge is cut."""

    stride: tuple[int, int]


@dataclass(frozen=True, eq=False)
class PoolChoice(Operation):
    """Which cell each maximum came from."""

    of: Pool


@dataclass(frozen=True, eq=False)
class InputGradient(Operation):
    """The gradient of `of`'s input, where no forward operation computes it.

    Its second input is what else that takes: `of`'s own input, or a PoolChoice. A Normalize's also
    adds to the gradients of its scales and biases. A Custom's has its output as a third.
    """

    of: Operation


class ParameterGradient(Operation):
    """Adds to a parameter's gradient. Nothing reads its output."""


@dataclass(frozen=True, eq=False)
class WeightGradient(ParameterGradient):
    of: Convolution


@dataclass(frozen=True, eq=False)
class BiasGradient(ParameterGradient):
    biases: Parameter


@dataclass(frozen=True, eq=False)
class OperandGradient(ParameterGradient):
    """Its input is the gradient times the operand."""

    of: Weigh


@dataclass(frozen=True, eq=False)
class CustomGradient(ParameterGradient):
    """Its inputs are the gradient, and `of`'s input and output."""

    of: Custom


class Loss(Operation):
    """Its output is its share of the gradient of its first input. It also adds to the cost."""


class Widen(Operation):
    """From fp16 to fp32, for a loss to read."""


class Narrow(Operation):
    """A loss's gradient from fp32 to fp16, times the scale that keeps small ones from vanishing."""


@dataclass(frozen=True)
class YoloRules:
    """The cfg's options of the same names, in the order of Rules in cl/train/loss/loss_yolo.cl."""

    ignore_thresh: float = 0.5
    truth_thresh: float = 1.0
    iou_thresh: float = 1.0
    max_delta: float = 3e38
    label_smooth_eps: float = 0.0
    iou_normalizer: float = 0.75
    obj_normalizer: float = 1.0
    cls_normalizer: float = 1.0
    delta_normalizer: float = 1.0
    uc_normalizer: float = 1.0


MEASURES = ("mse", "iou", "giou", "diou", "ciou")


@dataclass(frozen=True, eq=False)
class YoloLoss(Loss):
    head: Head
    rules: YoloRules
    all_anchors: tuple[tuple[float, float], ...]  # of every head, in fractions of the input
    mask: tuple[int, ...]
    iou_loss: str
    iou_thresh_kind: str
    objectness_smooth: bool
    focal_loss: bool
    multipliers: tuple[float, ...] | None  # for each class, from counters_per_class
    shows_iou: bool  # the cost holds the mean 1 - IoU in place of the boxes' squared deltas


@dataclass(frozen=True)
class RegionRules:
    """Likewise for cl/train/loss/loss_region.cl."""

    coord_scale: float = 1.0
    object_scale: float = 1.0
    noobject_scale: float = 1.0
    class_scale: float = 1.0
    thresh: float = 0.5


@dataclass(frozen=True, eq=False)
class RegionLoss(Loss):
    """For [region], and for [detection]."""

    head: Head
    rules: RegionRules
    rescore: bool
    bias_match: bool


@dataclass(frozen=True, eq=False)
class ClassLoss(Loss):
    """Compares its second input with the picture's class."""

    kind: str  # cross_entropy, sse or smooth
    scale: float
    smoothing: float
