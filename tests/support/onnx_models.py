"""Tiny YOLOs in ONNX, as their makers' exporters write them, but with names that mean nothing.

Each layer's random weights are scaled on a photo, so that a handful of boxes pass the threshold.
"""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

with Image.open(Path(__file__).parents[2] / "samples/astronaut.jpg") as _image:
    PHOTO = np.asarray(_image)
# Square, wide, tall and small. Their padding is a whole number of mask cells, or not.
PICTURES = [PHOTO, PHOTO[:301], PHOTO[:, 150:427], PHOTO[30:230:4, 130:320:4]]

WIDTH, HEIGHT = 64, 96
STRIDES = 8, 16, 32
CHANNELS = 16
PROTOTYPES = 8
KEYPOINTS = 5
LAST = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Design:
    head: str = "dfl"  # or "sides" as in YOLO26, "v5", "yolox" or "yolox-decoded"
    task: str = "detect"
    choice: str | None = None  # "top-k", "nms" or "agnostic-nms", inside the graph
    block: str | None = None  # "attention", "old-attention", "area-attention" or "relu"
    classes: int = 3
    keypoint_values: int = 3
    thresh: float = 0.25  # these two are for NMS inside the graph
    overlap: float = 0.7
    rows: int = 100  # that a graph which chooses puts out
    opset: int = 18
    dynamic: bool = False  # which also leaves it unsimplified


def write_onnx(path, design=None, form=None):
    """`form` is "external", or a key of FORMS."""
    model = build(design or Design())
    if form in FORMS:
        FORMS[form](model)
    data = f"{Path(path).name}.data"
    onnx.save(model, path, save_as_external_data=form == "external", location=data)
    return path


def build(design):
    net = Net(design)
    levels = body(net)
    if design.task == "classify":
        outputs = [classifier(net, levels[-1])]
    elif design.head.startswith("yolox"):
        outputs = [yolox_head(net, levels)]
    else:
        outputs = [(anchor_head if design.head == "v5" else anchor_free_head)(net, levels)]
    if design.task == "segment":
        outputs.append(prototypes(net, levels[0]))
    model = net.model(outputs)
    for output, name in zip(model.graph.output, outputs, strict=True):
        sides = [None if design.dynamic else side for side in net.value(name).shape]
        output.CopyFrom(helper.make_tensor_value_info(name, TensorProto.FLOAT, sides))
    helper.set_model_props(model, {key: str(value) for key, value in metadata(design).items()})
    return model


def metadata(design):
    if design.head.startswith("yolox"):
        return {}
    facts = {"stride": 32, "names": {k: f"kind {k}" for k in reversed(range(design.classes))}}
    if design.task == "pose":
        facts["kpt_shape"] = [KEYPOINTS, design.keypoint_values]
    if design.head != "v5":
        facts |= {"task": design.task, "imgsz": list(example_input(design).shape[2:])}
    return facts


def example_input(design):
    size = (WIDTH, WIDTH if design.task == "classify" else HEIGHT)
    pixels = np.float32(Image.fromarray(PHOTO).resize(size)).transpose(2, 0, 1)[None]
    if (design.head, design.task) == ("v5", "classify"):
        return (pixels - 114) / 58  # near enough to ImageNet's mean and deviation
    return pixels[:, ::-1].copy() if design.head.startswith("yolox") else pixels / 255


def run(model, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {"images": x})


