"""One upload, the replay and one small download: from 8-bit pictures to what NMS keeps."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from cldarknet.graph.operations import Graph, Head
from cldarknet.kernels.boxes import BoxFinder, Candidates
from cldarknet.kernels.pictures import (
    Picture,
    Settings,
    resize_launch,
    send_pictures,
    send_threshold,
)
from cldarknet.network.executor import DEFAULTS, Executor, Options
from cldarknet.runtime.device import Device
from cldarknet.runtime.queue import Plan, Upload

_UPLOAD_BYTES = 256 * 2**20  # a batch of very large photos ends early


class Pipeline:
    def __init__(self, graph: Graph, device: Device, options: Options = DEFAULTS) -> None:
        heads = [operation for operation in graph.operations if isinstance(operation, Head)]
        raw = replace(graph, outputs=tuple(head.inputs[0] for head in heads))
        self.executor = Executor(raw, device, options)
        self.best_batch = self.executor.target.profile.batch
        self._upload = Upload(self.executor.queue)
        self._boxes = BoxFinder(self.executor.target, heads, self._upload.buffer)
        self._resize: dict[int, Plan] = {}

    def run(
        self, pictures: Iterable[Picture], settings: Settings, batch: int
    ) -> Iterator[tuple[Picture, Candidates]]:
        """Yield each picture with its boxes, best first."""
        for group in self._batches(pictures, min(batch, self.executor.max_batch)):
            kept = self._run_batch(group, settings)
            edges = np.searchsorted(kept["picture"], range(len(group) + 1))
            for index, picture in enumerate(group):
                yield picture, kept[edges[index] : edges[index + 1]]

    def merge(self, candidates: Candidates, overlap_threshold: float) -> Candidates:
        """NMS on one picture's candidates from the host."""
        with self.executor.lock:
            send_threshold(self._upload, overlap_threshold)
            return self._boxes.merge(candidates)

    def _run_batch(self, pictures: Sequence[Picture], settings: Settings) -> Candidates:
        executor, batch = self.executor, len(pictures)
        with executor.lock:
            target, network = executor.bind(batch)
            x = target.views[executor.graph.input]
            if batch not in self._resize:
                launch = resize_launch(self._upload.buffer, x, target)
                self._resize[batch] = Plan(executor.queue, [launch])
            send_pictures(self._upload, pictures, x.shape, settings)
            self._resize[batch].run()
            network.run()
            return self._boxes.find(target)

    def _batches(self, pictures: Iterable[Picture], batch: int) -> Iterator[list[Picture]]:
        room = min(_UPLOAD_BYTES, self.executor.queue.max_buffer // 2)
        group: list[Picture] = []
        size = 0
        for picture in pictures:
            if group and (len(group) == batch or size + picture.pixels.size > room):
                yield group
                group, size = [], 0
            group.append(picture)
            size += picture.pixels.size
        if group:
            yield group
