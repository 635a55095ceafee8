"""`cldarknet serve` as it is typed."""

import json
import os
import socket
from pathlib import Path

import pytest

from tests.support.builders import write_square_finder
from tests.support.commands import MODEL, records, run
from tests.support.onnx_models import write_onnx
from tests.support.serving import (
    camera,
    encoded,
    reply_on,
    serving_apart,
    squares,
    wait_for,
    write_walk,
)


@pytest.fixture(autouse=True)
def files(workplace):
    write_square_finder()
    write_walk("walk.mp4", rate=200)
    Path("photo.png").write_bytes(encoded(squares((40, 56))))


def test_it_answers_as_detect_does_counts_and_stops_at_sigterm():
    (expected,) = records(*MODEL, "photo.png", "--no-save")
    zones = "--line", "door=128,0,128,128", "--events", "events.jsonl"
    with (
        camera(squares()) as server,
        serving_apart(*MODEL, "walk.mp4", server.address, *zones) as client,
    ):
        assert client.url.startswith("http://127.0.0.1:")
        reply = client.ask("/detect", Path("photo.png").read_bytes()).json
        assert reply == expected | {"source": None}
        client.ended()
        wait_for(lambda: client.source(1)["state"] == "live")
        unfinished = client.begin(b"?", 99)
        client.ask("/health")  # by now that has been taken on
        client.service.terminate()
        assert reply_on(unfinished).status == 503
        said = client.service.communicate(timeout=60)[1]
    assert client.service.returncode == 0
    assert "walk.mp4, line door: 1 in, 0 out" in said
    assert "Traceback" not in said
    assert json.loads(Path("events.jsonl").read_text())["direction"] == "in"


@pytest.mark.sweep
def test_several_models_a_token_from_the_environment_and_zmq():
    write_onnx(Path("second.onnx"))
    settings, picture = os.environ | {"CLDARKNET_TOKEN": "secret"}, Path("photo.png").read_bytes()
    bearer = {"Authorization": "Bearer secret"}
    (expected,) = records("second.onnx", "photo.png", "--no-save", "--thresh", "0.1")
    with serving_apart("second.onnx", *MODEL, "--zmq", "ipc://detector", env=settings) as client:
        assert (client.ask("/detect", picture).status, client.zmq) == (401, "ipc://detector")
        assert client.ask("/v1/vision/custom/list", b"", bearer).json["models"] == ["net", "second"]
        assert len(client.ask("/detect", picture, bearer).json["detections"]) == 1
        reply = client.ask("/detect?model=second&thresh=0.1", picture, bearer).json
        assert reply == expected | {"source": None}


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        (["--host", "0.0.0.0"], 1, "--trust-network"),
        (["--token", "secret", "--zmq", "tcp://0.0.0.0:5555"], 1, "cannot check a token"),
        (["--line", "door=0,0,9,9"], 2, "need a SOURCE"),
        (["missing.mp4"], 1, "missing.mp4"),
        (["missing.jpg"], 1, "missing.jpg"),
        (["walk.mp4", "--events", "walk.mp4"], 1, "is an input"),
        (["net.onnx"], 2, "a name of its own"),
    ],
    ids=str,
)
def test_what_stops_it_from_starting(arguments, status, reason):
    said = run("serve", *MODEL, "--port", "0", *arguments, status=status).output
    assert reason in " ".join(said.split())


def test_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"cannot serve at 127.0.0.1:{port}" in run("serve", "--port", port, status=1).output
