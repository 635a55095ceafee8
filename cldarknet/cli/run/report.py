"""The sink that puts results into words and into files of text."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import combinations

import click

from cldarknet.analytics.counting import Event
from cldarknet.analytics.tracker import Tracker
from cldarknet.base.errors import clock_time, printable
from cldarknet.base.output import check_spares_inputs
from cldarknet.base.ranks import Ranks
from cldarknet.cli import console
from cldarknet.cli.run.outputs import Outputs
from cldarknet.cli.run.result_files import EventLines, JsonLines, Table
from cldarknet.cli.signals import on_ending_signals
from cldarknet.media.source import Source
from cldarknet.results.classifications import Classifications
from cldarknet.results.detections import Detections
from cldarknet.results.records import Record
from cldarknet.stream.sinks import Prediction, Sink
from cldarknet.stream.totals import Totals, tally

AnyResult = Detections | Classifications
_Entry = tuple[Record | None, list[Event] | None, str | None]  # a frame's JSON, events and text


class Logs(ExitStack):
    """The files of `--json`, `--csv` and `--events`."""

    def __init__(self, outputs: Outputs, sources: Sequence[Source]) -> None:
        super().__init__()
        paths = outputs.json_path, outputs.csv_path, outputs.events_path
        names = dict(zip(("--json", "--csv", "--events"), paths, strict=True))
        for (option, name), (other, its) in combinations(names.items(), 2):
            if name and its and os.path.realpath(name) == os.path.realpath(its):
                raise click.UsageError(f"{option} and {other} cannot both write to {name}.")
        for option, name in names.items():
            check_spares_inputs(name, (source.path for source in sources), option)
        settings = outputs.force, any(source.is_fleeting for source in sources)
        self.json, self.table = JsonLines(paths[0], *settings), Table(paths[1], *settings)
        self.events, self.use_stdout = EventLines(paths[2], *settings), "-" in paths

    def __enter__(self) -> "Logs":
        with ExitStack() as opened:
            for file in (self.json, self.table, self.events):
                opened.enter_context(file)
            self.push(opened.pop_all())
        return self


class Report(Sink[AnyResult]):
    """All of a still's results, and for video a line whenever their summary changes.

    The first rank gives its own at once, and the others' when they are gathered.
    """

    def __init__(self, logs: Logs, ranks: Ranks) -> None:
        self._logs, self._ranks = logs, ranks
        self._summaries: dict[Source, str] = {}
        self._totals = Totals()
        self._held: list[_Entry] = []
        self._unwritten: dict[int, Event] = {}

    def expect(self, sequence: Source | None, events: list[Event]) -> None:
        """On the tracker's thread. If their frame never comes, they are written at the end."""
        self._totals.add(sequence, events)
        self._unwritten |= {id(event): event for event in events}

    def write(self, prediction: Prediction[AnyResult]) -> None:
        logs = self._logs
        record = prediction.record() if logs.json.is_wanted or logs.table.is_wanted else None
        for event in prediction.events:
            del self._unwritten[id(event)]
        self._give(record, prediction.events, None if logs.use_stdout else self._text(prediction))

    def give_totals(self, trackers: Mapping[Source | None, Tracker]) -> None:
        if self._unwritten:
            self._give(None, list(self._unwritten.values()), None)
        for line in self._totals.lines(trackers):
            if self._logs.use_stdout:
                console.note(line)
            else:
                self._give(None, None, printable(line))

    def gather(self) -> None:
        # A rank that died of a late Ctrl-C would take the others' unfinished files with it.
        with on_ending_signals(lambda *_: None):
            for share in self._ranks.gather_at_first(self._held):
                for entry in share:
                    self._give(*entry)
            self._ranks.gather(None)  # so none leaves before the last has finished

    def _give(self, record: Record | None, events: list[Event] | None, text: str | None) -> None:
        if not self._ranks.is_first:
            self._held.append((record, events, text))
            return
        for file in (self._logs.json, self._logs.table):
            if record and file.is_wanted:
                file.write(record)
        if events is not None:
            self._logs.events.write(events)
        if text:
            console.result(text)

    def _text(self, prediction: Prediction[AnyResult]) -> str | None:
        frame, found = prediction.frame, prediction.result
        if frame.time is None:
            return "\n".join(map(printable, _lines(str(frame), found)))
        summary = tally(Counter(found.labels)) if isinstance(found, Detections) else found.labels[0]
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
