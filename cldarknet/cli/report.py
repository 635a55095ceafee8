"""How results are put into words and into JSON."""

from collections import Counter
from collections.abc import Iterator

from cldarknet.base.addresses import is_address
from cldarknet.base.errors import clock_time, printable
from cldarknet.cli import console
from cldarknet.media.source import Pages
from cldarknet.results.detections import Detections
from cldarknet.stream.loop import Frame, Result


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {label}" for label, count in sorted(counts.items())) or "nothing"


def timestamp(frame: Frame) -> str | None:
    return frame.timestamp.isoformat(timespec="milliseconds") if frame.timestamp else None


class Listing:
    """Every box of a still. For video, a line whenever what is in view changes."""

    activity = "Detecting"

    def __init__(self) -> None:
        self._in_view: dict[str, str] = {}

    def record(self, frame: Frame) -> dict[str, object]:
        # A video on a server has the key too, so that its lines are not taken for a live log.
        has_timestamp = frame.timestamp or is_address(frame.source)
        return {
            "source": frame.source,
            "frame": frame.index,
            "time": None if frame.time is None else round(frame.time, 6),
            **({"timestamp": timestamp(frame)} if has_timestamp else {}),
            "width": frame.image.shape[1],
            "height": frame.image.shape[0],
            **self._fields(frame.detections),
        }

    def text(self, result: Result) -> str | None:
        frame = result.frame
        if frame.time is None:
            page = f", page {frame.index + 1}" if isinstance(result.source, Pages) else ""
            return "\n".join(map(printable, self._lines(frame.source + page, frame.detections)))
        if (summary := self._summary(frame.detections)) != self._in_view.get(frame.source):
            self._in_view[frame.source] = summary
            moment = f"{clock_time(frame.time)}, frame {frame.index}"
            return printable(f"{frame.source} at {moment}: {summary}")
        return None

    def _fields(self, found: Detections) -> dict[str, object]:
        entries = _entries(found)
        for entry, box in zip(entries, found.xyxy.tolist(), strict=True):
            entry["box"] = [round(edge, 2) for edge in box]
        if found.tracker_id is not None:
            for entry, track_id in zip(entries, found.tracker_id.tolist(), strict=True):
                entry["track_id"] = track_id
        return {"detections": entries}

    def _lines(self, source: str, found: Detections) -> Iterator[str]:
        yield f"{source}: {console.count(len(found), 'object')}"
        width = max(map(len, found.labels), default=0)
        rows = zip(found.labels, found.confidence.tolist(), found.xyxy.tolist(), strict=True)
        for label, confidence, (left, top, right, bottom) in rows:
            corners = f"({left:.0f}, {top:.0f}) to ({right:.0f}, {bottom:.0f})"
            yield f"  {label:{width}}  {confidence:4.0%}  {corners}"

    def _summary(self, found: Detections) -> str:
        return tally(Counter(found.labels))


class ClassListing(Listing):
    """The best classes of a still. For video, a line whenever the very best changes."""

    activity = "Classifying"

    def _fields(self, found: Detections) -> dict[str, object]:
        return {"classes": _entries(found)}

    def _lines(self, source: str, found: Detections) -> Iterator[str]:
        yield f"{source}: {self._summary(found)}"
        width = max(map(len, found.labels))
        for label, confidence in zip(found.labels, found.confidence.tolist(), strict=True):
            yield f"  {label:{width}}  {confidence:6.1%}"

    def _summary(self, found: Detections) -> str:
        return found.labels[0]


def _entries(found: Detections) -> list[dict[str, object]]:
    rows = zip(found.class_id.tolist(), found.labels, found.confidence.tolist(), strict=True)
    return [
        {"class_id": class_id, "label": label, "confidence": round(confidence, 6)}
        for class_id, label, confidence in rows
    ]
