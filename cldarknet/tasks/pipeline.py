"""One upload, the replay and one small download: from 8-bit pictures to what NMS keeps."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from cldarknet.base.errors import CldarknetError, TooManyBoxesError
from cldarknet.graph.operations import Graph, Head
from cldarknet.kernels.detect.boxes import BoxFinder, Candidates, in_order
from cldarknet.kernels.detect.pictures import (
    Settings,
    resize_launch,
    stage_pictures,
    stage_threshold,
)
from cldarknet.kernels.target import Target
from cldarknet.media.images.reader import Picture
from cldarknet.network.executor import DEFAULTS, Executor, Options
from cldarknet.runtime.device import Device
from cldarknet.runtime.queue import Plan
from cldarknet.runtime.transfers import Upload


@dataclass
class _Sent:
    """A batch on the device. Its upload is free again once nothing refers to this."""

    pictures: Sequence[Picture]
    settings: Settings
    upload: Upload
    kept: Candidates = field(init=False)


class Pipeline:
    def __init__(self, graph: Graph, device: Device, options: Options = DEFAULTS) -> None:
        heads = [operation for operation in graph.operations if isinstance(operation, Head)]
        raw = replace(graph, outputs=tuple(head.inputs[0] for head in heads))
        self.executor = Executor(raw, device, options)
        self._boxes = BoxFinder(self.executor.target, heads)
        self._free_uploads: list[Upload] = []  # there are as many as were ever in flight at once
        self._resize: dict[tuple[int, Upload], Plan] = {}

    def submit(
        self, pictures: Sequence[Picture], settings: Settings, ahead: bool = False
    ) -> Callable[[], Candidates]:
        """Upload a batch, and return the call that finds its boxes: by picture, then best first.

        `ahead` copies it now, beside the device's work on earlier batches.
        """
        sent = self._submit(pictures, settings, ahead)
        sent.upload.wait()

        def finish() -> Candidates:
            with self._running(sent):
                pass
            return in_order(sent.kept)

        return finish

    def each(
        self,
        batches: Iterator[Sequence[Picture]],
        settings: Settings,
        take: Callable[[Sequence[Picture], Candidates], object],
    ) -> None:
        """Give `take` each batch with its boxes, in order, and keep the device busy meanwhile."""
        if (first := next(batches, None)) is None:
            return
        done, current = None, self._submit(first, settings, ahead=False)
        for pictures in chain(batches, [()]):  # may run users' code, so not under the lock
            with self._running(current):
                following = self._submit(pictures, settings, ahead=True) if pictures else None
                if done:
                    take(done.pictures, in_order(done.kept))
            if following:
                following.upload.wait()
                done, current = current, following
        take(current.pictures, in_order(current.kept))

    def merge(self, candidates: Candidates, overlap_threshold: float) -> Candidates:
        """NMS on one picture's candidates from the host."""
        upload = self._take_upload()
        stage_threshold(upload, overlap_threshold)
        upload.send()
        with self.executor.queue.lock:
            kept = self._boxes.merge(candidates, upload.buffer)
        self._free_uploads.append(upload)
        return in_order(kept)

    def _take_upload(self) -> Upload:
        try:
            return self._free_uploads.pop()
        except IndexError:
            return Upload(self.executor.queue)

    def _submit(self, pictures: Sequence[Picture], settings: Settings, ahead: bool) -> _Sent:
        sent = _Sent(pictures, settings, self._take_upload())
        weakref.finalize(sent, self._free_uploads.append, sent.upload)  # also if it is never run
        stage_pictures(sent.upload, pictures, self.executor.graph.input.shape, settings)
        sent.upload.send(ahead)
        return sent

    @contextmanager
    def _running(self, sent: _Sent) -> Iterator[None]:
        """The block runs while the device works. After it, `sent` has its boxes."""
        executor, upload, batch = self.executor, sent.upload, len(sent.pictures)
        with executor.queue.lock:
            target, network = executor.bind(batch)
            if (batch, upload) not in self._resize:
                launch = resize_launch(upload.buffer, target.views[executor.graph.input], target)
                self._resize[batch, upload] = Plan(executor.queue, [launch])
            try:
                self._resize[batch, upload].run()
                network.run()
                self._boxes.start(target, upload.buffer)
                executor.queue.flush()
                yield
                sent.kept = self._collect(sent, target)
            except BaseException:  # the upload must not be reused while the device reads it
                with suppress(CldarknetError):  # a lost device would hide the first error
                    executor.queue.finish()
                raise

    def _collect(self, sent: _Sent, target: Target) -> Candidates:
        try:
            return self._boxes.collect(target, sent.upload.buffer)
        except TooManyBoxesError:
            if len(sent.pictures) == 1:
                raise
        # A very low threshold gave the batch more candidates than the device can list.
        half = len(sent.pictures) // 2
        first = self.submit(sent.pictures[:half], sent.settings)()
        second = self.submit(sent.pictures[half:], sent.settings)()
        second["picture"] += half
        return np.concatenate((first, second))
