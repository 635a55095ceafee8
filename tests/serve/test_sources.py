"""The sources that the service watches: their counts, shapes and pictures."""

import base64
from pathlib import Path

import pytest

from cldarknet.formats.regions import Regions
from cldarknet.formats.zone_file import read_zones
from cldarknet.serve.watching import WatchSettings
from cldarknet.stream.zoning import Zoning
from tests.support.serving import (
    camera,
    decoded,
    encoded,
    has_stripes,
    serving,
    square_finder,
    squares,
    wait_for,
    write_walk,
)

DOOR = [0.5, 0, 0.5, 1]
LEFT_HALF = [0, 0, 0.5, 0, 0.5, 1, 0, 1]
FRAME = "/sources/0/frame.jpg"


@pytest.fixture
def finder(workplace):
    write_walk("walk.mp4", rate=200)
    return square_finder()


def show(client, server, pixels):
    """Wait until the service has searched this picture. Two earlier ones may be on their way."""
    server.picture, before = encoded(pixels), client.metric("cldarknet_frames_total")
    wait_for(lambda: client.metric("cldarknet_frames_total") > before + 3)


def test_a_file_is_counted_and_can_play_again(finder):
    written = []
    zoning = Zoning(Regions.of({"door": DOOR}))
    settings = WatchSettings(zoning=zoning, on_events=written.extend)
    with serving(finder, "walk.mp4", settings=settings) as client:
        source = client.ended()
        assert (source["name"], source["width"], source["height"]) == ("walk.mp4", 256, 128)
        assert source["counts"] == {"door": {"in": 1, "out": 0}}
        assert source["events"] == written
        assert [(one["event"], one["label"]) for one in written] == [("cross", "square")]
        assert client.ask("/sources/0/replay", b"").status == 200
        assert (client.ended()["counts"], len(written)) == (source["counts"], 2)
        assert client.metric("cldarknet_events_total", kind="in") == 2
        assert client.metric("cldarknet_frames_total") == 80


@pytest.mark.sweep
def test_a_frame_has_its_shapes_unless_they_are_not_wanted(finder):
    settings = WatchSettings(zoning=Zoning(Regions.of({"door": DOOR})))
    with serving(finder, "walk.mp4", settings=settings) as client:
        client.ended()
        drawn, bare = client.ask(FRAME), client.ask(f"{FRAME}?shapes=0")
        assert decoded(drawn.body)[110, 126:130].max() > 150
        assert decoded(bare.body)[110, 126:130].max() < 20
        assert client.ask(FRAME, headers={"If-None-Match": drawn.headers["ETag"]}).status == 304


def test_shapes_count_and_are_kept_beside_those_of_other_sources(finder):
    Path("zones.yaml").write_text("# Mine.\nsources:\n  other.mp4: {lines: {a: [0, 0, 9, 9]}}\n")
    settings = WatchSettings(zoning=Zoning(Regions.of({"fixed": DOOR}), "zones.yaml"))
    shapes = {"lines": {"<b>: #é": DOOR}, "zones": {"no": LEFT_HALF}, "ignore": []}
    with serving(finder, "walk.mp4", settings=settings) as client:
        client.ended()
        assert client.put_shapes(**shapes).json == shapes == client.source()["shapes"]
        client.ask("/sources/0/replay", b"")
        counts = client.ended()["counts"]
    assert (counts["fixed"]["in"], counts["<b>: #é"]["in"], counts["no"]["entered"]) == (1, 1, 1)
    kept = read_zones("zones.yaml")
    assert (kept["walk.mp4"].as_data(), list(kept["other.mp4"].lines)) == (shapes, ["a"])
    assert Path("zones.yaml").read_text().startswith("# Mine.")


