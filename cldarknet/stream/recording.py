"""The sink that saves drawn pictures, drawn video and label files."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.base.output import Kind, Output, OutputError, choose_another, numbered
from cldarknet.formats.marks import Drawing
from cldarknet.media.canvas import Canvas
from cldarknet.media.images.reader import Picture
from cldarknet.media.images.writer import PageWriter, write_image
from cldarknet.media.source import Source, Still, VideoSource
from cldarknet.media.video.live import Live
from cldarknet.results.detections import Detections
from cldarknet.results.label_text import label_text
from cldarknet.stream.painting import paint
from cldarknet.stream.sinks import Found, Sink
from cldarknet.stream.stages import WORKERS, Stages

if TYPE_CHECKING:
    from cldarknet.media.video.pixels import FrameConverter
    from cldarknet.media.video.writer import VideoWriter


@dataclass(frozen=True)
class Series:
    """Many files of one source. They are named after `path`, and lie beside it or below."""

    path: Path
    force: bool
    source_hash: Callable[[], str]
    kind: Kind

    def file(self, ending: str, folder: str = "", has_boxes: bool = True) -> Drawing:
        path = self.path.parent / folder / f"{self.path.stem}_{ending}{self.path.suffix}"
        origin, advice = (self.source_hash, self.kind), choose_another("--output")
        return Drawing(
            path, self.force, advice, *origin, other_names=numbered(path), has_boxes=has_boxes
        )


@dataclass(frozen=True)
class Destination:
    source_hash: Callable[[], str]  # reads the source, so it is left until it is needed
    drawing: Drawing | None = None
    labels: Path | None = None  # a still's file; otherwise a folder, for the frames and their files
    force: bool = False
    saves_frames: bool = False  # labels need their pictures, undrawn
    undrawn: Drawing | None = None  # a still's
    pictures: Series | None = None  # drawn, of a source that sends one after another
    clips: Series | None = None
    crops: Series | None = None

    @property
    def series(self) -> Series | None:
        return self.pictures or self.clips or self.crops

    @property
    def path(self) -> Path | None:
        """Its main result, or the folder of several."""
        if picture := self.undrawn or self.drawing:
            return picture.path
        return self.series.path.parent if self.series else self.labels


class Recorder(Sink[Detections]):
    """With `always_draw`, later sinks get each picture drawn. Closing makes every video playable.

    `on_failure` hears of each source whose results cannot be saved. The others go on.
    """

    def __init__(
        self,
        destinations: Mapping[Source, Destination],
        on_failure: Callable[[CldarknetError], None],
        always_draw: bool = False,
        boxes: bool = True,
    ) -> None:
        self._destinations, self._on_failure = destinations, on_failure
        self._always_draw, self._boxes = always_draw, boxes
        self._unsaved: set[Source] = set()
        self._writers: dict[Source, VideoWriter | PageWriter] = {}
        self._drawn = [source for source, to in destinations.items() if to.drawing]
        self.seen = {source for source, to in destinations.items() if to.path or always_draw}
        for source in self._drawn:
            if isinstance(source, VideoSource):
                source.keep_sound()

    def start(self, predictions: Iterator[Found], stages: Stages) -> Iterator[Found]:
        if self.seen:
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
        if (to.drawing or to.clips) and isinstance(source, VideoSource):
            found.for_encoder, canvas = self._converter.encoder_frame(found.picture)
            paint(canvas, found, self._boxes)
        if self._always_draw or to.pictures or (to.drawing and not isinstance(source, VideoSource)):
            found.picture = Picture(np.require(found.image, requirements="W"))
            paint(Canvas.of_rgb(found.image), found, self._boxes)
        if to.drawing and isinstance(source, Still):
            with self._saving(source):
                write_image(to.drawing, found.image)
        if to.pictures:
            with self._saving(source):
                write_image(to.pictures.file(f"{found.frame.index:06}"), found.image)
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
        picture = to.undrawn
        if not isinstance(found.frame.source, Still):
            place = place / f"{found.frame.index:06}.txt"
            if to.saves_frames:
                origin = to.source_hash, Kind.FRAME
                picture = Drawing(place.with_suffix(".jpg"), to.force, advice, *origin)
        if picture:
            write_image(picture, found.image)
        Output(place, to.force, advice).write(label_text(found.result, found.picture.size))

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
