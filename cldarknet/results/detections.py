"""What was found in one picture or frame."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from cldarknet.base.errors import CldarknetError
from cldarknet.media.canvas import Canvas, Rectangle
from cldarknet.media.drawing import Mark, class_colour, draw_marks
from cldarknet.media.images.origin import FileOrigin, MemoryOrigin, Origin
from cldarknet.media.images.reader import AnyImage, Encoded, Picture, Pixels, as_pixels
from cldarknet.results.masks import Masks
from cldarknet.results.records import Record, frame_record, picture_record
from cldarknet.results.result import Result, source_of, summary
from cldarknet.results.supervision import supervision_detections

Trails = Mapping[int, Sequence[tuple[float, float]]]  # the last few centres of each track


@dataclass(frozen=True, eq=False, repr=False)
class Detections(Result):
    """One row for each box and class, best first."""

    xyxy: NDArray[np.float32]  # left, top, right, bottom, in pixels of the upright picture
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int32]
    labels: list[str]
    tracker_id: NDArray[np.int64] | None = None  # -1 until its track is confirmed
    _: KW_ONLY
    keypoints: NDArray[np.float32] | None = None  # [row][point][x, y, score]
    corners: NDArray[np.float32] | None = None  # [row][4][x, y] of a rotated box; not clipped
    masks: Masks | None = None
    size: tuple[int, int] | None = None  # the picture's width and height
    origin: Origin | None = None

    @cached_property
    def mask(self) -> NDArray[np.bool_] | None:
        """[row][height][width]. It is kept, so that `found.mask[row]` in a loop is quick."""
        return None if self.masks is None else self.masks.whole()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "mask"}

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: ArrayLike | slice) -> "Detections":
        """The rows that a mask, a slice, an index or a list of indices picks."""
        if isinstance(which, bool):
            raise CldarknetError(
                'labels is a list. For a mask, use np.isin(found.labels, ["dog"]).'
            )
        rows = np.atleast_1d(np.arange(len(self))[which])  # type: ignore[index]
        return Detections(
            self.xyxy[rows],
            self.confidence[rows],
            self.class_id[rows],
            [self.labels[row] for row in rows],
            None if self.tracker_id is None else self.tracker_id[rows],
            keypoints=None if self.keypoints is None else self.keypoints[rows],
            corners=None if self.corners is None else self.corners[rows],
            masks=None if self.masks is None else self.masks[rows],
            size=self.size,
            origin=self.origin,
        )

    def __repr__(self) -> str:
        return summary("Detections", source_of(self.origin), self.size, _rows(self))

    def to_dict(self) -> Record:
        return picture_record(source_of(self.origin), self.size, self)

    def to_supervision(self) -> Any:
        """As a `supervision.Detections`."""
        return supervision_detections(self)

    @overload
    def draw(self, image: Pixels, *, bgr: bool = False) -> Pixels: ...
    @overload
    def draw(
        self, image: Encoded | Image.Image | None = None, *, bgr: bool = False
    ) -> Image.Image: ...
    def draw(self, image: AnyImage | None = None, *, bgr: bool = False) -> Pixels | Image.Image:
        """Return a copy with the objects drawn: an array for an array, otherwise a PIL image."""
        pixels, is_array = self._pixels(image).copy(), isinstance(image, np.ndarray)
        canvas = Canvas.of_rgb(pixels[:, :, ::-1] if bgr and is_array else pixels)
        draw_marks(canvas, marks_of(clipped(self, Picture(pixels).size), {}))
        return pixels if is_array else Image.fromarray(pixels)

    @overload
    def crops(self, image: Pixels) -> list[Pixels]: ...
    @overload
    def crops(self, image: Encoded | Image.Image | None = None) -> list[Image.Image]: ...
    def crops(self, image: AnyImage | None = None) -> list[Pixels] | list[Image.Image]:
        """A copy of what is in each box: arrays for an array, otherwise PIL images."""
        pixels = self._pixels(image)
        if self.size not in (None, size := Picture(pixels).size):
            sizes = "{}x{}, but the boxes are those of one of {}x{}".format(*size, *self.size or ())
            raise CldarknetError(f"the picture is {sizes}.")
        parts = [crop(pixels, box) for box in whole_boxes(clipped(self, size))]
        return parts if isinstance(image, np.ndarray) else list(map(Image.fromarray, parts))

    def _pixels(self, image: AnyImage | None) -> Pixels:
        if image is not None:
            return as_pixels(image)
        if not isinstance(self.origin, FileOrigin):  # what works in a notebook must in a script
            raise CldarknetError("pass the picture too. Results can find only a file again.")
        return self.origin.pixels()

    def _drawn(self) -> Pixels | None:
        return None if self.origin is None else self.draw(self.origin.pixels())


@dataclass(frozen=True, eq=False, repr=False)
class Frame(Result):
    """One frame of a source, and what was found in it."""

    source: str
    index: int  # counts from 0, frames that were passed over included
    time: float | None  # seconds into the source; None for a still
    _picture: Picture
    detections: Detections
    timestamp: datetime | None = None  # for a live source, when the frame came, by the host's clock
    events: list[Record] = field(default_factory=list)  # as `--events` writes them
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # of each line and zone, so far

    @property
    def image(self) -> Pixels:
        """Upright RGB. A video's is made when it is first asked for."""
        return self._picture.pixels

    def __post_init__(self) -> None:
        own = replace(self.detections, size=self._picture.size, origin=MemoryOrigin(self._picture))
        object.__setattr__(self, "detections", own)

    def __repr__(self) -> str:
        found = self.detections
        return summary(f"Frame {self.index}", self.source, found.size, _rows(found))

    def to_dict(self) -> Record:
        when = self.index, self.time, self.timestamp
        return frame_record(self.source, self._picture.size, self.detections, *when)

    def to_supervision(self) -> Any:
        return self.detections.to_supervision()

    def draw(self) -> Pixels:
        return self.detections.draw(self.image)

    def crops(self) -> list[Pixels]:
        return self.detections.crops(self.image)

    _drawn = draw


