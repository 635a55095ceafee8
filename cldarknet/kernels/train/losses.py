"""The launches of the losses: deltas, and the cost that is shown."""

import struct
from collections.abc import Callable
from dataclasses import astuple, replace
from typing import TypeVar

import numpy as np

from cldarknet.graph.operations import Head
from cldarknet.graph.tensors import ALIGNMENT, Shape
from cldarknet.graph.training import MEASURES, ClassLoss, Loss, RegionLoss, YoloLoss
from cldarknet.kernels.detect.boxes import head_anchors, head_program, head_record
from cldarknet.kernels.target import View
from cldarknet.kernels.train.optimiser import SCALING
from cldarknet.kernels.train.target import TrainingTarget
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Argument, Launch

_Loss = TypeVar("_Loss", bound=Loss)
_Launches = Callable[[_Loss, TrainingTarget], list[Launch]]

_CLASSES = Program.of("train/loss/loss_classes.cl", WIDTH=ALIGNMENT)
_SQUARES = 1.0, 1.0, 0.0


def in_floats(launches_of: _Launches[_Loss]) -> _Launches[_Loss]:
    """Among halves, a loss runs on a copy in floats, and its deltas are scaled on return."""

    def launches(op: _Loss, target: TrainingTarget) -> list[Launch]:
        if not target.is_half:
            return launches_of(op, target)
        x, dx, group = target.views[op.inputs[-1]], target.views[op.output], target.profile.group
        room = target.scratch.reserve(4 * (x.values + dx.values))
        copies = {
            tensor: View(room, start, tensor.shape.padded_channels, x.batch, tensor.shape)
            for tensor, start in ((op.inputs[-1], 0), (op.output, x.values))
        }
        loss, *costs = launches_of(op, replace(target, is_half=False, views=copies))
        back = room, x.values, *dx.arguments, target.optimiser.scaling
        widen = Launch(SCALING, "widen", (x.values // ALIGNMENT,), group, (*x.arguments, room))
        return [
            widen,
            loss,
            Launch(SCALING, "narrow", (dx.values // ALIGNMENT,), group, back),
            *costs,
        ]

    return launches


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
    launch = _box_loss(op, op.head, target, "train/loss/loss_yolo.cl", "yolo_loss", rules, *buffers)
    weights = (0.0, op.rules.obj_normalizer, op.rules.iou_normalizer) if op.shows_iou else _SQUARES
    return [launch, *_add_cost(launch.items[0], weights, target)]


def region_launches(op: RegionLoss, target: TrainingTarget) -> list[Launch]:
    rules = struct.pack("5f2i", *astuple(op.rules), op.rescore, op.bias_match)
    kernel = "detection_loss" if op.head.kind == "grid" else "region_loss"
    launch = _box_loss(op, op.head, target, "train/loss/loss_region.cl", kernel, rules)
    return [launch, *_add_cost(launch.items[0], _SQUARES, target)]


def class_launches(op: ClassLoss, target: TrainingTarget) -> list[Launch]:
    y, dx = target.views[op.inputs[1]], target.views[op.output]
    kind = ("cross_entropy", "sse", "smooth").index(op.kind)
    tensors = *y.arguments, *dx.arguments, target.costs
    arguments = *tensors, *target.truth_arguments, kind, op.scale, op.smoothing
    launch = Launch(_CLASSES, "class_loss", (y.batch,), target.profile.group, arguments)
    return [launch, *_add_cost(y.batch, _SQUARES, target)]


def _box_loss(
    op: Loss, head: Head, target: TrainingTarget, file: str, kernel: str, *extra: Argument
) -> Launch:
    x, dx = target.views[op.inputs[0]], target.views[op.output]
    tensors = *x.arguments, *dx.arguments, target.costs, head_record(head)
    arguments = *tensors, *target.truth_arguments, head_anchors(head, target), *extra
    items, group = (x.batch * head.boxes,), target.profile.group
    return Launch(head_program(head, target, file), kernel, items, group, arguments)


def _add_cost(items: int, weights: tuple[float, ...], target: TrainingTarget) -> list[Launch]:
    costs = View(target.costs.reserve(16 * items), 0, 4, items, Shape(4, 1, 1))
    sums, parts = target.channel_sums(_CLASSES, "sum_channels", [costs], False)
    arguments = *parts, costs.arguments[1], *weights, target.cost
    return [*sums, Launch(_CLASSES, "add_cost", (1,), 1, arguments)]
