"""Saving results: drawn pictures, drawn video and label files."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.base.output import Kind, Output, OutputError, choose_another
from cldarknet.formats.marks import Drawing
from cldarknet.media.canvas import Canvas
from cldarknet.media.drawing import draw_marks, hide_boxes
from cldarknet.media.images.reader import Pixels
from cldarknet.media.images.writer import PageWriter, write_image
from cldarknet.media.source import Source, Still, VideoSource
from cldarknet.media.video.live import Live
from cldarknet.results.detections import clipped, marks_of, relative_boxes
from cldarknet.stream.hiding import with_hidden
from cldarknet.stream.loop import WORKERS, Frame, Result
from cldarknet.stream.stages import Stages

if TYPE_CHECKING:
    from av import VideoFrame

    from cldarknet.media.video.pixels import FrameConverter
    from cldarknet.media.video.writer import VideoWriter


@dataclass(frozen=True)
class Destination:
    source_hash: Callable[[], str]  # reads the source, so it is left until it is needed
    drawing: Drawing | None = None
    labels: Path | None = None  # a still's file; otherwise a folder, for the frames and their files
    force: bool = False


@dataclass(frozen=True)
class Drawn:
    result: Result
    pixels: Pixels
    for_encoder: "VideoFrame | None" = None


class Recorder:
    """Leaving its `with` block, for whatever reason, makes every video playable.

    `on_failure` hears of each source whose results cannot be saved. The others go on.
    """

    def __init__(
        self,
        destinations: Mapping[Source, Destination],
        on_failure: Callable[[CldarknetError], None],
        always_draw: bool = False,
        blurs: bool = False,
    ) -> None:
        self.unsaved: set[Source] = set()
        self._destinations, self._on_failure = destinations, on_failure
        self._always_draw, self._blurs = always_draw, blurs
        self._writers: dict[Source, VideoWriter | PageWriter] = {}
        self._in_order = [
            s for s, to in destinations.items() if to.drawing and not isinstance(s, Still)
        ]
        for source in self._in_order:
            if isinstance(source, VideoSource):
                source.keep_sound()

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with ExitStack() as closings:
            for source in list(self._writers):
                closings.callback(self._close, source, is_cut_short=bool(error_type))

    def record(self, results: Iterator[Result], stages: Stages) -> Iterator[Drawn]:
        if self._blurs:
            seen = {
                source
                for source, to in self._destinations.items()
                if to.drawing or to.labels or self._always_draw
            }
            results = with_hidden(results, seen, stages)
        drawn = stages.map("drawing", self.draw, results, WORKERS)
        return stages.map("encoding", self.encode, drawn) if self._in_order else drawn

    def draw(self, result: Result) -> Drawn:
        """Everything that needs no order."""
        source, to = result.source, self._destinations[result.source]
        pixels, for_encoder = result.frame.image, None
        if to.labels:
            with self._saving(source):
                self._save_labels(result, to.labels, to)
        if to.drawing and isinstance(source, VideoSource):
            original = result.source_frame.image.as_encoded
            for_encoder, canvas = self._converter.encoder_frame(pixels, original)
            self._paint(canvas, result)
        if self._always_draw or (to.drawing and not isinstance(source, VideoSource)):
            pixels = np.require(pixels, requirements="W")  # nothing reads the clean one later
            self._paint(Canvas.of_rgb(pixels), result)
        if to.drawing and isinstance(source, Still):
            with self._saving(source):
                write_image(to.drawing, pixels)
        return Drawn(result, pixels, for_encoder)

    def encode(self, drawn: Drawn) -> Drawn:
        source = drawn.result.source
        if (drawing := self._destinations[source].drawing) is None or isinstance(source, Still):
            return drawn
        if source in self.unsaved:
            if isinstance(source, VideoSource) and source.sound:
                source.sound.clear()
            return drawn
        with self._saving(source):
            if source not in self._writers:
                for earlier in [] if isinstance(source, Live) else list(self._writers):
                    self._close(earlier, is_cut_short=False)  # files come one after another
                self._writers[source] = _open_writer(drawing, drawn)
            if isinstance(writer := self._writers[source], PageWriter):
                writer.write(drawn.pixels)
            elif drawn.for_encoder:
                writer.write(drawn.for_encoder, drawn.result.frame.time or 0.0)
        return drawn

    def _close(self, source: Source, is_cut_short: bool) -> None:
        with self._saving(source):
            if isinstance(writer := self._writers.pop(source), PageWriter):
                writer.close()
            elif isinstance(source, VideoSource):
                writer.close(whole=source.is_exhausted and not is_cut_short)

    @contextmanager
    def _saving(self, source: Source) -> Iterator[None]:
        try:
            yield
        except OutputError as error:
            if source not in self.unsaved:
                self.unsaved.add(source)
                self._on_failure(error)

    def _save_labels(self, result: Result, place: Path, to: Destination) -> None:
        frame, advice = result.frame, choose_another("--output")
        if not isinstance(result.source, Still):  # labels are of no use without their pictures
            place, pixels = place / f"{frame.index:06}.txt", frame.image
            if self._blurs:
                self._paint(Canvas.of_rgb(pixels := pixels.copy()), result)
            picture = place.with_suffix(".jpg")
            write_image(Drawing(picture, to.force, advice, to.source_hash, Kind.FRAME), pixels)
        Output(place, to.force, advice).write(label_text(frame))

    def _paint(self, canvas: Canvas, result: Result) -> None:
        marks = marks_of(result.frame.detections, result.trails)
        if self._blurs:
            hide_boxes(canvas, result.hidden or [mark.box for mark in marks])
        else:
            draw_marks(canvas, marks)

    @cached_property
    def _converter(self) -> "FrameConverter":
        from cldarknet.media.video.pixels import FrameConverter

        return FrameConverter()


def label_text(frame: Frame, digits: int = 6) -> str:
    """Darknet's training labels. A box that has several classes gets only its best."""
    _, firsts = np.unique(frame.detections.xyxy, axis=0, return_index=True)
    best = frame.detections[np.sort(firsts)]
    boxes = relative_boxes(clipped(best, frame.image), frame.image)
    return "".join(
        " ".join([str(class_id), *(f"{value:.{digits}f}" for value in box)]) + "\n"
        for class_id, box in zip(best.class_id, boxes, strict=True)
        if min(box[2:]) > 0
    )


def _open_writer(drawing: Drawing, first: Drawn) -> "VideoWriter | PageWriter":
    source, frame = first.result.source, first.for_encoder
    if frame is None or not isinstance(source, VideoSource):
        return PageWriter(drawing)
    from cldarknet.media.video.writer import VideoWriter

    return VideoWriter(drawing, source, (frame.width, frame.height), isinstance(source, Live))
