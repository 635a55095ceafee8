"""The sink that saves each object's own picture: for a track, the best one."""

import re
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.base.output import prepare_folder
from cldarknet.formats.marks import Drawing
from cldarknet.media.images.reader import Pixels
from cldarknet.media.images.writer import write_image
from cldarknet.media.source import Source, Still
from cldarknet.media.video.live import Live
from cldarknet.results.detections import Detections, clipped, crop, whole_boxes
from cldarknet.results.overlap import Array, close_pairs
from cldarknet.stream.recording import Series
from cldarknet.stream.sinks import Found, Sink
from cldarknet.stream.stages import Stages

_LONGEST_WAIT = 10.0  # seconds without a better one; a parked car's track may last all day
_RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)")  # on Windows


@dataclass
class _Crop:
    source: Source
    label: str
    merit: float
    time: float
    pixels: Pixels | None  # None once it is saved
    file: Drawing | None = None


class CropSaver(Sink[Detections]):
    """It goes before whatever draws. Sources that are not `tracked` give a crop for every box."""

    def __init__(
        self,
        series: Mapping[Source, Series],
        tracked: Container[Source],
        on_failure: Callable[[CldarknetError], None],
    ) -> None:
        self._series, self._tracked, self._on_failure = series, tracked, on_failure
        self._best: dict[Source | None, dict[int, _Crop]] = {}  # by sequence and id
        self._failed: set[Source] = set()

    def start(self, predictions: Iterator[Found], stages: Stages) -> Iterator[Found]:
        return stages.map("cropping", self._take, predictions)

    def close(self, error: BaseException | None) -> None:
        while self._best:
            for number, own in self._best.popitem()[1].items():
                self._save(own, str(number))

    def _take(self, found: Found) -> Found:
        frame, result = found.frame, clipped(found.result, found.picture.size)
        if result.tracker_id is None or frame.source not in self._tracked:
            page = "" if isinstance(frame.source, Still) else f"{frame.index + 1}_"
            for row, box in enumerate(whole_boxes(result)):
                own = _Crop(frame.source, result.labels[row], 0, 0, crop(found.image, box))
                self._save(own, f"{page}{row + 1}")
            return found
        if found.sequence not in self._best and not isinstance(frame.source, Live):
            self._end_videos()
        best, now = self._best.setdefault(found.sequence, {}), frame.time or 0.0
        boxes, merits = whole_boxes(result), _merits(result, found.picture.size).tolist()
        rows = result.tracker_id.tolist(), boxes, merits, result.labels
        for number, box, merit, label in zip(*rows, strict=True):
            earlier = best.get(number)
            if number > 0 and merit > (earlier.merit if earlier else 0):
                file = earlier.file if earlier else None
                best[number] = _Crop(frame.source, label, merit, now, crop(found.image, box), file)
        for number, own in list(best.items()):
            if number not in found.trails:
                self._save(best.pop(number), str(number))
            elif now - own.time > _LONGEST_WAIT and isinstance(frame.source, Live):
                self._save(own, str(number))
        return found

    def _end_videos(self) -> None:
        """Files come one after another, but stills may go on later."""
        for video in list(filter(None, self._best)):
            for number, own in self._best.pop(video).items():
                self._save(own, str(number))

    def _save(self, own: _Crop, number: str) -> None:
        pixels, own.pixels = own.pixels, None
        if pixels is None:
            return
        try:
            if own.file is None:
                folder = _folder_name(own.label)
                own.file = self._series[own.source].file(number, folder, has_boxes=False)
                prepare_folder(own.file.path.parent)
            write_image(own.file, pixels)
        except CldarknetError as error:
            if own.source not in self._failed:
                self._failed.add(own.source)
                self._on_failure(error)


def _merits(found: Detections, size: tuple[int, int]) -> Array:
    """Size counts for little: a track's largest box is often one that holds a neighbour too."""
    starts, ends = found.xyxy[:, :2], found.xyxy[:, 2:]
    boxes, crowding = np.hstack(((starts + ends) / 2, ends - starts)), np.zeros(len(found))
    one, other, overlaps = close_pairs(boxes, boxes, 0.05)
    np.maximum.at(crowding, one, np.where(one == other, 0, overlaps))
    is_cut = np.minimum(starts, size - ends).min(axis=1) <= 1
    sureness = np.square(found.confidence * (1 - crowding))
    return np.asarray(sureness * boxes[:, 2:].prod(axis=1) ** 0.1 / (1 + is_cut))


def _folder_name(label: str) -> str:
    """A label is any text, such as "../a" or "AC/DC"."""
    name = re.sub(r"[^\w ]+", "-", label)[:60].strip(" -") or "unnamed"
    return f"{name}-" if _RESERVED.fullmatch(name) else name
