"""Counting through the command and `stream`: events, tables, crops and clips."""

import csv
import io
import json
from datetime import datetime
from pathlib import Path

import av
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from cldarknet import Detector
from cldarknet.cli import main
from cldarknet.formats.regions import Regions
from cldarknet.media.images.reader import read_image
from cldarknet.media.source import Source
from cldarknet.stream.zoning import Zoning
from tests.support.builders import write_square_finder
from tests.support.commands import MODEL, names_in, records, run
from tests.support.walks import squares
from tools.clips import LiveServer, write_clip

RATE = 10
DOOR, YARD = "door=128,0,128,128", "yard=.25,0,.75,0,.75,1,.25,1"


@pytest.fixture(autouse=True)
def clip(workplace):
    """A square goes from right to left in four seconds, and another stands in a corner."""
    write_square_finder()
    write_clip(Path("a.mp4"), (squares((230 - 5 * i, 80), (20, 20)) for i in range(40)), RATE)


def detect(*arguments, status=0):
    return run("detect", *MODEL, *arguments, status=status)


def events(*arguments):
    return [json.loads(line) for line in detect(*arguments, "--events", "-").stdout.splitlines()]


def frames_of(path):
    with av.open(str(path)) as file:
        return [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]


def test_events_and_totals():
    result = detect("a.mp4", "--line", DOOR, "--zone", YARD, "--events", "e.jsonl")
    enter, cross, leave = map(json.loads, Path("e.jsonl").read_text().splitlines())
    who = {"track_id": enter["track_id"], "label": "0", "source": "a.mp4"}
    when = {"frame": 24, "time": 2.4}  # its second frame at half its side beyond the line
    assert cross == {"event": "cross", "name": "door", "direction": "in", **who, **when}
    assert (enter["event"], enter["frame"], leave["event"]) == ("enter", 9, "leave")
    assert leave["duration"] == pytest.approx(128 / 50, abs=0.15)
    assert result.stdout.splitlines()[-3:] == [
        "a.mp4, distinct objects: 2 0",
        "a.mp4, line door: 1 in, 0 out",
        f"a.mp4, zone yard: 1 entered, 1 left after {leave['duration']} s on average, 0 inside",
    ]
    red, green, blue = frames_of("predictions/a.mp4")[0][120, 127:130].T.astype(int)
    assert (np.minimum(red, green) - blue).max() > 100  # the line is yellow

    detector = Detector(cfg=MODEL[0], weights=MODEL[1])
    shapes = {"lines": {"door": (128, 0, 128, 128)}, "zones": {"yard": YARD[5:]}}
    frames = list(detector.stream("a.mp4", **shapes))
    assert [event for frame in frames for event in frame.events] == [enter, cross, leave]
    assert [frames[index].counts["door"]["in"] for index in (23, 24)] == [0, 1]


def test_a_run_without_events_leaves_none_of_an_earlier_one():
    detect("a.mp4", "--line", DOOR, "--events", "e.jsonl", "--no-save")
    detect("a.mp4", "--line", DOOR, "--events", "e.jsonl", "--no-save", "--max-frames", "5")
    assert Path("e.jsonl").read_text() == ""


def test_each_source_has_its_own_shapes():
    Path("b.mp4").write_bytes(Path("a.mp4").read_bytes())
    Path("z.yaml").write_text(
        "lines: {any: [99, 0, 99, 128]}\nsources:\n  ./b.mp4: {lines: {own: [.5, 1, .5, 0]}}"
    )
    found = events("a.mp4", "b.mp4", "--zones", "z.yaml", "--no-save")
    expected = [("a.mp4", "any", "in"), ("b.mp4", "own", "out")]
    assert [(one["source"], one["name"], one["direction"]) for one in found] == expected
    Path("z.yaml").write_text("sources:\n  c.mp4: {lines: {own: [.5, 1, .5, 0]}}")
    assert "nothing for a.mp4" in detect("a.mp4", "--zones", "z.yaml", status=1).stderr


def test_mistakes_are_named():
    assert "needs two points" in detect("a.mp4", "--line", "door=1,2", status=2).stderr
    assert "cannot both" in detect("a.mp4", "--json", "-", "--events", "-", status=2).stderr
    assert "is an input" in detect("a.mp4", "--csv", "a.mp4", "--force", status=1).stderr
    Path("z.yaml").touch()
    assert "holds no line" in detect("a.mp4", "--zones", "z.yaml", status=1).stderr
    outside = detect("a.mp4", "--line", "far=900,0,900,99", "--max-frames", "1")
    assert "'far' lies outside a.mp4, of 256x128" in outside.stderr


def test_an_ignored_object_is_not_reported_but_is_blurred():
    Image.fromarray(squares((20, 20))).save("a.png")
    for source in "a.png", "a.mp4":
        lines = records(*MODEL, source, "--ignore", "0,0,60,0,60,60,0,60", "--blur")
        assert all(one["box"][1] > 50 for line in lines for one in line["detections"])
    for pixels in read_image("predictions/a.png"), *frames_of("predictions/a.mp4"):
        assert np.abs(np.diff(pixels[20, 6:34].astype(int), axis=0)).max() < 128


