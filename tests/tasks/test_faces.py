"""FaceDetector and `cldarknet faces`, with OpenCV's own cascades."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from cldarknet import CldarknetError, FaceDetector
from cldarknet.base.resources import SAMPLE_PHOTO
from cldarknet.media.images.reader import read_image
from cldarknet.results.overlap import iou
from cldarknet.tasks.faces.catalogue import PUBLISHED, find_cascade
from tests.support.builders import write_square_finder
from tests.support.cascades import blotches, opencv_boxes, write_cascade
from tests.support.commands import MODEL, run
from tools.clips import write_clip

pytestmark = pytest.mark.usefixtures("workplace")
PHOTO = read_image(SAMPLE_PHOTO)
FACE = np.s_[66:161, 177:272]
KINDS = ["frontalface_default", "upperbody", "frontalface_alt2", "lbp_frontalface"]


@pytest.fixture(scope="module")
def faces():
    return FaceDetector()


def twins(ours, theirs):
    """How many of each side have a box on the other at an IoU of 0.9."""
    ours, theirs = (np.reshape(boxes, (-1, 2, 2)).astype(float) for boxes in (ours, theirs))
    a, b = (np.hstack((boxes.mean(axis=1), np.ptp(boxes, axis=1))) for boxes in (ours, theirs))
    is_twin = iou(a, b) >= 0.9
    return is_twin.any(axis=1).sum(), len(a), is_twin.any(axis=0).sum(), len(b)


@pytest.mark.parametrize("photos", ["faces", pytest.param("valid", marks=pytest.mark.soak)])
@pytest.mark.parametrize("name", KINDS)
@pytest.mark.sweep
def test_agrees_with_opencv_on_the_coco_sample(shared, name, photos):
    listed = shared(f"data/coco-sample/{photos}.txt")
    detector, path = FaceDetector(name), find_cascade(name)[0]
    pictures = (read_image(listed.parent / line) for line in listed.read_text().split())
    counts = np.sum([twins(detector(p).xyxy, opencv_boxes(path, p)) for p in pictures], axis=0)
    assert counts[3] > 10
    assert counts[0] >= 0.98 * counts[1]
    assert counts[2] >= 0.98 * counts[3]


@pytest.mark.soak
@pytest.mark.parametrize("name", PUBLISHED)
def test_every_published_cascade_gives_opencvs_hits(name):
    expected = opencv_boxes(find_cascade(name)[0], PHOTO, 1.1, 0)
    assert sorted(FaceDetector(name)(PHOTO, 1.1, 0).xyxy.tolist()) == expected


def test_a_face_in_the_far_corner_of_a_white_8k_picture(faces):
    pixels = np.full((4320, 7680, 3), 255, np.uint8)
    assert not len(faces(pixels, 2, 0))
    pixels[-256:, -512:] = PHOTO[:256]
    expected = opencv_boxes(find_cascade(None)[0], pixels, 2, 0)
    assert expected
    assert sorted(faces(pixels, 2, 0).xyxy.tolist()) == expected


@pytest.mark.parametrize("shape", [(1, 1), (23, 500), (500, 23)])
def test_a_picture_below_the_window_gives_no_boxes(faces, shape):
    found = faces(np.resize(PHOTO, (*shape, 3)))
    assert (found.xyxy.shape, found.labels) == ((0, 4), [])


def test_every_kind_of_picture_from_many_threads(faces):
    grey = np.asarray(Image.fromarray(PHOTO).convert("L"))
    calls = [
        lambda: faces(SAMPLE_PHOTO),
        lambda: faces(Image.fromarray(PHOTO)),
        lambda: faces(PHOTO[:, :, ::-1], bgr=True),
        lambda: faces(grey),
        lambda: faces(PHOTO[:300, :333], min_size=(60, 60)),
    ]
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda call: call(), calls * 3):
            assert found.labels == ["face"]
            np.testing.assert_allclose(found.xyxy, [[177, 66, 272, 161]], atol=2)


@pytest.mark.parametrize(
    "settings",
    [
        {"scale_factor": 1},
        {"min_neighbors": -1},
        {"min_size": "30"},
        {"min_size": 50, "max_size": 40},
    ],
    ids=str,
)
def test_bad_settings(faces, settings):
    with pytest.raises(CldarknetError, match=r"scale_factor is|min_neighbors is|size"):
        faces(PHOTO, **settings)


def test_the_command_draws_lists_and_takes_a_cascade_in_any_place():
    said = run("faces", str(SAMPLE_PHOTO)).stdout
    assert "face   91%  (177, 66) to (272, 161)" in said
    assert Path("predictions/astronaut.jpg").exists()
    eyes = str(find_cascade("eye")[0])
    for arguments in (["--cascade", "eye"], [eyes]):
        record = json.loads(run("faces", str(SAMPLE_PHOTO), *arguments, "--json", "-").stdout)
        assert [entry["label"] for entry in record["detections"]] == ["eye", "eye"]
    assert "both" in run("faces", "a.jpg", eyes, "--cascade", "eye", status=2).stderr
    assert "SOURCE" in run("faces", eyes, status=2).stderr


def detail(pixels):
    return np.abs(np.diff(pixels.astype(int), axis=1)).mean()


def test_blur_hides_a_face_and_nothing_else():
    Image.fromarray(PHOTO).save("a.png")
    run("faces", "a.png", "--blur")
    hidden = np.array(read_image("predictions/a.png"))
    assert detail(hidden[FACE]) < detail(PHOTO[FACE]) / 4
    hidden[56:171, 167:282] = PHOTO[56:171, 167:282]
    assert np.array_equal(hidden, PHOTO)


def test_blur_serves_detect_too():
    write_square_finder()
    pixels = np.zeros((360, 640, 3), np.uint8)
    pixels[150:196, 300:340] = 255
    Image.fromarray(pixels).save("a.png")
    run("detect", *MODEL, "a.png", "--blur")
    hidden = read_image("predictions/a.png").astype(int)
    assert np.ptp(hidden, axis=2).max() == 0  # no coloured box or label
    assert np.abs(np.diff(hidden[170, 290:350], axis=0)).max() < 128


def test_video_is_tracked_and_blurred_frame_by_frame(faces):
    write_clip(Path("a.mp4"), [np.roll(PHOTO[:256], 4 * step, axis=1) for step in range(12)])
    lines = run("faces", "a.mp4", "--track", "--blur", "--json", "-").stdout.splitlines()
    best = [json.loads(line)["detections"][0] for line in lines]
    assert [entry["track_id"] for entry in best] == [None] * 2 + [1] * 10
    for frame, entry in zip(faces.stream("a.mp4"), best, strict=True):
        assert frame.detections.xyxy[0].tolist() == faces(frame.image).xyxy[0].tolist()
        assert frame.detections.xyxy[0].tolist() == entry["box"]
    with av.open("predictions/a.mp4") as file:
        for step, frame in enumerate(file.decode(video=0)):
            pixels = np.roll(frame.to_ndarray(format="rgb24"), -4 * step, axis=1)
            assert detail(pixels[FACE]) < detail(PHOTO[FACE]) / 3


def test_a_tracked_face_stays_hidden_while_it_is_missed():
    Path("frames").mkdir()
    upside_down = PHOTO[:256].copy()
    upside_down[FACE] = PHOTO[FACE][::-1]
    for name, pixels in zip("abc", (PHOTO[:256], PHOTO[:256], upside_down), strict=True):
        Image.fromarray(pixels).save(f"frames/{name}.png")
    assert "c.png: 0 objects" in run("faces", "frames", "--track", "--blur").stdout
    assert detail(read_image("predictions/c.png")[FACE]) < detail(PHOTO[FACE]) / 4


def test_a_picture_with_too_many_hits_is_named_and_passed_over():
    for name, size in (("a", (900, 700)), ("b", (40, 40))):
        Image.fromarray(blotches(*size)).save(f"{name}.png")
    Path("a.xml").write_text("<annotation/>")  # as a shell's * would name it
    cascade = write_cascade(Path("any.xml"), stages=1)
    cascade.write_bytes(cascade.read_bytes().replace(b"<stages>", b"<!-- \xa9 --- --><stages>"))
    result = run("faces", "a.png", "a.xml", "b.png", "--cascade", "any.xml", status=1)
    assert "a.png: the cascade accepts over" in result.stderr
    assert result.stdout.startswith("b.png")
