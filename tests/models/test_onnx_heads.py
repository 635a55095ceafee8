"""Small ONNX files of every head, block and form, against ONNX Runtime and their makers' steps."""

import numpy as np
import pytest

from cldarknet import Detector
from tests.reference import makers
from tests.support.matching import assert_as_its_makers, assert_same_detections
from tests.support.onnx_models import PHOTO, PICTURES, Design, write_onnx
from tests.support.sweeps import sweep

USUAL = {
    "v5": Design("v5"),
    "v5 masks": Design("v5", "segment"),
    "v5 classifier": Design("v5", "classify", classes=10),
    "yolox": Design("yolox"),
    "dfl": Design(block="attention"),
    "dfl masks": Design(task="segment"),
    "dfl pose": Design(task="pose"),
    "dfl oriented": Design(task="obb"),
    "classifier": Design(task="classify", classes=10),
    "sides": Design("sides", block="area-attention"),
    "top-k pose": Design("sides", "pose", "top-k"),
    "top-k oriented": Design("sides", "obb", "top-k"),
    "nms": Design(choice="nms", thresh=0.3, overlap=0.5),
    "dynamic": Design(block="attention", dynamic=True),
}
FURTHER = {
    "v5 one class": Design("v5", classes=1),
    "v5 dynamic masks": Design("v5", "segment", dynamic=True, opset=12),
    "yolox decoded": Design("yolox-decoded", opset=11),
    "yolox one class": Design("yolox", classes=1, opset=11),
    "yolox four classes": Design("yolox", classes=4),
    "dfl 4 classes": Design(classes=4),
    "dfl 64 classes": Design(classes=64),
    "dfl as many classes as masks": Design(task="segment", classes=8),
    "dfl one oriented class": Design(task="obb", classes=1),
    "dfl pose without scores": Design(task="pose", classes=1, keypoint_values=2),
    "dfl top-k": Design(choice="top-k"),
    "old attention": Design(block="old-attention", opset=12),
    "old masks": Design(task="segment", block="area-attention", opset=11),
    "relu": Design(block="relu"),
    "sides 4 classes": Design("sides", classes=4),
    "sides pose": Design("sides", "pose"),
    "sides oriented": Design("sides", "obb"),
    "top-k masks": Design("sides", "segment", "top-k"),
    "top-k one class": Design("sides", choice="top-k", classes=1, opset=12),
    "top-k of few": Design("sides", choice="top-k", rows=5),
    "nms masks": Design(task="segment", choice="nms"),
    "nms pose": Design(task="pose", choice="nms"),
    "nms oriented": Design(task="obb", choice="nms", thresh=0.3, overlap=0.5),
    "nms of few": Design(choice="nms", rows=5),
    "agnostic nms": Design(choice="agnostic-nms", overlap=0.5),
    "agnostic nms oriented": Design(task="obb", choice="agnostic-nms"),
    "dynamic masks": Design(task="segment", block="area-attention", dynamic=True),
    "dynamic pose": Design(task="pose", dynamic=True),
    "dynamic top-k oriented": Design("sides", "obb", "top-k", rows=40, dynamic=True),
    "dynamic classifier": Design(task="classify", classes=10, dynamic=True),
}
DESIGNS = USUAL | FURTHER


@pytest.fixture
def write(tmp_path):
    return lambda name, form=None: write_onnx(tmp_path / f"{form}.onnx", DESIGNS[name], form)


@pytest.mark.parametrize("name", [*USUAL, *map(sweep, FURTHER)])
def test_design(write, name):
    size = (64, 96) if name == "v5 dynamic masks" else None  # its file suggests no size
    assert assert_as_its_makers(write(name), PICTURES, size=size) >= 10


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("v5", "float16"),
        ("dfl masks", "float16-inside"),
        ("dfl", "external"),
        sweep("dfl pose", "float16"),
        sweep("dfl oriented", "float16-inside"),
        sweep("classifier", "float16-inside"),
    ],
)
def test_form(write, name, form):
    assert assert_as_its_makers(write(name, form), PICTURES) >= 10


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("dfl", "dynamic-int8"),
        ("dfl pose", "qdq"),
        sweep("dfl masks", "dynamic-int8"),
        sweep("yolox", "dynamic-int8"),
        sweep("dfl masks", "qdq"),
        sweep("relu", "qdq"),
        sweep("classifier", "qdq"),
    ],
)
def test_a_quantised_file_finds_what_its_float_twin_does(write, name, form):
    assert assert_as_its_makers(write(name, form), PICTURES, like=write(name)) >= 10


@pytest.mark.parametrize("name", ["dfl", "yolox", sweep("v5"), sweep("dfl oriented")])
def test_thresholds_replace_the_makers(write, name):
    path = write(name)
    assert len(makers.detect(path, PHOTO, 0.1, 0.2)) < len(makers.detect(path, PHOTO, 0.1))
    assert assert_as_its_makers(path, PICTURES, thresh=0.1, nms=0.2) >= 10


@pytest.mark.parametrize("size", [128, sweep((160, 64))], ids=str)
def test_a_dynamic_file_takes_another_size(write, size):
    assert assert_as_its_makers(write("dynamic"), PICTURES, size=size) >= 10


@pytest.mark.parametrize("name", ["dfl masks", sweep("top-k pose"), sweep("dynamic")])
def test_a_batch_of_different_sizes(write, name):
    path = write(name)
    for picture, found in zip(PICTURES, Detector(str(path)).batch(PICTURES), strict=True):
        assert_same_detections(found, makers.detect(path, picture))


def test_names_come_from_the_file(write):
    found = Detector(str(write("dfl")))(PHOTO)
    assert len(np.unique(found.class_id)) > 1
    assert found.labels == [f"kind {number}" for number in found.class_id]
