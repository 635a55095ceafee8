"""Made-up video, as files and as a live stream, for the tests and the benchmark."""

import io
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import av
import numpy as np

from cldarknet.media.images.reader import Pixels

_BITS = 16


def numbered(number: int, size: tuple[int, int] = (128, 64)) -> Pixels:
    """A picture whose stripes spell its number, in a way that survives compression."""
    bits = number >> (np.arange(size[0]) * _BITS // size[0]) & 1
    return np.tile((255 * bits).astype(np.uint8)[:, None], (size[1], 1, 3))


def number_of(pixels: Pixels) -> int:
    stripes = np.array_split(pixels[::8, :, 1], _BITS, axis=1)
    return sum(int(stripe.mean() > 127) << place for place, stripe in enumerate(stripes))


def write_clip(path: Path, pictures: Iterable[Pixels], rate: int = 30) -> None:
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", rate, options={"preset": "veryfast"})
        for index, pixels in enumerate(pictures):
            if not index:
                codec = stream.codec_context
                codec.height, codec.width, _ = pixels.shape
                codec.thread_type = "AUTO"
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        file.mux(stream.encode(None))


def repeat_clip(clip: Path, path: Path, times: int) -> None:
    """Without encoding it again."""
    with av.open(str(path), "w") as file:
        for repeat in range(times):
            with av.open(str(clip)) as source:
                video: Any = source.streams.video[0]
                if not repeat:
                    stream = file.add_stream_from_template(video)
                for packet in filter(lambda packet: packet.size, source.demux(video)):
                    packet.pts += repeat * video.duration
                    packet.dts += repeat * video.duration
                    packet.stream = stream
                    file.mux(packet)


class LiveServer(ThreadingHTTPServer):
    """Numbered H.264 frames in real time, as MPEG-TS over HTTP on this machine."""

    # So that closing waits for them. Each owns a threaded scaler, which would hang a later fork.
    daemon_threads = False

    def __init__(self, rate: int = 30, size: tuple[int, int] = (128, 64)) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.rate, self.size = rate, size
        self.address = f"http://127.0.0.1:{self.server_port}/live"
        self.is_up = True
        self.sent_at: list[float] = []  # time.perf_counter, by frame number
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def server_close(self) -> None:
        self.is_up = False
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: LiveServer
    disable_nagle_algorithm = True  # it would hold small frames back
    timeout = 10  # seconds that a reader who has stopped can keep the server from closing

    def do_GET(self) -> None:
        server, muxed = self.server, io.BytesIO()
        self.send_response(200 if server.is_up else 503)
        self.end_headers()
        # With each frame's length in its header, a reader need not wait for the next to begin.
        options = {"flush_packets": "1", "omit_video_pes_length": "0"}
        with av.open(muxed, "w", "mpegts", options=options) as file, suppress(ConnectionError):
            stream = file.add_stream("libx264", server.rate, options={"tune": "zerolatency"})
            stream.codec_context.width, stream.codec_context.height = server.size
            start, index = time.perf_counter(), 0
            while server.is_up:
                # FFmpeg enlarges it: NumPy would hold Python's lock, and slow the reader down.
                small = av.VideoFrame.from_ndarray(numbered(len(server.sent_at)))
                frame = small.reformat(*server.size, "yuv420p", interpolation="POINT")
                frame.pts, frame.time_base = index, Fraction(1, server.rate)
                file.mux(stream.encode(frame))
                time.sleep(max(start + index / server.rate - time.perf_counter(), 0))
                server.sent_at.append(time.perf_counter())
                self.wfile.write(muxed.getvalue())
                muxed.seek(0)
                muxed.truncate()
                index += 1

    def log_message(self, *_: object) -> None:
        pass
