"""The sink that records video only around events."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from cldarknet.base.errors import CldarknetError
from cldarknet.base.output import OutputError
from cldarknet.media.source import Source, SourceFrame, VideoSource
from cldarknet.media.video.live import Live
from cldarknet.results.detections import Detections
from cldarknet.stream.recording import Series
from cldarknet.stream.sinks import Found, Sink
from cldarknet.stream.stages import Stages

if TYPE_CHECKING:
    from av import VideoFrame

    from cldarknet.media.video.writer import VideoWriter

_BEFORE, _AFTER = 4.0, 3.0  # seconds; more before, since an event is only sure after a while
_HELD_BYTES = 2**28  # for each source; beyond them, the time before an event has fewer frames


@dataclass
class _Reel:
    """One source's latest frames, each with its time, and the clip that is being written."""

    held: deque[tuple[float, "VideoFrame"]] = field(default_factory=deque)
    until: float = -math.inf
    writer: "VideoWriter | None" = None
    path: Path | None = None

    def hold(self, time: float, frame: "VideoFrame") -> None:
        held = self.held
        held.append((time, frame))
        while held[0][0] < time - _BEFORE:
            held.popleft()
        while len(held) > max(_HELD_BYTES // (frame.width * frame.height * 3 // 2), 3):
            times = [moment for moment, _ in held]  # the frame that will be missed least goes
            del held[min(range(1, len(times) - 1), key=lambda k: times[k + 1] - times[k - 1])]


class ClipRecorder(Sink[Detections]):
    """It goes after the Recorder, which draws its frames. Each event learns its clip's path."""

    def __init__(
        self, series: Mapping[Source, Series], on_failure: Callable[[CldarknetError], None]
    ) -> None:
        self._series, self._on_failure = series, on_failure
        self._reels: dict[Source, _Reel] = {}
        for source in series:
            if isinstance(source, VideoSource):
                source.keep_sound()

    def start(self, predictions: Iterator[Found], stages: Stages) -> Iterator[Found]:
        return stages.map("encoding", self._record, predictions)

    def close(self, error: BaseException | None) -> None:
        with ExitStack() as closings:
            while self._reels:
                closings.callback(self._end, self._reels.popitem()[1])

    def _record(self, found: Found) -> Found:
        source, time = found.frame.source, found.frame.time or 0.0
        if not (isinstance(source, VideoSource) and found.for_encoder):
            return found
        if source not in self._reels and not isinstance(source, Live):
            self.close(None)  # files come one after another
        reel = self._reels.setdefault(source, _Reel())
        if time > reel.until:
            self._end(reel)
        reel.hold(time, found.for_encoder)
        while not reel.writer and source.sound and source.sound[0][0] < reel.held[0][0]:
            source.sound.popleft()
        if found.events:
            reel.until = time + _AFTER
        try:
            if found.events and not reel.writer:
                self._begin(reel, source, found.frame)
            while reel.writer and reel.held:
                moment, frame = reel.held.popleft()
                reel.writer.write(frame, moment)
        except OutputError as error:  # the next event tries again; a full disk may have room then
            reel.writer = None
            self._on_failure(error)
        for event in found.events if reel.writer else ():
            event["clip"] = str(reel.path)
        return found

    def _begin(self, reel: _Reel, source: VideoSource, frame: SourceFrame) -> None:
        from cldarknet.media.video.writer import VideoWriter

        is_live, (start, first) = isinstance(source, Live), reel.held[0]
        ending = f"{frame.timestamp:%Y%m%d-%H%M%S}" if is_live else f"{frame.index:06}"
        file = self._series[source].file(ending)
        reel.writer = VideoWriter(file, source, (first.width, first.height), is_live, start)
        reel.path = file.path

    def _end(self, reel: _Reel) -> None:
        writer, reel.writer = reel.writer, None
        try:
            if writer:
                writer.close(whole=False)
        except OutputError as error:
            self._on_failure(error)
