"""Running the service, in the test's process or in one of its own, and asking it things."""

import http.client
import io
import json
import re
import socket
import struct
import subprocess
import sys
import threading
import time
import zlib
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from PIL import Image

from cldarknet import Detector
from cldarknet.media.discovery import expand, open_source
from cldarknet.serve.batching import ServedModel
from cldarknet.serve.http.access import Access
from cldarknet.serve.service import Service
from cldarknet.serve.watching import WatchSettings
from tests.support.builders import write_square_finder
from tools.clips import write_clip

BOUNDARY = "a-boundary"
FORM = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Client:
    def __init__(self, url, service=None):
        self.url, self.service, self.port = url, service, urlsplit(url).port

    def ask(self, path, body=None, headers=(), method=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            method = method or ("GET" if body is None else "POST")
            connection.request(method, path, body, dict(headers))
            answer = connection.getresponse()
            return Reply(answer.status, answer.headers, answer.read())

    def post_form(self, path, headers=(), **fields):
        return self.ask(path, form(**fields), FORM | dict(headers))

    def begin(self, body, length=None, path="/detect"):
        """A socket on which a request has been sent, perhaps with only the start of its body."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}"
        connection.sendall(f"{head}\r\n\r\n".encode() + body)
        return connection

    def source(self, number=0):
        return self.ask("/sources").json["sources"][number]

    def ended(self, number=0):
        """A file's state once it has played."""
        wait_for(lambda: self.source(number)["state"] == "ended")
        return self.source(number)

    def put_shapes(self, **shapes):
        return self.ask("/sources/0/shapes", json.dumps(shapes), method="PUT")

    def metric(self, name, **labels):
        from prometheus_client.parser import text_string_to_metric_families

        families = text_string_to_metric_families(self.ask("/metrics").body.decode())
        samples = (one for family in families for one in family.samples if one.name == name)
        return sum(one.value for one in samples if labels.items() <= one.labels.items())


def reply_on(connection):
    with connection, http.client.HTTPResponse(connection) as answer:
        answer.begin()
        return Reply(answer.status, answer.headers, answer.read())


def form(**fields):
    """As `requests` sends one: a file's part has a file name, and no Content-Type."""
    parts = []
    for name, value in fields.items():
        file = f'; filename="{name}"' if isinstance(value, bytes) else ""
        head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="{name}"{file}\r\n\r\n'
        parts += head.encode(), value if file else str(value).encode(), b"\r\n"
    return b"".join(parts) + f"--{BOUNDARY}--\r\n".encode()


@contextmanager
def serving(detector, *sources, access=None, zmq=None, settings=None, predictor=(), **options):
    wanted = {"thresh": None, "nms": None, **dict(predictor)}
    opened = [open_source(entry, every=0.01) for source in sources for entry in expand(source)]
    with Service(access or Access(), 0, zmq) as service:
        model = ServedModel("net", detector.predictor(**wanted))
        tracking = detector.predictor(**wanted, track=True)
        service.start([model], opened, tracking, settings or WatchSettings(), **options)
        yield Client(service.url, service)


@contextmanager
def serving_apart(*arguments, **options):
    """The command itself. Its process is the client's `service`."""
    command = sys.executable, "-m", "cldarknet", "serve", "--port", "0", *map(str, arguments)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            said = ""
            while not (ready := re.search(r"Serving .* at (\S+)(?: and (\S+))?\n", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            client = Client(ready[1], process)
            client.zmq = ready[2]
            yield client
        finally:
            process.kill()


@contextmanager
def camera(pixels):
    """A snapshot address on this machine. Set its `picture`, and its `status` for a refusal."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            picture = server.picture
            self.send_response(server.status)
            self.send_header("Content-Length", len(picture))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(picture)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.picture, server.status = encoded(pixels), 200
        server.address = f"http://admin:hunter2@127.0.0.1:{server.server_port}/snapshot.png"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def device_held(detector):
    """While this lock is held, pictures can be sent to the device but none is run."""
    return detector.predictor(None, None).pipelines.full.executor.queue.lock


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def encoded(pixels, kind="PNG"):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind)
    return file.getvalue()


def decoded(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def square_finder(name="square"):
    write_square_finder()
    return Detector(cfg="net.cfg", weights="net.weights", names=[name])


def squares(*corners):
    """For the square finder. They have stripes, which blurring takes away."""
    pixels = np.zeros((128, 256, 3), np.uint8)
    for left, top in corners:
        pixels[top : top + 16, left : left + 16] = np.tile([255, 255, 205, 205], 4)[:, None, None]
    return pixels


def has_stripes(jpeg, left, top):
    column = decoded(jpeg)[top + 4 : top + 12, left + 8, 1].astype(int)
    return min(column[:2].min(), column[4:6].min()) > max(column[2:4].max(), column[6:].max()) + 20


def png_that_claims(side):
    picture = encoded(squares())
    header = b"IHDR" + struct.pack(">II", side, side) + picture[24:29]
    return picture[:12] + header + struct.pack(">I", zlib.crc32(header)) + picture[33:]


def write_walk(path, rate=100):
    """A square goes from right to left, through the middle of the picture."""
    write_clip(Path(path), (squares((left, 56)) for left in range(200, 40, -4)), rate)
