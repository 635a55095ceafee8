"""Writing a source's sound and subtitles beside the saved picture."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import Any, cast

import av
import numpy as np
from av.filter import Graph
from av.subtitles.subtitle import SubtitleSet

from cldarknet.base.errors import logger
from cldarknet.base.output import Kind
from cldarknet.media.source import Cue, Track, VideoSource

log = logger(__name__)

_SAMPLE_RATE = 48000
_LAYOUTS = {2: "stereo", 6: "5.1", 8: "7.1"}  # those that players know in AAC, by their channels
_LONGEST_SILENCE = 3600 * _SAMPLE_RATE  # whole hours are skipped, which spares encoding them
_SUBTITLE_CODECS = {"mp4": "mov_text", "mov": "mov_text", "matroska": "subrip"}
_ASS_HEADER = (
    b"[Script Info]\nScriptType: v4.00+\nPlayResX: 384\nPlayResY: 288\n"
    b"[V4+ Styles]\nFormat: Name, Fontname, Fontsize, PrimaryColour, BackColour, Alignment\n"
    b"Style: Default,Arial,16,&Hffffff,&H0,2\n"
    b"[Events]\nFormat: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"
)
_MILLISECOND = Fraction(1, 1000)


class TrackWriter:
    """Every track is kept, or named in a warning."""

    def __init__(
        self, file: av.container.OutputContainer, source: VideoSource, kind: Kind, start: float
    ) -> None:
        self._source, self._start = source, start
        self._encoders: dict[Track, _SoundEncoder | _SubtitleEncoder] = {}
        self._waiting: dict[Track, deque[tuple[float, Any]]] = {}
        self._warnings: set[str] = set()
        # The file would wait for a live source's next subtitle, and hold its frames back.
        codec = None if kind == Kind.LIVE else _SUBTITLE_CODECS.get(file.format.name)
        self._known = () if source.sound is None else source.connection.tracks
        for track in self._known:
            if track.obstacle:
                self._warn(track, f"is left out: {track.obstacle}")
            elif track.kind == "sound":
                self._add(track, _SoundEncoder(file, track, self._warn))
            elif kind == Kind.BLURRED:
                self._warn(track, "is left out of a blurred copy: it may hold names or places")
            elif codec:
                self._add(track, _SubtitleEncoder(file, codec))
            else:
                self._warn(track, "is left out: a live recording or an AVI file cannot hold it")

    def write(self, until: float) -> None:
        while self._source.sound:
            time, track, piece = self._source.sound.popleft()
            if track in self._waiting:
                self._waiting[track].append((time - self._start, piece))
            elif track not in self._known:
                self._warn(track, "is left out: it began after the recording did")
        for track, waiting in self._waiting.items():
            while waiting and waiting[0][0] < until:
                self._encoders[track].write(*waiting.popleft())

    def finish(self, end: float, whole: bool) -> None:
        """The picture stops at `end`. The sound of a `whole` source may outlast it."""
        self.write(math.inf if whole else end)
        if (sound := self._source.sound) is not None:  # what was read ahead may be the next clip's
            left = [(at, track, one) for track, own in self._waiting.items() for at, one in own]
            left.sort(key=lambda entry: -entry[0])
            sound.extendleft((at + self._start, track, one) for at, track, one in left)
        for track, encoder in self._encoders.items():
            encoder.finish(end)
            if whole and isinstance(encoder, _SoundEncoder) and encoder.is_empty:
                self._warn(track, "is left out: it has no sound that can be decoded")

    def _add(self, track: Track, encoder: "_SoundEncoder | _SubtitleEncoder") -> None:
        encoder.stream.metadata.update(track.tags)
        encoder.stream.disposition = track.disposition
        self._encoders[track], self._waiting[track] = encoder, deque()

    def _warn(self, track: Track, problem: str) -> None:
        if (warning := f"{self._source.name}'s {track} {problem}.") not in self._warnings:
            self._warnings.add(warning)
            log.warning(warning)


class _SoundEncoder:
    """Any sound as AAC. Gaps become silence, so that it stays in step with the picture."""

    def __init__(
        self, file: av.container.OutputContainer, track: Track, warn: Callable[[Track, str], None]
    ) -> None:
        self._file, self._track, self._warn = file, track, warn
        self._channels = min((n for n in _LAYOUTS if n >= track.channels), default=max(_LAYOUTS))
        self._layout = _LAYOUTS[self._channels]
        self.stream: Any = file.add_stream("aac", _SAMPLE_RATE, layout=self._layout)
        self._graph: Graph | None = None
        self._form: tuple[str, str, int] | None = None
        self._samples = 0
        self.is_empty = True

    def write(self, time: float, piece: av.AudioFrame) -> None:
        self.is_empty = False
        if (due := round(time * _SAMPLE_RATE)) > self._samples + _SAMPLE_RATE:
            self._drain()  # the resampler would hold all of a gap in memory
            self._be_silent(until=due)
        form = piece.format.name, piece.layout.name, piece.rate
        piece.pts, piece.time_base = round(time * piece.rate), Fraction(1, piece.rate)
        if form != self._form:  # broadcasts change it in mid-stream
            self._drain()
            self._graph, self._form = self._resampler(piece), form
        if self._graph:
            self._graph.push(piece)
            self._encode_from(self._graph)

    def finish(self, end: float) -> None:
        self._drain()
        self._file.mux(self.stream.encode(None))

    def _resampler(self, piece: av.AudioFrame) -> Graph | None:
        graph, channels = Graph(), piece.layout.nb_channels
        form = {"format": piece.format.name, "layout": piece.layout.name, "sample_rate": piece.rate}
        first = self._samples * piece.rate // _SAMPLE_RATE
        try:
            graph.link_nodes(
                graph.add_abuffer(**form, time_base=piece.time_base),  # type: ignore[arg-type]
                graph.add("aresample", f"{_SAMPLE_RATE}:async=1:first_pts={first}"),
                graph.add("aformat", f"sample_fmts=fltp:channel_layouts={self._layout}"),
                graph.add("abuffersink"),
            ).configure()
        except av.FFmpegError:
            self._warn(self._track, f"is left out: its {channels} channels cannot be converted")
            return None
        if channels > self._channels:
            self._warn(self._track, f"is mixed down from {channels} channels to {self._layout}")
        return graph

    def _be_silent(self, until: int) -> None:
        planar = av.AudioResampler("fltp")  # PyAV 17 cannot fill eight planes itself
        while (left := until - self._samples) > 0:
            zeros = np.zeros((1, self._channels * min(left, _SAMPLE_RATE)), np.float32)
            silence = av.AudioFrame.from_ndarray(zeros, "flt", self._layout)
            silence.rate = _SAMPLE_RATE
            self._encode(*planar.resample(silence))
            if left > _LONGEST_SILENCE + 2 * _SAMPLE_RATE:
                self._samples += _LONGEST_SILENCE

    def _drain(self) -> None:
        if self._graph:
            self._graph.push(None)
            self._encode_from(self._graph)
        self._graph = self._form = None

    def _encode_from(self, graph: Graph) -> None:
        with suppress(av.BlockingIOError, av.EOFError):  # the graph has no more for now
            while True:
                self._encode(graph.pull())

    def _encode(self, piece: Any) -> None:
        piece.pts, piece.time_base = self._samples, Fraction(1, _SAMPLE_RATE)
        self._samples += piece.samples
        self._file.mux(self.stream.encode(piece))


class _SubtitleEncoder:
    """MP4 shows one subtitle at a time, so those that overlap are joined."""

    def __init__(self, file: av.container.OutputContainer, codec: str) -> None:
        self._file = file
        self.stream: Any = file.add_stream(codec)
        self._codec = cast(Any, self.stream.codec_context)
        self._codec.time_base = self.stream.time_base = _MILLISECOND
        self._codec.subtitle_header = _ASS_HEADER
        self._shown: list[tuple[int, bytes]] = []  # each with its end
        self._now = 0  # milliseconds

    def write(self, time: float, cue: Cue) -> None:
        self._advance(round(time * 1000))
        self._shown.append((round((time + cue.length) * 1000), cue.text))

    def finish(self, end: float) -> None:
        self._advance(round(end * 1000))

    def _advance(self, until: int) -> None:
        while self._now < until:
            self._shown = [(end, text) for end, text in self._shown if end > self._now]
            change = min([until, *(end for end, _ in self._shown)])
            if self._shown:
                line = b"0,0,Default,,0,0,0,," + rb"\N".join(text for _, text in self._shown)
                subtitle = SubtitleSet.create(line, 0, change - self._now, self._now)
                packet = self._codec.encode_subtitle(subtitle)
                packet.stream, packet.time_base = self.stream, _MILLISECOND
                self._file.mux(packet)
            self._now = change
