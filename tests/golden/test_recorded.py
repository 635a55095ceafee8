"""Small whole networks against Darknet's results, which need no reference data.

recorded.npz was made by pjreddie's Darknet, as Debian's package 0.0.0+git20180914.61c9d02e.
"""

import numpy as np
import pytest

from cldarknet import Classifier, Detector, Network
from tests.support import recorded
from tests.support.builders import assert_close, assert_same_boxes
from tests.support.learning import Lesson

# That Darknet's batch norm divides by sqrt(variance) + 1e-6, and ours by sqrt(variance + 1e-5).
TOLERANCE = 1e-4


@pytest.fixture
def golden(name):
    with np.load(recorded.RECORDING) as arrays:
        return {key.split("/")[1]: arrays[key] for key in arrays if key.startswith(f"{name}/")}


@pytest.fixture
def files(tmp_path, name, golden):
    cfg, weights = recorded.write_network(tmp_path, name)
    assert recorded.fingerprint(cfg, weights).encode() == golden["fingerprint"], "record it again"
    return {"cfg": cfg, "weights": weights}


@pytest.mark.parametrize("name", [*recorded.DETECTORS, *recorded.CLASSIFIERS])
def test_outputs(files, golden):
    expected = [values.ravel() for key, values in golden.items() if key.startswith("output")]
    outputs = Network(**files).forward(recorded.inputs(1))
    assert_close([output.ravel() for output in outputs], expected, TOLERANCE)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *((name, "stretch") for name in recorded.DETECTORS),
        ("yolov3", "letterbox"),
        ("yolov2", "letterbox"),
    ],
)
def test_boxes_in_a_picture(files, golden, mode):
    picture = recorded.picture()
    detector = Detector(**files, letterbox=mode == "letterbox")
    found = detector(picture, golden[f"{mode} threshold"].item(), recorded.OVERLAP)
    corners = found.xyxy / np.tile(picture.shape[1::-1], 2)
    scores, centres, sizes = np.split(golden[mode], [2, 4], axis=1)
    clipped = np.hstack((centres - sizes / 2, centres + sizes / 2)).clip(0, 1)
    rows = np.column_stack((found.class_id, found.confidence, corners))
    assert_same_boxes(rows, np.hstack((scores, clipped)), TOLERANCE)


@pytest.mark.parametrize("name", ["resnext"])
def test_classes_of_a_picture(files, golden):
    best = Classifier(**files)(recorded.picture(), top=10)
    assert best.class_id.tolist() == np.argsort(-golden["picture"]).tolist()
    assert_close([best.confidence], [golden["picture"][best.class_id]], TOLERANCE)


@pytest.mark.parametrize("name", recorded.TRAINED)
def test_three_steps(device, files, golden, name):
    truths = recorded.TRUTHS[name]
    lesson = Lesson(device, files["cfg"], files["weights"], recorded.inputs(len(truths)), truths)
    start = lesson.values()
    losses = [lesson.step(step + 1) for step in range(recorded.STEPS)]
    assert losses == pytest.approx(golden["losses"], rel=1e-4)
    assert np.abs(lesson.values() - golden["weights"]).max() <= 5e-6
    assert np.median(np.abs(start - golden["weights"])) > 5e-5  # or the limit would say nothing
