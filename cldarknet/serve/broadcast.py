"""Serving frames and results over HTTP as they come. Publishing never waits for a client."""

import io
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from PIL import Image

from cldarknet.media.images.reader import Pixels
from cldarknet.serve.sockets import SILENT, bind_http

if TYPE_CHECKING:  # both are slow to import, and most commands serve nothing
    import asyncio

    from aiohttp import web

Piece = Callable[[], bytes]  # made on the server's thread, and only if a client wants it

_FAREWELL = 0.5  # seconds; aiohttp gives clients this twice over for the last pieces
_MOST_CLIENTS = 64


@dataclass(frozen=True)
class Framing:
    content_type: str
    backlog: int  # pieces kept for a client that lags; it loses the oldest
    opening: bytes = b""
    between: bytes = b""
    closing: bytes = b""


MJPEG = Framing(content_type="multipart/x-mixed-replace; boundary=mjpegstream", backlog=1)
JSON_ARRAY = Framing(
    content_type="application/json", backlog=1000, opening=b"[\n", between=b", \n", closing=b"\n]\n"
)


def jpeg_piece(pixels: Pixels) -> Piece:
    @cache
    def encode() -> bytes:
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=75)
        heading = f"--mjpegstream\r\nContent-Type: image/jpeg\r\nContent-Length: {file.tell()}"
        return b"%b\r\n\r\n%b\r\n" % (heading.encode(), file.getvalue())

    return encode


class Broadcast:
    """Every client gets the same stream, whatever it asks for.

    One that takes more than `patience` seconds for a piece is dropped.
    """

    def __init__(self, host: str, port: int, framing: Framing, patience: float = 30) -> None:
        self._framing, self._patience = framing, patience
        self._clients: set[asyncio.Queue[Piece | None]] = set()  # None ends a stream
        self.socket, self.url = bind_http(host, port)

    def __enter__(self) -> "Broadcast":
        import asyncio

        self._loop = asyncio.new_event_loop()
        self._runner = self._loop.run_until_complete(self._start())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.run_until_complete(self._stop())
        self._loop.close()

    @property
    def audience(self) -> int:
        return len(self._clients)

    def publish(self, piece: Piece) -> None:
        if self._clients:
            self._loop.call_soon_threadsafe(self._hand_out, piece)

    def _hand_out(self, piece: Piece) -> None:
        for waiting in self._clients:
            if waiting.qsize() == self._framing.backlog:
                waiting.get_nowait()
            waiting.put_nowait(piece)

    async def _start(self) -> "web.ServerRunner":
        from aiohttp import web

        server = web.Server(
            self._serve, handler_cancellation=True, keepalive_timeout=self._patience, logger=SILENT
        )
        runner = web.ServerRunner(server, shutdown_timeout=_FAREWELL)
        await runner.setup()
        await web.SockSite(runner, self.socket).start()
        return runner

    async def _stop(self) -> None:
        import asyncio

        for waiting in self._clients:
            waiting.put_nowait(None)
        await self._runner.cleanup()  # it cancels the stuck clients, but does not wait for that
        others = asyncio.all_tasks() - {asyncio.current_task()}
        await asyncio.gather(*others, return_exceptions=True)

    async def _serve(self, request: "web.BaseRequest") -> "web.StreamResponse":
        import asyncio

        from aiohttp import web

        if self.audience >= _MOST_CLIENTS or (connection := request.transport) is None:
            raise web.HTTPServiceUnavailable
        framing, waiting = self._framing, asyncio.Queue[Piece | None]()
        response = web.StreamResponse(
            headers={"Content-Type": framing.content_type, "Cache-Control": "no-store"}
        )
        response.force_close()
        connection.set_write_buffer_limits(0)  # so that a finished write has left this process
        self._clients.add(waiting)
        try:
            with suppress(OSError, asyncio.TimeoutError):  # it has gone, or reads nothing
                await response.prepare(request)
                await response.write(framing.opening)
                between = b""
                while piece := await waiting.get():
                    await asyncio.wait_for(response.write(between + piece()), self._patience)
                    between = framing.between
                await response.write_eof(framing.closing)
        finally:
            self._clients.remove(waiting)
            connection.abort()  # closing would wait for a client that reads nothing
        return response
