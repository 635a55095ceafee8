"""The closing lines of a run that tracks: distinct objects, and each line's and zone's totals."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from cldarknet.analytics.counting import Event
from cldarknet.analytics.tracker import Tracker
from cldarknet.media.source import Source

_Key = tuple[Source | None, str]  # a sequence, and the name of one of its lines or zones
_Labels = dict[str, Counter[str]]  # by the direction or the kind of event


class Totals:
    def __init__(self) -> None:
        self._labels: dict[_Key, _Labels] = defaultdict(lambda: defaultdict(Counter))
        self._seconds: dict[_Key, float] = defaultdict(float)

    def add(self, sequence: Source | None, events: Iterable[Event]) -> None:
        for event in events:
            key = sequence, event["name"]
            self._labels[key][event.get("direction") or event["event"]][event["label"]] += 1
            self._seconds[key] += event.get("duration", 0)

    def lines(self, trackers: Mapping[Source | None, Tracker]) -> Iterator[str]:
        for source, tracker in trackers.items():
            where = source.name if source else "The pictures"
            yield f"{where}, distinct objects: {tally(tracker.objects)}"
            for name in tracker.regions.lines:
                ins, outs = (self._number((source, name), way, way) for way in ("in", "out"))
                yield f"{where}, line {name}: {ins}, {outs}"
            for name in tracker.regions.zones:
                key = source, name
                entered, left = (self._labels[key][kind].total() for kind in ("enter", "leave"))
                stay = f" after {self._seconds[key] / left:.1f} s on average" if left else ""
                rest = f"{left} left{stay}, {entered - left} inside"
                yield f"{where}, zone {name}: {self._number(key, 'enter', 'entered')}, {rest}"

    def _number(self, key: _Key, kind: str, word: str) -> str:
        """With the labels, where there is more than one."""
        own, every = self._labels[key][kind], set[str]().union(*self._labels[key].values())
        return f"{own.total()} {word}" + (f" ({tally(own)})" if own and len(every) > 1 else "")


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {label}" for label, count in sorted(counts.items())) or "nothing"
