"""H.264 files, usually MP4 that browsers play, with the source's own timing and sound."""

import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.filter import Graph

from cldarknet.errors import CldarknetError
from cldarknet.formats.marks import Drawing, seal
from cldarknet.formats.output import is_stream
from cldarknet.media.source import Moving
from cldarknet.media.sources import VIDEO_CONTAINERS
from cldarknet.media.video_pixels import BT709

_ENCODER = "libx264"
# Without B-frames packets stay in order, so the last one's length can end the video exactly.
_QUALITY = {"preset": "veryfast", "crf": "21", "bf": "0"}
# A buffer before the lookahead thread, so that a late frame does not stall the encoder's others.
_THREADING = {"x264-params": "sync-lookahead=8"}
# A recording may be killed, so it holds no frame back and is written in fragments that each play.
_AT_ONCE = {"tune": "zerolatency"}
_FRAGMENTS = {
    "movflags": "empty_moov+default_base_moof",
    "frag_duration": "1000000",
    "flush_packets": "1",
}
_SEALABLE = {"matroska": {"write_crc32": "0"}, "avi": {}}  # the mark is completed afterwards
_TICK = Fraction(1, 120000)  # every usual frame rate is a whole number of these
_SAMPLE_RATE = 48000
_BOX = struct.Struct(">I4s")  # the size and the kind with which each part of an MP4 starts


def check_encoders() -> None:
    for codec in (_ENCODER, "aac"):
        if codec not in av.codecs_available:
            raise CldarknetError(
                f"this PyAV has no {codec} encoder, so video cannot be saved. Install the wheel "
                "(pip install --force-reinstall --only-binary av av), or use --no-save."
            )


class VideoWriter:
    """A recording is written in place. Any other file gets its name only once it can be played."""

    def __init__(self, drawing: Drawing, source: Moving, size: tuple[int, int], live: bool) -> None:
        self._drawing, self._source = drawing, source
        options, tuning = (
            (_FRAGMENTS, _AT_ONCE) if live else ({"movflags": "faststart"}, _THREADING)
        )
        container = VIDEO_CONTAINERS[drawing.path.suffix.lower()]
        options = options if container in ("mp4", "mov") else _SEALABLE[container]
        self._is_fragmented = options == _FRAGMENTS
        rate = Fraction(source.connection.rate).limit_denominator(1001)
        self._unit = 1 / rate if container == "avi" else _TICK  # AVI stores a chunk for each
        self._closing, self._has_failed = ExitStack(), False
        with self._errors():
            place = self._closing.enter_context((_in_place if live else _sealed)(drawing))
            self._file = av.open(f"file:{place}", "w", container, options=dict(options))
            self._closing.enter_context(self._file)
            self._file.metadata["comment"] = drawing.mark
            self._video: Any = self._file.add_stream(_ENCODER, rate, options=_QUALITY | tuning)
            codec: Any = self._video.codec_context
            codec.width, codec.height = size
            codec.time_base = self._video.time_base = self._unit
            codec.thread_type = "SLICE" if live else "FRAME"
            codec.thread_count = min(os.cpu_count() or 1, 16)
            codec.gop_size = 60
            codec.colorspace = codec.color_primaries = codec.color_trc = BT709
            with_sound = source.sound is not None and source.connection.has_sound
            self._sound = _SoundEncoder(self._file) if with_sound else None
            self._file.start_encoding()
        self._held: Any = None  # the last packet, whose length is not known yet
        self._tick = -1
        self._time, self._step = 0.0, 1 / source.connection.rate

    def write(self, frame: av.VideoFrame, time: float) -> None:
        if self._tick >= 0:
            self._step = time - self._time
        # The first frame also covers whatever came before it.
        self._tick = 0 if self._tick < 0 else max(round(time / self._unit), self._tick + 1)
        self._time = time
        frame.pts, frame.time_base = self._tick, self._unit
        with self._errors():
            self._write_sound(until=time)
            self._mux(self._video.encode(frame))

    def close(self, whole: bool) -> None:
        """If the source was `whole`, the file lasts as long as it did."""
        if self._has_failed:
            return
        end = self._source.connection.end if whole else self._time + self._step
        with self._errors():
            self._mux(self._video.encode(None))
            if self._held is not None:
                last = max(round(end / self._unit), self._tick + 1)
                self._release(last * self._unit)
            self._write_sound(until=float("inf") if whole else end)
            if self._sound:
                self._sound.finish()
            self._closing.close()

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            if self._held is not None:
                self._release(packet.pts * packet.time_base)
            self._held = packet

    def _release(self, end: Fraction) -> None:
        self._held.duration = round(end / self._held.time_base) - self._held.pts
        self._file.mux(self._held)

    def _write_sound(self, until: float) -> None:
        waiting = self._source.sound
        while waiting and waiting[0][0] < until:
            time, piece = waiting.popleft()
            if self._sound:
                self._sound.write(piece, time)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            self._has_failed = True
            with suppress(av.FFmpegError, CldarknetError), self._closing:  # gives up the file
                raise
            if self._is_fragmented:
                _cut_to_whole_fragments(self._drawing.path)
            raise CldarknetError(f"cannot write {self._drawing.path}: {error.strerror}") from error