def test_what_fades_in_an_ignored_area_stays_blurred():
    pair = squares((50, 50), (200, 50))
    pictures = [pair] * 5 + [pair // 255 * 186] * 20
    write_clip(Path("b.mp4"), pictures, RATE)
    lines = records(*MODEL, "b.mp4", "--track", "--blur", "--ignore", ".5,0,1,0,1,1,.5,1")
    assert 0.1 < lines[-1]["detections"][0]["confidence"] < 0.25
    row = frames_of("predictions/b.mp4")[-1][50, 180:220].astype(int)
    assert np.abs(np.diff(row, axis=0)).max() < 90


def test_crops_of_a_video_make_no_sequence_of_photos():
    for name, brightness in ("b.png", 255), ("c.png", 255), ("d.png", 255), ("e.png", 186):
        Image.fromarray(squares((50, 50)) // 255 * brightness).save(name)
    assert records(*MODEL, "?.png", "a.mp4", "--save-crops")[:4] == records(*MODEL, "?.png")


def test_the_last_crossing_in_a_pipe_is_counted():
    content = io.BytesIO()
    for x in range(180, 120, -5):
        Image.fromarray(squares((x, 80))).save(content, "png")
    command = "detect", *MODEL, "-", "--line", DOOR, "--no-save", "--events", "-"
    result = CliRunner().invoke(main, command, content.getvalue())
    assert json.loads(result.stdout)["frame"] == 11
    assert "line door: 1 in, 0 out" in result.stderr


def test_saving_one_videos_shapes_leaves_those_of_its_folder():
    Path("z.yaml").write_text("sources: {.: {lines: {door: [5, 0, 5, 9]}}}")
    one, other = (Source(name, "", Path(name)) for name in ("a.mp4", "b.mp4"))
    Zoning(path="z.yaml").save(one, Regions())
    assert [list(Zoning(path="z.yaml").of(source).lines) for source in (one, other)] == [
        [],
        ["door"],
    ]


def test_a_table_has_the_jsons_objects_and_no_formula():
    Path("x.names").write_text('=1+1,"é"\n', "utf-8")
    lines = records(*MODEL, "x.names", "a.mp4", "--track", "--no-save", "--csv", "a.csv")
    with Path("a.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    objects = [(line["frame"], one) for line in lines for one in line["detections"]]
    assert len(rows) == len(objects) == 80
    for row, (frame, one) in zip(rows, objects, strict=True):
        assert (int(row["frame"]), row["track_id"]) == (frame, str(one["track_id"] or ""))
        assert [float(row[side]) for side in ("left", "top", "right", "bottom")] == one["box"]
        assert row["label"] == '\'=1+1,"é"'


def test_each_track_has_one_crop_and_each_object_of_a_photo():
    Image.fromarray(squares((50, 50), (150, 50), (200, 90))).save("b.png")
    Path("x.names").write_text("../up\n")
    detect("x.names", "a.mp4", "b.png", "--save-crops")
    names = names_in("predictions/crops/up")
    assert names == ["a_1.jpg", "a_2.jpg", "b_1.jpg", "b_2.jpg", "b_3.jpg"]
    for pixels in (read_image(f"predictions/crops/up/{name}").astype(int) for name in names):
        assert np.ptp(pixels, axis=2).max() < 30  # nothing is drawn on it
        assert np.abs(np.diff(pixels[12], axis=0)).max() > 200
    detect("x.names", "a.mp4", "b.png", "--save-crops", "--blur", "--output", "out")
    for pixels in (read_image(f"out/crops/up/{name}").astype(int) for name in names):
        assert np.abs(np.diff(pixels[12], axis=0)).max() < 128


@pytest.mark.sweep
def test_clips_begin_before_each_event_and_keep_time():
    def picture(index):
        passing = [230 - 5 * (index - start) for start in (60, 200) if 0 <= index - start < 40]
        pixels = squares(*((x, 80) for x in passing))
        pixels[120:, : index // 2] = 70  # a clock
        return pixels

    write_clip(Path("long.mp4"), map(picture, range(240)), RATE)
    first, second = events("long.mp4", "--line", DOOR, "--clips")
    assert names_in("predictions") == ["long_000084.mp4", "long_000224.mp4"]
    assert [Path(one["clip"]).name for one in (first, second)] == names_in("predictions")
    for event, length in (first, 71), (second, 56):
        frames = frames_of(event["clip"])
        assert len(frames) == pytest.approx(length, abs=1)
        clock = np.count_nonzero(frames[0][124, :120, 0] > 35)
        assert 2 * clock == pytest.approx(event["frame"] - 4 * RATE, abs=2)
        with av.open(event["clip"]) as file:
            assert file.duration / 1e6 == pytest.approx(length / RATE, abs=0.15)


@pytest.mark.sweep
def test_a_live_sources_events_have_the_time_of_day_and_add_to_the_log():
    """The server's white stripes are taken for squares, which enter the picture."""
    lengths = []
    with LiveServer(rate=20, size=(256, 128)) as server:
        for _ in range(2):
            detect(server.address, "--max-frames", "24", "--events", "e.jsonl", "--clips")
            found = [json.loads(line) for line in Path("e.jsonl").read_text().splitlines()]
            lengths.append(len(found))
    assert 0 < lengths[0] < lengths[1]
    assert {one["name"] for one in found} == {"picture"}
    assert all(datetime.fromisoformat(one["timestamp"]).tzinfo for one in found)
    assert all(frames_of(path) for path in {one["clip"] for one in found if "clip" in one})
    # Only the run's end, after the recording, can show that a missed object has left.
    assert {one["event"] for one in found if "clip" not in one} <= {"leave"}
