"""What was found in one picture."""

from dataclasses import dataclass
from typing import overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from cldarknet.errors import StrPath
from cldarknet.media.drawing import Mark, class_colour, draw_marks
from cldarknet.media.images import AnyImage, Pixels, as_pixels


@dataclass(frozen=True, eq=False)
class Detections:
    """One row for each box and class, best first."""

    xyxy: NDArray[np.float32]  # left, top, right, bottom, in pixels of the upright picture
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int32]
    labels: list[str]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: ArrayLike | slice) -> "Detections":
        """The rows that a mask, a slice, an index or a list of indices picks."""
        rows = np.atleast_1d(np.arange(len(self))[which])  # type: ignore[index]
        labels = [self.labels[row] for row in rows]
        return Detections(self.xyxy[rows], self.confidence[rows], self.class_id[rows], labels)

    @overload
    def draw(self, image: Pixels, *, bgr: bool = False) -> Pixels: ...
    @overload
    def draw(self, image: StrPath | Image.Image, *, bgr: bool = False) -> Image.Image: ...
    def draw(self, image: AnyImage, *, bgr: bool = False) -> Pixels | Image.Image:
        """Return a copy with the boxes on it: an array for an array, otherwise a PIL image."""
        is_array = isinstance(image, np.ndarray)
        order = -1 if bgr and is_array else 1
        canvas = Image.fromarray(as_pixels(image)[:, :, ::order])
        rows = zip(self.xyxy.tolist(), self.labels, self.confidence, self.class_id, strict=True)
        marks = [
            Mark(tuple(box), f"{label} {confidence:.0%}", class_colour(int(class_id)))
            for box, label, confidence, class_id in rows
        ]
        draw_marks(canvas, marks)
        return np.asarray(canvas)[:, :, ::order].copy() if is_array else canvas
