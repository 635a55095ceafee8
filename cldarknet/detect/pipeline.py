"""One upload, the replay and one small download: from 8-bit pictures to what NMS keeps."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from cldarknet.graph.operations import Graph, Head
from cldarknet.kernels.boxes import BoxFinder, Candidates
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
    ) -> Callable[[], list[Candidates]]:
        """Upload a batch, and return the call that finds each picture's boxes, best first.

        `ahead` copies it now, beside the device's work on earlier batches.
        """
        upload, batch = self._take_upload(), len(pictures)
        stage_pictures(upload, pictures, self.executor.graph.input.shape, settings)
        upload.send(ahead)

        def finish() -> list[Candidates]:
            kept = self._run(upload, batch)
            edges = np.searchsorted(kept["picture"], range(batch + 1))
            return [kept[start:end] for start, end in pairwise(edges)]

        weakref.finalize(finish, self._free_uploads.append, upload)  # also if it is never called
        return finish

    def merge(self, candidates: Candidates, overlap_threshold: float) -> Candidates:
        """NMS on one picture's candidates from the host."""
        upload = self._take_upload()
        stage_threshold(upload, overlap_threshold)
        upload.send()
        with self.executor.lock:
            kept = self._boxes.merge(candidates, upload.buffer)
        self._free_uploads.append(upload)
        return kept

    def _take_upload(self) -> Upload:
        try:
            return self._free_uploads.pop()
        except IndexError:
            return Upload(self.executor.queue)

    def _run(self, upload: Upload, batch: int) -> Candidates:
        executor = self.executor
        with executor.lock:
            target, network = executor.bind(batch)
            if (batch, upload) not in self._resize:
                launch = resize_launch(upload.buffer, target.views[executor.graph.input], target)
                self._resize[batch, upload] = Plan(executor.queue, [launch])
            self._resize[batch, upload].run()
            network.run()
            return self._boxes.find(target, upload.buffer)
