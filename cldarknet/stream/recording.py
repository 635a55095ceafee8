"""The sink that saves drawn pictures, drawn video and label files."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.base.output import Kind, Output, OutputError, choose_another
from cldarknet.formats.marks import Drawing
from cldarknet.media.canvas import Canvas
from cldarknet.media.drawing import draw_marks, hide_boxes
from cldarknet.media.images.reader import Picture
from cldarknet.media.images.writer import PageWriter, write_image
from cldarknet.media.source import Source, Still, VideoSource
from cldarknet.media.video.live import Live
from cldarknet.results.detections import Detections, clipped, marks_of, whole_boxes
from cldarknet.results.label_text import label_text
from cldarknet.stream.hiding import with_hidden
from cldarknet.stream.sinks import Found, Sink
from cldarknet.stream.stages import WORKERS, Stages

if TYPE_CHECKING:
    from cldarknet.media.video.pixels import FrameConverter
    from cldarknet.media.video.writer import VideoWriter


@dataclass(frozen=True)
class Destination:
    source_hash: Callable[[], str]  # reads the source, so it is left until it is needed
    drawing: Drawing | None = None
    labels: Path | None = None  # a still's file; otherwise a folder, for the frames and their files
    force: bool = False

    @property
    def path(self) -> Path | None:
        return self.drawing.path if self.drawing else self.labels


class Recorder(Sink[Detections]):
    """With `always_draw`, later sinks get each picture drawn. Closing makes every video playable.

    `on_failure` hears of each source whose results cannot be saved. The others go on.
    """

    def __init__(
        self,
        destinations: Mapping[Source, Destination],
        on_failure: Callable[[CldarknetError], None],
        always_draw: bool = False,
        style: Literal["boxes", "blur", "clean"] = "boxes",
    ) -> None:
        self._destinations, self._on_failure = destinations, on_failure
        self._always_draw, self._style = always_draw, style
        self._unsaved: set[Source] = set()
        self._writers: dict[Source, VideoWriter | PageWriter] = {}
        self._drawn = [source for source, to in destinations.items() if to.drawing]
        self._seen = {source for source, to in destinations.items() if to.path or always_draw}
        self._hides = self.needs_rgb = bool(self._seen) and style == "blur"
        for source in self._drawn:
            if isinstance(source, VideoSource):
                source.keep_sound()

    def start(self, predictions: Iterator[Found], stages: Stages) -> Iterator[Found]:
        if self._hides:
            predictions = with_hidden(predictions, self._seen, stages)
        if self._seen:
            predictions = stages.map("drawing", self.draw, predictions, WORKERS)
        if not all(isinstance(source, Still) for source in self._drawn):
            predictions = stages.map("encoding", self.encode, predictions)
        return predictions

    def close(self, error: BaseException | None) -> None:
        with ExitStack() as closings:
            for source in list(self._writers):
                closings.callback(self._close, source, is_cut_short=bool(error))

    def saved(self, sources: Iterable[Source]) -> list[Destination]:
        return [self._destinations[source] for source in sources if source not in self._unsaved]

    def draw(self, found: Found) -> Found:
        """Everything that needs no order."""
        source = found.frame.source
        to = self._destinations[source]
        if to.labels:
            with self._saving(source):
                self._save_labels(found, to.labels, to)
        if to.drawing and isinstance(source, VideoSource):
            found.for_encoder, canvas = self._converter.encoder_frame(found.picture)
            self._paint(canvas, found)
        if self._always_draw or (to.drawing and not isinstance(source, VideoSource)):
            found.picture = Picture(np.require(found.image, requirements="W"))
            self._paint(Canvas.of_rgb(found.image), found)
        if to.drawing and isinstance(source, Still):
            with self._saving(source):
                write_image(to.drawing, found.image)
        return found

    def encode(self, found: Found) -> Found:
        source = found.frame.source
        if (drawing := self._destinations[source].drawing) is None or isinstance(source, Still):
            return found
        if source in self._unsaved:
            if isinstance(source, VideoSource) and source.sound:
                source.sound.clear()
            return found
        with self._saving(source):
            if source not in self._writers:
                for earlier in [] if isinstance(source, Live) else list(self._writers):
                    self._close(earlier, is_cut_short=False)  # files come one after another
                self._writers[source] = _open_writer(drawing, found)
            if isinstance(writer := self._writers[source], PageWriter):
                writer.write(found.image)
            elif found.for_encoder:
                writer.write(found.for_encoder, found.frame.time or 0.0)
        return found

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
            if source not in self._unsaved:
                self._unsaved.add(source)
                self._on_failure(error)

    def _save_labels(self, found: Found, place: Path, to: Destination) -> None:
        advice = choose_another("--output")
        if not isinstance(found.frame.source, Still):  # labels are of no use without their pictures
            place, pixels = place / f"{found.frame.index:06}.txt", found.image
            if self._style == "blur":
                self._paint(Canvas.of_rgb(pixels := pixels.copy()), found)
            picture = place.with_suffix(".jpg")
            write_image(Drawing(picture, to.force, advice, to.source_hash, Kind.FRAME), pixels)
        Output(place, to.force, advice).write(label_text(found.result, found.picture.size))

    def _paint(self, canvas: Canvas, found: Found) -> None:
        inside = clipped(found.result, found.picture.size)
        if self._style == "blur":
            hide_boxes(canvas, found.hidden or whole_boxes(inside))
        elif self._style == "boxes":
            draw_marks(canvas, marks_of(inside, found.trails))

    @cached_property
    def _converter(self) -> "FrameConverter":
        from cldarknet.media.video.pixels import FrameConverter

        return FrameConverter()


def _open_writer(drawing: Drawing, first: Found) -> "VideoWriter | PageWriter":
    source, frame = first.frame.source, first.for_encoder
    if frame is None or not isinstance(source, VideoSource):
        return PageWriter(drawing)
    from cldarknet.media.video.writer import VideoWriter

    return VideoWriter(drawing, source, (frame.width, frame.height), isinstance(source, Live))
