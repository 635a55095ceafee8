"""From sources to frames with their detections.

Files go through overlapping stages, in batches, and lose no frame. Live sources go through no
queue at all: whenever the detector is free, it takes each one's newest frame.
"""

import itertools
import math
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from cldarknet.analytics.tracking import Tracker
from cldarknet.base.arguments import check_count, check_number
from cldarknet.base.errors import CldarknetError, DamagedError, StrPath, TooManyBoxesError, logger
from cldarknet.media.canvas import Rectangle
from cldarknet.media.discovery import expand, open_source
from cldarknet.media.images.reader import Picture, Pixels
from cldarknet.media.source import FiniteSource, Pages, Source, SourceFrame, Still
from cldarknet.media.video.live import Live, Watch
from cldarknet.results.detections import Detections, Trails
from cldarknet.stream.predictor import Predictor
from cldarknet.stream.stages import POLL, Stages

log = logger(__name__)

# For stages whose frames are independent. More were slower.
WORKERS = max(2, min((os.cpu_count() or 1) // 2, 4))
WAITING = "the source"


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame of a source, and what was found in it."""

    source: str
    index: int  # counts from 0, frames that were passed over included
    time: float | None  # seconds into the source; None for a still
    image: Pixels  # upright RGB
    detections: Detections
    timestamp: datetime | None = None  # for a live source, when the frame came, by the host's clock


@dataclass(frozen=True)
class Result:
    source_frame: SourceFrame
    frame: Frame
    trails: Trails
    hidden: Sequence[Rectangle] = ()  # where --blur hides more than this frame's boxes

    @property
    def source(self) -> Source:
        return self.source_frame.source


@dataclass(frozen=True)
class Selection:
    """Which of each source's frames are wanted."""

    stride: int = 1
    max_frames: int | None = None
    reconnect: float = 30.0  # seconds for which a live source may be away

    def __post_init__(self) -> None:
        check_count("stride", self.stride)
        check_number("reconnect", self.reconnect, 0, math.inf)
        if self.max_frames is not None:
            check_count("max_frames", self.max_frames)


Decoded = tuple[SourceFrame, Picture]
Sent = tuple[list[Decoded], Callable[[], list[Detections]]]


class Stream:
    """`on_failure` hears of each source that fails, on any thread. The others go on."""

    def __init__(
        self,
        predictor: Predictor,
        selection: Selection,
        on_failure: Callable[[CldarknetError], None],
    ) -> None:
        # Stills share a tracker, so that a folder of frames is one sequence.
        self.trackers: dict[Source | None, Tracker] = {}
        self._predictor, self._selection = predictor, selection
        self._track_above, self._on_failure = predictor.track_above, on_failure

    def of_files(self, sources: Sequence[FiniteSource], stages: Stages) -> Iterator[Result]:
        all_stills = all(isinstance(source, Still | Pages) for source in sources)
        source_frames = stages.ahead(
            stages.timed("decoding", self._source_frames(sources)), self._predictor.batch
        )
        decoding = "decoding" if all_stills else "converting colours"
        decoded = filter(None, stages.map(decoding, self._decode, source_frames, WORKERS))
        groups = self._predictor.groups(decoded, lambda pair: pair[1])
        sent = stages.map("uploading", lambda group: self._send(group, ahead=True), groups)
        found = itertools.chain.from_iterable(stages.map("detecting", self._finish, sent))
        if self._track_above is None:
            return map(self._result, found)
        return stages.map("tracking", self._result, found)

    def of_live(self, sources: Sequence[Live], stages: Stages) -> Generator[Result]:
        wanted = self._selection
        watch = Watch(sources, wanted.stride, wanted.max_frames, wanted.reconnect)
        with Stages() as readers:  # closes it, unless Python is ending
            readers.callback(watch.close)
            while True:
                stages.check()
                with stages.timing(WAITING):
                    news = watch.take(POLL)
                if news is None:
                    return
                (source_frames, errors), now = news, datetime.now().astimezone()
                with stages.timing("detecting"):
                    results = list(self._at_once(source_frames))
                yield from (replace(r, frame=replace(r.frame, timestamp=now)) for r in results)
                for error in errors:
                    if not isinstance(error, CldarknetError):
                        raise error
                    self._on_failure(error)

    def _at_once(self, source_frames: Iterable[SourceFrame]) -> Iterator[Result]:
        decoded = filter(None, map(self._decode, source_frames))
        for group in self._predictor.groups(decoded, lambda pair: pair[1]):
            yield from map(self._result, self._finish(self._send(group, ahead=False)))

    def _source_frames(self, sources: Sequence[FiniteSource]) -> Generator[SourceFrame]:
        stride, limit = self._selection.stride, self._selection.max_frames
        for source in sources:
            try:
                with closing(source.source_frames()) as source_frames:
                    yield from itertools.islice(
                        itertools.islice(source_frames, 0, None, stride), limit
                    )
            except CldarknetError as error:
                self._on_failure(error)

    def _decode(self, source_frame: SourceFrame) -> Decoded | None:
        try:
            return source_frame, Picture(source_frame.image.decode())
        except CldarknetError as error:
            self._on_failure(error)
            return None

    def _send(self, group: list[Decoded], ahead: bool) -> Sent:
        return group, self._predictor.submit([picture for _, picture in group], ahead)

    def _finish(self, sent: Sent) -> list[tuple[Decoded, Detections]]:
        group, finish = sent
        try:
            return list(zip(group, finish(), strict=True))
        except TooManyBoxesError as error:
            if len(group) == 1:
                source_frame = group[0][0]
                place = "" if source_frame.time is None else f", frame {source_frame.index}"
                place = (
                    f", page {source_frame.index + 1}"
                    if isinstance(source_frame.source, Pages)
                    else place
                )
                self._on_failure(CldarknetError(f"{source_frame.source.name}{place}: {error}"))
                return []
        # One picture with too many boxes must not cost the others theirs.
        return [found for one in group for found in self._finish(self._send([one], ahead=False))]

    def _result(self, item: tuple[Decoded, Detections]) -> Result:
        (source_frame, picture), found = item
        frame = partial(
            Frame, source_frame.source.name, source_frame.index, source_frame.time, picture.pixels
        )
        if self._track_above is None:
            return Result(source_frame, frame(found), {})
        key = None if isinstance(source_frame.source, Still) else source_frame.source
        if key not in self.trackers:
            self.trackers[key] = Tracker(self._track_above)
        tracker = self.trackers[key]
        return Result(source_frame, frame(tracker.update(found, source_frame.time)), tracker.trails)


def frames_of(
    named: StrPath | int | Sequence[StrPath | int], predictor: Predictor, selection: Selection
) -> Generator[Frame]:
    """Open the sources now, and return their frames: first the files', then the live ones'."""
    names = named if isinstance(named, Sequence) and not isinstance(named, str) else [named]
    if not all(isinstance(name, str | os.PathLike | int) for name in names):
        raise CldarknetError("a source is a path, an address or a camera's number.")
    shown = Counter[str]()
    sources = [open_source(entry, shown) for name in names for entry in expand(name)]
    failures: list[CldarknetError] = []

    def on_failure(error: CldarknetError) -> None:
        if not isinstance(error, DamagedError):
            failures.append(error)
        if isinstance(error, DamagedError) or len(sources) > 1:
            log.warning(str(error))

    def frames() -> Generator[Frame]:
        stream = Stream(predictor, selection, on_failure)
        files = [source for source in sources if isinstance(source, FiniteSource)]
        live = [source for source in sources if isinstance(source, Live)]
        with Stages() as stages:
            yield from (result.frame for result in stream.of_files(files, stages))
        with Stages() as stages, closing(stream.of_live(live, stages)) as results:
            yield from (result.frame for result in results)
        if failures:
            raise failures[0]

    return frames()
