"""How detections are put into words and into JSON."""

from collections import Counter
from collections.abc import Iterator

from cldarknet.cli import console
from cldarknet.detect.detections import Detections
from cldarknet.detect.streaming import Frame
from cldarknet.errors import clock_time, printable


def record(frame: Frame) -> dict[str, object]:
    found = frame.detections
    entries: list[dict[str, object]] = [
        {
            "class_id": class_id,
            "label": label,
            "confidence": round(confidence, 6),
            "box": [round(edge, 2) for edge in box],
        }
        for class_id, label, confidence, box in _rows(found)
    ]
    if found.tracker_id is not None:
        for entry, track_id in zip(entries, found.tracker_id.tolist(), strict=True):
            entry["track_id"] = track_id
    return {
        "source": frame.source,
        "frame": frame.index,
        "time": None if frame.time is None else round(frame.time, 6),
        "width": frame.image.shape[1],
        "height": frame.image.shape[0],
        "detections": entries,
    }


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {label}" for label, count in sorted(counts.items())) or "nothing"


class Listing:
    """Every box of a still. For video, a line whenever what is in view changes."""

    def __init__(self) -> None:
        self._in_view: dict[str, Counter[str]] = {}

    def text(self, frame: Frame) -> str | None:
        found = frame.detections
        if frame.time is None:
            width = max(map(len, found.labels), default=0)
            lines = [f"{frame.source}: {console.count(len(found), 'object')}"]
            for _, label, confidence, (left, top, right, bottom) in _rows(found):
                corners = f"({left:.0f}, {top:.0f}) to ({right:.0f}, {bottom:.0f})"
                lines.append(f"  {label:{width}}  {confidence:4.0%}  {corners}")
            return "\n".join(map(printable, lines))
        if (counts := Counter(found.labels)) != self._in_view.get(frame.source):
            self._in_view[frame.source] = counts
            moment = f"{clock_time(frame.time)}, frame {frame.index}"
            return printable(f"{frame.source} at {moment}: {tally(counts)}")
        return None


def _rows(found: Detections) -> Iterator[tuple[int, str, float, list[float]]]:
    columns = found.class_id.tolist(), found.labels, found.confidence.tolist(), found.xyxy.tolist()
    return zip(*columns, strict=True)
