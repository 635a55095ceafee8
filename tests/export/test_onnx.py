"""Exported models in ONNX Runtime, against the NumPy references and against our own kernels."""

import json
import runpy
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

from cldarknet import CldarknetError, Detector, Network
from cldarknet.base.resources import SAMPLE_PHOTO
from cldarknet.export import onnx_activations
from cldarknet.export.onnx_model import graph_as_onnx
from cldarknet.graph.operations import Head, Operation
from cldarknet.media.images.reader import read_image
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.layers.activations import ELEMENTWISE
from tests.reference.detection import decode
from tests.reference.operations import ACTIVATIONS, forward
from tests.support.builders import assert_close, cfg_text, random_graph, random_input
from tests.support.commands import MODEL, names_in, run
from tests.support.layers import BRANCHING, HEADS, LAYERS, TANH
from tests.support.published import FASTEST, SYNTHETIC

pytestmark = pytest.mark.usefixtures("workplace")

WEIGHTED = f"{TANH} | batchnorm | shortcut from=0 weights_type=per_layer weights_normalization"
MORE_LAYERS = [
    BRANCHING,
    "conv filters=4 size=2 pad=1 stride=2 groups=2",
    "conv filters=4 size=3 stride_x=3 stride_y=2 antialiasing=1",
    "conv filters=4 size=3 pad=1 dilation=2",
    "conv filters=4 size=3 dilation=2",
    "conv filters=4 size=2 padding=3 dilation=3",
    "connected output=5 batch_normalize=1",
    "local filters=5 size=2 pad=1",
    "maxpool maxpool_depth=1 out_channels=5",
    f"{WEIGHTED}=relu",
    f"{WEIGHTED}=softmax",
    f"{TANH} | upsample | shortcut from=0 alpha=0.5 beta=2",
]
QUICK = ["yolov4-tiny", "yolo-fastest-1.1", "yolov2-tiny-voc"]


def session_of(model):
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def assert_boxes(graph, outputs, boxes, scores, tolerance):
    """The last picture's, against the reference's decoding of the heads' `outputs`."""
    heads = [operation for operation in graph.operations if isinstance(operation, Head)]
    rows = np.vstack([decode(h, y[-1], -np.inf) for h, y in zip(heads, outputs, strict=True)])
    expected = rows[:: heads[0].classes, 2:], rows[:, 1].reshape(-1, heads[0].classes)
    assert_close([boxes[-1], scores[-1]], expected, tolerance)


@pytest.mark.parametrize("layers", [*LAYERS, *MORE_LAYERS, *HEADS])
def test_layer(tmp_path, layers):
    graph = random_graph(tmp_path, cfg_text(layers))
    session = session_of(graph_as_onnx(graph, {}))
    for batch in (1, 3):
        x = random_input(graph, batch)
        *decoded, y = session.run(None, {"images": x})
        assert_close([y], forward(graph, x))
        if layers in HEADS:
            assert_boxes(graph, forward(graph, x), *decoded, 2e-5)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_activation(tmp_path, name):
    x = np.concatenate([np.linspace(-7, 7, 225), [-1e4, -100, -30, 0, 30, 100, 1e4]])
    x = x.astype(np.float32).reshape(1, 8, 1, 29)
    graph = random_graph(tmp_path, cfg_text(f"activation activation={name}", 29, 1))
    y = session_of(graph_as_onnx(graph, {})).run(None, {"images": x})
    assert_close(y, [ACTIVATIONS[name](x.astype(np.float64))])


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in QUICK else pytest.mark.soak)
        for name in (*SYNTHETIC, *FASTEST)
    ],
)
def test_published_cfg(shared, name):
    synthetic = runpy.run_path(str(shared("reference/synthetic_weights.py")))
    if name in FASTEST:
        cfg, weights = (shared(f"models/{name}.{kind}") for kind in ("cfg", "weights"))
        size = 160, 96
    else:
        golden, cfg = (
            np.load(shared(f"reference/forward/{name}.npz")),
            shared(f"models/cfg/{name}.cfg"),
        )
        size, weights = tuple(golden["size"].tolist()), Path("synthetic.weights")
        synthetic["write_weights"](cfg, weights, int(golden["seed"]), size)
    run("export", "--onnx", str(cfg), str(weights), "a.onnx", "--size", "{}x{}".format(*size))
    x = np.stack([synthetic["make_input"](*size, seed).reshape(3, *size[::-1]) for seed in (0, 1)])
    theirs, ours = (
        session_of("a.onnx").run(None, {"images": x}),
        Network(cfg, weights, size=size).forward(x),
    )
    assert_close(theirs[-len(ours) :], ours, 2e-4)
    if (architecture := Architecture(cfg, size)).heads:
        assert_boxes(architecture.load(weights), ours, *theirs[:2], 2e-4)
    for large in ("a.onnx", "synthetic.weights"):
        Path(large).unlink(missing_ok=True)


