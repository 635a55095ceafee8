"""Fitting a cfg to a data set: its heads, anchors and schedule."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.base.text import read_text
from cldarknet.data.anchors import fit_anchors
from cldarknet.data.dataset import Example
from cldarknet.data.mirroring import mirrored_class
from cldarknet.formats.darknet.cfg import Section
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.layers.heads import Region, Yolo
from cldarknet.results.overlap import Array
from cldarknet.train.diagnosis import MOST_BOXES

_BATCH, _EPOCHS, _LEAST_STEPS, _STEPS_PER_CLASS = 64, 100, 1500, 100
_OUR_HEADING = re.compile(r"# (.* for the \d+ (COCO|PASCAL VOC) classes|Written by tools/)")


def box_sizes(examples: Sequence[Example], input_size: tuple[int, int]) -> Array:
    """Widths and heights in pixels of the network's input."""
    return np.concatenate([example.boxes[:, 3:] for example in examples]) * input_size


def fittable_heads(architecture: Architecture) -> list[Yolo | Region]:
    heads = [head for head in architecture.heads if isinstance(head, Yolo | Region)]
    if not heads or len(heads) < len(architecture.heads):
        raise CldarknetError(f"{architecture.cfg} has no [yolo] or [region] heads to fit.")
    return heads


def anchors_text(anchors: Array, head: Yolo | Region, width: int) -> str:
    """From pixels of an input this wide to the head's own unit."""
    if isinstance(head, Yolo):
        return ", ".join(f"{max(round(w), 1)},{max(round(h), 1)}" for w, h in anchors)
    return ", ".join(f"{w:.3f},{h:.3f}" for w, h in anchors * head.input.width / width)


def fitted_cfg(
    architecture: Architecture, names: Sequence[str], train: Sequence[Example]
) -> tuple[str, int]:
    """The cfg's own text with the heads, anchors and schedule changed; and the number of steps."""
    heads = fittable_heads(architecture)
    classes, shape, net = len(names), architecture.input, architecture.net
    wanted = max(_LEAST_STEPS, _STEPS_PER_CLASS * classes, _EPOCHS * len(train) / _BATCH)
    steps = int(round(wanted, -2))
    subdivisions = max(net.integer("subdivisions", 1), 1 if architecture.flops < 2e10 else 8)
    net_options: dict[str, object] = {
        "width": shape.width,
        "height": shape.height,
        "batch": _BATCH,
        "subdivisions": subdivisions,
        "max_batches": steps,
        "burn_in": min(steps // 10, 1000),
        "policy": "steps",
        "steps": f"{steps * 8 // 10},{steps * 9 // 10}",
        "scales": ".1,.1",
    }
    edits = [(net, net_options)]
    if mirrored_class(names) is not None:
        edits.append((net, {"flip": 0}))
    most_boxes = max(len(example.boxes) for example in train)
    if most_boxes > heads[-1].section.integer("max", MOST_BOXES, 1):
        edits += [(head.section, {"max": most_boxes}) for head in heads]
    count = sum(len(head.anchors) for head in heads)
    anchors, _ = fit_anchors(box_sizes(train, (shape.width, shape.height)), count)
    first = 0
    for head in sorted(heads, key=lambda head: -head.input.width):  # fine grids get small anchors
        before, own = architecture.layers[head.index - 1], len(head.anchors)
        if before.kind != "convolutional":
            raise head.section.error("init needs a [convolutional] before each head.")
        filters = before.output.channels + own * (classes - head.classes)
        options: dict[str, object] = {"classes": classes, "counters_per_class": None}
        if isinstance(head, Yolo):
            options |= {"num": count, "mask": ",".join(map(str, range(first, first + own)))}
        listed = anchors if isinstance(head, Yolo) else anchors[first : first + own]
        options["anchors"] = anchors_text(listed, head, shape.width)
        edits += [(before.section, {"filters": filters}), (head.section, options)]
        first += own
    return _edited(Path(architecture.cfg), edits), steps


def _edited(cfg: Path, edits: Sequence[tuple[Section, dict[str, object]]]) -> str:
    """None removes an option."""
    lines = read_text(cfg, errors="replace").split("\n")
    for section, options in edits:
        for key, value in options.items():
            if key in section.lines:
                lines[section.lines[key] - 1] = "" if value is None else f"{key}={value}"
            elif value is not None:
                lines[section.line - 1] += f"\n{key}={value}"
    return "\n".join(line for line in lines if not _OUR_HEADING.match(line))
