"""What `models.load` gives, and what it refuses before any weights are read."""

from dataclasses import replace

import numpy as np
import pytest

from cldarknet import Classifier, CldarknetError, Detector, models
from cldarknet.graph.tensors import Shape
from tests.support.builders import assert_same_detections, cfg_text, random_pixels, write_model

CLASSIFIER = cfg_text("conv filters=4 size=3 activation=leaky | avgpool | softmax", channels=3)


def test_a_model_describes_its_layers_and_their_operations(tmp_path):
    cfg, weights = write_model(tmp_path, CLASSIFIER)
    model = models.load(cfg=cfg, weights=weights, task="classify", size=(12, 8))
    assert (model.input, model.preprocess.fit) == (Shape(3, 8, 12), "crop")
    assert (model.names, model.labels) == (None, ["0", "1", "2", "3"])
    assert [layer.kind for layer in model.layers] == ["convolutional", "avgpool", "softmax"]
    assert (model.parameters, model.flops) == (4 * 27 + 4, 2 * 4 * 27 * 10 * 6)
    assert [model.graph.layer_of[op.output] for op in model.graph.operations] == [0, 0, 1, 1, 2]


def test_the_weights_are_read_once_and_only_when_needed(tiny_model):
    cfg, weights = tiny_model
    content = weights.read_bytes()
    weights.unlink()
    model = models.load(cfg=cfg, weights=weights, task="detect")
    with pytest.raises(CldarknetError, match="cannot read"):
        Detector(model)
    weights.write_bytes(content)
    first = Detector(model)
    weights.unlink()
    assert_same_detections(first(random_pixels(50, 40)), Detector(model)(random_pixels(50, 40)))


def test_mistakes_are_reported_before_a_download(file_server, monkeypatch):
    """The mirror is empty, so a download fails with a message of its own."""
    monkeypatch.setenv("CLDARKNET_MIRROR", file_server)
    for message, call in {
        "could not download": lambda: Detector("yolov4-tiny"),
        "1 names, but yolov4-tiny has 80": lambda: Detector("yolov4-tiny", names=["cat"]),
        "no such card": lambda: Detector("yolov4-tiny", device="no such card"),
        "is a detector, not a classifier": lambda: Classifier("yolov4-tiny"),
        "could not download yolox_s.onnx": lambda: Detector("yolox-s"),
        "1 names, but yolox-s has 80": lambda: Detector("yolox-s", names=["cat"]),
        "yolox-s takes only 640x640": lambda: Detector("yolox-s", size=320),
        "yolox-s holds its own weights": lambda: Detector("yolox-s", weights="my.weights"),
        "yolox-s is a detector": lambda: Classifier("yolox-s"),
    }.items():
        with pytest.raises(CldarknetError, match=message):
            call()


def test_random_weights_stand_in_only_for_those_that_are_not_given(tiny_model, detector):
    cfg, weights = tiny_model
    assert not models.load(cfg=cfg, weights=weights, random=True).has_random_weights
    assert models.load("yolov4-tiny", random=True).has_random_weights
    model, pixels = models.load(cfg=cfg, task="detect", random=True), random_pixels(50, 40)
    assert_same_detections(Detector(model)(pixels), detector(pixels))  # the fixture's seed


def test_a_model_need_not_come_from_files(tmp_path):
    cfg, weights = write_model(tmp_path, CLASSIFIER)
    read, pixels = models.load(cfg=cfg, weights=weights, task="classify"), random_pixels(30, 20)
    graph = read.graph
    made = replace(read, file="nowhere", layers=[], names="abcd", read_graph=lambda: graph)
    ours, theirs = Classifier(made)(pixels), Classifier(cfg=cfg, weights=weights)(pixels)
    np.testing.assert_array_equal(ours.confidence, theirs.confidence)
    assert ours.labels == ["abcd"[number] for number in theirs.class_id]
