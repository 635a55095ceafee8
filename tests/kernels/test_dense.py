"""The kernels around today's YOLOs against NumPy: resizing, decoding, oriented NMS and masks."""

import math

import cv2
import numpy as np
import pytest
from PIL import Image

from cldarknet.graph.heads import Channels, DenseHead, Level
from cldarknet.graph.model import Preprocess
from cldarknet.graph.operations import Convolution, Graph, Window
from cldarknet.graph.tensors import Parameter, Shape, Tensor
from cldarknet.kernels.detect.boxes import by_picture
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.media.images.reader import Picture
from cldarknet.network.executor import Options
from cldarknet.results.masks import Masks
from cldarknet.tasks.pipeline import BoxPipeline
from tests.reference import dense
from tests.reference.operations import run
from tests.support.builders import assert_close, device_input, random_pixels
from tests.support.cards import device_with
from tests.support.profiles import PROFILES
from tests.support.sweeps import combinations

WIDTH, HEIGHT, CLASSES = 24, 16, 5
SIZE = np.array([WIDTH, HEIGHT])
AS_ULTRALYTICS = Preprocess("letterbox", "ultralytics", "opencv", fill=114)
PICTURES = [random_pixels(WIDTH, HEIGHT, seed) for seed in range(2)]
HEADS = {
    "bins": {"boxes": "sides", "bins": 3},
    "every class": {"boxes": "sides", "every_class": True},
    "anchors": {"boxes": "anchors"},
    "exponents": {"boxes": "exponents"},
    "keypoints": {"boxes": "sides", "keypoints": 3},
    "raw keypoints": {
        "boxes": "sides",
        "keypoints": 3,
        "keypoint_values": 2,
        "has_raw_extras": True,
    },
    "angles": {"boxes": "sides", "bins": 3, "is_oriented": True},
    "raw angles": {"boxes": "sides", "is_oriented": True, "has_raw_extras": True},
}


