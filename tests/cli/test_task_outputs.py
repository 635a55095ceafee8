"""What `detect` writes for masks, poses and rotated boxes, with a made-up predictor."""

import json
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from cldarknet import CldarknetError
from cldarknet.base.ranks import ALONE
from cldarknet.cli.run.job import Job
from cldarknet.cli.run.outputs import Outputs
from cldarknet.results.masks import Patch
from cldarknet.stream.loop import Selection
from cldarknet.stream.zoning import Zoning
from tests.support.findings import HEIGHT, WIDTH, Finder, block, boxes, pose, rotated, segments
from tools.clips import write_clip

NOISE = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
CORNERS = (50, -10), (90, 30), (60, 60), (20, 20)
POINTS = (20.126, 30, 0.1234567), (100, 50, 1)


@pytest.fixture(autouse=True)
def picture(workplace):
    Image.fromarray(NOISE).save("a.png")


def detect(found, source="a.png", track=False, **options):
    outputs = Outputs(**{"json_path": None, "force": False} | options)
    finder = Finder(find=lambda: found, track_above=0.25 if track else None)
    Job([source], Selection(), outputs, ALONE, track, Zoning()).run(finder, "Detecting")


def entries(found, **options):
    detect(found, json_path="a.json", **options)
    return json.loads(Path("a.json").read_text(), parse_constant=pytest.fail)["detections"]


def labels(found):
    detect(found, save_labels=True, force=True)
    lines = Path("predictions/a.txt").read_text().splitlines()
    return [list(map(float, line.split())) for line in lines]


def islands():
    pixels = np.zeros((60, 120), bool)
    pixels[:10, :10] = pixels[:40, 40:80] = pixels[45:, 100:] = True
    return Patch(30, 20, pixels)


def test_json_has_each_piece_of_a_mask_largest_first():
    first, empty = entries(segments(islands(), block(5, 5, 5, 5)), track=True)
    assert (first["track_id"], empty["polygons"]) == (None, [])
    assert [sorted(polygon) for polygon in first["polygons"]] == [
        [[70, 20], [70, 59], [109, 20], [109, 59]],
        [[130, 65], [130, 79], [149, 65], [149, 79]],
        [[30, 20], [30, 29], [39, 20], [39, 29]],
    ]


def test_json_has_only_its_tasks_key_and_replaces_earlier_results():
    plain = {"class_id": 0, "label": "person", "confidence": 0.9, "box": [10, 20, 190, 100]}
    assert entries(pose(POINTS)) == [plain | {"keypoints": [[20.13, 30, 0.123457], [100, 50, 1]]}]
    turned = {"box": [20, 0, 90, 60], "corners": list(map(list, CORNERS))}
    assert entries(rotated(CORNERS)) == [plain | turned]
    assert entries(segments(block(10, 20, 190, 100)))[0].keys() == {*plain, "polygons"}
    assert entries(boxes([10, 20, 190, 100])) == [plain]


def test_numbers_that_are_not_finite_spoil_no_file():
    lost = pose([(np.nan, np.inf, np.nan)])
    assert entries(lost)[0]["keypoints"] == [[None] * 3]
    assert labels(lost) == [[0, 0.5, 0.6, 0.9, 0.8, 0, 0, 0]]
    endless = rotated([(np.nan, 0), (-np.inf, 9), (9, 9), (9, 0)])
    assert entries(endless)[0]["corners"] == [[None, 0], [None, 9], [9, 9], [9, 0]]
    assert labels(endless) == []


def test_a_masks_label_fills_to_the_mask():
    found = segments(islands(), block(0, 0, 9, 1), islands(), classes=[1, 0, 0])
    ((class_id, *fractions),) = labels(found)  # neither the line, nor the second class
    polygon = (np.reshape(fractions, (-1, 2)) * (WIDTH, HEIGHT)).round().astype(np.int32)
    filled = cv2.fillPoly(np.zeros((HEIGHT, WIDTH), np.uint8), [polygon], 1).astype(bool)
    assert class_id == 1
    assert filled[found.mask[0]].all()
    assert (filled & ~found.mask[0]).sum() == 30 + 20  # the two shortest bridges
    assert cv2.contourArea(polygon) == 39 * 39 + 19 * 14 + 9 * 9


def test_labels_of_poses_and_rotated_boxes():
    assert labels(pose(POINTS)) == [[0, 0.5, 0.6, 0.9, 0.8, 0.10063, 0.3, 0.123457, 0.5, 0.5, 1]]
    mirrored = (60, -10), (20, 30), (50, 60), (90, 20)  # it has the same enclosing box
    assert labels(rotated(CORNERS, mirrored)) == [
        [0, 0.25, -0.1, 0.45, 0.3, 0.3, 0.6, 0.1, 0.2],
        [0, 0.3, -0.1, 0.1, 0.3, 0.25, 0.6, 0.45, 0.2],
    ]
    assert labels(segments()) == labels(pose(POINTS)[:0]) == labels(rotated(CORNERS)[:0]) == []


def test_labels_are_neither_replaced_nor_hidden_but_json_is_no_labels():
    found = segments(islands())
    entries(found)
    detect(found, save_labels=True, output="labels")
    with pytest.raises(CldarknetError, match=r"a\.txt exists"):
        detect(found, save_labels=True, output="labels")
    with pytest.raises(CldarknetError, match="would hide the labels"):
        detect(found, save_labels=True, output=".", force=True)


def test_printing_and_blurring_make_no_masks(capsys):
    found = segments(islands(), made=(made := []))
    detect(found, track=True)
    assert "(30, 20) to (150, 80)" in capsys.readouterr().out
    detect(found, blur=True, no_save=False, output="masks.png")
    detect(boxes(found.xyxy), blur=True, no_save=False, output="boxes.png")
    assert made == []
    with Image.open("masks.png") as one, Image.open("boxes.png") as other:
        assert np.array_equal(one, other)
        assert np.asarray(one)[20:80, 30:150].std() < NOISE.std() / 8


def test_video_is_tinted_as_a_still_is():
    found, grey = segments(block(31, 21, WIDTH, HEIGHT)), np.full_like(NOISE, 128)
    write_clip(Path("a.mp4"), [grey] * 2)
    detect(found, "a.mp4", no_save=False)
    with av.open("predictions/a.mp4") as file:
        frame = next(file.decode(video=0)).reformat(format="rgb24", src_colorspace="itu709")
    assert np.abs(frame.to_ndarray() - found.draw(grey).astype(int))[50:80, 50:160].mean() < 3
