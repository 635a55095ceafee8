"""The one loop from sources, through a predictor, to sinks.

Files go through overlapping stages, in batches, and lose no frame. Live sources do not queue
for the predictor: whenever it is free, it takes each one's newest frame.
"""

import itertools
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, Generic

from cldarknet.base.arguments import check_count, check_number
from cldarknet.base.errors import (
    CldarknetError,
    DamagedError,
    EndOfRun,
    TooManyBoxesError,
    logger,
)
from cldarknet.media.discovery import AnySource, open_sources
from cldarknet.media.images.reader import Picture
from cldarknet.media.planes import PlanarPicture
from cldarknet.media.source import FiniteSource, Source, SourceFrame, VideoSource
from cldarknet.media.video.live import Live, Watch
from cldarknet.results.detections import Detections, Frame
from cldarknet.stream.monitor import Monitor
from cldarknet.stream.predictor import Predictor, Result
from cldarknet.stream.sinks import Prediction, Sink
from cldarknet.stream.stages import POLL, WORKERS, Stages
from cldarknet.stream.zoning import Zoning

log = logger(__name__)

WAITING = "the source"
_SNAPSHOT_INTERVAL = 0.25  # seconds
_LONGEST_RUN = 8  # frames that the reader hands over at once

Decoded = tuple[SourceFrame, Picture]
_Begun = Decoded | Future[Decoded | None] | None
Submitted = tuple[list[Decoded], Callable[[], list[Result]]]


@dataclass(frozen=True)
class Selection:
    """Which of each source's frames are wanted."""

    stride: int = 1
    max_frames: int | None = None
    reconnect: float = 30.0  # seconds for which a live source may be away
    every: float | None = None  # seconds between a snapshot address's pictures

    def __post_init__(self) -> None:
        check_count("stride", self.stride)
        check_number("reconnect", self.reconnect, 0, math.inf)
        if self.max_frames is not None:
            check_count("max_frames", self.max_frames)
        if self.every is not None:
            check_number("every", self.every, 0.001, 10**6)

    def snapshot_interval(self, tracks: bool) -> float | None:
        """None if one picture is all that is wanted of an address."""
        wants_more = tracks or (self.max_frames or 1) > 1
        return self.every or (_SNAPSHOT_INTERVAL if wants_more else None)


