"""Serving frames and results over HTTP as they come. Publishing never waits for a client."""

import io
import socket
import socketserver
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from PIL import Image

from cldarknet.base.errors import file_errors
from cldarknet.media.images.reader import Pixels

Piece = Callable[[], bytes]  # made on a client's thread, and only if one wants it

_PATIENCE = 30.0  # seconds in which a client must take one piece
_FAREWELL = 1.0  # seconds that all clients together have for the last pieces
_MOST_CLIENTS = 64


@dataclass(frozen=True)
class Framing:
    content_type: str
    backlog: int  # pieces kept for a client that lags; it loses the oldest
    opening: bytes = b""
    between: bytes = b""
    closing: bytes = b""


MJPEG = Framing("multipart/x-mixed-replace; boundary=mjpegstream", backlog=1)
JSON_ARRAY = Framing("application/json", 1000, b"[\n", b", \n", b"\n]\n")


def jpeg_piece(pixels: Pixels) -> Piece:
    @cache
    def encode() -> bytes:
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=75)
        heading = f"--mjpegstream\r\nContent-Type: image/jpeg\r\nContent-Length: {file.tell()}"
        return b"%b\r\n\r\n%b\r\n" % (heading.encode(), file.getvalue())

    return encode


class Broadcast(socketserver.ThreadingTCPServer):
    """Every client gets the same stream, whatever it asks for, from a thread of its own."""

    allow_reuse_address = not hasattr(socket, "SO_EXCLUSIVEADDRUSE")  # Windows would share it
    daemon_threads = True
    request_queue_size = _MOST_CLIENTS

    def __init__(self, host: str, port: int, framing: Framing) -> None:
        self._framing, self._is_over = framing, False
        self._clients: dict[socket.socket, deque[Piece]] = {}
        self._changed = threading.Condition()
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        place = f"[{host}]" if ":" in host else host
        with file_errors("serve at", f"{place}:{port}"):
            super().__init__((host, port), socketserver.BaseRequestHandler)
        self.url = f"http://{place}:{self.server_address[1]}"

    def __enter__(self) -> "Broadcast":
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
        with self._changed:
            self._is_over = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._clients, _FAREWELL)
            for client in self._clients:
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)

    @property
    def audience(self) -> int:
        return len(self._clients)

    def publish(self, piece: Piece) -> None:
        with self._changed:
            for waiting in self._clients.values():
                waiting.append(piece)
            self._changed.notify_all()

    def finish_request(self, request: Any, client_address: object) -> None:
        waiting: deque[Piece] = deque(maxlen=self._framing.backlog)
        with self._changed:
            if self.audience >= _MOST_CLIENTS:
                return
            self._clients[request] = waiting
        try:
            with suppress(OSError):  # it has gone, or reads nothing
                self._serve(request, waiting)
        finally:
            with self._changed:
                del self._clients[request]
                self._changed.notify_all()

    def _serve(self, client: socket.socket, waiting: deque[Piece]) -> None:
        framing = self._framing
        client.settimeout(_PATIENCE)
        client.sendall(
            f"HTTP/1.0 200 OK\r\nContent-Type: {framing.content_type}\r\n"
            "Cache-Control: no-store\r\nConnection: close\r\n\r\n".encode()
            + framing.opening
        )
        for number, piece in enumerate(self._pieces(waiting)):
            client.sendall(framing.between * (number > 0) + piece())
        client.sendall(framing.closing)
        # Closing with the request unread would reset the connection, and lose the last pieces.
        client.shutdown(socket.SHUT_WR)
        while client.recv(4096):
            pass

    def _pieces(self, waiting: deque[Piece]) -> Iterator[Piece]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: waiting or self._is_over)
                if not waiting:
                    return
                piece = waiting.popleft()
            yield piece
