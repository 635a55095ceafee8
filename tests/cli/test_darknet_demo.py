"""`detector demo`, and its two ports."""

import io
import json
import re
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.request import urlopen

import av
import numpy as np
import pytest
from PIL import Image

from cldarknet.cli.darknet import demo
from cldarknet.media.images.reader import read_image
from cldarknet.serve.broadcast import Broadcast
from tests.support.builders import random_pixels
from tests.support.commands import MODEL, names_in, run
from tools.clips import LiveServer, number_of, numbered, write_clip

DEMO = "detector", "demo", "net.data", *MODEL, "-dont_show"
FRAME = r"Objects:\n\n(?:\d: \d+%\n)*\nFPS:\d+\.\d \t AVG_FPS:\d+\.\d\n"


@pytest.fixture(autouse=True)
def files(workplace):
    Path("net.data").write_text("classes=3\n")
    write_clip(Path("clip.mp4"), map(numbered, range(8)))


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def when_serving(monkeypatch):
    """Takes a function that meets each server before the first frame. Any free port is used."""

    def arrange(meet):
        class Met(Broadcast):
            def __init__(self, host, port, framing):
                super().__init__(host, 0, framing, patience=3600)

            def __enter__(self):
                meet(super().__enter__())
                return self

        # No flag sets the patience or the socket's buffer, and no client can count the audience.
        monkeypatch.setattr(demo, "Broadcast", Met)

    return arrange


def test_lines_and_files():
    result = run(*DEMO, "clip.mp4", "-s", "1", "-prefix", "out/f", "-json_file_output", "o.json")
    assert re.fullmatch(f"({FRAME}){{4}}", result.stdout)
    assert names_in("out") == [f"f_0000000{number}.jpg" for number in (1, 2, 3, 4)]
    entries = json.loads(Path("o.json").read_text())
    assert [entry["frame_id"] for entry in entries] == [1, 2, 3, 4]
    assert sum(len(entry["objects"]) for entry in entries) == result.stdout.count("%") > 0
    assert np.ptp(read_image("out/f_00000001.jpg"), axis=2).max() > 100  # boxes have colour
    assert "not one video" in run(*DEMO, "out", status=2).stderr


@pytest.mark.parametrize("name", ["o.avi", "o.mkv", "o.mov", "o.mp4"])
def test_saved_video(name):
    for _ in range(2):
        run(*DEMO, "clip.mp4", "-dontdraw_bbox", "-out_filename", name)
    with av.open(name) as file:
        assert file.duration / 1e6 == pytest.approx(8 / 30, abs=0.002)
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    assert list(map(number_of, frames)) == list(range(8))
    assert "is an input" in run(*DEMO, name, "-out_filename", name, "--force", status=1).stderr


def test_a_live_stream_ends_at_the_time_limit():
    with LiveServer() as server:
        result = run(*DEMO, server.address, "-time_limit_sec", "1", "-json_file_output", "o.json")
    assert len(json.loads(Path("o.json").read_text())) == result.stdout.count("Objects:") > 0


def test_both_ports_serve_this_machine_alone(when_serving):
    answers, hosts = [], []

    def read(url):
        with urlopen(url) as answer:
            return answer.headers["Content-Type"], answer.read()

    def meet(server):
        hosts.append(server.socket.getsockname()[0])
        answers.append(pool.submit(read, server.url))
        wait_for(lambda: server.audience)

    when_serving(meet)
    flags = "-json_port", "1", "-mjpeg_port", "2", "-json_file_output", "o.json", "-dontdraw_bbox"
    with ThreadPoolExecutor(2) as pool:
        run(*DEMO, "clip.mp4", *flags)
    assert hosts == ["127.0.0.1"] * 2
    (json_type, text), (frames_type, parts) = (answer.result() for answer in answers)
    assert json_type == "application/json"
    assert text == Path("o.json").read_bytes()
    assert frames_type == "multipart/x-mixed-replace; boundary=mjpegstream"
    numbers = []
    for part in parts.split(b"--mjpegstream\r\n")[1:]:
        heading, jpeg = part.split(b"\r\n\r\n", 1)
        assert heading == b"Content-Type: image/jpeg\r\nContent-Length: %d" % (len(jpeg) - 2)
        numbers.append(number_of(np.asarray(Image.open(io.BytesIO(jpeg)))))
    assert numbers == sorted(set(numbers))
    assert numbers[-1] == 7


def test_slow_and_vanished_clients_stall_nothing(when_serving):
    """The slow ones read nothing during the run, and the server would wait an hour for them."""
    write_clip(Path("noise.mp4"), (random_pixels(320, 240, seed) for seed in range(30)))
    slow, servers = [], []

    def meet(server):
        server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        slow.append(stack.enter_context(socket.socket()))
        slow[-1].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        slow[-1].connect(server.socket.getsockname())
        slow[-1].sendall(b"GET / HTTP/1.0\r\n\r\n")
        with socket.create_connection(server.socket.getsockname()) as vanishing:
            vanishing.sendall(b"GET / HTTP/1.0\r\n\r\n")
            vanishing.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            wait_for(lambda: server.audience == 2)
        servers.append(server)

    when_serving(meet)
    with ExitStack() as stack:
        result = run(*DEMO, "noise.mp4", "-json_port", "1", "-mjpeg_port", "2", "-thresh", "0")
        assert result.stdout.count("Objects:") == 30
        assert "Traceback" not in result.stderr
        text, parts = (stack.enter_context(client.makefile("rb")).read() for client in slow)
    # So both were stuck in mid-stream while the rest was detected.
    assert 0 < text.count(b"frame_id") < 10
    assert 0 < parts.count(b"Content-Length") < 10
    wait_for(lambda: not any(server.audience for server in servers))


def test_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        said = run(*DEMO, "clip.mp4", "-mjpeg_port", port, "--host", "localhost", status=1).stderr
    assert f"cannot serve at localhost:{port}" in said
