"""The sink that puts results into words and into JSON."""

from collections import Counter
from collections.abc import Iterator, Mapping

from cldarknet.analytics.tracking import Tracker
from cldarknet.base.errors import clock_time, printable
from cldarknet.base.ranks import Ranks
from cldarknet.cli import console
from cldarknet.cli.run.json_files import JsonLines
from cldarknet.cli.signals import on_ending_signals
from cldarknet.media.source import Source
from cldarknet.results.classifications import Classifications
from cldarknet.results.detections import Detections
from cldarknet.stream.sinks import Prediction, Sink

AnyResult = Detections | Classifications


class Report(Sink[AnyResult]):
    """All of a still's results, and for video a line whenever their summary changes.

    The first rank gives its own at once, and the others' when they are gathered.
    """

    def __init__(self, json: JsonLines, ranks: Ranks) -> None:
        self._json, self._ranks = json, ranks
        self._summaries: dict[Source, str] = {}
        self._held: list[tuple[dict[str, object] | None, str | None]] = []

    def write(self, prediction: Prediction[AnyResult]) -> None:
        record = prediction.record() if self._json.is_wanted else None
        self._give(record, None if self._json.is_stdout else self._text(prediction))

    def count_objects(self, trackers: Mapping[Source | None, Tracker]) -> None:
        for source, tracker in trackers.items():
            name = source.name if source else "The pictures"
            line = f"{name}, distinct objects: {_tally(tracker.counts)}"
            if self._json.is_stdout:
                console.note(line)
            else:
                self._give(None, printable(line))

    def gather(self) -> None:
        # A rank that died of a late Ctrl-C would take the others' unfinished files with it.
        with on_ending_signals(lambda *_: None):
            for share in self._ranks.gather_at_first(self._held):
                for entry in share:
                    self._give(*entry)
            self._ranks.gather(None)  # so none leaves before the last has finished

    def _give(self, record: dict[str, object] | None, text: str | None) -> None:
        if not self._ranks.is_first:
            self._held.append((record, text))
            return
        if record:
            self._json.write(record)
        if text:
            console.result(text)

    def _text(self, prediction: Prediction[AnyResult]) -> str | None:
        frame, found = prediction.frame, prediction.result
        if frame.time is None:
            return "\n".join(map(printable, _lines(str(frame), found)))
        summary = (
            _tally(Counter(found.labels)) if isinstance(found, Detections) else found.labels[0]
        )
        if summary == self._summaries.get(frame.source):
            return None
        self._summaries[frame.source] = summary
        moment = f"{clock_time(frame.time)}, frame {frame.index}"
        return printable(f"{frame.source.name} at {moment}: {summary}")


def _lines(name: str, found: AnyResult) -> Iterator[str]:
    width = max(map(len, found.labels), default=0)
    rows = zip(found.labels, found.confidence.tolist(), strict=True)
    if isinstance(found, Classifications):
        yield f"{name}: {found.labels[0]}"
        yield from (f"  {label:{width}}  {confidence:6.1%}" for label, confidence in rows)
        return
    yield f"{name}: {console.count(len(found), 'object')}"
    for (label, confidence), box in zip(rows, found.xyxy.tolist(), strict=True):
        corners = "({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*box)
        yield f"  {label:{width}}  {confidence:4.0%}  {corners}"


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {label}" for label, count in sorted(counts.items())) or "nothing"
