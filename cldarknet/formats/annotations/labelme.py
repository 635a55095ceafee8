"""LabelMe: a JSON file for each picture."""

import base64
import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cldarknet.base.errors import CldarknetError
from cldarknet.base.limits import MOST_PIXELS
from cldarknet.formats.annotations import values
from cldarknet.formats.annotations.objects import Floats
from cldarknet.formats.annotations.rle import Rle
from cldarknet.formats.annotations.shapes import Labels, Shape, ShapeError, box_around, collect
from cldarknet.formats.annotations.values import Record
from cldarknet.formats.labels import Problem

# The fewest points of each kind of shape that encloses an object.
_POINTS = {"rectangle": 2, "circle": 2, "mask": 2, "polygon": 3}
_POINTS |= dict.fromkeys(_ROTATED := ("oriented_rectangle", "rotation"), 4)
_OPEN = "point", "points", "line", "linestrip"
_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)
_CIRCLE = np.column_stack((np.cos(_ANGLES), np.sin(_ANGLES)))


def read_labelme(path: Path) -> Labels | None:
    """None for other JSON, such as a camera's notes."""
    content = values.read_json(path)
    if not isinstance(content, dict) or "shapes" not in content:
        return None
    if not isinstance(content["shapes"], list):
        raise CldarknetError(f"{path} needs a list of `shapes`.")
    size = values.size(content, "imageWidth", "imageHeight")
    return collect(_shapes(content["shapes"], size, path), path, "shape", size)


def _shapes(records: list[Any], size: tuple[int, int], path: Path) -> Iterator[Shape | Problem]:
    """Polygons with one label and one `group_id` are the parts of one object."""
    groups: dict[object, list[Shape]] = {}
    for place, record in enumerate(records, 1):
        try:
            if not isinstance(record, dict):
                raise ShapeError("it needs a `label` and `points`.")
            kind = str(record.get("shape_type") or "polygon").strip().lower()
            group = record.get("group_id")
            if kind in _OPEN or record.get("label") == "__ignore__":
                what = f"a {kind}" if kind in _OPEN else "a region called __ignore__"
                yield Problem(
                    f"{path}, shape {place}: {what} is no object, and is left out.", False
                )
                continue
            shape = _shape(record, kind, place, size)
        except ShapeError as error:
            yield Problem(f"{path}, shape {place}: {error}")
            continue
        is_part = kind == "polygon" and isinstance(group, int | str)
        groups.setdefault((shape.label, group) if is_part else place, []).append(shape)
    for parts in groups.values():
        if len(parts) == 1:
            yield parts[0]
        else:
            polygons = [p for part in parts if isinstance(part.outline, list) for p in part.outline]
            yield parts[0]._replace(box=box_around(np.concatenate(polygons)), outline=polygons)


def _shape(record: Record, kind: str, place: int, size: tuple[int, int]) -> Shape:
    if kind not in _POINTS:
        raise ShapeError(f"there is no `shape_type` {kind[:30]!r}.")
    points, flags = values.rows_of(record.get("points"), 2, "points"), values.inner(record, "flags")
    if len(points) < _POINTS[kind] or (kind in _ROTATED and len(points) > 4):
        raise ShapeError(f"a {kind} needs {_POINTS[kind]} points, but it has {len(points)}.")
    if kind == "circle":  # its centre, and a point on it
        points = points[0] + _CIRCLE * math.dist(points[0], points[1])
    shape = Shape(
        label=values.name(record.get("label")),
        place=place,
        box=box_around(points),
        is_difficult=values.flag(flags, "difficult") or values.flag(record, "difficult"),
        is_crowd=values.flag(flags, "iscrowd"),
        outline=[points] if kind in ("polygon", "circle") else None,
        corners=points if kind in _ROTATED else None,
    )
    if kind == "mask":
        mask = _mask(record.get("mask"), points, size)
        return shape._replace(box=mask.box(), outline=mask)
    return shape


def _mask(encoded: Any, corners: Floats, size: tuple[int, int]) -> Rle:
    """A PNG, in base64, of the pixels from one corner to the other."""
    if min(size) <= 0 or math.prod(size) > MOST_PIXELS:
        raise ShapeError("a mask needs the picture's `imageWidth` and `imageHeight`.")
    whole = Image.new("L", size)
    left, top = corners.min(axis=0).clip(-MOST_PIXELS, MOST_PIXELS).astype(int).tolist()
    try:
        patch = Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"])
        whole.paste(patch.convert("L"), (left, top))
    except (TypeError, ValueError, OSError, SyntaxError, Image.DecompressionBombError):
        raise ShapeError("its `mask` is not a PNG in base64.") from None
    return Rle.of(np.asarray(whole) > 0)
