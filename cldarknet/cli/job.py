"""One run over the user's sources: from opening them to the closing line."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cldarknet.base import display
from cldarknet.base.errors import CldarknetError, printable
from cldarknet.base.ranks import Ranks
from cldarknet.cli import console, report
from cldarknet.cli.json_lines import JsonLines
from cldarknet.cli.outputs import DEFAULT_FOLDER, plan_destinations, prepare_drawings
from cldarknet.cli.saved_labels import prepare_labels
from cldarknet.cli.signals import on_ending_signals
from cldarknet.graph.tensors import divide_up
from cldarknet.media.discovery import expand, open_source
from cldarknet.media.source import FiniteSource, Source, VideoSource
from cldarknet.media.video.live import Live
from cldarknet.media.window import WindowClosed, Windows
from cldarknet.stream.loop import WAITING, Result, Selection, Stream
from cldarknet.stream.predictor import Predictor
from cldarknet.stream.recording import Drawn, Recorder
from cldarknet.stream.stages import Stages


@dataclass(frozen=True)
class Outputs:
    output: str | None
    draw: bool
    blur: bool
    label: bool
    json_path: str | None
    show: bool
    force: bool


class Job:
    """Making one checks all that can be checked without a model.

    Ranks each take a share of the files. The first prints its own results, and then the others'.
    """

    def __init__(
        self,
        names: Sequence[str],
        selection: Selection,
        outputs: Outputs,
        ranks: Ranks,
        tracks: bool,
        listing: report.Listing,
    ) -> None:
        self._selection, self._ranks, self._blurs = selection, ranks, outputs.blur
        self._held: list[tuple[dict[str, object] | None, str | None]] = []  # JSON and text
        self._failures, self._lock = 0, threading.Lock()
        self._done: Counter[Source] = Counter()
        self._windows = Windows() if outputs.show else None
        self._sources = list(self._open(names))
        if not self._sources:
            raise SystemExit(1)
        if ranks.count > 1:
            _check_divisible(self._sources, outputs.show, tracks)
        self._destinations = plan_destinations(
            self._sources, outputs.output, outputs.draw, outputs.label, outputs.blur, outputs.force
        )
        is_live = any(isinstance(source, Live) for source in self._sources)
        self._json = JsonLines(outputs.json_path, outputs.force, is_live)
        if ranks.is_first:
            prepare_drawings(self._destinations)
        self._unsaved: set[Source] = set()
        self._listing = listing
        self._playing_since = 0.0

    def run(self, predictor: Predictor) -> None:
        self._ranks.check_alike([source.name for source in self._sources], "sources")
        with self._ranks.together():
            if self._ranks.is_first:
                prepare_labels(self._destinations, predictor.names)
        stream = Stream(predictor, self._selection, self._fail)
        files = self._ranks.share([one for one in self._sources if isinstance(one, FiniteSource)])
        live = [source for source in self._sources if isinstance(source, Live)]
        if any(isinstance(source, VideoSource) for source in self._sources):
            predictor.warm_up(predictor.batch if files else 1)
        with self._json:
            with console.quiet(False):
                self._watch(stream, files, live)
            # A rank that died of a late Ctrl-C would take the others' unfinished files with it.
            with on_ending_signals(lambda *_: None):
                for share in self._ranks.gather_at_first(self._held):
                    for entry in share:
                        self._give(*entry)
                self._ranks.gather(None)  # so none leaves before the last has finished
        if self._failures:
            raise SystemExit(1)

    def _watch(self, stream: Stream, files: Sequence[FiniteSource], live: Sequence[Live]) -> None:
        try:
            if files:
                self._pass(files, lambda stages: stream.of_files(files, stages))
            if live:
                self._pass(live, lambda stages: stages.ahead(stream.of_live(live, stages), 1))
        except WindowClosed:
            pass
        except KeyboardInterrupt:
            if not any(self._done[source] for source in live):  # it is how a watch usually ends
                self._fail(CldarknetError("interrupted."))
        finally:
            if self._windows:
                self._windows.close()
        for source, tracker in stream.trackers.items():
            name = source.name if source else "The pictures"
            line = f"{name}, distinct objects: {report.tally(tracker.counts)}"
            if self._json.is_stdout:
                console.note(line)
            else:
                self._give(None, printable(line))

    def _open(self, names: Sequence[str]) -> Iterator[Source]:
        fail = self._fail if self._ranks.is_first else lambda _: None  # all open the same
        shown = Counter[str]()
        for name in names:
            try:
                entries = expand(name, leaving_out=Path(DEFAULT_FOLDER))
            except CldarknetError as error:
                fail(error)
                continue
            for entry in entries:
                try:
                    yield open_source(entry, shown)
                except CldarknetError as error:
                    fail(error)

    def _fail(self, error: CldarknetError) -> None:
        """One bad input among many is named and passed over."""
        with self._lock:
            self._failures += 1
            console.report(error)

    def _pass(self, sources: Sequence[Source], start: Callable[[Stages], Iterator[Result]]) -> None:
        destinations = {source: self._destinations[source] for source in sources}
        began, stages = time.perf_counter(), Stages()
        try:
            with ExitStack() as stack:
                recorder = Recorder(
                    destinations, self._fail, self._windows is not None, self._blurs
                )
                self._unsaved = recorder.unsaved
                stack.enter_context(recorder)
                bar = stack.enter_context(display.progress_bar())
                task = bar.add_task(self._listing.activity, total=self._expected(sources))
                frames = recorder.record(start(stack.enter_context(stages)), stages)
                if self._windows:
                    frames = stages.ahead((drawn for drawn in frames), 1, self._windows.poll)
                for drawn in frames:
                    self._done[drawn.result.source] += 1
                    with stages.timing("printing"):
                        self._print(drawn.result)
                        bar.advance(task)
                    with stages.timing("showing"):
                        self._show(drawn)
        except (WindowClosed, KeyboardInterrupt):
            self._summarise(sources, time.perf_counter() - began, stages)
            raise
        self._summarise(sources, time.perf_counter() - began, stages)

    def _expected(self, sources: Sequence[Source]) -> int | None:
        stride, limit = self._selection.stride, self._selection.max_frames or math.inf
        lengths = (s.expected_frames if isinstance(s, FiniteSource) else None for s in sources)
        total = sum(min(divide_up(n, stride) if n else math.inf, limit) for n in lengths)
        return None if total == math.inf else int(total)

    def _print(self, result: Result) -> None:
        record = self._listing.record(result.frame) if self._json.is_wanted else None
        self._give(record, None if self._json.is_stdout else self._listing.text(result))

    def _give(self, record: dict[str, object] | None, text: str | None) -> None:
        if not self._ranks.is_first:
            self._held.append((record, text))
            return
        if record:
            self._json.write(record)
        if text:
            console.result(text)

    def _show(self, drawn: Drawn) -> None:
        """A still waits for a key. A file plays no faster than its own pace."""
        if self._windows is None:
            return
        source, moment = drawn.result.source, drawn.result.frame.time
        is_live = isinstance(source, Live)
        if self._done[source] == 1:
            self._playing_since = time.perf_counter() - (moment or 0)
        if moment is not None and not is_live:
            self._windows.wait_until(self._playing_since + moment)
        self._windows.show(source.name if is_live else "", drawn.pixels, moment is not None)
        if moment is None:
            self._windows.wait_until(math.inf)

    def _summarise(self, sources: Sequence[Source], seconds: float, stages: Stages) -> None:
        done = sum(self._done[source] for source in sources)
        has_video = any(isinstance(source, VideoSource) for source in sources)
        line = f"{console.count(done, 'frame' if has_video else 'picture')} in {seconds:.2f} s"
        dropped = sum(source.dropped for source in sources if isinstance(source, Live))
        if dropped > done / 20:
            del stages.busy[WAITING]  # time that a source was away does not make it the limit
        if done > 1:
            line += f": {done / seconds:.1f} a second, limited by {stages.slowest}"
        if isinstance(sources[0], Live):
            line += f"; {dropped:,} dropped to keep up"
        if self._failures:
            line += f"; {self._failures:,} failed"
        written = [
            self._destinations[s] for s in sources if self._done[s] and s not in self._unsaved
        ]
        console.say_what_is_kept([to.drawing for to in written if to.drawing])
        if saved := [
            path for to in written if (path := to.drawing.path if to.drawing else to.labels)
        ]:
            line += f". Saved as {saved[0]}" if len(saved) == 1 else f". Saved in {saved[0].parent}"
        console.note(f"Rank {self._ranks.number}: " * (self._ranks.count > 1) + f"{line}.", "dim")


def _check_divisible(sources: Sequence[Source], shows: bool, tracks: bool) -> None:
    if shows or any(isinstance(source, Live) for source in sources):
        raise CldarknetError("ranks share files alone. Use one device for --show or a live source.")
    if tracks and not all(isinstance(source, VideoSource) for source in sources):
        raise CldarknetError("--track follows objects from picture to picture. Use one device.")
