"""Ids along paths that are known."""

from pathlib import Path

import numpy as np
import pytest

from cldarknet import Detections
from cldarknet.analytics.tracking import Tracker
from cldarknet.media.drawing import class_colour
from cldarknet.media.video.file import Video
from tests.support.builders import write_square_finder
from tests.support.commands import MODEL, records, run
from tools.clips import write_clip


def seen(*objects):
    """Each object is (centre x, centre y, score, class), 40 by 80 pixels."""
    rows = np.array(objects, np.float32).reshape(-1, 4)
    xyxy = np.tile(rows[:, :2], 2) + np.array([-20, -40, 20, 40], np.float32)
    class_id = rows[:, 3].astype(np.int32)
    return Detections(xyxy, rows[:, 2], class_id, [str(number) for number in class_id])


def ids(tracker, frames, rate=30):
    return [tracker.update(seen(*f), i / rate).tracker_id.tolist() for i, f in enumerate(frames)]


@pytest.mark.parametrize("seed", range(10))
def test_ids_survive_a_head_on_crossing(seed):
    """On the same line, with noise, and one hides the other as they pass."""
    noise, tracker = np.random.default_rng(seed), Tracker(0.25)
    frames = [
        [(x + noise.normal(), 100 + noise.normal(), 0.9, 0) for x in (5 * i, 300 - 5 * i)][
            : 1 if abs(i - 30) < 3 else 2
        ]
        for i in range(60)
    ]
    found = ids(tracker, frames)
    assert found[:28] + found[33:] == [[1, 2]] * 55
    assert tracker.counts == {"0": 2}


@pytest.mark.parametrize(("gap", "id_after"), [(10, 1), (29, 1), (40, 2)])
def test_ids_survive_a_gap(gap, id_after):
    frames = [[] if 20 <= i < 20 + gap else [(8 * i, 100, 0.9, 0)] for i in range(70)]
    assert ids(Tracker(0.25), frames) == [[1]] * 20 + [[]] * gap + [[id_after]] * (50 - gap)


def test_weak_detections_continue_a_track_but_start_none():
    frames = [[(2 * i, 100, 0.9 if i < 5 else 0.15, 0), (500, 100, 0.15, 0)] for i in range(60)]
    assert ids(Tracker(0.25), frames) == [[1]] * 60


def test_classes_keep_apart_and_a_flicker_is_not_counted():
    tracker, car = Tracker(0.25), (50, 50, 0.9, 0)
    frames = [[car], [(50, 50, 0.9, 1)], [car], [car, (300, 50, 0.9, 2)], [(300, 50, 0.9, 2), car]]
    assert ids(tracker, frames) == [[1], [2], [1], [1, 3], [3, 1]]
    assert tracker.counts == {"0": 1, "2": 1}


def test_dropped_frames_do_not_upset_the_prediction():
    tracker = Tracker(0.25)
    for index in [*range(15), 25, 26, 40, 41]:
        assert tracker.update(seen((9 * index, 0, 0.9, 0)), index / 30).tracker_id.tolist() == [1]


@pytest.mark.usefixtures("workplace")
def test_a_clip_with_a_crossing_and_a_gap():
    """The whole command, with a network whose one filter finds white squares."""
    write_square_finder()

    def centres(i):
        crossing = [(30 + 3 * i, 20 + i), (225 - 3 * i, 20 + i)]
        return crossing if 20 <= i < 30 else [*crossing, (20 + 3 * i, 112)]

    def picture(i):
        pixels = np.zeros((128, 256, 3), np.uint8)
        for x, y in centres(i):
            pixels[y - 8 : y + 8, x - 8 : x + 8] = 255
        return pixels

    write_clip(Path("a.mp4"), map(picture, range(65)))
    command = *MODEL, "a.mp4", "--track"
    ids_of = {0: set(), 1: set(), 2: set()}
    for i, record in enumerate(records(*command)):
        for entry in record["detections"]:
            centre = np.reshape(entry["box"], (2, 2)).mean(axis=0)
            distances = np.hypot(*(centres(i) - centre).T)
            if np.sort(distances)[1] > 24:  # the two are one blob as they cross
                ids_of[distances.argmin()].add(entry["track_id"])
    assert sorted(map(sorted, ids_of.values())) == [[1], [2], [3]]
    assert "a.mp4, distinct objects: 3 0" in run("detect", *command).stdout
    last = list(Video.of_file(Path("predictions/a.mp4")).frames())[-1].image.decode()
    trail = last[108:117, 20 + 3 * 50].astype(int)
    assert np.abs(trail - class_colour(0)).max(axis=1).min() < 70