def dense_graph(prototypes=0, **kind):
    """Each of the head's tensors is a convolution of the picture."""
    x, operations, generator = Tensor(Shape(3, HEIGHT, WIDTH)), [], np.random.default_rng(0)

    def part(channels, stride, mean=0.0):
        weights = generator.normal(0, 2 / stride, (channels, 3, stride, stride)).astype("f4")
        biases = (mean - weights.sum((1, 2, 3)) / 2).astype("f4")
        y, window = Tensor(Shape(channels, HEIGHT // stride, WIDTH // stride)), (stride, stride)
        parameters = Parameter(weights), Parameter(biases)
        operations.append(Convolution((x,), y, *parameters, Window(window, window)))
        return Channels(y)

    head = DenseHead(levels=(), classes=CLASSES, **kind)
    extras = prototypes or head.keypoints * head.keypoint_values or int(head.is_oriented)

    def level(stride):
        if head.boxes == "anchors":
            y, anchors = part(2 * (5 + CLASSES), stride).tensor, ((1.5, 2.0), (3.0, 1.0))
            return Level(
                boxes=Channels(y), objectness=Channels(y, 4), scores=Channels(y, 5), anchors=anchors
            )
        return Level(
            boxes=part(4 * head.bins, stride, 2.0 if head.boxes == "sides" else 0.0),
            scores=part(CLASSES, stride, -1.0),
            objectness=part(1, stride, 2.0) if head.boxes == "exponents" else None,
            extras=part(extras, stride) if extras else None,
        )

    masks = part(prototypes, 4).tensor if prototypes else None
    head = DenseHead(levels=(level(4), level(8)), classes=CLASSES, prototypes=masks, **kind)
    return Graph(x, tuple(operations), head.tensors, head=head)


def decoded(graph, canvas):
    values = {x: y[0] for x, y in run(graph, canvas.transpose(2, 0, 1)[None] / 255).items()}
    return *dense.decode(graph.head, values, WIDTH), values


def kept_by(pipeline, pictures, *thresholds, **more):
    settings = Settings(AS_ULTRALYTICS, *thresholds, **more)
    return by_picture(pipeline.submit([*map(Picture, pictures)], settings)(), len(pictures))


@pytest.mark.parametrize("size", [(22, 14), (7, 31), (100, 33), (44, 28), (1, 1)], ids=str)
def test_resizing_as_opencv_and_pillow_do(device, size):
    def ours(interpolation):
        preprocess = Preprocess("stretch", "ultralytics", interpolation, scale=1)
        return device_input(device, Picture(pixels), (3, 14, 22), preprocess).transpose(1, 2, 0)

    pixels = random_pixels(*size)
    assert np.array_equal(ours("opencv"), cv2.resize(pixels, (22, 14)))
    errors = np.abs(ours("pillow") - Image.fromarray(pixels).resize((22, 14), Image.BILINEAR))
    assert errors.max() <= 1
    assert (errors == 0).mean() > 0.8  # a sum that ends in a half may round either way


def test_yolox_gets_bgr_bytes_in_the_corner(device):
    pixels = random_pixels(22, 9)
    preprocess = Preprocess("letterbox", "yolox", "opencv", fill=114, scale=1, is_bgr=True)
    expected = np.pad(pixels[..., ::-1], ((0, 5), (0, 0), (0, 0)), constant_values=114)
    for picture in Picture(pixels), Picture(pixels[..., ::-1], is_bgr=True):
        x = device_input(device, picture, (3, 14, 22), preprocess)
        assert np.array_equal(x.transpose(1, 2, 0), expected)


@combinations(case=HEADS, profile=["cpu8", "gpu"])
def test_decoding(device, case, profile):
    graph = dense_graph(**HEADS[case])
    pipeline = BoxPipeline(graph, device, Options(PROFILES[profile]))
    for pixels, kept in zip(PICTURES, kept_by(pipeline, PICTURES, 0.4, math.inf), strict=True):
        boxes, scores, extras, _ = decoded(graph, pixels)
        offered = graph.head.every_class | (scores == scores.max(1, keepdims=True))
        box, class_id = np.nonzero(offered & (scores > 0.4))
        kept = np.sort(kept, order=["box", "class_id"])
        assert 3 < len(kept) < offered.sum()
        assert (kept["box"].tolist(), kept["class_id"].tolist()) == (
            box.tolist(),
            class_id.tolist(),
        )
        ours = np.column_stack((kept["xywh"] * np.tile(SIZE, 2), kept["angle"]))
        assert_close([ours, kept["score"]], [boxes[box], scores[box, class_id]], 1e-4)
        if graph.head.keypoints:
            assert_close([kept["keypoints"] * (*SIZE, 1)], [extras[box]], 1e-4)


@combinations(across_classes=[False, True], profile=["cpu8", "gpu"])
def test_oriented_nms(device, across_classes, profile):
    graph = dense_graph(**HEADS["raw angles"])
    pipeline = BoxPipeline(graph, device, Options(PROFILES[profile]))
    results = kept_by(pipeline, PICTURES, 0, 0.5, across_classes=across_classes)
    for pixels, kept in zip(PICTURES, results, strict=True):
        boxes, scores, *_ = decoded(graph, pixels)
        order, groups = np.argsort(-scores.max(1)), scores.argmax(1) * (not across_classes)
        expected = [
            own
            for place, own in enumerate(order)
            if not any(
                groups[own] == groups[better]
                and dense.oriented_overlap(boxes[own], boxes[better]) > 0.5
                for better in order[:place]
            )
        ]
        assert kept["box"].tolist() == expected
        assert 1 < len(expected) < len(boxes)


@combinations(prototypes=[8, 3], profile=["cpu8", "gpu"], largest_buffer=[2**26, 2**13])
def test_masks(device, prototypes, profile, largest_buffer):
    graph = dense_graph(prototypes, boxes="sides")
    small = device_with(device, max_buffer=min(largest_buffer, device.max_buffer))
    pipeline = BoxPipeline(graph, small, Options(PROFILES[profile]))
    pixels = random_pixels(60, 25)  # 24x10 on the input, so its margin of 3 ends within a cell
    canvas = np.pad(cv2.resize(pixels, (24, 10)), ((3, 3), (0, 0), (0, 0)), constant_values=114)
    boxes, _, coefficients, values = decoded(graph, canvas)
    rows, columns = np.indices((25, 60))
    expected = {}
    for box, (x, y, width, height, _) in enumerate((boxes - [0, 3, 0, 0, 0]) * 2.5):
        logits = np.tensordot(coefficients[box], values[graph.head.prototypes], 1)
        mask = dense.enlarged(dense.enlarged(logits, HEIGHT, WIDTH)[3:13], 25, 60) > 0
        mask &= (columns >= x - width / 2) & (columns < x + width / 2)
        expected[box] = mask & (rows >= y - height / 2) & (rows < y + height / 2)

    (kept,) = kept_by(pipeline, [pixels], 0, math.inf)
    assert set(kept["box"]) == {box for box, mask in expected.items() if mask.any()}
    masks = Masks((60, 25), list(kept["mask"]), pipeline.masks.patches).whole()
    assert np.array_equal(masks, [expected[box] for box in kept["box"]])
    assert 0.05 < masks.mean() < 0.5


def test_a_box_whose_mask_is_empty_is_dropped(device):
    graph = dense_graph(8, boxes="sides")
    for conv in graph.operations:  # every prototype is 1, and the finer level's coefficients -1
        for part, value in (graph.head.prototypes, 1), (graph.head.levels[0].extras.tensor, -1):
            if conv.output is part:
                conv.weights.values[...], conv.biases.values[...] = 0, value
    (kept,) = kept_by(BoxPipeline(graph, device), PICTURES[:1], 0, math.inf)
    positive = decoded(graph, PICTURES[0])[2].sum(axis=1) > 0
    assert sorted(kept["box"]) == np.flatnonzero(positive).tolist() != []
