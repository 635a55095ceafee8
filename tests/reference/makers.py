"""What Ultralytics, YOLOv5 and YOLOX each do before and after ONNX Runtime runs their file.

It reads the file's real outputs, and shares nothing with the product.
"""

import ast
import functools
import math
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

MARGIN = 0.01  # a score or an overlap this near to its threshold may fall on either side
OVERLAP = {"ultralytics": 0.7, "v5": 0.45, "yolox": 0.45}


@dataclass(frozen=True)
class Found:
    """Rows as in `Detections`, best first."""

    xyxy: np.ndarray
    confidence: np.ndarray
    class_id: np.ndarray
    keypoints: np.ndarray | None = None
    corners: np.ndarray | None = None
    mask: np.ndarray | None = None
    doubtful: np.ndarray | None = None  # which rows passed a threshold by less than MARGIN
    near_misses: "Found | None" = None  # the boxes that failed one by less than MARGIN

    def __len__(self):
        return len(self.confidence)


class File:
    """A session, and what the makers' code knows of the model."""

    def __init__(self, path, family, leniency):
        model = _in_float32(onnx.load(path))
        if leniency:
            _raise_oriented_limit(model.graph, leniency)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        self.operators = {node.op_type for node in model.graph.node}
        (self.input,), outputs = self.session.get_inputs(), self.session.get_outputs()
        self.dynamic = not all(isinstance(side, int) for side in self.input.shape[2:])
        self.quantised = any("Quantize" in operator for operator in self.operators)
        self.chooses = bool(self.operators & {"TopK", "NonMaxSuppression"})
        guess = (
            "classify" if len(outputs[0].shape) == 2 else ("detect", "segment")[len(outputs) > 1]
        )
        self.task = self.metadata.get("task", guess)
        self.family = family or self._family()

    def _family(self):
        if "task" in self.metadata or self.chooses or "Softmax" in self.operators:
            return "ultralytics"
        return "v5" if "Pow" in self.operators or self.task == "classify" else "yolox"

    def fact(self, key, default=None):
        return ast.literal_eval(self.metadata[key]) if key in self.metadata else default

    def size(self, size):
        """Width and height."""
        if size is not None:
            return np.broadcast_to(size, 2)
        if self.dynamic:
            return np.array(self.fact("imgsz", [224 if self.task == "classify" else 640] * 2)[::-1])
        return np.array(self.input.shape[:1:-1])

    def run(self, pixels):
        batch = self.input.shape[0] if isinstance(self.input.shape[0], int) else 1
        x = pixels.astype(np.float32).transpose(2, 0, 1)[None].repeat(batch, 0)
        return [output[0] for output in self.session.run(None, {self.input.name: x})]


def load(path, family=None, leniency=0):
    """`family` is a key of OVERLAP. It is guessed if left out."""
    return _load(str(path), family, leniency, Path(path).stat().st_mtime_ns)


@functools.lru_cache(maxsize=3)
def _load(path, family, leniency, _modified):
    return File(path, family, leniency)


def _raise_oriented_limit(graph, amount):
    """NMS inside a graph compares the triangle of overlaps with its limit, so lower those."""
    graph.initializer.append(numpy_helper.from_array(np.array(amount, np.float32), "leniency"))
    for node in [node for node in graph.node if node.op_type == "Trilu"]:
        overlaps, node.input[0] = node.input[0], f"{node.input[0]} lowered"
        graph.node.append(helper.make_node("Sub", [overlaps, "leniency"], [node.input[0]]))


def _in_float32(model):
    graph = model.graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in [*graph.initializer, *(attribute.t for attribute in attributes)]:
        if tensor.data_type == TensorProto.FLOAT16:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
    for value in [*graph.input, *graph.output, *graph.value_info]:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    return model


