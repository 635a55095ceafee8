"""Ids along paths that are known."""

from pathlib import Path

import numpy as np
import pytest

from cldarknet import CldarknetError, Detections, Tracker
from cldarknet.media.drawing import class_colour
from cldarknet.media.video.file import Video
from tests.support.builders import write_square_finder
from tests.support.commands import MODEL, records, run
from tests.support.walks import seen, squares
from tools.clips import write_clip

NEW = [[-1]] * 2  # the frames before a track is confirmed


def ids(tracker, frames, rate=30):
    found = (tracker.update(seen(*frame), time=i / rate) for i, frame in enumerate(frames))
    return [one.tracker_id.tolist() for one in found]


@pytest.mark.parametrize("seed", range(10))
def test_ids_survive_a_head_on_crossing(seed):
    """On the same line, with noise, and one hides the other as they pass."""
    noise, tracker = np.random.default_rng(seed), Tracker()
    frames = [
        [(x + noise.normal(), 100 + noise.normal(), 0.9, 0) for x in (5 * i, 300 - 5 * i)][
            : 1 if abs(i - 30) < 3 else 2
        ]
        for i in range(60)
    ]
    found = ids(tracker, frames)
    assert found[2:28] + found[33:] == [[1, 2]] * 53
    assert tracker.objects == {"0": 2}


@pytest.mark.parametrize("rate", [5, 30, 120])
@pytest.mark.parametrize(("gap", "id_after"), [(0.4, 1), (2, 1), (4, 2)])
def test_ids_survive_a_gap_of_seconds_at_any_rate(gap, id_after, rate):
    times = np.arange(7 * rate) / rate
    frames = [[] if 1 <= time < 1 + gap else [(80 * time, 100, 0.9, 0)] for time in times]
    found = ids(Tracker(), frames, rate)
    assert (found[rate - 1], found[-1]) == ([1], [id_after])


@pytest.mark.parametrize(("speed", "id_after"), [(3, 2), (0, 1)])
def test_only_what_stood_still_keeps_its_id_while_the_camera_is_away(speed, id_after):
    tracker = Tracker()
    for step in range(110):
        found = tracker.update(seen((speed * step, 99, 0.9, 0)), time=step / 10 + 8 * (step > 99))
    assert found.tracker_id.tolist() == [id_after]


def test_a_slow_source_confirms_what_it_often_misses():
    frames = [[(30 * i, 100, 0.5, 0)] if i % 3 else [] for i in range(9)]
    assert ids(Tracker(), frames, rate=4)[-1] == [1]


def test_ids_hold_when_the_picture_changes_its_size():
    tracker = Tracker()
    for scale in [2] * 5 + [1]:
        box = [*(scale * np.array([200, 100, 240, 180])), 0.9, 0]
        found = tracker.update([box], np.zeros((scale * 300, scale * 400, 3), np.uint8))
    assert found.tracker_id.tolist() == [1]


def test_a_parked_car_keeps_its_id_behind_a_bus():
    car = [(300, 100, 0.9, 0)]
    assert ids(Tracker(), [car] * 200 + [[]] * 100 + [car], rate=10)[-1] == [1]


def test_one_who_comes_in_where_another_has_left_is_new():
    tracker, picture = Tracker(), np.zeros((200, 300, 3), np.uint8)
    for x in [*range(200, 300, 4), *[None] * 20, *range(290, 200, -4)]:
        found = tracker.update(seen((x, 100, 0.9, 0)) if x else seen(), picture)
    assert found.tracker_id.tolist() == [2]


def test_weak_detections_continue_a_track_but_start_none():
    frames = [[(2 * i, 100, 0.9 if i < 5 else 0.15, 0), (500, 100, 0.15, 0)] for i in range(60)]
    assert ids(Tracker(), frames) == NEW + [[1]] * 58


def test_a_doubtful_thing_that_never_moves_keeps_its_id_but_its_weak_boxes_are_not_reported():
    stone = [[(50, 50, score, 0)] for score in [0.4] * 12 + [0.15, 0.15, 0.4]]
    assert ids(Tracker(), stone)[-4:] == [[1], [], [], [1]]


def test_a_flicker_gets_no_id_and_uses_none_up():
    tracker, ghost, car = Tracker(), (300, 50, 0.9, 2), (50, 50, 0.9, 0)
    assert ids(tracker, [[ghost], [ghost], *[[car]] * 9]) == NEW + NEW + [[1]] * 7
    assert tracker.objects == {"0": 1}


def test_a_class_that_wavers_is_one_object():
    """Now a car, now a truck, and now both at once, since NMS works within a class."""
    classes = [[2], [2], [7], [2, 7], [7], [2], [7, 2], [2]] * 4
    frames = [[(4 * i, 50, 0.9 - k / 50, k) for k in own] for i, own in enumerate(classes)]
    assert ids(tracker := Tracker(), frames) == NEW + [[1]] * 30
    assert tracker.objects == {"2": 1}


