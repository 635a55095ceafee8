"""Sources that are no files: snapshot addresses, standard input and bytes."""

import base64
import io
import json
import signal
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

from cldarknet import CldarknetError
from cldarknet.cli import main
from cldarknet.media.images.reader import read_image
from tests.support.commands import MODEL, names_in, records, run, start
from tools.clips import number_of, numbered, write_clip

pytestmark = pytest.mark.usefixtures("workplace")
NOTHING = "--thresh", "1"  # so that a saved picture's number can be read


def encoded(number, kind="jpeg", **options):
    Image.fromarray(numbered(number)).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@contextmanager
def camera(login=None):
    """Each answer is a picture of the next number."""
    sent = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            key = login and f"Basic {base64.b64encode(login.encode()).decode()}"
            is_known = self.headers["Authorization"] == key
            self.send_response(200 if is_known else 401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()
            if is_known:
                sent.append(encoded(len(sent)))
                self.wfile.write(sent[-1])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("path", ["snapshot.jpg", "cgi-bin/snapshot.cgi?channel=1", "current"])
def test_a_snapshot_is_one_picture_and_a_later_one_does_not_replace_it(path):
    with camera() as host:
        for _ in range(2):
            (record,) = records(*MODEL, f"http://{host}/{path}", *NOTHING)
    assert (record["width"], record["time"]) == (128, None)
    saved = {number_of(read_image(one)) for one in Path("predictions").iterdir()}
    assert len(saved) == 2


def test_a_snapshot_can_be_watched(detector):
    with camera("me:p@ss") as host:
        address = f"http://me:p@ss@{host}/snapshot.jpg"
        frames = list(detector.stream(address, every=0.02, max_frames=4))
        lines = records(*MODEL, address, "--max-frames", "2")
        wrong = run("detect", *MODEL, address.replace("p@ss", "guess"), status=1).stderr
    numbers = [number_of(frame.image) for frame in frames]
    assert numbers == sorted(set(numbers))
    assert len(numbers) == 4
    assert [line["source"] for line in lines if line["timestamp"]] == [frames[0].source] * 2
    assert "p@ss" not in frames[0].source
    assert "Check the user and password" in wrong
    assert "guess" not in wrong


@pytest.mark.parametrize("kind", ["jpeg", "png", "bmp", "webp", "ppm", "tiff"])
def test_bytes_may_hold_pictures_in_a_row(detector, kind):
    frames = detector.stream(b"".join(encoded(number, kind) for number in (5, 9, 2)))
    assert [number_of(frame.image) for frame in frames] == [5, 9, 2]


def test_a_thumbnail_is_no_picture_of_its_own(detector):
    photo = encoded(7, comment=encoded(1))
    assert [number_of(frame.image) for frame in detector.stream(photo * 2)] == [7, 7]


def test_bytes_may_hold_a_video(detector):
    write_clip(Path("a.mp4"), map(numbered, range(3)))
    frames = detector.stream([Path("a.mp4").read_bytes(), io.BytesIO(encoded(8))])
    assert [number_of(frame.image) for frame in frames] == [0, 1, 2, 8]
    with pytest.raises(CldarknetError, match="empty"):
        detector.stream(b"")


def test_pictures_on_stdin_are_saved():
    for content in encoded(3), encoded(4) + encoded(5):
        result = CliRunner().invoke(main, ["detect", *MODEL, "-", *NOTHING], content)
        assert result.exit_code == 0, result.output
    assert "stdin, picture 2: 0 objects" in result.stdout
    assert names_in("predictions") == ["stdin.jpg", "stdin_000000.jpg", "stdin_000001.jpg"]
    saved = sorted(Path("predictions").iterdir())
    assert [number_of(read_image(path)) for path in saved] == [3, 4, 5]


@pytest.mark.sweep
def test_a_sender_can_wait_for_each_answer_and_ctrl_c_ends_a_silent_pipe():
    with start("-", "--batch", "4", "--no-save", stdin=subprocess.PIPE) as process:
        watchdog = threading.Timer(90, process.kill)
        watchdog.start()
        for number in range(3):
            process.stdin.buffer.write(encoded(number))
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["frame"] == number
        process.send_signal(signal.SIGINT)
        assert process.wait() == 1
        watchdog.cancel()
        assert "Traceback" not in process.stderr.read()
