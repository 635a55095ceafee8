"""What the loop carries, and where it ends up."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic

from cldarknet.analytics.counting import Counts, Event
from cldarknet.formats.regions import Regions
from cldarknet.media.canvas import Rectangle
from cldarknet.media.images.reader import Picture, Pixels
from cldarknet.media.source import Source, SourceFrame, Still
from cldarknet.media.video.live import Live
from cldarknet.media.window import Windows
from cldarknet.results.detections import Detections, Trails
from cldarknet.results.overlap import Array
from cldarknet.results.records import Record, frame_record, iso_time
from cldarknet.stream.predictor import Result
from cldarknet.stream.stages import Stages

if TYPE_CHECKING:
    from av import VideoFrame


@dataclass(eq=False)
class Prediction(Generic[Result]):
    """One frame and what was found in it. Each stage has it alone, and may add to it."""

    frame: SourceFrame
    picture: Picture  # a sink may put a blurred or a drawn one in its place
    result: Result
    trails: Trails = field(default_factory=dict)
    regions: Regions = field(default_factory=Regions)  # in pixels
    events: list[Event] = field(default_factory=list)
    counts: Counts = field(default_factory=dict)
    withheld: Array | None = None  # boxes that are ignored, or that the tracker leaves out
    hidden: Sequence[Rectangle] = ()  # where --blur hides more than this frame's boxes
    for_encoder: "VideoFrame | None" = None

    @property
    def image(self) -> Pixels:
        """Upright RGB, which may take a conversion. Ask `picture` for the size."""
        return self.picture.pixels

    @property
    def sequence(self) -> Source | None:
        """Whose frames are tracked together. Stills share one, so a folder of frames is a video."""
        return None if isinstance(self.frame.source, Still) else self.frame.source

    def place(self) -> Record:
        """Where and when, as an event says it."""
        frame = self.frame
        time = None if frame.time is None else round(frame.time, 6)
        live = {"timestamp": iso_time(frame.timestamp)} if frame.source.is_fleeting else {}
        return {"source": frame.source.name, "frame": frame.index, "time": time, **live}

    def record(self: "Prediction[Any]") -> Record:
        """Its line of `--json`."""
        frame, size = self.frame, self.picture.size
        when = frame.index, frame.time, frame.timestamp
        return frame_record(frame.source.name, size, self.result, *when)


Found = Prediction[Detections]


class Sink(Generic[Result]):
    """An output. It overrides what it needs of these, which the loop calls in this order.

    The loop runs once for the files and once for the live sources, and every rank runs its own.
    """

    activity = "printing"  # what the closing line calls its work
    needs_rgb = False  # it reads every image on one thread, so the loop's workers convert them

    def start(
        self, predictions: Iterator[Prediction[Result]], stages: Stages
    ) -> Iterator[Prediction[Result]]:
        """Add the stages that work on other threads, before any sink's `write`."""
        return predictions

    def write(self, prediction: Prediction[Result]) -> None:
        """On the loop's own thread, in order."""

    def idle(self) -> None:
        """On that thread too, while it waits for a frame."""

    def close(self, error: BaseException | None) -> None:
        """Once the stages have stopped, for whatever reason."""


class Player(Sink[Any]):
    """--show. A still waits for a key, and a file plays no faster than its own pace."""

    activity = "showing"

    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        self._began: dict[object, float] = {}

    def write(self, prediction: Prediction[Any]) -> None:
        source, moment = prediction.frame.source, prediction.frame.time
        is_live = isinstance(source, Live)
        if moment is not None and not is_live:
            began = self._began.setdefault(source, time.perf_counter() - moment)
            self._windows.wait_until(began + moment)
        moves = moment is not None or source.is_fleeting
        self._windows.show(source.name if is_live else "", prediction.image, moves)
        if not moves:
            self._windows.wait_until(math.inf)

    def idle(self) -> None:
        self._windows.poll()

    def close(self, error: BaseException | None) -> None:
        self._windows.close()