def test_dropped_frames_do_not_upset_the_prediction():
    tracker = Tracker()
    found = [
        tracker.update(seen((9 * i, 0, 0.9, 0)), time=i / 30) for i in [*range(15), 25, 26, 40]
    ]
    assert [one.tracker_id.tolist() for one in found] == NEW + [[1]] * 16


@pytest.mark.parametrize("bgr", [False, True])
def test_colours_tell_two_that_meet_and_turn_back(bgr):
    """By their motion alone, they would have passed each other."""
    tracker = Tracker(fps=10)
    for step in range(40):
        apart = 8 * abs(step - 20)
        picture, places = np.full((200, 600, 3), 128, np.uint8), (300 - apart, 300 + apart)
        for x, colour in zip(places, ((200, 30, 30), (30, 30, 200)), strict=True):
            picture[60:140, x - 20 : x + 20] = colour
        objects = [(x, 100, 0.9, 0) for x in places] if apart > 20 else []
        found = tracker.update(seen(*objects), picture, bgr=bgr)
    assert found.tracker_id.tolist() == [1, 2]


def test_ids_hold_while_the_camera_shakes():
    """Three who look alike stand in a row, and each jolt is about as large as their distance."""
    noise, tracker = np.random.default_rng(0), Tracker()
    scene = np.kron(noise.integers(0, 256, (40, 50, 1)), np.ones((16, 16, 3))).astype(np.uint8)
    for x in 300, 360, 420:
        scene[260:340, x - 20 : x + 20] = 99
    for left, top in noise.integers(50, 150, (30, 2)):
        row = seen(*((x - left, 300 - top, 0.9, 0) for x in (300, 360, 420)))
        found = tracker.update(row, scene[top : top + 480, left : left + 640])
    assert (found.tracker_id.tolist(), tracker.objects) == ([1, 2, 3], {"0": 3})


def test_a_bus_that_passes_a_fixed_camera_moves_no_track():
    noise, tracker = np.random.default_rng(0), Tracker()
    scene, bus = np.kron(noise.integers(0, 256, (2, 30, 40, 1)), np.ones((16, 16, 3))).astype("u1")
    for step in range(30):
        scene[200:] = np.roll(bus[200:], 60 * max(step - 10, 0), axis=1)
        found = tracker.update(seen((300, 100, 0.9, 0), (360, 100, 0.9, 0)), scene)
    assert (found.tracker_id.tolist(), tracker.objects) == ([1, 2], {"0": 2})


def test_takes_rows_and_a_users_own_detections():
    own = Detections([[0, 0, 40, 80]], [0.9], [3], ["cart"])
    for given, label in ([[0, 0, 40, 80, 0.9, 3]], "3"), (own, "cart"):
        tracker = Tracker()
        assert [tracker.update(given).tracker_id.tolist() for _ in range(3)] == [*NEW, [1]]
        assert len(tracker.update([])) == 0
        assert tracker.objects == {label: 1}


def test_boxes_that_are_not_finite_are_left_out():
    tracker, rows = Tracker(), [[np.nan, 0, 9, 9, 0.9, 0], [0, 0, np.inf, 9, 0.9, 0]]
    for _ in range(3):
        found = tracker.update([*rows, [50, 50, 50, 50, 0.9, 0], [0, 0, 40, 80, 0.9, 0]])
    assert found.xyxy.tolist() == [[50, 50, 50, 50], [0, 0, 40, 80]]


def test_mistakes_are_explained():
    tracker = Tracker()
    with pytest.raises(CldarknetError, match="The picture comes second"):
        tracker.update(np.zeros((8, 8, 3), np.uint8))
    tracker.update([], time=5)
    with pytest.raises(CldarknetError, match="Each video needs its own Tracker"):
        tracker.update([], time=0)
    with pytest.raises(CldarknetError, match="needs the picture"):
        Tracker(lines={"door": (0.5, 0, 0.5, 1)}).update([])


@pytest.mark.usefixtures("workplace")
def test_a_clip_with_a_crossing_and_a_gap():
    """The whole command, with a network whose one filter finds white squares."""
    write_square_finder()

    def centres(i):
        crossing = [(30 + 3 * i, 20 + i), (225 - 3 * i, 20 + i)]
        return crossing if 20 <= i < 30 else [*crossing, (20 + 3 * i, 112)]

    write_clip(Path("a.mp4"), (squares(*centres(i)) for i in range(65)))
    command = *MODEL, "a.mp4", "--track"
    ids_of = {0: set(), 1: set(), 2: set()}
    for i, record in enumerate(records(*command)[2:], 2):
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
