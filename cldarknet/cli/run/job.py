"""One run of `detect`, `faces` or `classify`: its sources, and the sinks that its options name."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cldarknet.base.errors import CldarknetError
from cldarknet.base.output import check_spares_inputs
from cldarknet.base.ranks import Ranks
from cldarknet.cli import console
from cldarknet.cli.run.json_files import JsonLines
from cldarknet.cli.run.outputs import DEFAULT_FOLDER, Outputs, plan_destinations, prepare_drawings
from cldarknet.cli.run.progress import Failures, Progress
from cldarknet.cli.run.report import Report
from cldarknet.cli.run.saved_labels import prepare_labels
from cldarknet.media.discovery import expand, open_source
from cldarknet.media.source import Source, VideoSource
from cldarknet.media.video.live import Live
from cldarknet.media.window import Windows
from cldarknet.stream.loop import Loop, Selection, by_kind
from cldarknet.stream.predictor import Predictor
from cldarknet.stream.recording import Recorder
from cldarknet.stream.sinks import Player, Sink


class Job:
    """Making one checks all that can be checked without a model. Ranks share its files."""

    def __init__(
        self,
        names: Sequence[str],
        selection: Selection,
        outputs: Outputs,
        ranks: Ranks,
        tracks: bool,
    ) -> None:
        self._selection, self._outputs, self._ranks = selection, outputs, ranks
        self._failures = Failures()
        self._windows = Windows() if outputs.show else None
        # All ranks open the same sources, so one reports what is wrong with them.
        self._sources = list(_open(names, self._failures if ranks.is_first else lambda _: None))
        if not self._sources:
            raise SystemExit(1)
        if ranks.count > 1:
            _check_divisible(self._sources, outputs.show, tracks)
        self._destinations = plan_destinations(self._sources, outputs)
        check_spares_inputs(outputs.json_path, (one.path for one in self._sources), "--json")
        is_live = any(source.is_fleeting for source in self._sources)
        self._json = JsonLines(outputs.json_path, outputs.force, is_live)
        if ranks.is_first:
            prepare_drawings(self._destinations)

    def run(self, predictor: Predictor[Any], title: str) -> None:
        ranks, loop = self._ranks, Loop(predictor, self._selection, self._failures)
        ranks.check_alike([source.name for source in self._sources], "sources")
        with ranks.together():
            if ranks.is_first:
                prepare_labels(self._destinations, predictor.names)
        if any(isinstance(source, VideoSource) for source in self._sources):
            is_live = all(isinstance(source, Live) for source in self._sources)
            predictor.warm_up(1 if is_live else predictor.batch)
        with self._json:
            report = Report(self._json, ranks)
            with console.quiet(False):
                for group in by_kind(ranks.share(self._sources)):
                    if not loop.run(group, self._sinks(group, report, title)):
                        break
                report.count_objects(loop.trackers)
            report.gather()
        self._failures.exit_if_any()

    def _sinks(self, sources: Sequence[Source], report: Report, title: str) -> list[Sink[Any]]:
        recorder = Recorder(
            {source: self._destinations[source] for source in sources},
            self._failures,
            always_draw=self._outputs.show,
            style="blur" if self._outputs.blur else "boxes",
        )
        prefix = f"Rank {self._ranks.number}: " if self._ranks.count > 1 else ""
        progress = Progress(title, sources, self._selection, self._failures, recorder, prefix)
        return [progress, recorder, report, *([Player(self._windows)] if self._windows else [])]


def _open(names: Sequence[str], on_failure: Callable[[CldarknetError], None]) -> Iterator[Source]:
    shown = Counter[str]()
    for name in names:
        try:
            entries = expand(name, leaving_out=Path(DEFAULT_FOLDER))
        except CldarknetError as error:
            on_failure(error)
            continue
        for entry in entries:
            try:
                yield open_source(entry, shown)
            except CldarknetError as error:
                on_failure(error)


def _check_divisible(sources: Sequence[Source], shows: bool, tracks: bool) -> None:
    if shows or any(isinstance(source, Live) for source in sources):
        raise CldarknetError("ranks share files alone. Use one device for --show or a live source.")
    if tracks and not all(isinstance(source, VideoSource) for source in sources):
        raise CldarknetError("--track follows objects from picture to picture. Use one device.")
