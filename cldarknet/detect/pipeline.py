"""One upload, the replay and one small download: from 8-bit pictures to what NMS keeps."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cldarknet.graph.operations import Graph, Head
from cldarknet.kernels.boxes import BoxFinder, Candidates, in_order
from cldarknet.kernels.pictures import (
    Picture,
    Settings,
    resize_launch,
    stage_pictures,
    stage_threshold,
)
from cldarknet.network.executor import DEFAULTS, Executor, Options
from cldarknet.runtime.device import Device
from cldarknet.runtime.queue import Plan, Upload


class Pipeline:
    def __init__(self, graph: Graph, device: Device, options: Options = DEFAULTS) -> None:
        heads = [operation for operation in graph.operations if isinstance(operation, Head)]
        raw = replace(graph, outputs=tuple(head.inputs[0] for head in heads))
        self.executor = Executor(raw, device, options)
        self._boxes = BoxFinder(self.executor.target, heads)
        self._free_uploads: list[Upload] = []  # there are as many as were ever in flight at once
        self._resize: dict[tuple[int, Upload], Plan] = {}

    def send(
        self, pictures: Sequence[Picture], settings: Settings, ahead: bool = False
    ) -> Callable[[], Candidates]:
        """Upload a batch, and return the call that finds its boxes: by picture, then best first.

        `ahead` copies it now, beside the device's work on earlier batches.
        """
        sent = self._send(pictures, settings, ahead)
        return lambda: in_order(self._run(sent))

    def each(
        self,
        batches: Iterable[Sequence[Picture]],
        settings: Settings,
        take: Callable[[Sequence[Picture], Candidates], object],
    ) -> None:
        """Give `take` each batch with its boxes, in order, and keep the device busy meanwhile."""
        done: list[tuple[Sequence[Picture], Candidates]] = []
        waiting: list[tuple[Sequence[Picture], _Sent]] = []

        def deliver() -> None:
            if done:
                pictures, kept = done.pop()
                take(pictures, in_order(kept))

        def prepare(pictures: Sequence[Picture], ahead: bool) -> None:
            waiting.append((pictures, self._send(pictures, settings, ahead)))
            deliver()

        def advance(meanwhile: Callable[[], None] | None) -> None:
            pictures, sent = waiting.pop()
            done.append((pictures, self._run(sent, meanwhile)))

        for pictures in batches:
            if waiting:
                advance(partial(prepare, pictures, ahead=True))
            else:
                prepare(pictures, ahead=False)
        if waiting:
            advance(deliver if done else None)
        deliver()

    def merge(self, candidates: Candidates, overlap_threshold: float) -> Candidates:
        """NMS on one picture's candidates from the host."""
        upload = self._take_upload()
        stage_threshold(upload, overlap_threshold)
        upload.send()
        with self.executor.lock:
            kept = self._boxes.merge(candidates, upload.buffer)
        self._free_uploads.append(upload)
        return in_order(kept)

    def _take_upload(self) -> Upload:
        try:
            return self._free_uploads.pop()
        except IndexError:
            return Upload(self.executor.queue)

    def _send(self, pictures: Sequence[Picture], settings: Settings, ahead: bool) -> "_Sent":
        sent = _Sent(self._take_upload(), len(pictures))
        weakref.finalize(sent, self._free_uploads.append, sent.upload)  # also if it is never run
        stage_pictures(sent.upload, pictures, self.executor.graph.input.shape, settings)
        sent.upload.send(ahead)
        return sent

    def _run(self, sent: "_Sent", meanwhile: Callable[[], None] | None = None) -> Candidates:
        executor, upload, batch = self.executor, sent.upload, sent.batch
        with executor.lock:
            target, network = executor.bind(batch)
            if (batch, upload) not in self._resize:
                launch = resize_launch(upload.buffer, target.views[executor.graph.input], target)
                self._resize[batch, upload] = Plan(executor.queue, [launch])
            self._resize[batch, upload].run()
            network.run()
            self._boxes.start(target, upload.buffer)
            if meanwhile:
                executor.queue.flush()
                meanwhile()
            return self._boxes.collect(target, upload.buffer)


@dataclass(frozen=True)
class _Sent:
    """A batch on the device. Its upload is free again once nothing refers to this."""

    upload: Upload
    batch: int
