"""The public classes, as a program uses them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

import cldarknet
from cldarknet import CldarknetError, Detector, Network
from cldarknet.diagnostics.bench import sample_picture
from cldarknet.media.images.reader import read_image
from cldarknet.models.catalogue import MODELS
from cldarknet.tasks import tiles
from tests.support.builders import (
    TINY_DETECTOR,
    assert_same_detections,
    cfg_text,
    random_pixels,
    write_model,
)


def test_import_touches_no_driver():
    code = "import sys, cldarknet; print({'pyopencl', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert all(callable(getattr(cldarknet, name)) for name in cldarknet.__all__)


def test_every_kind_of_picture_gives_one_result(detector, tmp_path):
    pixels = random_pixels(90, 70)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    found = detector(pixels)
    assert_same_detections(found, detector(tmp_path / "a.png"))
    assert_same_detections(
        found, detector(str(tmp_path / "a.png"), bgr=True)
    )  # files have their own order
    assert_same_detections(found, detector(Image.fromarray(pixels)))
    assert_same_detections(found, detector(pixels[:, :, ::-1], bgr=True))
    assert set(found.labels) <= {"0", "1", "2"}
    assert found.xyxy.min() >= 0
    assert (found.xyxy <= [90, 70, 90, 70]).all()
    assert found[found.class_id == found.class_id[0]].labels[0] == found[0].labels[0]


def test_batches_match_single_pictures(detector):
    pictures = [random_pixels(30 + 9 * seed, 50, seed) for seed in range(7)]
    singles = [detector(picture) for picture in pictures]
    for single, batched in zip(singles, detector.batch(iter(pictures), batch=3), strict=True):
        assert_same_detections(single, batched)
    assert_same_detections(singles[0], detector(pictures[0]))  # the buffers have moved since
    assert detector.batch([]) == []


def test_large_batches_are_copied_by_several_threads(detector):
    pictures = [random_pixels(1200, 900, seed) for seed in range(9)]
    for picture, batched in zip(pictures, detector.batch(pictures, batch=5), strict=True):
        assert_same_detections(detector(picture), batched)


def test_a_batch_may_call_its_own_detector_for_the_next_picture(detector):
    pictures = [random_pixels(40, 50, seed) for seed in range(6)]
    singles = []
    feed = (singles.append(detector(picture)) or picture for picture in pictures)
    for batched, single in zip(detector.batch(feed, batch=2), singles, strict=True):
        assert_same_detections(single, batched)


def test_values_too_large_for_halves_are_an_error(tmp_path):
    layers = "conv filters=8 activation=linear | upsample stride=1 scale=1e7 | conv filters=6"
    cfg, weights = write_model(
        tmp_path, cfg_text(f"{layers} activation=linear | yolo classes=1 anchors=4,4", channels=3)
    )
    picture = random_pixels(10, 6)
    assert len(Detector(cfg=cfg, weights=weights)(picture, nms=0)) > 0
    with pytest.raises(CldarknetError, match="too large for fp16"):
        Detector(cfg=cfg, weights=weights, precision="fp16")(picture)
    with pytest.raises(CldarknetError, match="too large for fp16"):
        cldarknet.Network(cfg, weights, precision="fp16").forward(np.ones((1, 3, 6, 10)))


def test_threads_get_their_own_results(detector):
    pictures = [random_pixels(40 + seed, 50, seed) for seed in range(40)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(detector, pictures))
    for picture, result in zip(pictures, results, strict=True):
        assert_same_detections(result, detector(picture))


def test_the_cfg_decides_on_letterbox_unless_told(tmp_path, detector):
    cfg, weights = write_model(tmp_path, TINY_DETECTOR.replace("[net]", "[net]\nletter_box=1"), "b")
    pixels = random_pixels(50, 50)
    assert_same_detections(
        Detector(cfg=cfg, weights=weights, letterbox=False)(pixels), detector(pixels)
    )
    letterboxed = Detector(cfg=cfg, weights=weights)
    assert letterboxed.letterbox
    assert letterboxed(pixels).confidence[0] != detector(pixels).confidence[0]


def test_training_batch_costs_no_memory(tmp_path, detector):
    cfg, weights = write_model(tmp_path, TINY_DETECTOR.replace("[net]", "[net]\nbatch=64"), "b")
    other, pixels = Detector(cfg=cfg, weights=weights), random_pixels(50, 50)
    assert_same_detections(other(pixels), detector(pixels))
    assert other.device_memory == detector.device_memory


def test_names_by_number(tiny_model):
    names = {2: "c", 0: "a", 1: "b"}
    assert Detector(cfg=tiny_model[0], weights=tiny_model[1], names=names).names == ["a", "b", "c"]


def test_wrong_use_is_explained(tiny_model, detector, tmp_path):
    cfg, weights = tiny_model
    classifier = write_model(tmp_path, cfg_text("softmax"), "classifier")
    for message, call in {
        "2 names, but .* 3 classes": lambda: Detector(cfg=cfg, weights=weights, names=["a", "b"]),
        "both cfg= and weights=": lambda: Detector(cfg=cfg),
        "is a file, not a model's name": lambda: Detector(cfg),
        "Did you mean 'yolov4-tiny'": lambda: Detector("yolov4tiny"),
        "precision can be": lambda: Detector(cfg=cfg, weights=weights, precision="int8"),
        "finds no boxes": lambda: Detector(cfg=classifier[0], weights=classifier[1]),
        "thresh is a number from 0 to 1": lambda: detector(random_pixels(9, 9), thresh=25),
        "names is a file": lambda: Detector(cfg=cfg, weights=weights, names={"a", "b", "c"}),
        "labels is a list": lambda: detector(random_pixels(9, 9))[["0"] == "0"],
        "stride is a whole number": lambda: detector.stream("a.mp4", stride=0),
        "takes several pictures": lambda: detector.batch("dog.jpg"),
        r"\(N, 3, 32, 64\)": lambda: Network(cfg, weights).forward(np.zeros((1, 32, 64, 3))),
    }.items():
        with pytest.raises(CldarknetError, match=message):
            call()


@pytest.mark.parametrize("name", ["yolov2-tiny", "yolov3-tiny", "yolov4-tiny"])
def test_opencv_computes_the_same_boxes(name, tmp_path):
    """An independent reader of the same files. Its batch norm has another epsilon."""
    cfg, weights = write_model(tmp_path, MODELS[name].cfg.read_text())
    picture, peer = sample_picture((416, 416)), cv2.dnn.readNetFromDarknet(str(cfg), str(weights))
    found = Detector(cfg=cfg, weights=weights)(picture, thresh=0.005, nms=0)[:50]
    peer.setInput(cv2.dnn.blobFromImage(picture, 1 / 255))
    rows = np.concatenate(peer.forward(peer.getUnconnectedOutLayersNames()))
    corners = np.hstack((rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2))
    assert len(found) == 50
    for box, score, class_id in zip(
        found.xyxy / 416, found.confidence, found.class_id, strict=True
    ):
        same_box = np.abs(corners.clip(0, 1) - box).max(axis=1) < 1e-4
        theirs = rows[same_box, 5 + class_id]
        assert np.abs(theirs - (score if score > 0.2 else 0)).min() < 1e-3  # OpenCV's own floor


@pytest.mark.parametrize("size", [(100, 80), (500, 130), (1001, 777)], ids=str)
def test_every_small_object_is_whole_in_some_tile(size):
    regions = tiles.cover(np.zeros((*size[::-1], 3), np.uint8), (100, 80))
    assert regions[-1] == tiles.Region(0, 0, *size)
    covered = np.zeros((size[1] - 20 + 1, size[0] - 25 + 1), bool)  # the corners of a 25x20 object
    for r in (region for region in regions if region.width == 100):
        assert r.left + r.width <= size[0]
        covered[r.top : r.top + r.height - 20 + 1, r.left : r.left + r.width - 25 + 1] = True
    assert covered.all()


def test_tiles_find_small_objects_once(shared):
    detector = Detector(
        cfg=MODELS["yolov4-tiny"].cfg, weights=shared("models/yolov4-tiny.weights"), size=320
    )
    photo = Image.fromarray(read_image(shared("images/person.jpg")))
    small = np.asarray(photo.resize((160, 106)))[:, :90]  # without the horse
    canvas, corners = np.full((1500, 2000, 3), 128, np.uint8), [(0, 0), (880, 430), (1910, 1394)]
    for left, top in corners:
        canvas[top : top + 106, left : left + 90] = small
    assert 0 not in detector(canvas).class_id
    found = detector(canvas, tile=True)
    people = sorted(found[found.class_id == 0].xyxy.tolist())
    expected = np.tile(corners, 2) + np.array([191, 93, 273, 378]) / 4
    assert np.abs(people - expected).max() < 8
