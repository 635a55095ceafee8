"""H.264 files, usually MP4 that browsers play, with the source's own timing and sound."""

import os
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from cldarknet.base.errors import CldarknetError, clock_time, logger
from cldarknet.base.output import OutputError, is_stream
from cldarknet.formats.marks import Drawing, seal
from cldarknet.media.discovery import VIDEO_CONTAINERS
from cldarknet.media.source import VideoSource
from cldarknet.media.video.pixels import BT709, letterboxed
from cldarknet.media.video.sound import TrackWriter

log = logger(__name__)

_ENCODER = "libx264"
_LONGEST_SIDE = 16384  # that it takes
# Without B-frames packets stay in order, so the last one's length can end the video exactly.
_QUALITY = {"preset": "veryfast", "crf": "21", "bf": "0"}
# A buffer before the lookahead thread, so that a late frame does not stall the encoder's others.
_THREADING = {"x264-params": "sync-lookahead=8"}
_INDEX_FIRST = {"movflags": "faststart"}
# A recording may be killed, so it holds no frame back and is written in fragments that each play.
_AT_ONCE = {"tune": "zerolatency"}
_FRAGMENTS = {
    "movflags": "empty_moov+default_base_moof",
    "frag_duration": "1000000",
    "flush_packets": "1",
}
_SEALABLE = {"matroska": {"write_crc32": "0"}, "avi": {}}  # the mark is completed afterwards
_TICK = Fraction(1, 120000)  # every usual frame rate is a whole number of these
_LONGEST_FRAME = 2**30  # ticks that an MP4 can store, with some to spare
_LONGEST_AVI_FRAME = 50000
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

    def __init__(
        self,
        drawing: Drawing,
        source: VideoSource,
        size: tuple[int, int],
        live: bool,
        start: float = 0.0,
    ) -> None:
        """The file begins at `start`, in the source's time."""
        if max(size) > _LONGEST_SIDE:
            raise OutputError(
                f"cannot write {drawing.path}: the video is {size[0]}x{size[1]}, and the H.264 "
                f"encoder's limit is {_LONGEST_SIDE} pixels a side. Scale it down, or use "
                "--no-save."
            )
        self._drawing, self._source, self._start = drawing, source, start
        self._size, self._sizes_seen = size, {size}
        options, tuning = (_FRAGMENTS, _AT_ONCE) if live else (_INDEX_FIRST, _THREADING)
        container = VIDEO_CONTAINERS[drawing.path.suffix.lower()]
        options = options if container in ("mp4", "mov") else _SEALABLE[container]
        self._is_fragmented = options == _FRAGMENTS
        rate = Fraction(source.connection.rate).limit_denominator(1001)
        self._unit = 1 / rate if container == "avi" else _TICK  # AVI stores a chunk for each
        self._longest = _LONGEST_AVI_FRAME if container == "avi" else _LONGEST_FRAME
        self._closing, self._has_failed = ExitStack(), False
        with self._errors():
            place = self._closing.enter_context((_in_place if live else _sealed)(drawing))
            self._file = av.open(f"file:{place}", "w", container, options=dict(options))
            self._closing.callback(_abandon, self._file)
            self._file.metadata["comment"] = drawing.mark
            self._video: Any = self._file.add_stream(_ENCODER, rate, options=_QUALITY | tuning)
            codec: Any = self._video.codec_context
            codec.width, codec.height = size
            codec.time_base = self._video.time_base = self._unit
            codec.thread_type = "SLICE" if live else "FRAME"
            codec.thread_count = min(os.cpu_count() or 1, 16)
            codec.gop_size = 60
            codec.colorspace = codec.color_primaries = codec.color_trc = BT709
            self._tracks = TrackWriter(self._file, source, drawing.kind, start)
            self._file.start_encoding()
        self._held: Any = None  # the last packet, whose length is not known yet
        self._frame: av.VideoFrame | None = None  # the last one
        self._tick = -1
        self._time, self._steps = 0.0, deque[float](maxlen=2)  # one of them may be a pause

    def write(self, frame: av.VideoFrame, time: float) -> None:
        time -= self._start
        if self._tick >= 0:
            self._steps.append(time - self._time)
        # The first frame also covers whatever came before it.
        tick = 0 if self._tick < 0 else max(round(time / self._unit), self._tick + 1)
        self._time = time
        with self._errors():
            self._tracks.write(until=time)
            self._hold(until=tick)
            self._encode(self._fitted(frame, time), tick)

    def close(self, whole: bool) -> None:
        """If the source was `whole`, the file lasts as long as it did."""
        if self._has_failed:
            return
        connection = self._source.connection
        step = min(self._steps, default=1 / connection.rate)
        end = connection.end - self._start if whole else self._time + step
        with self._errors():
            last = max(round(end / self._unit), self._tick + 1)
            self._hold(until=last)
            self._mux(self._video.encode(None))
            if self._held is not None:
                self._release(last * self._unit)
            self._tracks.finish(end, whole)
            self._file.close()
            self._closing.close()

    def _fitted(self, frame: av.VideoFrame, time: float) -> av.VideoFrame:
        if (size := (frame.width, frame.height)) == self._size:
            return frame
        if size not in self._sizes_seen:
            self._sizes_seen.add(size)
            log.warning(
                f"{self._source.name} changes size from {self._size[0]}x{self._size[1]} to "
                f"{size[0]}x{size[1]} at {clock_time(time)}. {self._drawing.path} has the first "
                "size throughout, and the frames keep their proportions within it."
            )
        return letterboxed(frame, *self._size)

    def _hold(self, until: int) -> None:
        """Repeat the last frame through a pause that is too long for one."""
        while self._frame and until - self._tick > self._longest:
            self._encode(self._frame, self._tick + self._longest)

    def _encode(self, frame: av.VideoFrame, tick: int) -> None:
        self._frame, self._tick = frame, tick
        frame.pts, frame.time_base = tick, self._unit
        self._mux(self._video.encode(frame))

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            if self._held is not None:
                self._release(packet.pts * packet.time_base)
            self._held = packet

    def _release(self, end: Fraction) -> None:
        self._held.duration = round(end / self._held.time_base) - self._held.pts
        self._file.mux(self._held)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            self._has_failed = True
            failure = OutputError(f"cannot write {self._drawing.path}: {error.strerror}")
            with suppress(CldarknetError), self._closing:  # gives up the file
                raise failure from error
            if self._is_fragmented:
                _cut_to_whole_fragments(self._drawing.path)
            raise failure from error


def _abandon(file: av.container.OutputContainer) -> None:
    with suppress(av.FFmpegError):  # the first error is the one to report
        file.close()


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
