"""`classes=`: reporting only some of a model's classes."""

import numpy as np
import pytest
from PIL import Image

from cldarknet import Classifier, CldarknetError, Detector
from cldarknet.formats.classes import class_ids
from tests.support.builders import assert_same_detections, cfg_text, random_pixels, write_model
from tests.support.onnx_models import PHOTO, Design, write_onnx

NAMES = ["a", "A", "tv", "tench, Tinca tinca", "1", "traffic light"]


@pytest.mark.parametrize(
    ("classes", "ids"),
    [
        ("A", (1,)),
        ("Television", (2,)),
        ("traffic_light, a,", (0, 5)),
        ("tench, Tinca tinca", (3,)),
        ("1", (4,)),
        (1, (1,)),
        (0, (0,)),
        ({"tv", "2", 0}, (0, 2)),
        (np.array([5, 2]), (2, 5)),
        (None, None),
    ],
)
def test_names_and_numbers(classes, ids):
    assert class_ids(classes, NAMES) == ids


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ("trafic light", "Did you mean 'traffic light'"),
        (-1, "from 0 to 5"),
        ([6], "from 0 to 5"),
        ([], "names no class"),
        (" ,", "names no class"),
        ([True, False], "not as True"),
        (1.0, "not as 1.0"),
        (b"a", "not as b'a'"),
    ],
)
def test_what_is_no_class(classes, message):
    with pytest.raises(CldarknetError, match=message):
        class_ids(classes, NAMES)


def test_every_call_takes_them(detector, tmp_path):
    Image.fromarray(pixels := random_pixels(90, 70)).save(path := tmp_path / "a.png")
    found, wanted = detector(pixels), [0]
    first = found[found.class_id == 0]
    assert 0 < len(first) < len(found)
    assert_same_detections(detector(pixels, classes=wanted), first)
    assert_same_detections(detector.batch([pixels] * 2, classes=iter(wanted))[1], first)
    assert_same_detections(next(detector.stream(path, classes="0")).detections, first)
    assert set(detector(pixels, classes=0, tile=True).class_id) == {0}
    detector(pixels, classes=wanted)
    wanted += [1, 2]  # the same list as in the call before
    assert_same_detections(detector(pixels, classes=wanted), found)


@pytest.mark.parametrize("task", ["detect", pytest.param("pose", marks=pytest.mark.sweep)])
def test_other_classes_do_not_use_up_a_models_limit(tmp_path, task):
    few, many = (
        Detector(write_onnx(tmp_path / f"{rows}.onnx", Design(task=task, choice="nms", rows=rows)))
        for rows in (2, 100)
    )
    found = many(PHOTO, thresh=0.01)
    rare = next(one for one in found.class_id if one not in few(PHOTO, thresh=0.01).class_id)
    expected = found[found.class_id == rare][:2]
    for own in few.batch([PHOTO] * 2, thresh=0.01, classes=rare):
        assert np.allclose(own.xyxy, expected.xyxy, atol=0.01)
        assert task == "detect" or np.allclose(own.keypoints, expected.keypoints, atol=0.01)


def test_a_classifier_ranks_only_those(tmp_path):
    cfg, weights = write_model(tmp_path, cfg_text("conv filters=4 | avgpool | softmax", channels=3))
    classifier, pixels = Classifier(cfg=cfg, weights=weights), random_pixels(20, 20)
    every = classifier(pixels)
    best = classifier(pixels, top=1, classes=every.labels[2:])
    assert (best.labels, best.confidence[0]) == ([every.labels[2]], every.confidence[2])
    assert classifier.batch([pixels], classes=3)[0].labels == ["3"]