class Loop(Generic[Result]):
    """`on_failure` hears of each source that fails, on any thread. The others go on."""

    def __init__(
        self,
        predictor: Predictor[Result],
        selection: Selection,
        on_failure: Callable[[CldarknetError], None],
        zoning: Zoning | None = None,
    ) -> None:
        self.monitor = Monitor(predictor.track_above, Zoning() if zoning is None else zoning)
        self.needs_rgb = predictor.needs_rgb  # so workers make it ahead; it may change meanwhile
        self._predictor, self._selection, self._on_failure = predictor, selection, on_failure

    def run(self, sources: Sequence[Source], sinks: Sequence[Sink[Result]]) -> bool:
        """Feed the sinks from one of `by_kind`'s groups. Return False if the user has ended it."""
        has_begun, is_live = False, isinstance(sources[0], Live)
        self.needs_rgb = self._predictor.needs_rgb or any(sink.needs_rgb for sink in sinks)
        try:
            with ExitStack() as stack:
                for sink in sinks:
                    stack.push(partial(_close, sink))
                stages = stack.enter_context(Stages([sink.idle for sink in sinks]))
                predictions = self.predict(sources, stages)
                if is_live:  # detecting gets a thread, so that it overlaps the sinks' work
                    predictions = stages.ahead((one for one in predictions), 1)
                for sink in sinks:
                    predictions = sink.start(predictions, stages)
                for prediction in predictions:
                    has_begun = True
                    for sink in sinks:
                        stages.call(sink.activity, sink.write, prediction)
        except EndOfRun:
            return False
        except KeyboardInterrupt:
            if not (has_begun and is_live):  # it is how a watch usually ends
                self._on_failure(CldarknetError("interrupted."))
            return False
        return True

    def predict(self, sources: Sequence[Source], stages: Stages) -> Iterator[Prediction[Result]]:
        if live := [source for source in sources if isinstance(source, Live)]:
            wanted = self._selection
            watch = Watch(live, wanted.stride, wanted.max_frames, wanted.reconnect)
            return self._of_live(stages.enter_context(closing(watch)), stages)
        decoded = self._of_files(sources, stages)
        groups = self._predictor.groups(decoded, itemgetter(1), lambda one: one[0].is_piped_picture)
        submitted = stages.map("uploading", partial(self._submit, ahead=True), groups)
        found: Iterator[list[Prediction[Any]]] = stages.map("detecting", self._finish, submitted)
        if self.monitor.is_needed:
            found = stages.map("tracking", lambda group: [*map(self.monitor.follow, group)], found)
            found = self.monitor.with_endings(found)
        return itertools.chain.from_iterable(found)

    def _of_files(self, sources: Sequence[Source], stages: Stages) -> Iterator[Decoded]:
        """Each hand-over wakes a thread, which then contends with the reader for Python's lock.

        So video goes on several frames at a time, and only those that need work visit a worker.
        """
        videos = [isinstance(source, VideoSource) for source in sources]
        length = min(self._predictor.batch, _LONGEST_RUN) if all(videos) else 1
        start = stages.pool(
            "converting colours" if any(videos) else "decoding", self._decode, WORKERS
        )

        def begin(frame: SourceFrame) -> _Begun:
            stages.check()  # a whole run from a pipe, or at a long stride, is slow to come
            is_ready = frame.image.planes and not self.needs_rgb
            return self._decode(frame) if is_ready else start(frame)

        def runs() -> Generator[list[_Begun]]:
            with closing(self._frames(sources)) as frames:
                while run := list(map(begin, itertools.islice(frames, length))):
                    yield run

        ahead = stages.ahead(stages.timed("decoding", runs()), max(2 * WORKERS // length, 2))
        for source in (one for one in sources if isinstance(one, FiniteSource)):
            stages.callback(source.interrupt)
        begun = itertools.chain.from_iterable(ahead)
        return filter(None, (one.result() if isinstance(one, Future) else one for one in begun))

    def _of_live(self, watch: Watch, stages: Stages) -> Generator[Prediction[Result]]:
        while True:
            stages.check()
            if (news := stages.call(WAITING, watch.take, POLL)) is None:
                return
            frames, errors = news
            yield from stages.call("detecting", self._search, frames)
            for error in errors:
                if not isinstance(error, CldarknetError):
                    raise error
                self._on_failure(error)

    def _search(self, frames: list[SourceFrame]) -> list[Prediction[Result]]:
        """Every stage at once, on this thread."""
        found: list[Prediction[Any]] = []
        decoded = filter(None, map(self._decode, frames))
        for group in self._predictor.groups(decoded, itemgetter(1)):
            found += self._finish(self._submit(group, ahead=False))
        if self.monitor.is_needed:
            found = list(map(self.monitor.follow, found))
        return found

    def _frames(self, sources: Sequence[Source]) -> Generator[SourceFrame]:
        stride, limit = self._selection.stride, self._selection.max_frames
        for source in (source for source in sources if isinstance(source, FiniteSource)):
            try:
                with closing(source.frames()) as frames:
                    yield from itertools.islice(itertools.islice(frames, 0, None, stride), limit)
            except CldarknetError as error:
                self._on_failure(error)

    def _decode(self, frame: SourceFrame) -> Decoded | None:
        try:
            picture = frame.image.picture()
            if self.needs_rgb and isinstance(picture, PlanarPicture):
                picture.convert()
            return frame, picture
        except CldarknetError as error:
            self._on_failure(error)
            return None

    def _submit(self, group: list[Decoded], ahead: bool) -> Submitted[Result]:
        pictures = [picture for _, picture in group]
        if self._predictor.needs_rgb:
            pictures = [Picture(picture.pixels) for picture in pictures]
        return group, self._predictor.submit(pictures, ahead)

    def _finish(self, submitted: Submitted[Result]) -> list[Prediction[Result]]:
        group, wait = submitted
        try:
            pairs = zip(group, wait(), strict=True)
            return [Prediction(frame, picture, result) for (frame, picture), result in pairs]
        except TooManyBoxesError as error:
            if len(group) == 1:
                self._on_failure(CldarknetError(f"{group[0][0]}: {error}"))
                return []
        # One picture with too many boxes must not cost the others theirs.
        return [found for one in group for found in self._finish(self._submit([one], ahead=False))]


def by_kind(sources: Sequence[Source]) -> list[list[Source]]:
    """First the files, which come one after another; then the live sources, all at once."""
    files = [source for source in sources if not isinstance(source, Live)]
    live: list[Source] = [source for source in sources if isinstance(source, Live)]
    return [group for group in (files, live) if group]


def frames_of(
    named: AnySource | Sequence[AnySource],
    predictor: Predictor[Detections],
    selection: Selection,
    zoning: Zoning,
) -> Generator[Frame]:
    """The loop with its caller as the only sink. The sources are opened now."""
    sources = open_sources(named, selection.snapshot_interval(predictor.track_above is not None))
    zoning.check(sources)
    failures: list[CldarknetError] = []

    def on_failure(error: CldarknetError) -> None:
        if not isinstance(error, DamagedError):
            failures.append(error)
        if isinstance(error, DamagedError) or len(sources) > 1:
            log.warning(str(error))

    def frames() -> Generator[Frame]:
        loop = Loop(predictor, selection, on_failure, zoning)
        for group in by_kind(sources):
            with Stages() as stages:
                for one in loop.predict(group, stages):
                    place = one.frame.source.name, one.frame.index, one.frame.time
                    seen = one.picture, one.result, one.frame.timestamp
                    yield Frame(*place, *seen, events=one.events, counts=one.counts)
                    if isinstance(one.picture, PlanarPicture):  # one image used foretells the next
                        loop.needs_rgb = predictor.needs_rgb or one.picture.is_used
        if failures:
            raise failures[0]

    return frames()


def _close(sink: Sink[Any], _: object, error: BaseException | None, __: object) -> None:
    sink.close(error)