def test_shapes_that_are_refused_change_nothing(finder):
    zoning = Zoning(Regions.of({"fixed": DOOR}), "zones.yaml", may_be_new=True)
    with serving(finder, "walk.mp4", settings=WatchSettings(zoning=zoning)) as client:
        for shapes, reason in [
            ({"lines": {"a": [0, 0, 1]}}, "has 3 numbers"),
            ({"lines": {"a": {"x": 1}}}, "must be numbers"),
            ({"lines": {"a": [0, 0, 1, float("nan")]}}, "must be numbers"),
            ({"lines": {"a\nb": DOOR}}, "one line of text"),
            ({"lines": {"\ud800": DOOR}}, "one line of text"),
            ({"lines": {"fixed": DOOR}}, "set by an option"),
            ({"ignore": 7}, "list of areas"),
            ({"file": "other.yaml"}, "lines, zones and ignore"),
        ]:
            reply = client.put_shapes(**shapes)
            assert (reply.status, reason in reply.json["error"]) == (400, True), reply.json
        assert not Path("zones.yaml").exists()
        Path("zones.yaml").write_text("lines: [")  # someone is editing it
        assert client.put_shapes(lines={"a": DOOR}).status == 409
        assert Path("zones.yaml").read_text() == "lines: ["
        assert client.source()["shapes"]["lines"] == {}


def test_a_camera_keeps_its_counts_while_it_is_away_and_never_shows_its_password(finder, caplog):
    settings = WatchSettings(zoning=Zoning(path="zones.yaml", may_be_new=True), away_after=0.2)
    with camera(squares()) as server, serving(finder, server.address, settings=settings) as client:
        client.put_shapes(zones={"yard": LEFT_HALF})
        show(client, server, squares((40, 56)))
        (event,) = wait_for(lambda: client.source()["events"])
        assert (event["event"], event["name"], "timestamp" in event) == ("enter", "yard", True)
        assert client.ask("/sources/0/replay", b"").status == 409
        server.status = 503
        wait_for(lambda: client.ask("/health").json["status"] == "degraded")
        assert (client.source()["state"], client.metric("cldarknet_source_up")) == ("away", 0)
        assert client.ask("/detect", encoded(squares((8, 8)))).json["detections"]
        server.status = 200
        wait_for(lambda: client.source()["state"] == "live")
        assert client.source()["counts"]["yard"]["entered"] >= 1
        said = b"".join(client.ask(path).body for path in ("/sources", "/health", "/metrics"))
        (watched,) = client.service.watched
    assert "hunter2" not in said.decode() + caplog.text + Path("zones.yaml").read_text()
    assert "Trying again." in caplog.text
    assert list(Zoning(path="zones.yaml").of(watched.source).zones) == ["yard"]  # after a restart


def test_a_camera_that_refuses_us_is_asked_again(finder):
    settings = WatchSettings(retry_after=0.1)
    with camera(squares()) as server, serving(finder, server.address, settings=settings) as client:
        show(client, server, squares())
        server.status = 403
        assert "Check the user and password" in wait_for(lambda: client.source()["error"])
        server.status = 200
        wait_for(lambda: client.ask("/health").json["status"] == "ok")


@pytest.mark.parametrize(
    "kind", ["still", *(pytest.param(one, marks=pytest.mark.sweep) for one in ("video", "live"))]
)
@pytest.mark.parametrize("blurs", [False, True])
def test_blur_hides_what_is_found_in_ignored_areas_too(finder, kind, blurs):
    """No box is drawn in an ignored area, so only blurring can take the stripes away."""
    pixels = squares((44, 56))  # where the walk ends
    Path("still.png").write_bytes(encoded(pixels))
    settings = WatchSettings(zoning=Zoning(Regions.of(ignore=[LEFT_HALF])), blurs=blurs)
    with camera(pixels) as server:
        source = {"still": "still.png", "video": "walk.mp4", "live": server.address}[kind]
        with serving(finder, source, settings=settings) as client:
            wait_for(lambda: client.source()["width"]) if kind == "live" else client.ended()
            for path in (FRAME, f"{FRAME}?shapes=0"):
                assert has_stripes(client.ask(path).body, 44, 56) != blurs


@pytest.mark.parametrize("blurs", [False, True])
def test_blur_holds_for_the_pages_photo_whatever_it_asks(finder, blurs):
    picture = encoded(squares((44, 56)))
    with serving(finder, settings=WatchSettings(blurs=blurs)) as client:
        reply = client.post_form("/preview", image=picture, thresh=1).json
        assert has_stripes(base64.b64decode(reply["jpeg"]), 44, 56) != blurs
        assert client.ask("/preview?thresh=1", picture).status == 400
