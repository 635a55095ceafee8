"""Writing a run's files beside its next steps. A fast GPU would otherwise wait for the disk."""

from collections.abc import Callable
from concurrent.futures import Future, wait

from cldarknet.base.ranks import Ranks
from cldarknet.base.workers import Workers


class Writer:
    """One job at a time, on the first rank. Every rank calls `start` and `finish` alike."""

    def __init__(self, ranks: Ranks) -> None:
        self._ranks, self._thread = ranks, Workers(1)
        self._job = Future[None]()
        self._job.set_result(None)

    @property
    def is_busy(self) -> bool:
        return not self._job.done()

    @property
    def has_failed(self) -> bool:
        return self._job.done() and self._job.exception() is not None

    def start(self, job: Callable[[], None]) -> None:
        self.finish()
        if self._ranks.is_first:
            self._job = self._thread.submit(job)

    def finish(self) -> None:
        """Wait for the job. If it has failed, every rank raises its error."""
        with self._ranks.together():
            self._job.result()

    def close(self) -> None:
        wait([self._job])  # whatever has ended the run must not cost the checkpoint
        self._thread.shutdown()
