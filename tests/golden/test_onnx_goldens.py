"""Real exporters' ONNX files, against ONNX Runtime and their makers' steps."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.reference import makers
from tests.support.matching import assert_as_its_makers
from tests.support.onnx_models import PICTURES
from tests.support.sweeps import sweep

USUAL = ["yolo11n", "yolox_nano", "yolov8n-seg"]
FURTHER = """
    yolov5n-fp16 yolov8n yolo11n-pose yolo26n
    random-yolov5nu random-yolov9t random-yolov10n random-yolo12n
    random-yolo11n-seg random-yolo11n-obb random-yolo11n-cls
    random-yolo11n-dynamic random-yolo11n-nms random-yolo11n-opset12 random-yolo11n-fp16
    random-yolo26n random-yolo26n-pose random-yolo26n-obb
""".split()
QUANTISED = ["yolov8n_int8", "yolo11n-pose_qdq"]

OWN_FOLDER = os.environ.get("CLDARKNET_ONNX_FOLDER")
OWN_FILES = sorted(Path(OWN_FOLDER).resolve().glob("*.onnx")) if OWN_FOLDER else []


@pytest.fixture(scope="module")
def photos(shared):
    def pixels(path):
        with Image.open(path) as image:
            return np.asarray(image.convert("RGB"))

    return [*map(pixels, sorted(shared("images").glob("*.jpg"))), PICTURES[0]]


def test_every_file_is_covered(shared):
    files = {path.stem for path in shared("models/onnx").glob("*.onnx")}
    assert files == {*USUAL, *FURTHER, *QUANTISED}


@pytest.mark.parametrize("name", [*USUAL, *map(sweep, FURTHER)])
def test_float_file(shared, photos, name):
    assert assert_as_its_makers(shared(f"models/onnx/{name}.onnx"), photos) >= 2


@pytest.mark.parametrize(
    ("name", "twin"), [sweep("yolo11n-pose_qdq", "yolo11n-pose"), sweep("yolov8n_int8", "yolov8n")]
)
def test_a_quantised_file_finds_what_its_float_twin_does(shared, photos, name, twin):
    path, like = shared(f"models/onnx/{name}.onnx"), shared(f"models/onnx/{twin}.onnx")
    assert assert_as_its_makers(path, photos, like=like) >= 2


@pytest.mark.soak
@pytest.mark.skipif(not OWN_FOLDER, reason="CLDARKNET_ONNX_FOLDER does not name a folder of models")
@pytest.mark.parametrize("path", OWN_FILES or [None], ids=lambda path: path and path.name)
def test_a_file_of_your_own(path):
    assert path, f"{OWN_FOLDER} has no .onnx file"
    if makers.load(path).quantised:
        pytest.skip("ONNX Runtime rounds a quantised file's activations, and we do not")
    assert_as_its_makers(path, PICTURES)