def classify(path, rgb, size=None, family=None):
    """The probability of each class."""
    file = load(path, family)
    size, picture = file.size(size), np.array(rgb.shape[1::-1])
    if file.family == "v5":
        side = picture.min()
        left, top = (picture - side) // 2
        square = cv2.resize(rgb[top : top + side, left : left + side], size.tolist())
        (logits,) = file.run((square / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
        powers = np.exp(logits - logits.max())
        return powers / powers.sum()
    resized = size.max() * picture // picture.min()
    corner = np.round((resized - size) / 2).astype(int)
    image = Image.fromarray(rgb).resize(resized.tolist(), Image.Resampling.BILINEAR)
    return file.run(np.asarray(image.crop([*corner, *(corner + size)])) / 255)[0]


class Letterbox:
    """Where a picture lies on the network's input. Each pair is x, then y."""

    def __init__(self, file, rgb, size):
        self.picture, self.canvas = np.array(rgb.shape[1::-1]), file.size(size)
        ratio = (self.canvas / self.picture).min()
        whole = np.trunc if file.family == "yolox" else np.round
        self.inner = whole(self.picture * ratio).astype(int).clip(1)
        if file.dynamic and file.family == "ultralytics":
            self.canvas = self.inner + (self.canvas - self.inner) % file.fact("stride", 32)
        self.corner = (self.canvas - self.inner) // 2 * (file.family != "yolox")
        # Only Ultralytics goes back exactly as it came.
        self.origin, self.gain = {
            "ultralytics": (self.corner, self.inner / self.picture),
            "v5": ((self.canvas - self.picture * ratio) / 2, ratio),
            "yolox": (0, ratio),
        }[file.family]

    def paint(self, rgb):
        canvas = np.full((*self.canvas[::-1], 3), 114, np.uint8)
        _window(canvas, self.corner, self.corner + self.inner)[:] = _resize(rgb, self.inner)
        return canvas

    def back(self, points):
        return (points - self.origin) / self.gain


def _window(image, low, high):
    return image[low[1] : high[1], low[0] : high[0]]


def _resize(image, size):
    return cv2.resize(np.ascontiguousarray(image), size.tolist(), interpolation=cv2.INTER_LINEAR)


def detect(path, rgb, thresh=0.25, nms=None, size=None, *, family=None, scoring=False):
    """A file that chooses its own boxes gets NMS only if `nms` is given.

    `scoring` is for mAP: a threshold of 0.005, and plain NMS at 0.45 within each class.
    """
    file = load(path, family)
    found = _detect(file, rgb, thresh, nms, size, scoring)
    if "Trilu" not in file.operators or scoring:
        return found
    # Oriented NMS is inside. Its close calls show only when its limit is moved.
    strict, lenient = (
        _detect(load(path, family, amount), rgb, thresh, nms, size, scoring)
        for amount in (-MARGIN, MARGIN)
    )
    spared, misses = ~np.isin(lenient.confidence, found.confidence), lenient.near_misses
    columns = (
        np.concatenate([getattr(misses, name), getattr(lenient, name)[spared]])
        for name in ("xyxy", "confidence", "class_id")
    )
    doubtful = found.doubtful | ~np.isin(found.confidence, strict.confidence)
    return replace(found, doubtful=doubtful, near_misses=Found(*columns))


def _detect(file, rgb, thresh, nms, size, scoring):
    box = Letterbox(file, rgb, size)
    canvas = box.paint(rgb)
    output, *prototypes = file.run(canvas[..., ::-1] if file.family == "yolox" else canvas / 255)
    xywh, scores, classes, extras = _candidates(file, output.astype(np.float64), box, prototypes)

    thresh, margin = (0.005, 0) if scoring else (thresh, MARGIN)
    if nms is None:
        nms = math.inf if file.chooses else 0.45 if scoring else OVERLAP[file.family]
    order = np.argsort(-scores, kind="stable")[: (scores > max(thresh - margin, 0)).sum()]
    xywh, scores, classes, extras = xywh[order], scores[order], classes[order], extras[order]
    as_yolox_demo = file.family == "yolox" and not scoring
    groups = np.zeros_like(classes) if as_yolox_demo else classes
    if file.task == "obb":
        overlaps = _oriented_overlaps(xywh, extras[:, 0], groups)
    else:  # YOLOX counts both edges' pixels, in the picture
        overlaps = _greedy_overlaps(xywh, groups, nms, box.gain if as_yolox_demo else 0)
    slack = np.minimum(scores - thresh, nms - overlaps)
    kept = (scores > thresh) & (overlaps <= nms)

    def rows(which):
        return _in_picture(file, box, xywh[which], extras[which]) | {
            "confidence": scores[which],
            "class_id": classes[which],
        }

    found = rows(kept) | {"doubtful": slack[kept] < margin}
    if prototypes:
        found["mask"] = _masks(file, box, prototypes[0], extras[kept], found["xyxy"])
        if file.family == "ultralytics":
            filled = found["mask"].any((1, 2))
            found = {name: values[filled] for name, values in found.items()}
    return Found(**found, near_misses=Found(**rows(~kept & (slack > -margin))))


def _candidates(file, output, box, prototypes):
    """Centres and sizes on the canvas, scores, classes, and the numbers that follow those."""
    if file.chooses:
        place = output[:, :4]
        if file.task != "obb":
            place = np.hstack([(place[:, :2] + place[:, 2:]) / 2, place[:, 2:] - place[:, :2]])
        return place, output[:, 4], output[:, 5].astype(int), output[:, 6:]
    extra = len(prototypes[0]) if prototypes else int(file.task == "obb")
    if file.task == "pose":
        extra = math.prod(file.fact("kpt_shape", (17, 3)))
    if file.family == "ultralytics":
        place, rest = output.T[:, :4], output.T[:, 4:]
    else:  # v5's NMS multiplies the mask coefficients by the objectness too
        place, rest = output[:, :4], output[:, 5:] * output[:, 4:5]
    if file.family == "yolox" and "Exp" not in file.operators:
        cells = [
            (x, y, stride)
            for stride in (8, 16, 32, 64)
            for y in range(box.canvas[1] // stride)
            for x in range(box.canvas[0] // stride)
        ]
        grid, strides = np.split(np.array(cells[: len(place)]), [2], axis=1)
        place = np.hstack([place[:, :2] + grid, np.exp(place[:, 2:])]) * strides
    scores, extras = np.split(rest, [rest.shape[1] - extra], axis=1)
    return place, scores.max(1), scores.argmax(1), extras


def _greedy_overlaps(xywh, groups, limit, growth):
    """Each box's largest IoU with a better box of its group that stays."""
    low, high = xywh[:, :2] - xywh[:, 2:] / 2, xywh[:, :2] + xywh[:, 2:] / 2 + growth
    areas, worst = (high - low).prod(1), np.zeros(len(xywh))
    for k in range(len(xywh)):
        if worst[k] <= limit:
            rest = k + 1 + np.flatnonzero(groups[k + 1 :] == groups[k])
            both = (np.minimum(high[k], high[rest]) - np.maximum(low[k], low[rest])).clip(0).prod(1)
            either = (areas[k] + areas[rest] - both).clip(1e-12)
            worst[rest] = np.maximum(worst[rest], both / either)
    return worst


def _axes(sizes, angles):
    """[box][along the width, along the height][x, y], each as long as its side."""
    cos, sin = np.cos(angles), np.sin(angles)
    return np.stack([cos, sin, -sin, cos], 1).reshape(-1, 2, 2) * sizes[:, :, None]


def _oriented_overlaps(xywh, angles, groups):
    """Each box's largest overlap, as Gaussians, with any better box of its group."""
    axes, worst, tiny = _axes(xywh[:, 2:], angles), np.zeros(len(xywh)), 1e-7
    spreads, roots = axes.transpose(0, 2, 1) @ axes / 12, np.abs(xywh[:, 2:].prod(1)) / 12
    for k in range(len(xywh)):
        better = np.flatnonzero(groups[:k] == groups[k])
        xx, xy, _, yy = (spreads[k] + spreads[better]).reshape(-1, 4).T
        (x, y), determinant = (xywh[better, :2] - xywh[k, :2]).T, xx * yy - xy * xy
        apart = (yy * x * x - 2 * xy * x * y + xx * y * y) / (determinant + tiny) / 4
        unlike = np.log(determinant / (4 * roots[k] * roots[better] + tiny) + tiny) / 2
        distance = (apart + unlike).clip(tiny, 100)
        worst[k] = (1 - np.sqrt(1 - np.exp(-distance) + tiny)).max(initial=0)
    return worst


def _in_picture(file, box, xywh, extras):
    """Upright boxes are clipped to the picture, whoever made the model."""
    centres, sizes, found = box.back(xywh[:, :2]), xywh[:, 2:] / box.gain, {}
    low, high = centres - sizes / 2, centres + sizes / 2
    if file.task == "obb":
        signs = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])
        found["corners"] = centres[:, None] + signs @ _axes(sizes, extras[:, 0]) / 2
        low, high = found["corners"].min(1), found["corners"].max(1)
    if file.task == "pose":
        points = extras.reshape(len(extras), *file.fact("kpt_shape", (17, 3)))
        seen = points[..., 2:] if points.shape[2] == 3 else np.ones_like(points[..., :1])
        found["keypoints"] = np.dstack([box.back(points[..., :2]).clip(0, box.picture), seen])
    return found | {"xyxy": np.hstack([low.clip(0, box.picture), high.clip(0, box.picture)])}


def _masks(file, box, prototypes, coefficients, xyxy):
    """At the picture's size, as with each maker's `retina_masks`."""
    grid = np.array(prototypes.shape[:0:-1])
    masks = np.zeros((len(xyxy), *box.picture[::-1]), bool)
    for mask, weights, corners in zip(masks, coefficients, np.ceil(xyxy).astype(int), strict=True):
        logits = np.tensordot(weights, prototypes, 1)
        if file.family == "v5":  # It enlarges probabilities, and cuts between whole cells.
            border = (grid - box.picture * (grid / box.picture).min()) / 2
            field = _window(np.tanh(logits / 2), border.astype(int), (grid - border).astype(int))
        else:  # It first enlarges by 1, 2 or 4, so that the cut falls between pixels.
            cell = box.canvas[0] // grid[0]
            step = math.gcd(cell, *box.corner, *box.inner)
            field = _resize(logits, grid * cell // step)
            field = _window(field, box.corner // step, (box.corner + box.inner) // step)
        inside = corners[:2], corners[2:]
        _window(mask, *inside)[:] = _window(_resize(field, box.picture), *inside) > 0
    return masks
