"""The model that comes with cldarknet. No test here can download anything: see conftest.py."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import cv2
import numpy as np
import pytest

from cldarknet import CldarknetError, Detector, Network
from cldarknet.base.resources import SAMPLE_PHOTO
from cldarknet.diagnostics.bench import sample_picture
from cldarknet.formats.darknet.weights import read_weights
from cldarknet.models.catalogue import BUILT_IN
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.results.overlap import iou
from tests.support.builders import ROOT
from tests.support.commands import records, run

PHOTO = str(SAMPLE_PHOTO)

pytestmark = pytest.mark.usefixtures("workplace")


def test_the_first_command_needs_no_model():
    result = run("detect", PHOTO, PHOTO.replace(".jpg", ".jp*"))
    assert "person" in result.stdout
    assert Path("predictions/astronaut.jpg").exists()
    said = " ".join(result.stderr.split())
    assert said.count("knows 20 classes: aeroplane, bicycle") == 1
    assert "tvmonitor. --model yolox-tiny knows 80." in said
    assert "knows" not in run("detect", "--model", BUILT_IN.name, PHOTO).stderr


def test_stray_text_is_not_taken_for_its_names():
    Path("notes.txt").write_text("holiday\n")
    assert records("notes.txt", PHOTO)[0]["detections"][0]["label"] == "person"


def test_a_mistyped_model_is_not_replaced_by_it():
    result = run("detect", "yolov4tiny", PHOTO, status=1)
    assert "Did you mean 'yolov4-tiny'" in result.stderr
    assert not result.stdout


def test_weights_alone_do_not_mean_the_built_in_cfg():
    assert "--cfg is missing" in run("detect", str(BUILT_IN.weights), PHOTO, status=2).stderr
    with pytest.raises(CldarknetError, match="both cfg= and weights="):
        Detector(weights=BUILT_IN.weights)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_it_finds_the_astronaut(precision):
    found = Detector(precision=precision)(PHOTO)
    assert found.labels[0] == "person"
    assert found.confidence[0] > 0.8


def test_it_is_listed_and_small():
    assert re.search(rf"{BUILT_IN.name} +20 .* built in", run("models").stdout)
    assert BUILT_IN.weights.stat().st_size <= 16 * 2**20
    read_weights(BUILT_IN.weights, Architecture(BUILT_IN.cfg).specs)


def test_opencv_agrees_on_the_heads():
    architecture = Architecture(BUILT_IN.cfg)
    size = architecture.input.width, architecture.input.height
    x = cv2.dnn.blobFromImage(sample_picture(size), 1 / 255)
    peer = cv2.dnn.readNetFromDarknet(str(BUILT_IN.cfg), str(BUILT_IN.weights))
    peer.setInput(x)
    theirs = peer.forward([f"conv_{head.index - 1}" for head in architecture.heads])
    for ours, raw in zip(Network(BUILT_IN.cfg, BUILT_IN.weights).forward(x), theirs, strict=True):
        ours, raw = (head.reshape(3, 25, -1) for head in (ours, raw))
        expected = 1 / (1 + np.exp(-raw))
        expected[:, :2] = 1.05 * expected[:, :2] - 0.025  # scale_x_y
        expected[:, 2:4] = raw[:, 2:4]
        assert np.abs(ours - expected).max() < 1e-3


@pytest.mark.parametrize(
    ("photo", "label", "centre_and_size"),
    [
        ("dog.jpg", "dog", (222, 380, 190, 320)),
        ("dog.jpg", "bicycle", (343, 285, 445, 300)),
        ("dog.jpg", "car", (578, 124, 222, 94)),
        ("person.jpg", "person", (232, 236, 82, 276)),
    ],
)
def test_it_finds_darknets_examples(shared, photo, label, centre_and_size):
    found = Detector()(shared(f"images/{photo}"))
    low, high = np.hsplit(found[np.isin(found.labels, [label])].xyxy, 2)
    assert iou(np.hstack(((low + high) / 2, high - low)), np.array([centre_and_size])).max() > 0.5


@pytest.mark.sweep
def test_the_manual_has_its_score(shared):
    with tarfile.open(shared("data/voc/voc-valid.tar")) as archive:
        archive.extractall(filter="data")
    scores = json.loads(run("map", "voc/voc.data", "--no-save", "--json", "-").stdout)
    stated = re.search(r"\n\| mAP@0\.5 \| (\S+)", (ROOT / "docs/performance.md").read_text("utf-8"))
    assert scores["map50"] == pytest.approx(float(stated[1]), abs=0.002)
    assert scores["map50"] >= 0.6


def test_training_can_start_from_it():
    Path("photos").mkdir()
    for number in range(5):
        shutil.copy(PHOTO, f"photos/{number}.jpg")
        Path(f"photos/{number}.txt").write_text(
            f"0 .4 .5 .{number + 3} .8\n1 .8 .8 .2 .{number + 1}"
        )
    run("init", "photos", "--model", BUILT_IN.name, "--size", "64")
    assert "PASCAL" not in Path("my.cfg").read_text("utf-8")
    said = run("train", "my.data", "my.cfg", "my.start.weights", "--steps", "1").stderr
    assert "Loaded 25 of 27 layers" in said
