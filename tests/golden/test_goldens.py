"""Whole networks against Darknet's own output, from the reference data."""

import hashlib
import json
import math
import runpy

import numpy as np
import pytest

from cldarknet import Detector, Network
from cldarknet.graph.model import Preprocess
from cldarknet.graph.operations import Graph, Head
from cldarknet.kernels.detect.boxes import BoxFinder
from cldarknet.kernels.detect.heads import HeadDecoder
from cldarknet.kernels.detect.pictures import Settings, send_pictures
from cldarknet.media.images.reader import Picture, read_image
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.network.executor import Executor
from cldarknet.runtime.transfers import Upload
from tests.support.builders import STRETCH, assert_same_boxes, box_rows, device_input
from tests.support.published import FASTEST, PHOTOS, SYNTHETIC, check_golden_detections, listed_rows
from tests.support.sweeps import sweep

LARGE = "yolov4-p5", "yolov4x-mish", "yolov4-csp", "yolov3-spp", "Gaussian_yolov3_BDD"


def check_network(device, architecture, weights, x, golden):
    shapes = [layer.output for layer in architecture.layers]
    assert [[s.channels, s.height, s.width] for s in shapes] == golden["layer_shape"].tolist()

    graph = architecture.load(weights)
    heads = [operation for operation in graph.operations if isinstance(operation, Head)]
    raw = [op.inputs[0] for op in heads or graph.operations[-1:]]  # or a classifier's logits
    executor = Executor(Graph(graph.input, graph.operations, (*graph.outputs, *raw)), device)
    outputs = executor.forward(x)
    keys = [f"out_{number}" for number in golden["heads"]] + ([] if heads else ["logits"])
    assert len(graph.outputs) == len(golden["heads"])
    for key, output in zip(keys, outputs, strict=False):
        assert np.abs(output.ravel() - golden[key].ravel()).max() <= 2e-4, key
    if "thresh" not in golden:  # classifiers, and networks whose boxes are listed in JSON
        return

    # The input is no 8-bit picture, so one only carries the thresholds to the decoder.
    upload, (target, _) = Upload(executor.queue), executor.bind(1)
    finder, blank = BoxFinder(target, HeadDecoder(heads)), Picture(np.zeros((1, 1, 3), np.uint8))
    for key, overlap in (("candidates", math.inf), ("detections", 0.45)):
        settings = Settings(STRETCH, float(golden["thresh"]), overlap)
        send_pictures(upload, [blank], architecture.input, settings, "queued")
        finder.start(target, upload.buffer)
        assert_same_boxes(box_rows(finder.collect(target, upload.buffer)), golden[key], 2e-4)


def test_every_golden_is_covered(shared):
    names = {path.stem for path in shared("reference/forward").glob("*.npz")}
    others = {"layers", "dog_input", "map_example", *(f"{name}.dog" for name in FASTEST)}
    assert names == {*SYNTHETIC, *others}


@pytest.mark.parametrize("name", [sweep(one) if one in LARGE else one for one in SYNTHETIC])
def test_published_cfg(shared, device, tmp_path, caplog, name):
    golden, cfg = np.load(shared(f"reference/forward/{name}.npz")), shared(f"models/cfg/{name}.cfg")
    synthetic = runpy.run_path(str(shared("reference/synthetic_weights.py")))
    size, seed, weights = tuple(golden["size"].tolist()), int(golden["seed"]), tmp_path / "w"
    synthetic["write_weights"](cfg, weights, seed, size)
    x = synthetic["make_input"](*size, seed)
    assert hashlib.sha256(weights.read_bytes()).hexdigest() == golden["weights_sha256"]
    assert hashlib.sha256(x.tobytes()).hexdigest() == golden["input_sha256"]
    check_network(device, Architecture(cfg, size), weights, x, golden)
    weights.unlink()
    assert not [message for message in caplog.messages if "has no option" in message]


@pytest.mark.parametrize("name", FASTEST)
def test_trained_network(shared, device, name):
    x = np.load(shared("reference/forward/dog_input.npz"))["stretch"].reshape(1, 3, 320, 320)
    architecture = Architecture(shared(f"models/{name}.cfg"))
    golden = np.load(shared(f"reference/forward/{name}.dog.npz"))
    check_network(device, architecture, shared(f"models/{name}.weights"), x, golden)


def test_single_layers(shared, tmp_path):
    golden = np.load(shared("reference/forward/layers.npz"))
    cfg, weights = tmp_path / "layer.cfg", tmp_path / "layer.weights"
    for name in golden["cases"]:
        cfg.write_text(str(golden[f"{name}/cfg"]))
        weights.write_bytes(golden[f"{name}/weights"].tobytes())
        (output,) = Network(cfg, weights).forward(golden["input"])
        assert output.shape == golden[f"{name}/output"].shape, name
        assert np.abs(output - golden[f"{name}/output"]).max() <= 5e-5, name


@pytest.mark.parametrize("mode", ["stretch", "letterbox"])
def test_resize(shared, device, mode):
    golden = np.load(shared("reference/forward/dog_input.npz"))
    x = device_input(device, Picture(golden["image_u8"]), (3, 320, 320), Preprocess(mode))
    assert np.abs(x - golden[mode]).max() <= 1e-4


@pytest.mark.parametrize("mode", ["stretch", "letterbox"])
@pytest.mark.parametrize("name", FASTEST)
def test_detections_from_darknets_pixels(shared, device, name, mode):
    check_golden_detections(shared, device, name, mode)


@pytest.mark.parametrize("mode", ["stretch", "letterbox"])
@pytest.mark.parametrize("name", FASTEST)
def test_detections_in_the_photos(shared, device, name, mode):
    golden = json.loads(shared(f"reference/forward/{name}.detections.json").read_text())
    files = {kind: shared(f"models/{name}.{kind}") for kind in ("cfg", "weights")}
    detector = Detector(**files, letterbox=mode == "letterbox")
    paths = [shared(f"images/{photo}") for photo in PHOTOS]
    for path, found in zip(
        paths, detector.batch(paths, golden["thresh"], golden["nms"]), strict=True
    ):
        expected = listed_rows(golden["images"][path.name][mode])
        centres, halves = expected[:, 2:4].copy(), expected[:, 4:] / 2
        low, high = (centres - halves).clip(0, 1), (centres + halves).clip(0, 1)
        expected[:, 2:] = np.hstack(((low + high) / 2, high - low))
        low, high = np.split(found.xyxy / np.tile(read_image(path).shape[1::-1], 2), 2, axis=1)
        rows = np.column_stack((found.class_id, found.confidence, (low + high) / 2, high - low))
        assert_same_boxes(rows, expected, np.array([1, 0.04, 0.005, 0.005, 0.005, 0.005]))
