"""The launches of the losses: deltas, and the cost that is shown."""

import struct
from dataclasses import astuple

import numpy as np

from cldarknet.graph.operations import Head
from cldarknet.graph.tensors import ALIGNMENT, DType, Shape
from cldarknet.graph.training import MEASURES, ClassLoss, Loss, Narrow, RegionLoss, Widen, YoloLoss
from cldarknet.kernels.detect.heads import head_anchors, head_program, head_record
from cldarknet.kernels.ops.common import launch, views_of
from cldarknet.kernels.target import View
from cldarknet.kernels.train.optimiser import SCALING
from cldarknet.kernels.train.target import TrainingTarget
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Argument, Launch

_CLASSES = Program.of("train/loss/loss_classes.cl", WIDTH=ALIGNMENT)
_SQUARES = 1.0, 1.0, 0.0


def widen_launches(op: Widen, target: TrainingTarget) -> list[Launch]:
    x, y = views_of(op, target)
    return [launch(target, SCALING, "widen", x.values // ALIGNMENT, [x], y.buffer)]


def narrow_launches(op: Narrow, target: TrainingTarget) -> list[Launch]:
    x, y = views_of(op, target)
    arguments = x.buffer, x.offset, *y.arguments, target.parameters.scaling
    return [launch(target, SCALING, "narrow", y.values // ALIGNMENT, [], *arguments)]


def yolo_launches(op: YoloLoss, target: TrainingTarget) -> list[Launch]:
    measures = MEASURES.index(op.iou_loss), MEASURES.index(op.iou_thresh_kind)
    switches = op.objectness_smooth, op.focal_loss, op.multipliers is not None
    rules = struct.pack("10f6i", *astuple(op.rules), *measures, *switches, len(op.all_anchors))
    tables = (
        np.array(op.all_anchors, np.float32),
        np.array(op.mask, np.int32),
        np.array(op.multipliers or [1] * op.head.classes, np.float32),
    )
    buffers = (target.constant((op, place), table.copy) for place, table in enumerate(tables))
    deltas = _box_loss(op, op.head, target, "train/loss/loss_yolo.cl", "yolo_loss", rules, *buffers)
    weights = (0.0, op.rules.obj_normalizer, op.rules.iou_normalizer) if op.shows_iou else _SQUARES
    return [deltas, *_add_cost(deltas.items[0], weights, target)]


def region_launches(op: RegionLoss, target: TrainingTarget) -> list[Launch]:
    rules = struct.pack("5f2i", *astuple(op.rules), op.rescore, op.bias_match)
    kernel = "detection_loss" if op.head.kind == "grid" else "region_loss"
    deltas = _box_loss(op, op.head, target, "train/loss/loss_region.cl", kernel, rules)
    return [deltas, *_add_cost(deltas.items[0], _SQUARES, target)]


def class_launches(op: ClassLoss, target: TrainingTarget) -> list[Launch]:
    y, dx = target.views[op.inputs[1]], target.views[op.output]
    kind = ("cross_entropy", "sse", "smooth").index(op.kind)
    extra = target.costs, *target.truth_arguments, kind, op.scale, op.smoothing
    deltas = launch(target, _CLASSES, "class_loss", y.batch, (y, dx), *extra)
    return [deltas, *_add_cost(y.batch, _SQUARES, target)]


def _box_loss(
    op: Loss, head: Head, target: TrainingTarget, file: str, kernel: str, *extra: Argument
) -> Launch:
    x, dx = target.views[op.inputs[0]], target.views[op.output]
    inputs = target.costs, head_record(head), *target.truth_arguments, head_anchors(head, target)
    program = head_program(head, x, file)
    return launch(target, program, kernel, x.batch * head.boxes, (x, dx), *inputs, *extra)


def _add_cost(items: int, weights: tuple[float, ...], target: TrainingTarget) -> list[Launch]:
    costs = View(target.costs.reserve(16 * items), 0, 4, items, Shape(4, 1, 1), DType.FP32)
    sums, parts = target.channel_sums(_CLASSES, "sum_channels", [costs], False)
    arguments = *parts, costs.arguments[1], *weights, target.cost
    return [*sums, Launch(_CLASSES, "add_cost", (1,), 1, arguments)]