def test_the_built_in_model_finds_what_the_detector_finds():
    assert "resnet18-voc.onnx" in run("export", "--onnx", "--size", "160").stdout
    session, detector = session_of("resnet18-voc.onnx"), Detector(size=160)
    pixels = read_image(SAMPLE_PHOTO)[:480:3, :480:3]
    x = pixels.transpose(2, 0, 1)[None] / np.float32(255)
    (boxes,), (scores,) = session.run(["boxes", "scores"], {"images": x})
    box, class_id = np.unravel_index(scores.argmax(), scores.shape)
    centre, half, best = boxes[box, :2], boxes[box, 2:] / 2, detector(pixels)[0]
    corners = 160 * np.hstack((centre - half, centre + half)).clip(0, 1)
    assert_close([corners, scores[box, class_id]], [best.xyxy[0], best.confidence[0]], 1e-3)
    facts = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert facts == {"names": detector.names, "letterbox": detector.letterbox}
    assert session.get_inputs()[0].shape == ["batch", 3, 160, 160]

    opencv = cv2.dnn.readNetFromONNX("resnet18-voc.onnx")
    opencv.setInput(x)
    assert_close(opencv.forward(["boxes", "scores"]), [boxes[None], scores[None]], 2e-4)


def test_nothing_is_replaced_unasked():
    Path("net.onnx").write_text("mine")
    weights = Path("net.weights").read_bytes()
    assert "--force" in run("export", "--onnx", *MODEL, status=1).stderr
    run("export", "--onnx", *MODEL, "--output", "net.weights", "--force", status=2)
    run("export", "--onnx", "yolov4-tiny", "net.weights", "--force", status=1)
    assert (Path("net.onnx").read_text(), Path("net.weights").read_bytes()) == ("mine", weights)
    run("export", "--onnx", *MODEL, "--force")
    run("export", "--onnx", *MODEL, "--output", "new/")
    assert Path("net.onnx").read_bytes() == Path("new/net.onnx").read_bytes()
    assert names_in(".") == ["net.cfg", "net.onnx", "net.weights", "new"]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (MODEL, 2, "choose one format"),
        (("--onnx", "net.cfg"), 2, "both a cfg and its weights"),
        (("--onnx", *MODEL, "a.jpg"), 2, "a.jpg is not a model's name"),
        (("--onnx", *MODEL, "a.onnx", "--output", "b.onnx"), 2, "both a.onnx and b.onnx"),
        (("--onnx", *MODEL, "two.names"), 1, "two.names has 2 names, but net.cfg has 3"),
    ],
)
def test_wrong_usage(arguments, status, words):
    Path("two.names").write_text("a\nb\n")
    assert words in run("export", *arguments, status=status).stderr


def test_an_unknown_operation_is_named(tmp_path, monkeypatch):
    monkeypatch.delitem(onnx_activations.ACTIVATIONS, "leaky")
    message = run("export", "--onnx", *MODEL, status=1).stderr
    assert "net.cfg, line 6: in [convolutional], the operation 'leaky' cannot" in message
    assert names_in(".") == ["net.cfg", "net.weights"]

    class Novel(Operation):
        pass

    graph = random_graph(tmp_path, cfg_text("avgpool"))
    with pytest.raises(CldarknetError, match="'Novel' cannot be exported"):
        graph_as_onnx(replace(graph, operations=(Novel((graph.input,), *graph.outputs),)), {})