@contextmanager
def _in_place(drawing: Drawing) -> Iterator[Path]:
    with closing(drawing):
        drawing.write(b"", hold=True)
        yield drawing.path


@contextmanager
def _sealed(drawing: Drawing) -> Iterator[Path]:
    with drawing.writing() as temporary:
        yield temporary
        if not is_stream(temporary):
            with temporary.open("r+b") as file:
                seal(file)


def _cut_to_whole_fragments(path: Path) -> None:
    """Players refuse all of an MP4 that ends inside a fragment's index, as on a full disk."""
    with suppress(OSError), path.open("r+b") as file:
        place, whole, length = 0, 0, file.seek(0, os.SEEK_END)
        while place + _BOX.size <= length:
            file.seek(place)
            size, kind = _BOX.unpack(file.read(_BOX.size))
            if size < _BOX.size or (place := place + size) > length:
                break
            whole = place if kind == b"mdat" else whole
        if whole:
            file.truncate(whole)


class _SoundEncoder:
    """Any sound as stereo AAC. Gaps become silence, so that it stays in step with the picture."""

    def __init__(self, file: av.container.OutputContainer) -> None:
        self._file = file
        self._stream: Any = file.add_stream("aac", _SAMPLE_RATE, layout="stereo")
        self._graph: Graph | None = None
        self._form: tuple[str, str, int] | None = None
        self._samples = 0

    def write(self, piece: av.AudioFrame, time: float) -> None:
        form = piece.format.name, piece.layout.name, piece.rate
        piece.pts, piece.time_base = round(time * piece.rate), Fraction(1, piece.rate)
        if self._graph is None or form != self._form:  # broadcasts change it in mid-stream
            self._drain()
            self._graph, self._form = self._resampler(piece), form
        self._graph.push(piece)
        self._encode(self._graph)

    def finish(self) -> None:
        self._drain()
        self._file.mux(self._stream.encode(None))

    def _resampler(self, piece: av.AudioFrame) -> Graph:
        graph = Graph()
        form = {"format": piece.format.name, "layout": piece.layout.name, "sample_rate": piece.rate}
        first = self._samples * piece.rate // _SAMPLE_RATE
        graph.link_nodes(
            graph.add_abuffer(**form, time_base=piece.time_base),  # type: ignore[arg-type]
            graph.add("aresample", f"{_SAMPLE_RATE}:async=1:first_pts={first}"),
            graph.add("aformat", "sample_fmts=fltp:channel_layouts=stereo"),
            graph.add("abuffersink"),
        ).configure()
        return graph

    def _drain(self) -> None:
        if self._graph:
            self._graph.push(None)
            self._encode(self._graph)

    def _encode(self, graph: Graph) -> None:
        with suppress(av.BlockingIOError, av.EOFError):  # the graph has no more for now
            while True:
                piece: Any = graph.pull()
                piece.pts, piece.time_base = self._samples, Fraction(1, _SAMPLE_RATE)
                self._samples += piece.samples
                self._file.mux(self._stream.encode(piece))
