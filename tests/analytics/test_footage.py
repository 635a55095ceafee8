"""People in the PETS 2009 footage, of Debian's opencv-doc, against their true tracks."""

import json
from collections import Counter
from pathlib import Path

import pytest

from tests.support.commands import run
from tools.score_tracks import score

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("workplace")]
FOOTAGE = "/usr/share/doc/opencv-doc/examples/data/vtest.avi"


def track(shared, *options):
    model = "--model", "yolov4-tiny", "--weights", str(shared("models/yolov4-tiny.weights"))
    outputs = "--no-save", "--json", "tracks.json", "--events", "events.json"
    result = run("detect", *model, FOOTAGE, "--classes", "person", "--track", *outputs, *options)
    return score(shared("data/pets/gt.txt"), Path("tracks.json")), result.stdout


def test_ids_hold_and_crossings_are_counted(shared):
    scores, text = track(shared, "--line", "middle=384,0,384,576")
    assert scores.idf1 >= 0.7
    assert scores.mota >= 0.65
    assert scores.switches <= 28
    assert scores.ids <= 26
    assert f"distinct objects: {scores.ids} person" in text
    events = map(json.loads, Path("events.json").read_text().splitlines())
    ways = Counter(event["direction"] for event in events)
    assert 12 <= ways["out"] <= 16 <= ways["in"] <= 20
    assert ways["out"] < ways["in"]


def test_a_stride_does_not_multiply_ids(shared):
    scores, _ = track(shared, "--stride", "3")
    assert scores.idf1 >= 0.6
    assert scores.ids <= 26
