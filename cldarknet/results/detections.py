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
from cldarknet.media.images.reader import AnyImage, Encoded, Picture, Pixels, as_pixels
from cldarknet.results.masks import Masks

Trails = Mapping[int, Sequence[tuple[float, float]]]  # the last few centres of each track


@dataclass(frozen=True, eq=False)
class Detections:
    """One row for each box and class, best first."""

    xyxy: NDArray[np.float32]  # left, top, right, bottom, in pixels of the upright picture
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int32]
    labels: list[str]
    tracker_id: NDArray[np.int64] | None = None
    _: KW_ONLY
    keypoints: NDArray[np.float32] | None = None  # [row][point][x, y, score]
    corners: NDArray[np.float32] | None = None  # [row][4][x, y] of a rotated box; not clipped
    masks: Masks | None = None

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
        )

    @overload
    def draw(self, image: Pixels, *, bgr: bool = False) -> Pixels: ...
    @overload
    def draw(self, image: Encoded | Image.Image, *, bgr: bool = False) -> Image.Image: ...
    def draw(self, image: AnyImage, *, bgr: bool = False) -> Pixels | Image.Image:
        """Return a copy with the objects drawn: an array for an array, otherwise a PIL image."""
        pixels, is_array = as_pixels(image).copy(), isinstance(image, np.ndarray)
        canvas = Canvas.of_rgb(pixels[:, :, ::-1] if bgr and is_array else pixels)
        draw_marks(canvas, marks_of(clipped(self, Picture(pixels).size), {}))
        return pixels if is_array else Image.fromarray(pixels)


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame of a source, and what was found in it."""

    source: str
    index: int  # counts from 0, frames that were passed over included
    time: float | None  # seconds into the source; None for a still
    _picture: Picture = field(repr=False)
    detections: Detections
    timestamp: datetime | None = None  # for a live source, when the frame came, by the host's clock

    @property
    def image(self) -> Pixels:
        """Upright RGB. A video's is made when it is first asked for."""
        return self._picture.pixels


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
    ids = [0] * len(found) if found.tracker_id is None else found.tracker_id.tolist()
    patches = [] if found.masks is None else found.masks.patches()
    areas = [(patch.left, patch.top, patch.pixels) for patch in patches]
    rows = whole_boxes(found), found.labels, found.confidence.tolist(), found.class_id.tolist(), ids
    return [
        Mark(
            box,
            (label, f"#{track}" if track else f"{confidence:.0%}"),
            class_colour(class_id),
            trails.get(track, ()),
            areas[row] if areas else None,
            None if found.keypoints is None else found.keypoints[row],
            None if found.corners is None else found.corners[row],
        )
        for row, (box, label, confidence, class_id, track) in enumerate(zip(*rows, strict=True))
    ]
