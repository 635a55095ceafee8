"""An ONNX file as a Model, with the preparation and the thresholds of its makers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from cldarknet.base import limits
from cldarknet.base.arguments import Size, check_size
from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.graph import operations as ops
from cldarknet.graph.fusion import drop_unused, fold_batch_norm, fuse_activations
from cldarknet.graph.model import Model, Postprocess, Preprocess, Task
from cldarknet.graph.tensors import Parameter, Shape, Tensor
from cldarknet.models.onnx import choosing, metadata
from cldarknet.models.onnx.darknet_heads import darknet_heads
from cldarknet.models.onnx.dense_heads import dense_head
from cldarknet.models.onnx.file import OnnxFile, read_onnx
from cldarknet.models.onnx.listing import layers_of
from cldarknet.models.onnx.lowering import Lowering
from cldarknet.models.onnx.tail import run_tail
from cldarknet.models.onnx.views import View, sort_filters

_USUAL_SIZE, _USUAL_STRIDE = 640, 32
_ULTRALYTICS = Preprocess("letterbox", "ultralytics", "opencv", fill=114)
# By the kind of box that the head has.
_MAKERS = {
    "sides": (_ULTRALYTICS, Postprocess(nms=0.7)),
    "anchors": (replace(_ULTRALYTICS, placement="yolov5"), Postprocess()),
    "exponents": (
        replace(_ULTRALYTICS, placement="yolox", scale=1, is_bgr=True),
        Postprocess(across_classes=True, margin=1),
    ),
}
_IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])  # means and deviations


@dataclass(frozen=True, kw_only=True)
class _Reading:
    graph: ops.Graph
    task: Task | None
    classes: int
    preprocess: Preprocess
    postprocess: Postprocess = field(default_factory=Postprocess)


def read(
    path: StrPath, fetch_weights: Callable[[], StrPath] | None, task: Task | None, size: Size
) -> Model:
    if fetch_weights:
        raise CldarknetError(f"{path} holds its own weights, and takes no others.")
    file, parameters = read_onnx(path), dict[str, Parameter]()
    step = max(metadata.counts_of(file, "stride") or [_USUAL_STRIDE])
    shape = _input_of(file, size)
    lowering = Lowering(file, shape, parameters)
    try:
        reading = _read(lowering)
    except CldarknetError as error:
        if None in file.input_sides[2:] and (shape.width % step or shape.height % step):
            problem = f"cannot take {shape.width}x{shape.height}"
            raise CldarknetError(f"{path} {problem}. Give multiples of {step}.") from error
        raise
    _check_task(file.path, reading.task, task)
    graph, layers = layers_of(reading.graph, lowering)
    if graph.head:
        step = shape.width // graph.head.levels[-1].boxes.tensor.shape.width
    is_ultralytics = graph.head is not None and graph.head.boxes == "sides"
    shrinks = is_ultralytics and file.input_sides[2:] == (None, None)  # as their canvas does
    return Model(
        name=file.path,
        file=file.path,
        task=reading.task,
        input=shape,
        preprocess=reading.preprocess,
        postprocess=reading.postprocess,
        classes=reading.classes,
        names=metadata.names_of(file, reading.classes),
        layers=layers,
        read_graph=lambda: graph,
        size_step=step,
        graph_for=(lambda less: _read(Lowering(file, less, parameters)).graph) if shrinks else None,
    )


def _input_of(file: OnnxFile, size: Size) -> Shape:
    sides = file.input_sides
    if len(sides) != 4 or sides[1] not in (1, 3, None):
        raise CldarknetError(
            f"{file.path} takes an input of shape {list(sides)}, but pictures come as "
            "(batch, 1 or 3 channels, height, width)."
        )
    usual = metadata.counts_of(file, "imgsz") or [_USUAL_SIZE]
    height, width = sides[2] or usual[0], sides[3] or usual[-1]
    wanted = (width, height) if size is None else check_size("size", size)
    if wanted != (sides[3] or wanted[0], sides[2] or wanted[1]):
        raise CldarknetError(
            f"{file.path} takes only {width}x{height}. Export it at {wanted[0]}x{wanted[1]}, "
            "or with dynamic shapes for any size."
        )
    shape = Shape(sides[1] or 3, wanted[1], wanted[0])
    if shape.padded_size > limits.MOST_MAP_VALUES:
        raise CldarknetError(f"an input of {shape} is past the limit for {file.path}.")
    return shape


def _read(lowering: Lowering) -> _Reading:
    file, values = lowering.file, [lowering.values[name] for name in lowering.file.outputs]
    if metadata.is_ours(file):
        return _ours(lowering)
    if len(values) == 1 and isinstance(values[0], View) and values[0].tensor.shape.pixels == 1:
        return _classifier(lowering)
    tail = run_tail(lowering)
    if (head := dense_head(tail, lowering.input.shape, file.is_quantised)) is None:
        raise _unknown_head(lowering)
    head = replace(head, every_class=choosing.offers_every_class(tail))
    preprocess, usual = _MAKERS[head.boxes]
    graph = replace(_graph(lowering, head.tensors), head=head)
    task: Task = "segment" if head.prototypes else "pose" if head.keypoints else "detect"
    return _Reading(
        graph=graph,
        task="obb" if head.is_oriented else task,
        classes=head.classes,
        preprocess=replace(preprocess, scale=1) if _takes_bytes(graph) else preprocess,
        postprocess=choosing.as_chosen(usual, tail, file),
    )


def _ours(lowering: Lowering) -> _Reading:
    file = lowering.file
    if not {"boxes", "scores"} <= file.outputs.keys():
        graph = _graph(lowering, tuple(map(lowering.tensor, file.outputs)))
        shape = graph.outputs[0].shape
        task: Task | None = "classify" if shape.pixels == 1 else None
        return _Reading(
            graph=graph, task=task, classes=shape.channels, preprocess=Preprocess("crop")
        )
    tail, beta = run_tail(lowering, has_prototypes=False), metadata.value_of(file, "nms_beta")
    beta = float(beta) if isinstance(beta, int | float) else None
    if tail.choosing or not (heads := darknet_heads(tail, lowering.builder, beta)):
        raise _unknown_head(lowering)
    return _Reading(
        graph=_graph(lowering, tuple(head.output for head in heads)),
        task="detect",
        classes=heads[0].classes,
        preprocess=Preprocess("letterbox" if metadata.value_of(file, "letterbox") else "stretch"),
    )


def _classifier(lowering: Lowering) -> _Reading:
    file, builder, x = lowering.file, lowering.builder, lowering.input
    y = lowering.tensor(next(iter(file.outputs)))
    graph, preprocess = _graph(lowering, (y,)), Preprocess("crop", "ultralytics", "pillow")
    has_softmax = isinstance(graph.operations[-1], ops.Softmax)
    if not has_softmax:
        last = ops.Softmax((y,), Tensor(y.shape), 1, 1.0)
        graph = ops.Graph(x, (*graph.operations, last), (last.output,))
    # YOLOv5 records a stride but no task. With neither, only its lack of a softmax tells it.
    if "task" not in file.metadata and ("stride" in file.metadata or not has_softmax):
        raw, preprocess = Tensor(x.shape), Preprocess("crop", "yolov5", "opencv")
        mean, deviation = _IMAGENET[:, : x.shape.channels]
        builder.scaled(raw, 1 / deviation, -mean / deviation)
        first = replace(builder.operations[-1], output=x)
        graph = ops.Graph(raw, (first, *graph.operations), graph.outputs)
    return _Reading(graph=graph, task="classify", classes=y.shape.channels, preprocess=preprocess)


def _graph(lowering: Lowering, outputs: tuple[Tensor, ...]) -> ops.Graph:
    graph = ops.Graph(lowering.input, tuple(lowering.builder.operations), outputs)
    for rewrite in (drop_unused, fold_batch_norm, fuse_activations, sort_filters):
        graph = rewrite(graph)
    if len(graph.operations) > limits.MOST_LAYERS:
        raise CldarknetError(
            f"{lowering.file.path} has more than {limits.MOST_LAYERS:,} layers, the limit."
        )
    if not any(op.convolutions for op in graph.operations):
        raise CldarknetError(
            f"{lowering.file.path} has no convolution, so it is no network for pictures."
        )
    return graph


def _takes_bytes(graph: ops.Graph) -> bool:
    """Whether it divides its input by 255, or by a deviation of that order, by itself."""
    first = graph.operations[0]
    return isinstance(first, ops.BatchNorm) and bool(np.abs(first.scales.values).max() < 0.05)


def _unknown_head(lowering: Lowering) -> CldarknetError:
    file = lowering.file
    last = file.makers[next(iter(file.outputs))]
    return last.refusal(
        file.path,
        "ends a head that is not that of YOLOv5 to YOLO26 or of YOLOX, as their makers export them",
    )


def _check_task(path: str, own: Task | None, wanted: Task | None) -> None:
    if wanted == "classify" and own != "classify":
        what = "a detector" if own else "a bare network"
        hint = " `cldarknet detect` and cldarknet.Detector run it." if own else ""
        raise CldarknetError(f"{path} is {what}, not a classifier.{hint}")
    if wanted == "detect" and own in ("classify", None):
        hint = " `cldarknet classify` and cldarknet.Classifier run it." if own else ""
        raise CldarknetError(f"{path} has no detection head, so it finds no boxes.{hint}")
