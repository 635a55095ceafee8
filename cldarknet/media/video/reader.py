"""Video files and streams, through PyAV.

Import this only when it is needed. It is slow to load, and on Linux OpenCV's windows hang if PyAV
was loaded first, because their wheels bundle X11 libraries of the same names.
"""

import heapq
import math
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, islice
from time import monotonic
from typing import Any, cast

import av

from cldarknet.base.errors import CldarknetError, UnavailableError, clock_time, logger
from cldarknet.media.source import Connection, LazyImage, Sound
from cldarknet.media.video.clock import REORDER, PictureClock
from cldarknet.media.video.fields import deinterlaced
from cldarknet.media.video.late_tracks import hidden_kinds, with_late_tracks
from cldarknet.media.video.levels import Exposure
from cldarknet.media.video.losses import Losses
from cldarknet.media.video.pixels import FrameConverter
from cldarknet.media.video.track_reader import TrackReader

log = logger(__name__)

_PYAV = int(av.__version__.partition(".")[0])
# Before PyAV 19 a title that is not UTF-8 is an error, unless this says otherwise.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if _PYAV < 19 else {}

_FALLBACK_RATE = 25.0
_TIMEOUT = 10  # seconds of silence from a server
_STREAM_OPTIONS = {"analyzeduration": "1000000", "rtsp_flags": "prefer_tcp"}
_LONGEST_PAUSE = 30 * 24 * 3600  # seconds; more is damage
_WITNESSES = 3  # frames after each, which show whether its timestamp is damaged
_LIVE_SLACK = 10  # seconds by which a stream's clock may jump ahead of the host's
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own pass over the alpha
_PICTURE_FORMATS = "_pipe", "image2", "mjpeg", "gif", "apng"  # how their names end
_PADDING_CODECS = "rawvideo", "bmp", "targa", "huffyuv", "ffvhuff"  # as screen grabbers write


