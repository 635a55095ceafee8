"""A cfg as OpenCV 4 lists it: batch norm and activations are layers, with names of their own."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from cldarknet.compat.runner import Rows, Wanted
from cldarknet.formats.darknet.cfg import Section
from cldarknet.formats.darknet.weights import ArraySpec
from cldarknet.graph import operations as ops
from cldarknet.graph.tensors import Floats, Tensor
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.layers.layer import Layer

# The start of a name, and its layer's type. Sections that OpenCV lacks keep Darknet's word.
_NAMES = {
    "convolutional": "conv",
    "connected": "fullyConnected",
    "maxpool": "pool",
    **dict.fromkeys(("dropout", "cost", "empty", "route", "activation"), "identity"),
}
_TYPES = {
    "conv": "Convolution",
    "fullyConnected": "InnerProduct",
    "bn": "BatchNorm",
    "upsample": "Resize",
    "crop": "Slice",
    **dict.fromkeys(("scale_channels", "adjust_crop"), "Scale"),
    "logistic": "Sigmoid",
    "tanh": "TanH",
    **dict.fromkeys(("pool", "avgpool"), "Pooling"),
    **dict.fromkeys(("shortcut", "sam"), "Eltwise"),
    **dict.fromkeys(("leaky", "relu"), "ReLU"),
}
REGION, PERMUTE = "Region", "Permute"


@dataclass(frozen=True)
class HeadRules:
    """What OpenCV does to a head's scores, and Darknet does not."""

    least_score: float
    overlap: float  # for NMS; 0 for none
    least_objectness: float = 0.0


@dataclass(frozen=True)
class Step:
    name: str
    type: str
    value: Wanted
    is_flat: bool = False  # it has no rows and columns
    rules: HeadRules | None = None


def head_rules(section: Section) -> HeadRules | None:
    if section.name == "region":
        is_fixed = section.integer("classfix", 0) == -1
        return HeadRules(section.real("thresh", 0.001), 0.4, 0.5 if is_fixed else 0.0)
    if section.name in ("yolo", "gaussian_yolo", "detection"):
        return HeadRules(section.real("thresh", 0.2), section.real("nms_threshold", 0.0))
    return None


def steps_of(
    architecture: Architecture, arrays: Mapping[ArraySpec, Floats]
) -> tuple[ops.Graph, list[Step]]:
    graph, outputs = architecture.lower_by_layer(arrays)
    by_layer = defaultdict(list)
    for operation in graph.operations:
        by_layer[graph.layer_of[operation.output]].append(operation)
    steps, is_flat, number = list[Step](), False, 0
    for layer, y in zip(architecture.layers, outputs, strict=True):
        match by_layer[layer.index]:
            case [ops.Head() as head]:
                rules = head_rules(layer.section)
                name = "detection_out" if head.kind == "region" else f"yolo_{number}"
                steps.append(Step(f"permute_{number}", PERMUTE, head.inputs[0]))
                rows = Rows(head, rules.least_score) if rules else Rows(head)
                steps.append(Step(name, REGION, rows, rules=rules))
            case [ops.Crop() as crop] if crop.shift:
                # OpenCV cuts and adjusts in two layers, and counts both.
                graph, cut = _with_plain_crop(graph, crop)
                steps.append(_step("crop", number, cut))
                number += 1
                steps.append(_step("adjust_crop", number, y))
            case own:
                is_flat = layer.kind == "connected" or (is_flat and y.shape.pixels == 1)
                steps += (_step(*part, is_flat) for part in _parts(layer, number, own, y))
        number += 1
    return graph, steps


def _step(stem: str, number: int, value: Tensor, is_flat: bool = False) -> Step:
    return Step(f"{stem}_{number}", _TYPES.get(stem, stem.capitalize()), value, is_flat)


def _with_plain_crop(graph: ops.Graph, crop: ops.Crop) -> tuple[ops.Graph, Tensor]:
    plain = ops.Crop(crop.inputs, Tensor(crop.output.shape), 1.0, 0.0)
    place = graph.operations.index(crop)
    operations = *graph.operations[:place], plain, *graph.operations[place:]
    return replace(graph, operations=operations), plain.output


def _parts(
    layer: Layer, number: int, own: list[ops.Operation], y: Tensor
) -> Iterator[tuple[str, int, Tensor]]:
    """Each part ends where the next begins. An activation has the number of the next layer."""
    stem = _NAMES.get(layer.kind, layer.kind)
    if layer.kind == "route" and own:
        stem = "concat" if isinstance(own[-1], ops.Concat) else "slice"
    for operation in own:
        if isinstance(operation, ops.BatchNorm) and layer.kind != "batchnorm":
            yield stem, number, operation.inputs[0]
            stem = "bn"
        elif isinstance(operation, ops.Activate):
            yield stem, number, operation.inputs[0]
            stem, number = operation.activation, number + 1
    yield stem, number, y
