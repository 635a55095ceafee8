"""Reading a video's sound and subtitles, for the saved video."""

from collections import deque
from collections.abc import Iterator
from typing import Any, Literal

import av
from av.sidedata.sidedata import SideDataContainer

from cldarknet.base.errors import clock_time, logger
from cldarknet.media.source import Cue, Track
from cldarknet.media.video.clock import PictureClock, SoundClock

log = logger(__name__)

_TAGS = "language", "title", "name"  # the last is MP4's word for a title
_ASS_FIELDS = 8  # before a subtitle's text


class TrackReader:
    def __init__(
        self, file: av.container.InputContainer, late: list[Any], picture: PictureClock, name: str
    ) -> None:
        """`late` are the streams that come after those of `file`."""
        self._picture, self._name = picture, name
        self._streams = streams = [*file.streams, *late]
        sounds = [one for one in streams if one.type == "audio"]
        sounds = _once_each(sounds) if file.format.name == "hls" else sounds
        self._tracks = _described("sound", sounds)
        self._tracks |= _described("subtitle", [one for one in streams if one.type == "subtitle"])
        self.tracks = tuple(self._tracks.values())
        self._clocks = {one: SoundClock(picture) for one in self.tracks if one.kind == "sound"}
        self._cues = deque[tuple[float, Track, Cue]]()
        self._damaged: set[Track] = set()
        self._has_captions = False

    def decode(self, packet: Any) -> None:
        if (track := self._tracks.get(packet.stream.index)) is None or track.obstacle:
            return
        try:
            pieces = self._streams[packet.stream.index].decode(packet)
        except av.FFmpegError:
            # A broadcast begins and ends in the middle of a packet.
            if not self._picture.wraps and track not in self._damaged:
                self._damaged.add(track)
                log.warning(
                    f"{self._name}'s {track} is damaged near {clock_time(self._picture.next)}. "
                    "What cannot be decoded is left empty."
                )
            return
        if track.kind == "sound":
            self._clocks[track].add(pieces)
        elif packet.pts is not None:
            time = float(packet.pts * packet.time_base) + self._picture.shift
            length = float((packet.duration or 0) * packet.time_base)
            texts = (piece.ass.split(b",", _ASS_FIELDS)[-1] for piece in pieces)
            self._cues.extend((time, track, Cue(text, length)) for text in texts if text)

    def look_for_captions(self, frame: av.VideoFrame) -> None:
        """They travel inside the picture's track, and PyAV cannot give them to an encoder."""
        if frame.key_frame and not self._has_captions and SideDataContainer(frame).get("A53_CC"):  # type: ignore[call-arg]
            self._has_captions = True
            log.warning(f"{self._name}'s closed captions are left out of the saved video.")

    def settled(
        self, start: float, is_over: bool
    ) -> Iterator[tuple[float, Track, av.AudioFrame | Cue]]:
        """What has got its time, counted from `start`."""
        for track, clock in self._clocks.items():
            yield from ((start + time, track, piece) for time, piece in clock.settled(is_over))
        while self._cues:
            time, track, cue = self._cues.popleft()
            yield start + time, track, cue


def _once_each(streams: list[Any]) -> list[Any]:
    """A playlist repeats its sound with each size of its picture, and names what differs."""
    named = [stream for stream in streams if "comment" in stream.metadata]
    firsts: dict[tuple[str | None, str | None], Any] = {}
    for stream in named or streams:
        firsts.setdefault((stream.language, stream.metadata.get("comment")), stream)
    return list(firsts.values())


def _described(kind: Literal["sound", "subtitle"], streams: list[Any]) -> dict[int, Track]:
    tracks = {}
    for number, stream in enumerate(streams, 1):
        codec, channels, obstacle = stream.codec_context, 0, ""
        if codec is None:
            obstacle = "this PyAV cannot decode it"
        elif kind == "sound":
            channels = codec.layout.nb_channels
        elif not codec.codec.text_sub:
            obstacle = "it is pictures, not text"
        stated = stream.metadata
        tags = {key.replace("name", "title"): stated[key] for key in _TAGS if key in stated}
        tracks[stream.index] = Track(kind, number, tags, stream.disposition, channels, obstacle)
    return tracks