class VideoReader(Connection):
    def __init__(self, address: str, name: str, file: Any = None) -> None:
        """An open `file` is read in the place of the address."""
        self.name, self._address = name, address
        self._container = self._demuxer = container = _open(address, name, file)
        covers = av.stream.Disposition.attached_pic
        videos = [stream for stream in container.streams.video if not stream.disposition & covers]
        videos = [video for video in videos if video.frames != 1] or videos  # HEIF's has no flag
        if not videos or container.format.name == "tty":  # FFmpeg plays text files too
            container.close()
            raise CldarknetError(f"{name} holds no video.")
        self._video = max(videos, key=lambda video: video.disposition & video.disposition.default)
        if self._video.codec_context is None:
            container.close()
            raise CldarknetError(f"{name} needs a video codec that this PyAV does not have.")

        self.comes_in_bursts = container.format.name in ("hls", "dash")
        has_size = (container.size or 0) > 0 and not self.comes_in_bursts
        self.is_live = not address.startswith("file:") and not (container.duration or has_size)
        self._decoder = _decoder_for(self._video)
        # Frame threads are much faster, but each holds one frame back.
        self._decoder.thread_type = "SLICE" if self.is_live else "AUTO"
        rates = self._video.average_rate, self._video.guessed_rate
        rates = rates if container.duration else rates[::-1]  # then the average is only a default
        self.rate = next((float(r) for r in rates if r and 0 < r < 1000), _FALLBACK_RATE)
        self._tick = self._video.time_base or Fraction(0)
        flags = av.format.Flags(container.format.flags)
        # Bare streams of pictures, for which FFmpeg makes times up.
        self._is_untimed = (
            av.format.Flags.no_timestamps in flags or "_pipe" in container.format.name
        )
        self.is_bare_pictures = container.format.name.endswith(_PICTURE_FORMATS)
        # Such formats lose packets and reset their clocks as a matter of course.
        self._is_broadcast = av.format.Flags.ts_discont in flags
        self._origin = (container.start_time or 0) / av.time_base
        self._clock = PictureClock(self._origin, wraps=self._is_broadcast)
        self._others: TrackReader | None = None
        # A playlist's other pictures are the same one at other sizes.
        self._pictures = [self._video] if self.comes_in_bursts else videos
        self._frames = 0
        self._reached = 0.0  # the end of the last packet of any stream
        self._latest = 0.0  # the same, after any joints
        self._last_end = 0.0  # the last packet's, as a timestamp
        self._faults: list[float] = []  # the first time and the last
        self._failure = ""

    @property
    def duration(self) -> float | None:
        """What the file's header promises."""
        if self._container.format.name == "avi" and self._video.time_base:
            return float(self._video.frames * self._video.time_base)  # FFmpeg's is cut to the file
        duration = self._container.duration
        return duration / av.time_base if duration else None

    @property
    def expected_frames(self) -> int | None:
        return self._video.frames or (round(self.duration * self.rate) if self.duration else None)

    @property
    def damage(self) -> str | None:
        """What was wrong with the file, once it has been read to its end."""
        if not self._frames:
            advice = " If its server cannot seek, download it first." if "://" in self.name else ""
            if not self._video.codec_context.width:  # FFmpeg discards a size past its own limit
                advice += " Its size is missing, or too large: the limit is about 264 megapixels."
            return f"{self.name} has no frame that can be decoded{self._failure}.{advice}"
        ending = f"frame {self._frames - 1:,}, at {clock_time(self.end)}"
        # Matroska counts its duration from 0, and others from their first packet.
        lead = max(self._origin, 0) if "matroska" in self._container.format.name else 0
        reached = max(self._reached + lead, self._latest)
        if self.duration and reached < self.duration - max(3 / self.rate, 0.25):
            promised = clock_time(self.duration)
            return f"{self.name} is cut off{self._failure}: it ends with {ending} of {promised}."
        if self._faults:
            place = " to ".join(dict.fromkeys(map(clock_time, self._faults)))
            return f"{self.name} is damaged near {place}{self._failure}. It ends with {ending}."
        return None

    def frames(self, sound: Sound | None, start: float = 0.0) -> Generator[tuple[float, LazyImage]]:
        if sound is not None:
            # Times and codecs are those of the file's start, so they stay with the first opening.
            self._demuxer = with_late_tracks(self._container, ANY_TAGS)
            late = list(self._demuxer.streams)[len(self._container.streams) :]
            self._pictures += [stream for stream in late if isinstance(stream, av.VideoStream)]
            self._others = TrackReader(self._container, late, self._clock, self.name)
            self.tracks = self._others.tracks
        if len(self._pictures) > 1:
            log.warning(
                f"{self.name} has {len(self._pictures)} picture tracks. Only number "
                f"{self._pictures.index(self._video) + 1} is searched and saved."
            )
        try:
            yield from self._images(sound, start)
        except av.FFmpegError as error:
            raise CldarknetError(
                f"cannot convert {self.name}'s frames: {error.strerror}."
            ) from None

    def _images(self, sound: Sound | None, start: float) -> Generator[tuple[float, LazyImage]]:
        converter, exposure = FrameConverter(self._decoder.name in _PADDING_CODECS), Exposure()
        previous, lead = -math.inf, 0.0
        order = getattr(self._decoder, "field_order", 0)  # PyAV 17 does not give it
        if self._decoder.name == "mpeg2video":  # which flags each frame, and mixes both kinds
            order = 0
        timed = self._timed(self._decoded())
        for frame, (time, length, aspect) in deinterlaced(timed, order):
            if not self._frames and self._container.format.name == "avi":
                lead = time  # AVI stores no times, and FFmpeg's guesses start late
            previous = time = max(time - lead, previous + 0.001, 0)
            self._frames += 1
            self.end = start + time + length
            self._latest = max(self._latest, time + length)
            if frame.is_corrupt:
                self._fault(time)
            image = converter.image(frame, aspect, exposure.levels(frame))
            if self._others and sound is not None:
                self._others.look_for_captions(frame)
                sound.extend(self._others.settled(start, is_over=False))
            yield start + time, image
        if self._others and sound is not None:
            sound.extend(self._others.settled(start, is_over=True))

    def close(self) -> None:
        if self._frames and (self._is_broadcast or "flv" in self._container.format.name):
            for kind in sorted(hidden_kinds(self._demuxer)):
                if self._others or kind == "picture":
                    log.warning(
                        f"{self.name} has a {kind} track that begins in the middle. It is left out."
                    )
        self._demuxer.close()
        self._container.close()
        # The decoders' threads and frames.
        del self._container, self._demuxer, self._video, self._decoder, self._pictures, self._others

    def _timed(
        self, frames: Iterator[tuple[av.VideoFrame, float]]
    ) -> Iterator[tuple[av.VideoFrame, tuple[float, float, float]]]:
        """Each frame with its time, its length and the shape of its pixels.

        Frames come in the order of display, but AVI and some MP4s shuffle their timestamps.
        """
        reorder, held = (0, 0) if self.is_live else (REORDER, REORDER + _WITNESSES)
        times: list[float] = []
        waiting, stamps = deque[tuple[av.VideoFrame, float]](), list[float | None]()
        place, is_over = self._placer(), False
        while waiting or not is_over:
            for frame, aspect in islice(frames, held + 1 - len(waiting)):
                waiting.append((frame, aspect))
                stamps.append(None if frame.pts is None else _seconds(frame.pts, self._tick))
            is_over = len(waiting) <= held
            for index in range(len(times), min(reorder + 1, len(waiting))):
                heapq.heappush(times, place(stamps[index:]))
            if waiting:
                frame, aspect = waiting.popleft()
                del stamps[0]
                length = _seconds(frame.duration, self._tick) or 1 / self.rate
                yield frame, (heapq.heappop(times), length, aspect)

    def _placer(self) -> Callable[[list[float | None]], float]:
        """From the timestamps of a frame and of those after it, to its time."""
        longest, is_marked = self._longest_pause()
        began = last = None
        if self._is_untimed and not self.is_live:
            log.warning(f"{self.name} has no timestamps. Using {self.rate:g} frames a second.")

        def place(stamps: list[float | None]) -> float:
            nonlocal began, last
            now, left_out = monotonic(), self._clock.left_out
            began, waited, last = began or now, now - (last or now), now
            if self._is_untimed and self.is_live:
                return now - began
            limit = waited + _LIVE_SLACK if self.is_live else longest
            time = self._clock.place(stamps[0], 1 / self.rate, stamps[1:], limit)
            if (jump := self._clock.left_out - left_out) and not (is_marked or self.is_live):
                log.warning(
                    f"{self.name}'s clock jumps ahead by {jump:,.0f} s at {clock_time(time)}. "
                    "That is taken for a joint between recordings, and left out."
                )
            return time

        return place

    def _longest_pause(self) -> tuple[float, bool]:
        """And whether the source itself says that a longer one is a joint."""
        if self._container.format.name != "hls" or self.is_live:
            return _LONGEST_PAUSE, False
        playlist = _playlist(self._address)  # FFmpeg does not pass its marks on
        if b"#EXT-X-DISCONTINUITY" in playlist.split():
            return max(3 / self.rate, 0.5), True
        return _LONGEST_PAUSE if b"#EXTINF" in playlist else _LIVE_SLACK, False

    def _decoded(self) -> Iterator[tuple[av.VideoFrame, float]]:
        """Each frame with the shape of its pixels, which a broadcast changes at a key frame."""
        stated = self._video.sample_aspect_ratio
        is_bare = self._container.format.name in ("mpegts", "mpeg")  # others may overrule the codec
        can_change = is_bare or stated == self._decoder.sample_aspect_ratio
        aspect, otherwise = stated, None if is_bare else stated
        for packet in chain(self._packets(), [None]):
            if packet is not None and packet.stream.index != self._video.index:
                if self._others:
                    self._others.decode(packet)
                continue
            self.first_packet = self.first_packet or bytes(packet or b"")
            for frame in self._decode(packet):
                if can_change and frame.key_frame:
                    aspect = self._decoder.sample_aspect_ratio or otherwise
                yield frame, float(aspect) if aspect and 0.1 < aspect < 10 else 1.0

    def _packets(self) -> Iterator[Any]:
        losses = Losses(self._video.index, self.rate)
        try:
            for packet in self._demuxer.demux():
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = _seconds(stamp + (packet.duration or 0), packet.time_base)
                    self._reached, self._last_end = max(self._reached, end - self._origin), end
                if packet.is_corrupt and not self._is_broadcast:
                    self._fault(self._reached)
                elif self._is_broadcast:
                    for time in losses.confirmed(packet, self._read_up_to):
                        self._fault(time)
                # A decoder fails on half a frame, and takes its threads' good frames with it.
                if packet.size and (not packet.is_corrupt or self._is_broadcast):
                    yield packet
        except av.FFmpegError as error:
            self._failure = f" ({_reason(error)})"
            self._fault(self._read_up_to)
        except IndexError:  # how PyAV before 19 ends a file in which a stream began late
            pass
        for time in losses.suspected:
            self._fault(time)

    def _decode(self, packet: Any) -> list[av.VideoFrame]:
        try:
            return cast(list[av.VideoFrame], self._decoder.decode(packet))
        except av.FFmpegError:
            self._fault(self._read_up_to)
            return []

    def _fault(self, time: float) -> None:
        times = [*self._faults, time]  # packets are read ahead of the frames
        self._faults = [min(times), max(times)]

    @property
    def _read_up_to(self) -> float:
        """Packets are ahead of the clock, and may be past a joint that it has yet to see."""
        if not self._is_broadcast:
            return self._reached
        ahead = self._last_end + self._clock.shift - self._clock.next
        return self._clock.next + min(max(ahead, 0), 4 * REORDER / self.rate)


