"""Stages that overlap: each runs on its own thread, and hands its results on through a short queue.

Results keep their order. An error travels down the chain in the place of a result, so whoever
reads the last stage meets it, and leaving the `with` block then stops every thread.
"""

import os
import queue
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from typing import Any, TypeVar

from cldarknet.base.errors import refuse_if_forked
from cldarknet.base.workers import Workers

_In = TypeVar("_In")
_Out = TypeVar("_Out")

POLL = 0.05  # seconds between looks at whether to stop
WORKERS = max(2, min((os.cpu_count() or 1) // 2, 4))  # for independent frames; more were slower


class Stopped(Exception):  # noqa: N818
    """Ends a stage whose results nobody wants any more."""


class Stages(ExitStack):
    def __init__(self, idlers: Sequence[Callable[[], object]] = ()) -> None:
        """The thread that makes this calls `idlers` while it waits for a result."""
        super().__init__()
        self.busy: Counter[str] = Counter()  # nanoseconds of work in each stage
        self._stop, self._lock = threading.Event(), threading.Lock()
        self._process, self._thread, self._idlers = os.getpid(), threading.current_thread(), idlers

    def __exit__(self, *error: Any) -> None:
        # An open stream's threads are frozen when Python ends, and missing in a forked child.
        if not sys.is_finalizing() and os.getpid() == self._process:
            super().__exit__(*error)

    def check(self) -> None:
        refuse_if_forked(self._process, "this stream")
        if self._stop.is_set():
            raise Stopped

    def call(self, name: str, work: Callable[[_In], _Out], item: _In, workers: int = 1) -> _Out:
        """Do the work on this thread, and count its time."""
        start = time.perf_counter_ns()
        try:
            return work(item)
        finally:
            with self._lock:
                self.busy[name] += (time.perf_counter_ns() - start) // workers

    def timed(self, name: str, items: Generator[_Out]) -> Generator[_Out]:
        """Count the time that `items` takes to make each item."""
        with closing(items):
            while (item := self.call(name, lambda rest: next(rest, None), items)) is not None:
                yield item

    def map(
        self, name: str, work: Callable[[_In], _Out], items: Iterable[_In], workers: int = 1
    ) -> Iterator[_Out]:
        if workers == 1:
            return self.ahead((self.call(name, work, item) for item in items), 2)
        start = self.pool(name, work, workers)
        return (future.result() for future in self.ahead((start(i) for i in items), 2 * workers))

    def pool(
        self, name: str, work: Callable[[_In], _Out], workers: int
    ) -> Callable[[_In], Future[_Out]]:
        """The call that hands an item to one of this many threads."""
        threads = self.enter_context(Workers(workers))
        return lambda item: threads.submit(self.call, name, work, item, workers)

    def ahead(self, items: Generator[_Out], depth: int) -> Iterator[_Out]:
        """Run `items` on a thread, up to `depth` ahead."""
        outcomes: queue.Queue[Future[_Out] | None] = queue.Queue(depth)
        thread = threading.Thread(target=self._pump, args=(items, outcomes), daemon=True)
        self.callback(self._stop.set)  # also if Ctrl-C comes while the thread starts
        thread.start()
        self.callback(thread.join)
        self.callback(self._stop.set)
        return self._results(outcomes)

    def _pump(self, items: Generator[_Out], outcomes: "queue.Queue[Future[_Out] | None]") -> None:
        def put(outcome: Future[_Out] | None) -> None:
            while True:
                self.check()
                with suppress(queue.Full):
                    return outcomes.put(outcome, timeout=POLL)

        with suppress(Stopped), closing(items):
            outcome = Future[_Out]()
            try:
                for item in items:
                    outcome.set_result(item)
                    put(outcome)
                    outcome = Future[_Out]()
                put(None)
            except Stopped:
                raise
            except BaseException as error:  # rich raises SystemExit when its pipe is closed
                outcome.set_exception(error)
                put(outcome)

    def _results(self, outcomes: "queue.Queue[Future[_Out] | None]") -> Iterator[_Out]:
        while True:
            self.check()
            try:
                outcome = outcomes.get(timeout=POLL)
            except queue.Empty:
                for idler in self._idlers if threading.current_thread() is self._thread else ():
                    idler()
                continue
            if outcome is None:
                return
            yield outcome.result()
