"""How a file shows that it holds JSON results: our lines, or Darknet's array."""

import json
import os
import re
from pathlib import Path

from cldarknet.base.addresses import is_address
from cldarknet.base.output import Kind, Origin

LIVE_LINES, LIVE_ARRAY = Origin(Kind.LIVE, "lines"), Origin(Kind.LIVE, "array")
ARRAY_END = b"\n]\n"

_FRAME = {"source", "frame", "time", "width", "height"}
_TIMING = {"cfg", "size", "batch", "precision", "device", "driver", "median_ms", "fastest_ms"}
_EXPLANATION = {
    *("map75", "map_small", "map_medium", "map_large", "masks", "keypoints", "rotated_boxes"),
    *("thresh", "precision", "recall", "average_iou", "best_thresh", "best_f1", "errors"),
    *("nms", "pictures", "likely_mistakes"),
}
# The keys that each command's lines must have, and those that they may.
_LINES: tuple[tuple[set[str], set[str]], ...] = (
    (_FRAME, {"timestamp", "detections", "classes"}),
    ({"map50", "map50_95", "classes"}, _EXPLANATION),
    (_TIMING, {"pictures_per_second", "boxes", "device_bytes", "ceilings", "layers"}),
)
_ARRAY = re.compile(rb'\[\s*(\]\s*)?\Z|\[\r?\n\{\r?\n "frame_id":\d+, \r?\n( "timestamp")?')
_CAMERA = re.compile(r"camera \d+")


def read_origin(path: Path) -> Origin | None:
    with path.open("rb") as file:
        start = file.read(100)
        if array := _ARRAY.match(start):
            if not array[2]:
                return Origin()
            file.seek(-len(ARRAY_END), os.SEEK_END)
            return LIVE_ARRAY if file.read() == ARRAY_END else Origin(Kind.LIVE)
        if start and not start.startswith(b'{"'):
            return None
        file.seek(0)
        for line in file:
            if (record := _record(line)) is None:
                return None
            if _is_live(record):
                return LIVE_LINES
    return Origin()


def _record(line: bytes) -> dict[str, object] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    keys = set(record) if isinstance(record, dict) else set()
    is_ours = any(needed <= keys <= needed | others for needed, others in _LINES)
    return dict(record) if is_ours else None


def _is_live(record: dict[str, object]) -> bool:
    """A line about an address counts as live unless it says that it is not."""
    source = str(record.get("source"))
    return bool(record.get("timestamp", is_address(source) or _CAMERA.fullmatch(source)))
