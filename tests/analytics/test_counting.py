"""What lines and zones count, for paths that are known."""

from itertools import pairwise

import numpy as np
import pytest

from cldarknet import Tracker
from tests.support.walks import seen

PICTURE = np.zeros((600, 800, 3), np.uint8)
DOOR = {"door": (400, 100, 400, 500)}  # downwards, so "in" is to the left
YARD = {"yard": [(300, 200), (500, 200), (500, 400), (300, 400)]}


def path(*corners, step=8):
    """Of the feet, at an even pace."""
    counts = ((a, b, round(np.hypot(*np.subtract(b, a)) / step)) for a, b in pairwise(corners))
    return [point for a, b, count in counts for point in np.linspace(a, b, count, endpoint=False)]


def walk(feet, **shapes):
    """None is a frame in which the walker is not seen."""
    tracker, events = Tracker(fps=10, **shapes), []
    for point in feet:
        found = seen() if point is None else seen((point[0], point[1] - 40, 0.9, 0))
        tracker.update(found, PICTURE)
        events += tracker.events
    return events + tracker.finish(), tracker.counts


def ways(feet, line=DOOR["door"]):
    return [event["direction"] for event in walk(feet, lines={"door": line})[0]]


@pytest.mark.parametrize(
    ("line", "start", "end"),
    [
        ((400, 100, 400, 500), (500, 300), (300, 300)),
        ((400, 500, 400, 100), (300, 300), (500, 300)),
        ((100, 300, 700, 300), (400, 200), (400, 400)),
        ((0.875, 0.5, 0.125, 0.5), (400, 400), (400, 200)),
        ((200, 100, 600, 500), (500, 200), (300, 400)),
    ],
)
def test_in_is_to_the_right_of_one_who_walks_along_the_line(line, start, end):
    assert ways(path(start, end, start), line) == ["in", "out"]


def test_an_event_says_who_and_where():
    events, counts = walk(path((500, 300), (300, 300)), lines=DOOR)
    crossing = {"event": "cross", "name": "door", "direction": "in", "track_id": 1, "label": "0"}
    assert (events, counts) == ([crossing], {"door": {"in": 1, "out": 0}})


@pytest.mark.parametrize(("end", "expected"), [(300, ["in"]), (500, [])])
@pytest.mark.parametrize("seed", range(3))
def test_dithering_on_the_line_counts_once_or_not_at_all(seed, end, expected):
    sway = 400 + 15 * np.sin(np.arange(150) / 4) + np.random.default_rng(seed).normal(0, 3, 150)
    dithering = [(x, 300) for x in sway]
    feet = path((500, 300), (400, 300)) + dithering + path((400, 300), (end, 300))
    assert ways(feet) == expected


def test_someone_close_by_may_sway_and_lose_their_legs_for_a_frame():
    tracker = Tracker(fps=10, lines={"down": (400, 0, 400, 600), "across": (0, 560, 800, 560)})
    assert tracker.counts["down"] == {"in": 0, "out": 0}
    for step in range(100):
        x, bottom = 400 + 70 * np.sin(step / 3), 450 if step % 10 == 5 else 590
        tracker.update([[x - 120, 90, x + 120, bottom, 0.9, 0]], PICTURE)
    assert tracker.counts == {name: {"in": 0, "out": 0} for name in ("down", "across")}


def test_a_line_has_ends():
    assert ways(path((500, 550), (300, 550))) == []
    assert ways(path((500, 300), (500, 550), (300, 550), (300, 300), (500, 300))) == ["out"]


def test_a_crossing_counts_if_it_is_hidden_or_comes_before_the_id():
    feet = path((600, 300), (200, 300))
    assert ways([None if 360 < x < 440 else (x, y) for x, y in feet]) == ["in"]
    assert ways(path((404, 300), (300, 300))) == ["in"]


@pytest.mark.parametrize("afterwards", [0, 50])
def test_one_who_vanishes_through_the_door_is_counted(afterwards):
    assert ways(path((500, 300), (385, 300)) + [None] * afterwards) == ["in"]


def test_a_zone_gives_the_time_spent():
    events, counts = walk(path((200, 300), (600, 300), step=10), zones=YARD)
    assert [one["event"] for one in events] == ["enter", "leave"]
    assert events[1]["duration"] == 2
    assert counts == {"yard": {"inside": 0, "entered": 1, "left": 1}}


def test_dithering_on_a_zones_edge_is_one_stay():
    dithering = [(300 + 15 * np.sin(step / 4), 300) for step in range(150)]
    events, _ = walk(dithering + path((300, 300), (200, 300)), zones=YARD)
    assert [one["event"] for one in events] == ["enter", "leave"]


def test_a_zone_goes_by_the_feet_and_may_be_concave():
    assert walk(path((200, 420), (600, 420)), zones=YARD)[0] == []
    gate = {"u": "100,100,300,100,300,450,500,450,500,100,700,100,700,550,100,550"}
    assert walk(path((200, 300), (600, 300)), zones=gate)[1]["u"]["entered"] == 2


@pytest.mark.parametrize(("afterwards", "inside"), [(0, 1), (50, 0)])
def test_one_who_is_lost_in_a_zone_has_left_but_not_when_the_video_ends(afterwards, inside):
    _, counts = walk(path((350, 300), (450, 300)) + [None] * afterwards, zones=YARD)
    assert counts == {"yard": {"inside": inside, "entered": 1, "left": 1 - inside}}


def test_what_stands_in_an_ignored_area_is_no_object():
    tracker = Tracker(ignore=[YARD["yard"]])
    for _ in range(5):
        found = tracker.update(seen((400, 300, 0.9, 0), (400, 380, 0.9, 1)))
    assert (found.labels, tracker.objects) == (["1"], {"1": 1})
