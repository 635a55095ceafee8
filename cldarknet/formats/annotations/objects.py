"""The labelled objects of one picture, in pixels, whichever format they came in."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cldarknet.formats.annotations.rle import Rle
from cldarknet.formats.labels import Boxes

Floats = NDArray[np.float64]
Outline = Sequence[Floats] | Rle  # an object's polygons, each [point][x, y], or its mask

ROW = np.dtype(
    [
        ("class_id", np.int32),
        ("box", np.float64, 4),  # left, top, width, height: COCO's `bbox`, exactly as stated
        ("area", np.float64),  # COCO's `area` if it is stated, or else the shape's or the box's
        ("is_difficult", np.bool_),  # a detection on it is neither right nor wrong
        ("is_crowd", np.bool_),  # a region of many objects, in which any detection is ignored
        # COCO's `num_keypoints`, or else how many are labelled. Keypoint AP ignores a row with 0.
        ("num_keypoints", np.int32),
        ("place", np.int64),  # its number in the file: see `Objects.unit`
    ]
)


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Objects:
    """In their file's order. Each shape has one entry for each row, or is None if no row has it."""

    rows: NDArray[np.void]  # of ROW
    outlines: Sequence[Outline | None] | None = None
    # [row][point][x, y, visibility]: 0 is not labelled, 1 is hidden, and 2 is visible.
    keypoints: Floats | None = None
    corners: Floats | None = None  # [row][4][x, y], around a rotated box, or an upright one
    file: Path | None = None
    unit: str = "line"  # what `place` counts: a line, a COCO annotation's id or a LabelMe shape

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_ordinary(self) -> NDArray[np.bool_]:
        """The rows that a network learns from, and that it must find."""
        has_size = (self.rows["box"][:, 2:] > 0).all(axis=1)
        return np.asarray(has_size & ~self.rows["is_difficult"] & ~self.rows["is_crowd"])

    def relative_boxes(self, size: tuple[int, int]) -> Boxes:
        """In fractions of a picture of this size."""
        boxes, box = np.empty((len(self), 5), np.float32), self.rows["box"]
        boxes[:, 0], boxes[:, 3:] = self.rows["class_id"], box[:, 2:] / size
        boxes[:, 1:3] = (box[:, :2] + box[:, 2:] / 2) / size
        return boxes

    def where(self, row: int) -> str:
        """Such as "labels/a.txt, line 3"."""
        return f"{self.file}, {self.unit} {self.rows['place'][row]}"


NO_OBJECTS = Objects(rows=np.zeros(0, ROW))