def crop(pixels: Pixels, box: Rectangle) -> Pixels:
    """A copy, so that it keeps no whole picture alive. It has at least one pixel, to be saved."""
    height, width, _ = pixels.shape
    left, top = min(max(box[0], 0), width - 1), min(max(box[1], 0), height - 1)
    return pixels[top : max(box[3], top + 1), left : max(box[2], left + 1)].copy()


def clipped(found: Detections, size: tuple[int, int]) -> Detections:
    xyxy = np.fmin(np.fmax(found.xyxy, 0), size * 2)  # NaN becomes 0
    return replace(found, xyxy=xyxy.astype(np.float32))


def relative_boxes(found: Detections, size: tuple[int, int]) -> NDArray[np.float64]:
    """Centres and sizes, in fractions of the picture."""
    low, high = np.split(found.xyxy / np.tile(size, 2), 2, axis=1)
    return np.hstack(((low + high) / 2, high - low))


def whole_boxes(found: Detections) -> list[Rectangle]:
    return [tuple(box) for box in found.xyxy.round().astype(int).tolist()]


def marks_of(found: Detections, trails: Trails) -> list[Mark]:
    ids = _ids(found)
    patches = [] if found.masks is None else found.masks.patches()
    areas = [(patch.left, patch.top, patch.pixels) for patch in patches]
    rows = whole_boxes(found), found.labels, found.confidence.tolist(), found.class_id.tolist(), ids
    return [
        Mark(
            box,
            (label, f"#{track}" if track >= 0 else f"{confidence:.0%}"),
            class_colour(class_id),
            trails.get(track, ()),
            areas[row] if areas else None,
            None if found.keypoints is None else found.keypoints[row],
            None if found.corners is None else found.corners[row],
        )
        for row, (box, label, confidence, class_id, track) in enumerate(zip(*rows, strict=True))
    ]


def _ids(found: Detections) -> list[int]:
    return [-1] * len(found) if found.tracker_id is None else found.tracker_id.tolist()


def _rows(found: Detections) -> list[str]:
    rows = zip(found.labels, _ids(found), found.confidence.tolist(), strict=True)
    return [
        f"{label} #{track} {score:.0%}" if track >= 0 else f"{label} {score:.0%}"
        for label, track, score in rows
    ]
