"""CascadeClassifier against OpenCV 4.14's, call for call."""

import shutil

import cv2
import numpy as np
import pytest

from cldarknet import CascadeClassifier, CldarknetError
from cldarknet.base.resources import SAMPLE_PHOTO
from tests.support.cascades import blotches, write_cascade
from tests.support.migration import assert_alike, run_both_ways, with_a_blank

FILE = "haarcascade_frontalface_default.xml"
HEAD = cv2.imread(str(SAMPLE_PHOTO))[40:200, 150:300]
FACES = np.hstack([HEAD, cv2.resize(HEAD, None, fx=0.5, fy=0.5).repeat(2, 0), HEAD[:, ::-1]])
FACES = np.vstack([FACES, np.tile(cv2.resize(HEAD, (75, 80)), (1, 5, 1))])
GREY = cv2.cvtColor(FACES, cv2.COLOR_BGR2GRAY)
METHODS = [
    ("detectMultiScale", {}),
    ("detectMultiScale2", {}),
    ("detectMultiScale3", {"outputRejectLevels": True}),
]


@pytest.fixture(scope="module")
def both():
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # with more, OpenCV's order depends on how they share the picture
    yield [
        kind(cv2.data.haarcascades + FILE) for kind in (CascadeClassifier, cv2.CascadeClassifier)
    ]
    cv2.setNumThreads(threads)


def compare(both, method, *arguments, **named):
    ours, theirs = (getattr(each, method)(*arguments, **named) for each in both)
    assert_alike(ours, theirs, 1e-5)
    return ours if method == "detectMultiScale" else ours[0]


@pytest.mark.parametrize(("method", "extra"), METHODS)
@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((FACES,), {}),
        ((GREY, 1.3, 5), {}),
        ((GREY, 1.2, 0), {}),
        ((GREY[20:125, 20:120], 1.015, 0), {}),  # scales that share a size of box
        ((GREY,), {"minNeighbors": 4, "minSize": (60, 60), "flags": cv2.CASCADE_SCALE_IMAGE}),
        ((GREY, 1.1, 1, 0, [30, 30], np.array([60, 60])), {}),
        ((GREY, 1.1, 1, 0, (90, 90), (30, 30)), {}),
    ],
)
def test_same_results(both, method, extra, arguments, named):
    assert len(compare(both, method, *arguments, **named, **extra)) > 1


@pytest.mark.parametrize(("method", "extra"), METHODS)
def test_same_empty_results(both, method, extra):
    for picture in (None, GREY[:0], GREY[:10, :10], blotches(60, 40)):
        assert compare(both, method, picture, **extra) == ()


@pytest.mark.usefixtures("both")  # for its one thread
def test_script(tmp_path):
    photos = with_a_blank(tmp_path, SAMPLE_PHOTO)
    (boxes, eyes), nothing = run_both_ways("faces_and_eyes", photos, tolerance=0)
    assert len(boxes)
    assert any(map(len, eyes))
    assert nothing == ((), [])


@pytest.mark.usefixtures("both")
@pytest.mark.parametrize("profile", ["cpu", "gpu"])
@pytest.mark.parametrize("kind", ["trees", "lbp"])
def test_scores_from_both_kernels(tmp_path, device, kind, profile):
    path = str(write_cascade(tmp_path / "a.xml", kind))
    pair = CascadeClassifier(path, device=device.with_profile(profile)), cv2.CascadeClassifier(path)
    for neighbors in (0, 1):
        arguments = blotches(93, 61), 1.3, neighbors
        assert len(compare(pair, "detectMultiScale3", *arguments, outputRejectLevels=True))


def test_a_missing_file_leaves_it_empty(tmp_path, caplog):
    assert CascadeClassifier().empty()
    for name in (tmp_path / FILE, tmp_path, "", "nothing.xml", cv2.data.haarcascades + "no.xml"):
        classifier = CascadeClassifier(name)
        assert classifier.empty()
        assert classifier.load(name) is False
        with pytest.raises(CldarknetError, match=r"is empty: (there is no file|no cascade is)"):
            classifier.detectMultiScale(GREY)
    assert "there is no file nothing.xml." in caplog.messages
    assert classifier.load(FILE) is True
    assert classifier.getOriginalWindowSize() == (24, 24)


def test_opencv_5s_empty_folder_stands_for_the_published_file(tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    shutil.copy(cv2.data.haarcascades + FILE, tmp_path / "models")
    monkeypatch.setattr(cv2.__spec__, "submodule_search_locations", [str(tmp_path)])
    assert not CascadeClassifier(f"{tmp_path}/data/{FILE}").empty()


def test_bad_input(both, tmp_path):
    (tmp_path / "a.xml").write_text("<html></html>")
    with pytest.raises(CldarknetError, match="is a web page"):
        CascadeClassifier(tmp_path / "a.xml")
    with pytest.raises(CldarknetError, match="uint8"):
        both[0].detectMultiScale(GREY / 255)
    with pytest.raises(CldarknetError, match="scale_factor"):
        both[0].detectMultiScale(GREY, 1.0)
