"""What a program takes from a result: its JSON, its crops, its picture and others' objects."""

import gc
import io
import json
import pickle
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cldarknet import Classifier, CldarknetError, Detections
from cldarknet.results.detections import marks_of
from cldarknet.results.masks import Masks, Patch
from tests.support.builders import cfg_text, random_pixels, write_model
from tests.support.commands import MODEL, records
from tools.clips import write_clip

pytestmark = pytest.mark.usefixtures("workplace")

PIXELS = random_pixels(90, 70)
RED = np.full((200, 300, 3), (200, 0, 0), np.uint8)


@pytest.fixture
def notebook(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)


@pytest.fixture
def classifier(tmp_path):
    layers = cfg_text("conv filters=4 | avgpool | softmax", channels=3)
    cfg, weights = write_model(tmp_path, layers, "kinds")
    return Classifier(cfg=cfg, weights=weights)


def two(**more):
    boxes = np.array([[10.4, 20, 30.6, 50], [90, -5, 95, -1]], np.float32)
    scores, ids = np.array([0.9, 0.5], np.float32), np.array([16, 0], np.int32)
    return Detections(boxes, scores, ids, ["dog", "a\nb"], np.array([7, -1]), **more)


def shown(result):
    content = result._repr_jpeg_()
    return content and np.asarray(Image.open(io.BytesIO(content)))


def is_red(result):
    return np.abs(np.median(shown(result), axis=(0, 1)) - (200, 0, 0)).max() < 5


def test_json_is_the_commands(detector, classifier):
    Image.fromarray(PIXELS).save("a.png")
    write_clip(Path("clip.mp4"), [PIXELS] * 3)
    (record,) = records(*MODEL, "./a.png", "--no-save")
    assert record["detections"]
    assert json.loads(detector("./a.png").to_json()) == record
    assert detector(PIXELS).to_dict() == record | {"source": None}
    frames = detector.stream("clip.mp4", track=True)
    assert [one.to_dict() for one in frames] == records(*MODEL, "clip.mp4", "--track", "--no-save")
    best = classifier("a.png", top=2).to_dict()
    assert (best["source"], best["width"], len(best["classes"])) == ("a.png", 90, 2)


def test_an_unconfirmed_track_has_no_id():
    assert [row["track_id"] for row in two().to_dict()["detections"]] == [7, None]
    assert [mark.words[1] for mark in marks_of(two(), {})] == ["#7", "50%"]


def test_repr():
    assert repr(two(size=(90, 70))) == r"<Detections of 90x70: dog #7 90%, a\nb 50%>"
    assert repr(two()[[0] * 20]).endswith("dog #7 90%, and 12 more>")
    assert repr(two()[:0]) == "<Detections: nothing>"


def test_crops_are_copies_and_never_empty():
    dog, outside = two().crops(PIXELS)
    assert np.array_equal(dog, PIXELS[20:50, 10:31])
    assert not np.shares_memory(dog, PIXELS)
    assert np.array_equal(outside, PIXELS[:1, -1:])
    with pytest.raises(CldarknetError, match=r"is 45x70, but .* 90x70"):
        two(size=(90, 70)).crops(PIXELS[:, :45])


def test_a_file_is_read_again_unless_it_has_changed(detector, tmp_path, monkeypatch):
    Image.fromarray(PIXELS).save("a.png")
    found = pickle.loads(pickle.dumps(detector("a.png")))[:3]
    monkeypatch.chdir(tmp_path.parent)
    assert list(map(Image.Image.tobytes, found.crops())) == list(map(bytes, found.crops(PIXELS)))
    assert np.array_equal(found.draw(), found.draw(PIXELS))
    assert shown(found).shape == PIXELS.shape
    Image.fromarray(PIXELS // 2).save(tmp_path / "a.png")
    assert shown(found) is None
    with pytest.raises(CldarknetError, match=r"a\.png has changed"):
        found.crops()


def test_a_notebook_shows_the_picture_as_it_was(detector, classifier, notebook):
    pixels = RED[:, :, ::-1].copy()
    results = detector(pixels, bgr=True)[:0], classifier(pixels, bgr=True)
    pixels[...] = 0
    assert all(map(is_red, results))
    assert shown(pickle.loads(pickle.dumps(results[0]))) is None
    with pytest.raises(CldarknetError, match="pass the picture"):
        results[0].crops()


@pytest.mark.sweep
def test_a_notebook_keeps_only_the_latest_pictures(detector, notebook):
    large = np.zeros((3000, 4000, 3), np.uint8)
    results = detector.batch([RED, *[large] * 8, RED], thresh=1, batch=1)
    assert shown(results[0]) is None
    assert is_red(results[-1])


def test_kept_results_hold_no_pixels(detector, monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    large = np.zeros((1000, 1000, 3), np.uint8)
    Image.fromarray(large).save("a.bmp")

    def results():
        images = ["a.bmp", Path("a.bmp").read_bytes(), large.copy()]
        return detector.batch(images), [frame.detections for frame in detector.stream("a.bmp")]

    results()
    tracemalloc.start()
    kept = results()
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < large.size / 3
    assert [shown(found) is None for found in kept[0] + kept[1]] == [False, True, True, True]


def test_a_frame_has_its_picture(detector):
    Image.fromarray(RED).save("a.png")
    (frame,) = detector.stream("a.png", thresh=1)
    assert repr(frame) == "<Frame 0 of a.png, 300x200: nothing>"
    assert all(map(is_red, (frame, frame.detections, pickle.loads(pickle.dumps(frame)))))
    assert replace(frame, detections=two()).crops()[0].shape == (30, 21, 3)


def test_without_supervision(monkeypatch):
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(CldarknetError, match=r"\[supervision\]"):
        two().to_supervision()


@pytest.mark.extended
def test_supervision_takes_every_part(classifier):
    import supervision as sv

    patches = [Patch(12, 22, np.ones((5, 6), bool)), Patch(0, 0, np.zeros((0, 0), bool))]
    points = np.arange(1, 19, dtype=np.float32).reshape(2, 3, 3) / np.float32((1, 1, 20))
    corners = np.array([[[20, 20], [30, 30], [20, 40], [10, 30]]] * 2, np.float32)
    found = two(masks=Masks((90, 70), patches, list), keypoints=points, corners=corners)
    theirs = found.to_supervision()
    for name in "xyxy", "confidence", "class_id", "tracker_id", "mask":
        assert np.array_equal(getattr(theirs, name), getattr(found, name))
    assert theirs["class_name"].tolist() == found.labels
    poses = sv.KeyPoints.from_detections(theirs)
    assert np.array_equal(np.dstack((poses.xy, poses.keypoint_confidence)), points)
    for annotator in sv.MaskAnnotator, sv.OrientedBoxAnnotator, sv.LabelAnnotator:
        assert annotator().annotate(np.zeros_like(PIXELS), theirs).any()
    assert found[:0].to_supervision().is_empty()
    best = classifier(PIXELS)
    assert best.to_supervision().get_top_k(1)[0] == best.class_id[0]


@pytest.mark.extended
def test_jupyter_shows_the_picture(tiny_model):
    import nbclient
    import nbformat

    code = "import cldarknet, numpy\ncldarknet.Detector(cfg={!r}, weights={!r})".format(
        *map(str, tiny_model)
    )
    cell = nbformat.v4.new_code_cell(code + "(numpy.zeros((40, 60, 3), 'u1'))")
    done = nbclient.execute(nbformat.v4.new_notebook(cells=[cell]))
    output = done.cells[0].outputs[-1].data
    assert "image/jpeg" in output
    assert output["text/plain"].startswith("<Detections of 60x40")
