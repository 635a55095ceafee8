"""Results as plain data, which is what `--json` writes and the service answers."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeGuard

from cldarknet.base.addresses import is_address
from cldarknet.results.outlines import outlines

if TYPE_CHECKING:
    from cldarknet.results.classifications import Classifications
    from cldarknet.results.detections import Detections

Record = dict[str, Any]


def picture_record(
    source: str | None,
    size: tuple[int, int] | None,
    found: "Detections | Classifications",
    index: int = 0,
    time: float | None = None,
    **more: object,
) -> Record:
    """`more` stands after the time."""
    return {
        "source": source,
        "frame": index,
        "time": None if time is None else round(time, 6),
        **more,
        "width": size and size[0],
        "height": size and size[1],
        "detections" if _has_boxes(found) else "classes": entries(found),
    }


def frame_record(
    source: str,
    size: tuple[int, int],
    found: "Detections | Classifications",
    index: int,
    time: float | None,
    timestamp: datetime | None,
) -> Record:
    # A video on a server has the key too, so that its lines are not taken for a live log.
    more = {"timestamp": iso_time(timestamp)} if timestamp or is_address(source) else {}
    return picture_record(source, size, found, index, time, **more)


def entries(found: "Detections | Classifications") -> list[Record]:
    rows = zip(found.class_id.tolist(), found.labels, found.confidence.tolist(), strict=True)
    entries = [
        {"class_id": class_id, "label": label, "confidence": round(confidence, 6)}
        for class_id, label, confidence in rows
    ]
    if _has_boxes(found):
        for key, values in _columns(found):
            for entry, value in zip(entries, values, strict=True):
                entry[key] = value
    return entries


def iso_time(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="milliseconds") if moment else None


def _has_boxes(found: "Detections | Classifications") -> "TypeGuard[Detections]":
    return hasattr(found, "xyxy")


def _columns(found: "Detections") -> Iterator[tuple[str, list[Any]]]:
    """Each further key that these detections have, with a value for every row."""
    yield "box", [list(map(_rounded, box)) for box in found.xyxy.tolist()]
    if found.tracker_id is not None:
        yield "track_id", [None if track < 0 else track for track in found.tracker_id.tolist()]
    if found.masks is not None:
        pieces = map(outlines, found.masks.patches())
        yield "polygons", [[polygon.tolist() for polygon in own] for own in pieces]
    if found.keypoints is not None:
        yield "keypoints", [list(map(_point, own)) for own in found.keypoints.tolist()]
    if found.corners is not None:
        yield "corners", [list(map(_point, own)) for own in found.corners.tolist()]


def _point(values: list[float]) -> list[float | None]:
    """x, y and perhaps a score."""
    return list(map(_rounded, values, (2, 2, 6)))


def _rounded(value: float, digits: int = 2) -> float | None:
    """JSON has no NaN and no infinity, and an untrained network gives both."""
    return round(value, digits) if math.isfinite(value) else None
