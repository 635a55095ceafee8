"""The progress bar of a run over sources, its failures and its closing line."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from cldarknet.base import display
from cldarknet.base.errors import CldarknetError, EndOfRun
from cldarknet.cli import console
from cldarknet.media.source import FiniteSource, Source, VideoSource
from cldarknet.media.video.live import Live
from cldarknet.stream.loop import WAITING, Selection
from cldarknet.stream.recording import Recorder
from cldarknet.stream.sinks import Prediction, Sink
from cldarknet.stream.stages import Stages


class Failures:
    """One bad input among many is named and passed over, and sets the exit status."""

    def __init__(self) -> None:
        self.count, self._lock = 0, threading.Lock()

    def __call__(self, error: CldarknetError) -> None:
        with self._lock:
            self.count += 1
            console.report(error)

    def exit_if_any(self) -> None:
        if self.count:
            raise SystemExit(1)


class Progress(Sink[Any]):
    """It goes first among the sinks, so that it closes last."""

    def __init__(
        self,
        title: str,
        sources: Sequence[Source],
        selection: Selection,
        failures: Failures,
        recorder: Recorder,
        prefix: str,
    ) -> None:
        self._sources, self._failures, self._recorder = sources, failures, recorder
        self._prefix, self._done = prefix, Counter[Source]()
        self._began, self._busy = time.perf_counter(), Counter[str]()
        self._bar = display.progress_bar(title, _expected(sources, selection))

    def start(
        self, predictions: Iterator[Prediction[Any]], stages: Stages
    ) -> Iterator[Prediction[Any]]:
        self._busy = stages.busy
        stages.enter_context(self._bar)
        return predictions

    def write(self, prediction: Prediction[Any]) -> None:
        self._done[prediction.frame.source] += 1
        self._bar.advance()

    def close(self, error: BaseException | None) -> None:
        if error and not isinstance(error, EndOfRun | KeyboardInterrupt):
            return
        sources, done = self._sources, self._done.total()
        seconds = time.perf_counter() - self._began
        has_video = any(isinstance(source, VideoSource) for source in sources)
        line = f"{console.count(done, 'frame' if has_video else 'picture')} in {seconds:.2f} s"
        dropped = sum(source.dropped for source in sources if isinstance(source, Live))
        if dropped > done / 20:
            del self._busy[WAITING]  # time that a source was away does not make it the limit
        if done > 1:
            line += f": {done / seconds:.1f} a second, limited by {self._busy.most_common(1)[0][0]}"
        if isinstance(sources[0], Live):
            line += f"; {dropped:,} dropped to keep up"
        if self._failures.count:
            line += f"; {self._failures.count:,} failed"
        written = self._recorder.saved(self._done)
        console.say_what_is_kept(one for to in written if (one := to.undrawn or to.drawing))
        if saved := [(to, path) for to in written if (path := to.path)]:
            first, path = saved[0]
            if first.series and not first.drawing:
                line += f". Saved in {path}"
            else:
                line += f". Saved as {path}" if len(saved) == 1 else f". Saved in {path.parent}"
        console.note(f"{self._prefix}{line}.", "dim")


def _expected(sources: Sequence[Source], selection: Selection) -> int | None:
    lengths = (one.expected_frames if isinstance(one, FiniteSource) else None for one in sources)
    counts = (math.ceil(length / selection.stride) if length else math.inf for length in lengths)
    total = sum(min(count, selection.max_frames or math.inf) for count in counts)
    return None if total == math.inf else int(total)