class Net:
    """A graph being written. `net.Mul(x, 2.0)` adds a node, and returns its output's name."""

    def __init__(self, design):
        self.design, self.example = design, example_input(design)
        self.nodes, self.initializers = [], []
        self.random = np.random.default_rng(0)
        self.names = (f"t{number}" for number in itertools.count())

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            name, *results = itertools.islice(self.names, 1 + outputs)
            self.nodes.append(helper.make_node(operator, inputs, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def constant(self, values):
        values = np.asarray(values)
        values = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        if self.design.dynamic and values.size < 8 and values.ndim < 2:
            return self.Constant(value=numpy_helper.from_array(values))
        return self.weights(values)

    def weights(self, values):
        self.initializers.append(numpy_helper.from_array(values, next(self.names)))
        return self.initializers[-1].name

    def model(self, outputs):
        shape = ["batch", 3, "height", "width"] if self.design.dynamic else self.example.shape
        images = helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "graph", [images], results, self.initializers)
        opset = helper.make_opsetid("", self.design.opset)
        return helper.make_model(graph, opset_imports=[opset], ir_version=8)

    def value(self, x):
        return run(self.model([x]), self.example)[0]

    def shape(self, x):
        """Numbers, or in a dynamic graph the names of scalars."""
        sides = self.value(x).shape
        if not self.design.dynamic:
            return sides
        return [self.Gather(self.Shape(x), axis, axis=0) for axis in range(len(sides))]

    def times(self, a, b):
        return self.Mul(a, b) if self.design.dynamic else a * b

    def vector(self, *sides):
        if not any(isinstance(side, str) for side in sides):
            return sides
        parts = [self.unsqueeze(side, 0) if isinstance(side, str) else [side] for side in sides]
        return self.Concat(*parts, axis=0)

    def reshape(self, x, *sides):
        return self.Reshape(x, self.vector(*sides))

    def transpose(self, x, *order):
        return self.Transpose(x, perm=order)

    def slice(self, x, start, end, axis, *step):
        return self.Slice(x, [start], [end], [axis], *([each] for each in step))

    def listed(self, operator, x, since, name, values, **attributes):
        """A node whose list was an attribute before opset `since`, and is an input from then on."""
        if self.design.opset < since:
            return getattr(self, operator)(x, **{name: values}, **attributes)
        return getattr(self, operator)(x, values, **attributes)

    def split(self, x, sizes, axis):
        return self.listed("Split", x, 13, "split", sizes, axis=axis, outputs=len(sizes))

    def unsqueeze(self, x, *axes):
        return self.listed("Unsqueeze", x, 13, "axes", axes)

    def largest(self, x):
        return self.listed("ReduceMax", x, 18, "axes", [-1], keepdims=0)

    def floats(self, x):
        return self.Cast(x, to=TensorProto.FLOAT)

    def upsample(self, x):
        region = "" if self.design.opset >= 13 else np.zeros(0)
        how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.Resize(x, region, [1.0, 1.0, 2.0, 2.0], mode="nearest", **how)

    def learned(self, operator, x, shape, mean=0.0, spread=1.0, **attributes):
        """Outputs get that spread, and that mean or what `mean(outputs)` returns.

        The weights are whole multiples of their largest over 127, so that 8 bits hold them.
        """
        weights = self.random.integers(-127, 128, shape).astype(np.float32)
        weights.flat[0] = 127
        result = getattr(self, operator)(x, self.weights(weights), **attributes)
        y = self.value(result)
        y = y.reshape(y.shape[1], -1)
        centre = y.mean(1, keepdims=True) if y.shape[1] > 1 else 0
        scale = np.float32(spread / (y - centre).std())
        mean = mean((y - centre) * scale) if callable(mean) else mean
        bias = mean - np.ravel(centre) * scale + self.random.normal(0, 0.1, len(y))
        stored = self.initializers[-1]
        stored.CopyFrom(numpy_helper.from_array(weights * scale, stored.name))
        self.nodes[-1].input.append(self.weights(bias.astype(np.float32)))
        return result

    def linear(self, x, filters=CHANNELS, size=1, stride=1, group=1, **statistics):
        shape = filters, self.value(x).shape[1] // group, size, size
        window = {"kernel_shape": [size] * 2, "pads": [(size - 1) // 2] * 4}
        window |= {"strides": [stride] * 2, "group": group, "dilations": [1, 1]}
        return self.learned("Conv", x, shape, **statistics, **window)

    def conv(self, x, filters=CHANNELS, size=1, stride=1):
        x = self.linear(x, filters, size, stride, mean=1.0)
        return self.Relu(x) if self.design.block == "relu" else self.Mul(x, self.Sigmoid(x))

    def cells(self, level):
        """[cell][column, row]"""
        _, _, height, width = self.shape(level)
        if not self.design.dynamic:
            return np.indices((height, width), float)[::-1].reshape(2, -1).T
        columns, rows = (self.floats(self.Range(0, side, 1)) for side in (width, height))
        axes = self.reshape(columns, 1, -1, 1), self.reshape(rows, -1, 1, 1)
        planes = [self.Expand(axis, self.vector(height, width, 1)) for axis in axes]
        return self.reshape(self.Concat(*planes, axis=-1), -1, 2)

    def grid(self, levels, offset):
        """The cells of all levels plus `offset`, as [2][cell], and their strides as [1][cell]."""
        cells = list(zip(map(self.cells, levels), STRIDES, strict=True))
        if not self.design.dynamic:
            strides = np.hstack([np.full((1, len(each)), float(stride)) for each, stride in cells])
            return np.vstack([each for each, _ in cells]).T + offset, strides
        strides = [
            self.ConstantOfShape(
                self.vector(self.shape(each)[0], 1),
                value=numpy_helper.from_array(np.float32([stride])),
            )
            for each, stride in cells
        ]
        points = self.Concat(*(self.Add(each, offset) for each, _ in cells), axis=0)
        return self.transpose(points, 1, 0), self.transpose(self.Concat(*strides, axis=0), 1, 0)

    def flatten(self, maps):
        """[batch][channel][cell of every level]"""
        batch, channels = self.shape(maps[0])[0], self.value(maps[0]).shape[1]
        return self.Concat(*(self.reshape(x, batch, channels, -1) for x in maps), axis=-1)


def body(net):
    """A map for each stride."""
    design = net.design
    if design.head.startswith("yolox"):
        x = net.conv(focus(net, "images"), size=3)
    else:
        x = net.conv("images", size=6 if design.head == "v5" else 3, stride=2)
    fine = c2f(net, net.conv(net.conv(x, size=3, stride=2), size=3, stride=2))
    middle = net.conv(fine, size=3, stride=2)
    if design.block in ("attention", "old-attention", "area-attention"):
        attend = area_attention if design.block == "area-attention" else attention
        middle = net.Add(middle, net.linear(attend(net, middle)))
    coarse = sppf(net, net.conv(middle, size=3, stride=2))
    if design.task != "classify":
        middle = net.conv(net.Concat(net.upsample(coarse), middle, axis=1))
        fine = net.conv(net.Concat(net.upsample(middle), fine, axis=1))
    return fine, middle, coarse


def focus(net, x):
    offsets = (0, 0), (1, 0), (0, 1), (1, 1)
    parts = [
        net.slice(net.slice(x, row, LAST, 2, 2), column, LAST, 3, 2) for row, column in offsets
    ]
    return net.Concat(*parts, axis=1)


def c2f(net, x):
    half, x = CHANNELS // 2, net.conv(x)
    if net.design.dynamic:  # `chunk`, before it is simplified
        channels = net.Gather(net.Shape(x), [1], axis=0)
        middle = net.Div(net.Add(channels, [1]), [2])
        first = net.Slice(x, [0], net.Mul(middle, [1]), [1])
        second = net.Slice(x, net.Mul(middle, [1]), net.Mul(middle, [2]), [1])
    else:
        first, second = net.split(x, [half, half], 1)
    return net.conv(net.Concat(first, second, net.Add(second, net.conv(second, half, 3)), axis=1))


def sppf(net, x):
    pools = [x]
    for _ in range(3):
        pools.append(net.MaxPool(pools[-1], kernel_shape=[5, 5], pads=[2] * 4, strides=[1, 1]))
    return net.conv(net.Concat(*pools, axis=1))


def weigh(net, query, key, value, width):
    """All are [batch][head][channel][position]."""
    if net.design.block == "old-attention":
        logits = net.Mul(net.MatMul(net.transpose(query, 0, 1, 3, 2), key), width**-0.5)
    else:
        logits = net.MatMul(net.transpose(net.Mul(query, width**-0.5), 0, 1, 3, 2), key)
    return net.MatMul(value, net.transpose(net.Softmax(logits, axis=-1), 0, 1, 3, 2))


def attention(net, x):
    batch, _, height, width = shape = net.shape(x)
    heads = net.reshape(net.linear(x, 32, spread=1.5), batch, 2, 16, net.times(height, width))
    query, key, value = net.split(heads, [4, 4, 8], 2)
    attended = net.reshape(weigh(net, query, key, value, 4), *shape)
    return net.Add(attended, net.linear(net.reshape(value, *shape), size=3, group=CHANNELS))


def area_attention(net, x):
    """Four runs of positions, which end within rows."""
    batch, _, height, width = net.shape(x)
    rows = net.transpose(net.reshape(net.linear(x, 48, spread=1.5), batch, 48, -1), 0, 2, 1)
    cells = net.times(height, width)
    run = net.Div(cells, 4) if net.design.dynamic else cells // 4
    heads = net.transpose(net.reshape(rows, net.times(batch, 4), run, 2, 24), 0, 2, 3, 1)
    query, key, value = net.split(heads, [8, 8, 8], 2)

    def as_map(x):
        x = net.reshape(net.transpose(x, 0, 3, 1, 2), batch, height, width, CHANNELS)
        return net.transpose(x, 0, 3, 1, 2)

    attended = as_map(weigh(net, query, key, value, 8))
    return net.Add(attended, net.linear(as_map(value), size=7, group=CHANNELS))


def prototypes(net, x):
    if net.design.head == "v5":
        return net.conv(net.upsample(x), PROTOTYPES)
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [0] * 4}
    x = net.learned("ConvTranspose", x, (CHANNELS, CHANNELS // 2, 2, 2), **window)
    return net.conv(x, PROTOTYPES)


def classifier(net, x):
    pooled = net.Flatten(net.GlobalAveragePool(x), axis=1)
    logits = net.learned("Gemm", pooled, (net.design.classes, CHANNELS), transB=1)
    return logits if net.design.head == "v5" else net.Softmax(logits, axis=1)


def few_pass(logits):
    """The mean at which an eighth of the cells have a score above 0.25."""
    return -math.log(3) - np.quantile(logits.max(0), 7 / 8)


def yolox_head(net, levels):
    maps = []
    for x, stride in zip(levels, STRIDES, strict=True):
        box = net.linear(x, 4, mean=np.log([1, 1, 32 / stride, 32 / stride]), spread=0.3)
        objectness = net.linear(x, 1, mean=lambda logits: few_pass(logits) + 1.2)
        classes = net.linear(x, net.design.classes, mean=1.0)
        maps.append(net.Concat(box, net.Sigmoid(objectness), net.Sigmoid(classes), axis=1))
    rows = net.transpose(net.flatten(maps), 0, 2, 1)
    if net.design.head == "yolox":
        return rows
    cells, strides = (each.T[None] for each in net.grid(levels, 0.0))
    centres = net.Mul(net.Add(net.slice(rows, 0, 2, 2), cells), strides)
    sizes = net.Mul(net.Exp(net.slice(rows, 2, 4, 2)), strides)
    return net.Concat(centres, sizes, net.slice(rows, 4, LAST, 2), axis=-1)


def anchor_head(net, levels):
    scores, masks = 1 + net.design.classes, PROTOTYPES * (net.design.task == "segment")
    values, rows = 4 + scores + masks, []
    means = np.tile([0, 0, 0, 0, -1.4] + [1] * net.design.classes + [0] * masks, 3)
    for x, stride in zip(levels, STRIDES, strict=True):
        batch, _, height, width = net.shape(x)
        # More spread would square some sizes down to slivers, whose IoU is all rounding.
        x, cells = net.linear(x, 3 * values, mean=means, spread=0.3), net.cells(x)
        x = net.transpose(net.reshape(x, batch, 3, values, height, width), 0, 1, 3, 4, 2)
        anchors = np.reshape([20, 26, 28, 40, 42, 30], (1, 3, 1, 1, 2)) + stride / 4
        if net.design.dynamic:
            whole = net.vector(1, 3, height, width, 2)
            cells = net.Sub(net.Expand(net.reshape(cells, height, width, 2), whole), 0.5)
            anchors = net.Expand(anchors, whole)
        else:
            cells, anchors = np.broadcast_arrays(cells.reshape(height, width, 2) - 0.5, anchors)
        if masks:
            *parts, coefficients = net.split(x, [2, 2, scores, masks], 4)
            centres, sizes, *rest = *map(net.Sigmoid, parts), coefficients
        else:
            centres, sizes, *rest = net.split(net.Sigmoid(x), [2, 2, scores], 4)
        centres = net.Mul(net.Add(net.Mul(centres, 2.0), cells), float(stride))
        sizes = net.Mul(net.Pow(net.Mul(sizes, 2.0), 2.0), anchors)
        count = net.times(net.times(height, width), 3)
        rows.append(net.reshape(net.Concat(centres, sizes, *rest, axis=4), batch, count, values))
    return net.Concat(*rows, axis=1)


def anchor_free_head(net, levels):
    design = net.design
    points, strides = net.grid(levels, 0.5)
    centres = net.unsqueeze(points, 0) if design.dynamic else points[None]
    sides = distances(net, levels)
    logits = net.flatten([net.linear(x, design.classes, mean=few_pass) for x in levels])
    extra = {"segment": PROTOTYPES, "pose": KEYPOINTS * design.keypoint_values, "obb": 1}
    extras = []
    if design.task in extra:
        extras = [net.flatten([net.linear(x, extra[design.task]) for x in levels])]
    if design.task == "pose":
        extras = [keypoints(net, extras[0], points, strides)]
    if design.task == "obb":
        if design.head == "dfl":
            extras = [net.Mul(net.Sub(net.Sigmoid(extras[0]), 0.25), math.pi)]
        boxes = oriented_boxes(net, sides, extras[0], centres)
    else:
        low = net.Sub(centres, net.slice(sides, 0, 2, 1))
        high = net.Add(centres, net.slice(sides, 2, 4, 1))
        halves = (low, high) if design.choice else as_centre_and_size(net, low, high)
        boxes = net.Concat(*halves, axis=1)
    dense = net.Concat(net.Mul(boxes, strides), net.Sigmoid(logits), *extras, axis=1)
    if not design.choice:
        return dense
    rows = net.transpose(dense, 0, 2, 1)
    widths = [4, design.classes, *(extra[design.task] for _ in extras)]
    return (top_k if design.choice == "top-k" else suppress)(net, *net.split(rows, widths, 2))


def as_centre_and_size(net, low, high):
    return net.Div(net.Add(low, high), 2.0), net.Sub(high, low)


def distances(net, levels):
    """[batch][left, top, right, bottom][cell]. Neighbours overlap about as much as NMS allows."""
    pairs = zip(levels, (3.0, 1.5, 1.0), strict=True)
    if net.design.head == "sides":
        return net.flatten([net.linear(x, 4, mean=mean, spread=mean / 5) for x, mean in pairs])
    bins = np.tile(np.arange(16.0), 4)
    logits = net.flatten([net.linear(x, 64, mean=-np.abs(bins - mean)) for x, mean in pairs])
    batch, _, cells = net.shape(logits)
    logits = net.reshape(logits, batch, 4, 16, cells)
    if net.design.opset < 13:  # where a Softmax is over all the axes from its own on
        shares = net.transpose(net.Softmax(net.transpose(logits, 0, 3, 1, 2), axis=3), 0, 3, 2, 1)
    else:
        shares = net.Softmax(net.transpose(logits, 0, 2, 1, 3), axis=1)
    means = net.Conv(shares, bins[:16].reshape(1, 16, 1, 1), kernel_shape=[1, 1])
    return net.reshape(means, batch, 4, cells)


def keypoints(net, x, points, strides):
    batch, values = net.shape(x)[0], net.design.keypoint_values
    x = net.reshape(x, batch, KEYPOINTS, values, -1)
    offsets = net.slice(x, 0, 2, 2)
    if net.design.head == "dfl":
        offsets = net.Mul(offsets, 2.0)
        points = net.Sub(points, 0.5) if net.design.dynamic else points - 0.5
    decoded = net.Mul(net.Add(offsets, points), strides)
    if values == 3:
        decoded = net.Concat(decoded, net.Sigmoid(net.slice(x, 2, 3, 2)), axis=2)
    return net.reshape(decoded, batch, KEYPOINTS * values, -1)


def oriented_boxes(net, sides, angles, centres):
    before, after = net.split(sides, [2, 2], 1)
    cos, sin = net.Cos(angles), net.Sin(angles)
    along, across = net.split(net.Div(net.Sub(after, before), 2.0), [1, 1], 1)
    x = net.Sub(net.Mul(along, cos), net.Mul(across, sin))
    y = net.Add(net.Mul(along, sin), net.Mul(across, cos))
    return net.Concat(net.Add(net.Concat(x, y, axis=1), centres), net.Add(before, after), axis=1)


def top_k(net, boxes, scores, *extras):
    """The best pairs of a cell and a class, among the best cells."""
    count, classes = [net.design.rows], net.design.classes

    def pick(x, cells):
        every = net.Expand(net.unsqueeze(cells, 2), [1, 1, net.value(x).shape[2]])
        return net.GatherElements(x, every, axis=1)

    _, cells = net.TopK(net.largest(scores), count, axis=1, outputs=2)
    best, pairs = net.TopK(net.Flatten(pick(scores, cells), axis=1), count, axis=1, outputs=2)
    cells = net.GatherElements(cells, net.Div(pairs, classes), axis=1)
    ids = net.floats(net.unsqueeze(net.Mod(pairs, classes), 2))
    boxes, *extras = (pick(x, cells) for x in (boxes, *extras))
    return net.Concat(boxes, net.unsqueeze(best, 2), ids, *extras, axis=-1)


def suppress(net, boxes, scores, *extras):
    """NMS for one picture, whose unused rows are zero."""
    design = net.design
    columns = boxes, net.largest(scores), net.ArgMax(scores, axis=-1, keepdims=0), *extras
    columns = [net.Gather(x, 0, axis=0) for x in columns]
    passes = net.Greater(columns[1], design.thresh)
    if design.task == "obb":
        columns[1] = net.Mul(columns[1], net.floats(passes))
        _, order = net.TopK(columns[1], [design.rows], axis=-1, outputs=2)
        boxes, scores, ids, *extras = (net.Gather(x, order, axis=0) for x in columns)
    else:
        chosen = net.transpose(net.NonZero(passes), 1, 0)
        boxes, scores, ids, *extras = (net.GatherND(x, chosen) for x in columns)
    ids = net.floats(net.reshape(ids, -1, 1))
    keep = (oriented_survivors if design.task == "obb" else survivors)(
        net, net.Div(boxes, float(HEIGHT)), scores, ids, *extras
    )
    keep = net.slice(keep, 0, design.rows, 0)
    columns = boxes, net.reshape(scores, -1, 1), ids, *extras
    rows = net.Concat(*(net.Gather(x, keep, axis=0) for x in columns), axis=-1)
    width = net.value(rows).shape[1]
    unused = net.Mul(net.Sub(design.rows, net.Gather(net.Shape(rows), 0, axis=0)), width)
    rows = net.Pad(net.reshape(rows, -1), net.vector(0, unused), mode="constant")
    shape = 1, design.rows, width
    return net.ScatterND(np.zeros(shape), [[0]], net.reshape(rows, *shape))


def survivors(net, boxes, scores, ids, *_):
    if net.design.choice == "nms":  # Each class is moved out of the others' way.
        boxes = net.Add(boxes, net.Mul(ids, 2.0))
    limits = [LAST], [net.design.overlap]
    chosen = net.NonMaxSuppression(net.unsqueeze(boxes, 0), net.unsqueeze(scores, 0, 1), *limits)
    return net.reshape(net.Gather(chosen, [2], axis=1), -1)


def oriented_survivors(net, boxes, _, ids, angles):
    """The boxes that no better one overlaps, as Gaussians."""
    x, y, width, height = net.split(net.Mul(boxes, 8.0), [1] * 4, 1)
    if net.design.choice == "nms":
        x, y = (net.Add(each, net.Mul(ids, 8.0)) for each in (x, y))

    def square(x):
        return net.Pow(x, 2.0)

    def pairs(operator, x):
        return operator(x, net.transpose(x, 1, 0))

    def determinant(xx, yy, xy):
        return net.Sub(net.Mul(xx, yy), square(xy))

    along, across = net.Div(square(width), 12.0), net.Div(square(height), 12.0)
    cos, sin = net.Cos(angles), net.Sin(angles)
    spread = (
        net.Add(net.Mul(along, square(cos)), net.Mul(across, square(sin))),
        net.Add(net.Mul(along, square(sin)), net.Mul(across, square(cos))),
        net.Mul(net.Mul(net.Sub(along, across), cos), sin),
    )
    xx, yy, xy = (pairs(net.Add, each) for each in spread)
    x, y, joint = pairs(net.Sub, x), pairs(net.Sub, y), determinant(xx, yy, xy)
    straight = net.Mul(net.Add(net.Mul(xx, square(y)), net.Mul(yy, square(x))), 0.25)
    apart = net.Div(net.Sub(straight, net.Mul(net.Mul(net.Mul(xy, x), y), 0.5)), joint)
    separate = net.Mul(net.Sqrt(pairs(net.Mul, determinant(*spread))), 4.0)
    distance = net.Clip(net.Add(apart, net.Mul(net.Log(net.Div(joint, separate)), 0.5)), 1e-7, 1e2)
    overlaps = net.Sub(1.0, net.Sqrt(net.Sub(1.0, net.Exp(net.Neg(distance)))))
    beaten = net.Greater(net.Trilu(overlaps, 1, upper=1), net.design.overlap)
    counts = net.ReduceSum(net.Cast(beaten, to=TensorProto.INT64), [0], keepdims=0)
    return net.reshape(net.NonZero(net.LessOrEqual(counts, 0)), -1)


def all_float16(model):
    """Input, weights and output, as YOLOv5 has it."""
    graph = model.graph
    scales = {name for node in graph.node if node.op_type == "Resize" for name in node.input[1:]}
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT and tensor.name not in scales:
            values = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for value in [*graph.input, *graph.output]:
        value.type.tensor_type.elem_type = TensorProto.FLOAT16


def float16_inside(model):
    """Between Casts, of which even the input's is listed after the nodes that need it."""
    all_float16(model)
    graph = model.graph
    inner = {value.name: f"{value.name}h" for value in [*graph.input, *graph.output]}
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [inner.get(name, name) for name in names]
    graph.node.append(helper.make_node("Cast", ["images"], ["imagesh"], to=TensorProto.FLOAT16))
    for name in (value.name for value in graph.output):
        graph.node.append(helper.make_node("Cast", [inner[name]], [name], to=TensorProto.FLOAT))
    for value in [*graph.input, *graph.output]:
        value.type.tensor_type.elem_type = TensorProto.FLOAT


class Rewrite(Net):
    """Writes a model's nodes anew."""

    def __init__(self, model):
        is_classifier = any(node.op_type == "Gemm" for node in model.graph.node)
        super().__init__(Design(task="classify" if is_classifier else "detect"))
        self.names = (f"q{number}" for number in itertools.count())
        self.graph = model.graph
        self.stored = {each.name: numpy_helper.to_array(each) for each in self.graph.initializer}

    def in_bytes(self, name):
        """Whole numbers, their scale and their zero."""
        values = self.stored[name]
        scale = np.float32(np.abs(values).max() / 127)
        whole = np.uint8(np.round(values / scale) + 128)
        return [self.weights(np.asarray(each)) for each in (whole, scale, np.uint8(128))]

    def finish(self):
        used = {name for node in self.nodes for name in node.input}
        tensors = [
            each for each in [*self.graph.initializer, *self.initializers] if each.name in used
        ]
        rewritten = self.nodes, "graph", self.graph.input, self.graph.output, tensors
        self.graph.CopyFrom(helper.make_graph(*rewritten))


def quantised_dynamically(model):
    net, inputs = Rewrite(model), {}
    for node in model.graph.node:
        if node.op_type != "Conv":
            net.nodes.append(node)
            continue
        source, weights, *bias = node.input
        if source not in inputs:
            inputs[source] = net.DynamicQuantizeLinear(source, outputs=3)
        (x, x_scale, x_zero), (weights, scale, zero) = inputs[source], net.in_bytes(weights)
        window = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        sums = net.floats(net.ConvInteger(x, weights, x_zero, zero, **window))
        y = net.Mul(sums, net.Mul(x_scale, scale))
        if bias:
            net.Add(y, net.reshape(*bias, 1, -1, 1, 1))
        net.nodes[-1].output[0] = node.output[0]
    net.finish()


def quantised_in_pairs(model):
    """QDQ, of the decoding too. A Relu is left to the next pair, whose range starts at zero."""
    net, probe = Rewrite(model), onnx.ModelProto()
    names = [name for node in model.graph.node for name in node.output]
    probe.CopyFrom(model)
    probe.graph.ClearField("output")
    probe.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    values = dict(zip(names, run(probe, net.example), strict=True), images=net.example)
    rectified = {n.input[0]: n.output[0] for n in model.graph.node if n.op_type == "Relu"}

    def pair(x, like):
        low, high = min(values[like].min(), 0), max(values[like].max(), 0)
        scale = np.float32((high - low) / 255)
        steps = [net.weights(np.asarray(each)) for each in (scale, np.uint8(round(-low / scale)))]
        return net.DequantizeLinear(net.QuantizeLinear(x, *steps), *steps)

    def constant(name, is_bias):
        if is_bias:
            whole = net.weights(np.int32(np.round(net.stored[name] * 2**16)))
            return net.DequantizeLinear(whole, 2.0**-16, net.weights(np.array(0, np.int32)))
        return net.DequantizeLinear(*net.in_bytes(name))

    renamed = {"images": pair("images", "images")}
    for node in (node for node in model.graph.node if node.op_type != "Relu"):
        for place, name in enumerate(node.input):
            is_float = name in net.stored and net.stored[name].dtype == np.float32
            if is_float and node.op_type != "Resize":
                renamed[name] = constant(name, is_bias=place == 2)
        node.input[:] = [renamed.get(name, name) for name in node.input]
        net.nodes.append(node)
        for name in node.output:
            result = rectified.get(name, name)
            renamed[result] = pair(name, result)
    for output in model.graph.output:
        output.name = renamed[output.name]
    net.finish()


FORMS = {
    "float16": all_float16,
    "float16-inside": float16_inside,
    "dynamic-int8": quantised_dynamically,
    "qdq": quantised_in_pairs,
}