def _seconds(ticks: int, tick: Fraction) -> float:
    """Multiplying fractions gives the same, and took a third of the reader's time."""
    return ticks * tick.numerator / tick.denominator


def _decoder_for(video: av.VideoStream) -> Any:
    has_alpha = {key.lower(): value for key, value in video.metadata.items()}.get("alpha_mode")
    if has_alpha == "1" and (name := _ALPHA_DECODERS.get(video.codec_context.name)):
        return av.CodecContext.create(name, "r")
    return video.codec_context


def _playlist(address: str) -> bytes:
    with suppress(av.FFmpegError), av.open(address, "r", "data", timeout=_TIMEOUT) as file:
        return b"".join(map(bytes, file.demux()))
    return b""


def _open(address: str, name: str, opened: Any) -> av.container.InputContainer:
    is_file = address.startswith("file:")
    try:
        options, timeout = ({}, None) if is_file else (_STREAM_OPTIONS, _TIMEOUT)
        file = av.open(opened or address, "r", options=options, timeout=timeout, **ANY_TAGS)
        return cast(av.container.InputContainer, file)
    except av.FFmpegError as error:
        if is_file and not isinstance(error, OSError):
            raise CldarknetError(
                f"{name} is not a picture or a video, or it is damaged. An MP4 or MOV whose "
                "recording was cut off has no index, and no player can read it."
            ) from None
        refusals = av.HTTPUnauthorizedError, av.HTTPForbiddenError, av.ProtocolNotFoundError
        kind = CldarknetError if is_file or isinstance(error, refusals) else UnavailableError
        # The original error holds the address, with any password in it.
        raise kind(f"cannot read {name}: {_reason(error)}") from None


def _reason(error: av.FFmpegError) -> str:
    return "timed out" if isinstance(error, av.ExitError) else str(error.strerror)
