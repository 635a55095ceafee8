"""Cameras and live streams. Each is read as fast as it comes, and only its newest frame is kept."""

import math
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing

from cldarknet.base.errors import CldarknetError, UnavailableError, logger
from cldarknet.media.source import Connection, SourceFrame, VideoSource

log = logger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0  # seconds between attempts to connect


class Live(VideoSource):
    is_fleeting = True

    def __init__(
        self, name: str, stem: str, connect: Callable[[], Connection], first: Connection | None
    ) -> None:
        super().__init__(name, stem)
        self.dropped = 0
        self._connect, self._first = connect, first
        self._count = 0
        self._began: float | None = None  # the host's clock at the first frame
        self._time = 0.0
        # How it would start again, if it is a file whose server states no length.
        self._replay = b""

    def frames(self, patience: float, stop: threading.Event) -> Generator[SourceFrame]:
        """Reconnect whenever the source fails, until it has been away for `patience` seconds."""
        away_since, pause = time.monotonic(), _FIRST_PAUSE
        while not stop.is_set():
            try:
                for frame in self._one_connection(stop):
                    if pause > _FIRST_PAUSE:
                        log.warning(f"{self.name} is there now.")
                    away_since, pause = time.monotonic() + self.connection.pause, _FIRST_PAUSE
                    yield frame
                if self.connection.is_final:
                    return
                reason = f"{self.name} has stopped sending"
            except UnavailableError as error:
                reason = str(error).rstrip(".")
            if stop.is_set():
                return
            if (left := away_since + patience - time.monotonic()) <= 0:
                raise CldarknetError(f"{reason}. Gave up after {patience:g} s.")
            if pause == _FIRST_PAUSE:
                limit = f" for {patience:g} s" if patience < math.inf else ""
                log.warning(f"{reason}. Trying again{limit}.")
            stop.wait(min(pause, left))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _one_connection(self, stop: threading.Event) -> Generator[SourceFrame]:
        connection, self._first = self._first or self._connect(), None
        self.connection = connection
        # The time that the source was away counts, so a recording lasts as long as the watch did.
        away = 0.0 if self._began is None else time.monotonic() - self._began
        start = max(away, self._time + 1 / connection.rate) if self._count else 0.0
        opened = time.monotonic()
        with closing(connection):
            for moment, image in connection.frames(self.sound, start):
                self._time, self._began = moment, self._began or time.monotonic()
                early = self._time - start - (time.monotonic() - opened)
                if stop.wait(max(early, 0) if connection.comes_in_bursts else 0):
                    return
                if self._replay and connection.first_packet == self._replay:
                    raise CldarknetError(f"{self.name} is a file, not a stream. Download it first.")
                self._count += 1
                yield SourceFrame(self, self._count - 1, self._time, image)
                if connection.pause and stop.wait(connection.pause):
                    return
        outran_the_clock = self._time - start > 2 * (time.monotonic() - opened) + 1
        self._replay = connection.first_packet if outran_the_clock else b""


class Watch:
    """Several live sources, each read by a thread of its own."""

    def __init__(
        self, sources: Sequence[Live], stride: int, max_frames: int | None, patience: float
    ) -> None:
        self._stride, self._max_frames, self._patience = stride, max_frames, patience
        self._stops = {source: threading.Event() for source in sources}
        self._taken = dict.fromkeys(sources, 0)
        self._newest: dict[Live, SourceFrame] = {}
        self._errors: list[Exception] = []
        self._changed = threading.Condition()
        self._threads = [
            threading.Thread(target=self._read, args=(source,), daemon=True) for source in sources
        ]
        for thread in self._threads:
            thread.start()

    def take(self, timeout: float) -> tuple[list[SourceFrame], list[Exception]] | None:
        """Each source's newest frame that is not taken yet, and any errors; None at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self._errors or self._is_over, timeout)
            if self._is_over and not self._newest and not self._errors:
                return None
            newest, errors, self._newest, self._errors = self._newest, self._errors, {}, []
            for source in newest:
                self._taken[source] += 1
                if self._taken[source] == self._max_frames:
                    self._stops[source].set()
        return list(newest.values()), errors

    def close(self) -> None:
        for stop in self._stops.values():
            stop.set()
        deadline = time.monotonic() + 1  # one that waits for a silent server is left to time out
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    @property
    def _is_over(self) -> bool:
        return all(stop.is_set() for stop in self._stops.values())

    def _read(self, source: Live) -> None:
        stop = self._stops[source]
        try:
            for frame in source.frames(self._patience, stop):
                with self._changed:
                    if frame.index % self._stride == 0 and not stop.is_set():
                        source.dropped += source in self._newest
                        self._newest[source] = frame
                        self._changed.notify()
        except Exception as error:
            with self._changed:
                self._errors.append(error)
        with self._changed:
            stop.set()
            self._changed.notify()
