"""YOLO text: a line for each object, with its class and then numbers in fractions of the picture.

Darknet's four numbers are a box's centre and size. Ultralytics lets keypoints follow them, or
writes the points of a polygon or the four corners of a rotated box in their place.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.base.text import read_lines
from cldarknet.formats.annotations.objects import Floats
from cldarknet.formats.annotations.shapes import Labels, Shape, ShapeError, box_around, collect
from cldarknet.formats.labels import FAR_OUTSIDE, ROUNDING, Problem

SAY_WHICH = (
    "For keypoints, give their `kpt_shape` in DATA, as in `kpt_shape: [17, 3]` in a data.yaml. "
    "For polygons or rotated boxes, give `task: segment` or `task: obb`."
)
ONLY_BOXES = "For boxes, keep only the first five columns."


@dataclass(frozen=True)
class LongLines:
    """What a line of more than a box holds, as far as the set or the model tells."""

    task: str | None = None
    keypoints: int = 0
    numbers_each: tuple[int, ...] = (3, 2)  # of a keypoint: with its visibility, or without

    @property
    def is_known(self) -> bool:
        return bool(self.keypoints) or self.task in ("segment", "obb")


UNKNOWN = LongLines()


def read_yolo(
    path: Path | None,
    classes: int | None,
    long_lines: LongLines = UNKNOWN,
    difficult: Path | None = None,
) -> Labels:
    """`difficult` is a second file, with the objects that scoring ignores."""
    shapes = list(_shapes(path, classes, long_lines)) if path else []
    if difficult:
        hard = _shapes(difficult, classes, long_lines)
        shapes += [s._replace(is_difficult=True) if isinstance(s, Shape) else s for s in hard]
    return collect(shapes, path or difficult, "line", (0, 0), in_fractions=True)


def _shapes(path: Path, classes: int | None, long_lines: LongLines) -> Iterator[Shape | Problem]:
    try:
        lines = read_lines(path)
    except CldarknetError as error:
        yield Problem(str(error))
        return
    for number, raw in lines:
        if not (line := raw.partition("#")[0]):
            continue
        try:
            class_id, values = _numbers(line, classes)
            if len(values) > 4 and not long_lines.keypoints:
                yield _polygon(class_id, number, values, long_lines)
                continue
            shape = _box(class_id, number, *values[:4])
            yield _with_keypoints(shape, values[4:], long_lines) if values[4:] else shape
        except ShapeError as error:
            yield Problem(f"{path}, line {number}: {error}")
            continue
        if max(abs(values[k] - 0.5) + values[k + 2] / 2 for k in (0, 1)) > 0.5 + FAR_OUTSIDE:
            text = "the box is partly outside the picture. Are these its centre and size?"
            yield Problem(f"{path}, line {number}: {text}", is_error=False)


def _numbers(line: str, classes: int | None) -> tuple[int, list[float]]:
    words = line.split()
    if line.lstrip().startswith(("<", "{", "[")):
        raise ShapeError("it is XML or JSON, so its name must end in .xml or .json.")
    if "," in line or ";" in line:
        if len(words) >= 5 and re.search(r"\d,\d", line):
            raise ShapeError("it has decimal commas. Write 0.5, not 0,5.")
        raise ShapeError("its numbers must be separated by spaces.")
    if len(words) < 5 or len(words) == 6:
        columns = "class, centre x, centre y, width, height"
        hint = " Is one a score?" if len(words) == 6 else ""
        raise ShapeError(f"it has {len(words)} columns, not {columns}.{hint}")
    try:
        class_id, *values = map(float, words)
    except ValueError:
        what = "five numbers" if len(words) == 5 else "only numbers"
        raise ShapeError(f"it must hold {what}, the class too, not {line[:60]!r}.") from None
    if not all(map(math.isfinite, (class_id, *values))):
        raise ShapeError("it has a number that is not finite.")
    if class_id % 1 or not 0 <= class_id < (classes or 2**16):
        known = f"the classes are 0 to {classes - 1}" if classes else "classes count from 0"
        hint = ""
        if class_id % 1 and values[-1].is_integer():
            hint = " Is the class last? It comes first."
        elif class_id == classes:
            hint = " Do these labels count from 1, or is a name missing?"
        raise ShapeError(f"there is no class {words[0][:20]}: {known}.{hint}")
    return int(class_id), values


def _box(class_id: int, number: int, x: float, y: float, width: float, height: float) -> Shape:
    if min(x, y, width, height) < 0:
        raise ShapeError("it has a number that is negative.")
    _refuse_pixels(max(x, y, width, height) > 1 + ROUNDING)
    return Shape(class_id, number, (x - width / 2, y - height / 2, width, height))


def _with_keypoints(shape: Shape, values: Sequence[float], long_lines: LongLines) -> Shape:
    count = long_lines.keypoints
    if len(values) not in (lengths := [count * each for each in long_lines.numbers_each]):
        wanted = " or ".join(str(5 + length) for length in lengths)
        raise ShapeError(
            f"it has {5 + len(values)} columns, but a box with {count} keypoints has {wanted}."
        )
    points = np.reshape(values, (count, -1))
    _refuse_pixels(np.abs(points[:, :2] - 0.5).max() > 1.5)
    # Without a visibility, a point that is not labelled lies at the origin or before it.
    is_placed = (points[:, :2] >= 0).all(axis=1) & points[:, :2].any(axis=1)
    visibility = np.ceil(points[:, 2].clip(0, 2)) if points.shape[1] == 3 else 2.0 * is_placed
    keypoints = np.column_stack((points[:, :2], visibility))
    return shape._replace(keypoints=keypoints, num_keypoints=int(np.count_nonzero(visibility)))


def _polygon(class_id: int, number: int, values: Sequence[float], long_lines: LongLines) -> Shape:
    columns, flags = len(values) + 1, set(values[6::3])
    has_visibilities = (len(values) - 4) % 3 == 0 and 2 in flags and flags <= {0, 1, 2}
    if len(values) % 2 or has_visibilities:
        others = "It may hold keypoints, or end in a score."
        raise ShapeError(f"its {columns} columns are no box and no polygon. {others} {SAY_WHICH}")
    if len(values) == 6 and max(values[:4]) <= 1 and any(v > 1 and not v % 1 for v in values[4:]):
        raise ShapeError(f"its 7 columns seem to be a box, a score and an id. {ONLY_BOXES}")
    points: Floats = np.reshape(values, (-1, 2))
    _refuse_pixels(np.abs(points - 0.5).max() > 1.5)  # a corner may well lie outside
    shape = Shape(class_id, number, box_around(points.clip(0, 1)))
    if long_lines.task == "obb" and len(points) == 4:
        return shape._replace(corners=points)
    return shape._replace(outline=[points])


def _refuse_pixels(is_too_large: bool) -> None:
    if is_too_large:
        raise ShapeError("it seems to be in pixels. Divide by the picture's width and height.")
