"""One run of `detect`, `faces` or `classify`: its sources, and the sinks that its options name."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cldarknet.base.errors import CldarknetError
from cldarknet.base.ranks import Ranks
from cldarknet.cli import console
from cldarknet.cli.run.outputs import DEFAULT_FOLDER, Outputs, plan_destinations, prepare_drawings
from cldarknet.cli.run.progress import Failures, Progress
from cldarknet.cli.run.report import Logs, Report
from cldarknet.cli.run.saved_labels import index_labels, prepare_labels
from cldarknet.media.discovery import expand, open_source
from cldarknet.media.source import Source, VideoSource
from cldarknet.media.video.live import Live
from cldarknet.media.window import Windows
from cldarknet.stream.clips import ClipRecorder
from cldarknet.stream.crops import CropSaver
from cldarknet.stream.hiding import Blur
from cldarknet.stream.loop import Loop, Selection, by_kind
from cldarknet.stream.predictor import Predictor
from cldarknet.stream.recording import Recorder
from cldarknet.stream.sinks import Player, Sink
from cldarknet.stream.zoning import Zoning


class Job:
    """Making one checks all that can be checked without a model. Ranks share its files."""

    def __init__(
        self,
        names: Sequence[str],
        selection: Selection,
        outputs: Outputs,
        ranks: Ranks,
        tracks: bool,
        zoning: Zoning,
    ) -> None:
        self._selection, self._outputs, self._ranks = selection, outputs, ranks
        self._failures = Failures()
        self._windows = Windows() if outputs.show else None
        self._zoning, tracks = zoning, tracks or zoning.counts
        # All ranks open the same sources, so one reports what is wrong with them.
        on_failure = self._failures if ranks.is_first else lambda _: None
        self._sources = list(_open(names, selection.snapshot_interval(tracks), on_failure))
        if not self._sources:
            raise SystemExit(1)
        zoning.check(self._sources)
        # A video has one crop for each track, which must not make a sequence of unrelated photos.
        self._tracked = {one for one in self._sources if tracks or isinstance(one, VideoSource)}
        self.tracks = tracks or (outputs.save_crops and bool(self._tracked))
        if ranks.count > 1:
            _check_divisible(self._sources, outputs.show, tracks)
        self._destinations = plan_destinations(self._sources, outputs)
        self._logs = Logs(outputs, self._sources)
        if ranks.is_first:
            prepare_drawings(self._destinations)

    def run(self, predictor: Predictor[Any], title: str) -> None:
        ranks, loop = self._ranks, Loop(predictor, self._selection, self._failures, self._zoning)
        ranks.check_alike([source.name for source in self._sources], "sources")
        with ranks.together():
            if ranks.is_first:
                prepare_labels(self._destinations, predictor.names, predictor.label_keys)
        if any(isinstance(source, VideoSource) for source in self._sources):
            is_live = all(isinstance(source, Live) for source in self._sources)
            predictor.warm_up(1 if is_live else predictor.batch)
        with self._logs:
            report = Report(self._logs, ranks)
            loop.monitor.on_events = report.expect
            loop.monitor.untracked = set(self._sources) - self._tracked
            with console.quiet(False):
                for group in by_kind(ranks.share(self._sources)):
                    if not loop.run(group, self._sinks(group, report, title)):
                        break
                loop.monitor.finish()
                report.give_totals(loop.monitor.trackers)
            report.gather()
        if ranks.is_first and not predictor.label_keys:
            index_labels(self._destinations)
        self._failures.exit_if_any()

    def _sinks(self, sources: Sequence[Source], report: Report, title: str) -> list[Sink[Any]]:
        outputs, failures = self._outputs, self._failures
        destinations = {source: self._destinations[source] for source in sources}
        crops = {source: to.crops for source, to in destinations.items() if to.crops}
        clips = {source: to.clips for source, to in destinations.items() if to.clips}
        recorder = Recorder(destinations, failures, outputs.show, boxes=not outputs.blur)
        prefix = f"Rank {self._ranks.number}: " if self._ranks.count > 1 else ""
        sinks: list[Sink[Any] | None] = [
            Progress(title, sources, self._selection, failures, recorder, prefix),
            Blur(recorder.seen) if outputs.blur and recorder.seen else None,
            CropSaver(crops, self._tracked, failures) if crops else None,
            recorder,
            ClipRecorder(clips, failures) if clips else None,
            report,
            Player(self._windows) if self._windows else None,
        ]
        return list(filter(None, sinks))


def _open(
    names: Sequence[str], every: float | None, on_failure: Callable[[CldarknetError], None]
) -> Iterator[Source]:
    shown = Counter[str]()
    for name in names:
        try:
            entries = expand(name, leaving_out=Path(DEFAULT_FOLDER))
        except CldarknetError as error:
            on_failure(error)
            continue
        for entry in entries:
            try:
                yield open_source(entry, shown, every)
            except CldarknetError as error:
                on_failure(error)


def _check_divisible(sources: Sequence[Source], shows: bool, tracks: bool) -> None:
    if shows or any(isinstance(source, Live) for source in sources):
        raise CldarknetError("ranks share files alone. Use one device for --show or a live source.")
    if tracks and not all(isinstance(source, VideoSource) for source in sources):
        raise CldarknetError("tracking follows objects from picture to picture. Use one device.")
