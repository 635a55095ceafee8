"""The service's sources. Each has a Loop and a thread of its own, so that none holds up another."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from cldarknet.analytics.counting import Counts, Event
from cldarknet.base.errors import CldarknetError, EndOfRun, logger
from cldarknet.formats.regions import Regions
from cldarknet.media.canvas import Canvas
from cldarknet.media.source import Source, VideoSource
from cldarknet.media.video.live import Live
from cldarknet.results.detections import Detections
from cldarknet.serve.jpeg import screen_jpeg
from cldarknet.serve.metrics import Metrics
from cldarknet.stream.hiding import Blur
from cldarknet.stream.loop import Loop, Selection
from cldarknet.stream.painting import paint
from cldarknet.stream.predictor import Predictor
from cldarknet.stream.sinks import Found, Sink
from cldarknet.stream.stages import Stages
from cldarknet.stream.totals import Totals
from cldarknet.stream.zoning import Zoning

log = logger(__name__)

State = Literal["connecting", "live", "away", "playing", "ended", "failed"]

_LATEST_EVENTS = 50


@dataclass(frozen=True, kw_only=True)
class WatchSettings:
    zoning: Zoning = field(default_factory=Zoning)
    stride: int = 1
    blurs: bool = False
    on_events: Callable[[Sequence[Event]], None] = lambda _: None  # for every frame, on any thread
    away_after: float = 10  # seconds without a frame
    retry_after: float = 60  # for a camera that refuses us; more often might lock its account


class Watched(Sink[Detections]):
    """One source, and the latest that is known of it. Any thread may read that."""

    def __init__(
        self,
        source: Source,
        predictor: Predictor[Detections],
        settings: WatchSettings,
        metrics: Metrics,
    ) -> None:
        self.source, self.needs_rgb = source, settings.blurs
        self.latest: Found | None = None  # with --blur, only ever a blurred one
        self.counts: Counts = {}
        self.events: deque[Event] = deque(maxlen=_LATEST_EVENTS)
        self.error: str | None = None  # since the last sound frame
        self._predictor, self._settings, self._metrics = predictor, settings, metrics
        self._is_running, self._has_frames, self._heard_at = True, False, time.monotonic()
        self._pause = 0.0  # before a snapshot camera is asked again
        self._loop, self._totals = self._new_loop(), Totals()
        self._began = -math.inf  # when a file's first frame would have been shown
        self._stop, self._again = threading.Event(), threading.Event()
        self._jpeg: tuple[tuple[Found, bool], bytes] | None = None
        self._jpeg_lock = threading.Lock()
        self.thread = threading.Thread(target=self._watch, daemon=True)
        metrics.source_up.labels(source.name).set_function(lambda: self.is_up)

    @property
    def state(self) -> State:
        if not self._is_running:
            return "failed" if self.error else "ended"
        if not self.source.is_fleeting:
            return "playing"
        if time.monotonic() - self._heard_at > self._settings.away_after + self._pause:
            return "away"
        return "live" if self._has_frames else "connecting"

    @property
    def is_up(self) -> bool:
        return self.state in ("live", "playing")

    @property
    def can_replay(self) -> bool:
        is_file = self.source.path is not None and self.source.path.is_file()
        return not self._is_running and is_file and isinstance(self.source, VideoSource)

    def totals(self) -> Iterator[str]:
        """Once it has stopped."""
        trackers = self._loop.monitor.trackers.values()
        return self._totals.lines(dict(zip([self.source], trackers, strict=False)))

    def replay(self) -> None:
        self._is_running = True
        self._again.set()

    def stop(self) -> None:
        self._stop.set()
        self._again.set()

    def jpeg(self, found: Found, with_shapes: bool) -> bytes:
        """A frame is drawn only if somebody asks for it, and then once for all who do."""
        with self._jpeg_lock:
            if self._jpeg is None or self._jpeg[0] != (found, with_shapes):
                shown = found if with_shapes else replace(found, regions=Regions())
                paint(Canvas.of_rgb(pixels := found.image.copy()), shown, not self._settings.blurs)
                self._jpeg = (found, with_shapes), screen_jpeg(pixels)
            return self._jpeg[1]

    def start(self, predictions: Iterator[Found], stages: Stages) -> Iterator[Found]:
        if self.source.is_fleeting:  # at once: blurring holds frames back until later ones come
            predictions = map(self._count, predictions)
        blur = Blur({self.source})
        return blur.start(predictions, stages) if self._settings.blurs else predictions

    def write(self, prediction: Found) -> None:
        if not self.source.is_fleeting:
            self._keep_pace(prediction.frame.time or 0)
            self._count(prediction)
        self.latest = prediction
        self.idle()

    def idle(self) -> None:
        if self._stop.is_set():
            raise EndOfRun

    def _watch(self) -> None:
        """A camera keeps its Loop, and so its counts, for as long as the service runs."""
        while not self._stop.is_set():
            try:
                self._loop.run([self.source], [self])
            except Exception as error:
                self._fail(error)
            self._is_running = False
            if isinstance(self.source, Live):
                self._is_running = not self._stop.wait(self._settings.retry_after)
            elif self._again.wait() and not self._stop.is_set():
                self._again.clear()
                self.events.clear()
                self._loop, self._totals, self._began = self._new_loop(), Totals(), -math.inf
        if self.source.is_fleeting:
            self._record(self._loop.monitor.finish())

    def _new_loop(self) -> Loop[Detections]:
        selection = Selection(self._settings.stride, reconnect=math.inf)
        return Loop(self._predictor, selection, self._fail, self._settings.zoning)

    def _keep_pace(self, moment: float) -> None:
        """A file that has fallen behind goes on from there, and does not rush to catch up."""
        self._began = max(self._began, time.monotonic() - moment)
        self._stop.wait(self._began + moment - time.monotonic())

    def _count(self, found: Found) -> Found:
        self.counts, self.error = found.counts, None
        self._has_frames, self._heard_at = True, time.monotonic()
        self._pause = self.source.connection.pause if isinstance(self.source, Live) else 0
        self._metrics.frames.labels(self.source.name).inc()
        self._record(found.events)
        return found

    def _record(self, events: list[Event]) -> None:
        self.events.extend(events)
        self._totals.add(self.source, events)
        for event in events:
            kind = event.get("direction", event["event"])
            self._metrics.events.labels(self.source.name, event["name"], kind).inc()
        try:
            self._settings.on_events(events)
        except CldarknetError as error:  # a full disk need not end the watching too
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        message = str(error if isinstance(error, CldarknetError) else CldarknetError(repr(error)))
        if message != self.error:
            log.warning(message)
        self.error = message
