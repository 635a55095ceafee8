"""One upload, the replay and one small download: from 8-bit pictures to boxes or scores."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.arguments import check_count
from cldarknet.base.errors import CldarknetError, TooManyBoxesError
from cldarknet.graph.operations import Graph, Head
from cldarknet.graph.tensors import DType, Floats
from cldarknet.kernels.detect.boxes import BoxFinder, Candidates, in_order, order_of, with_field
from cldarknet.kernels.detect.dense import DenseDecoder
from cldarknet.kernels.detect.heads import HeadDecoder
from cldarknet.kernels.detect.masks import MaskMaker
from cldarknet.kernels.detect.pictures import (
    Settings,
    When,
    resize_launch,
    send_pictures,
    stage_thresholds,
)
from cldarknet.kernels.ops.rearrange import to_planes
from cldarknet.kernels.target import ChainGaveUpError, HalfOverflowError, Target
from cldarknet.media.images.reader import Picture
from cldarknet.network.executor import DEFAULTS, Executor, Options
from cldarknet.runtime.device import Device
from cldarknet.runtime.queue import Buffer, Plan
from cldarknet.runtime.transfers import Upload


@dataclass
class _Sent:
    """A batch on the device. Its upload is free again once nothing refers to this."""

    pictures: Sequence[Picture]
    settings: Settings
    upload: Upload
    free_uploads: list[Upload]

    def __del__(self) -> None:  # also if it is never run
        self.free_uploads.append(self.upload)


class Pipeline(ABC):
    """A subclass supplies the step after the network."""

    def __init__(
        self, graph: Graph, device: Device, options: Options, twin: "Pipeline | None" = None
    ) -> None:
        self.executor: Executor = Executor(
            graph, device, options, twin=twin.executor if twin else None
        )
        self.device, self.size = device, (graph.input.shape.width, graph.input.shape.height)
        # There are as many as were ever in flight at once.
        self._free_uploads: list[Upload] = twin._free_uploads if twin else []
        self._resize: dict[tuple[int, Upload], Plan] = {}

    def batch_size(self, wanted: int | None) -> int:
        """As many pictures as are wanted, or as suit the device, and no more than it holds."""
        usual = self.executor.target.profile.batch
        batch = usual if wanted is None else check_count("batch", wanted)
        return min(batch, self.executor.max_batch)

    def run(self, pictures: Sequence[Picture], settings: Settings) -> NDArray[Any]:
        """The results of one batch."""
        return self._arranged(self._run(self._submit(pictures, settings, "awaited")))

    def submit(
        self, pictures: Sequence[Picture], settings: Settings, ahead: bool = False
    ) -> Callable[[], NDArray[Any]]:
        """Upload a batch, and return the call that runs it and gives its results.

        `ahead` copies it now, beside the device's work on earlier batches.
        """
        sent = self._submit(pictures, settings, "ahead" if ahead else "queued")
        sent.upload.wait()
        return lambda: self._arranged(self._run(sent))

    def each(
        self,
        batches: Iterator[Sequence[Picture]],
        settings: Settings,
        take: Callable[[Sequence[Picture], NDArray[Any]], object],
    ) -> None:
        """Give `take` each batch with its results, in order, and keep the device busy meanwhile."""
        if (first := next(batches, None)) is None:
            return
        sent = deque([self._submit(first, settings, "queued")])
        done: deque[tuple[Sequence[Picture], NDArray[Any]]] = deque()

        def meanwhile(following: Sequence[Picture]) -> None:
            if following:
                sent.append(self._submit(following, settings, "ahead"))
            if done:
                pictures, results = done.pop()
                take(pictures, self._arranged(results))

        for following in chain(batches, [()]):  # may run users' code, so not under the lock
            current = sent.popleft()
            current.upload.wait()
            done.append((current.pictures, self._run(current, partial(meanwhile, following))))
        meanwhile(())

    @abstractmethod
    def _start(self, sent: _Sent, target: Target) -> None:
        """Queue the last step behind the network."""

    @abstractmethod
    def _collect(self, sent: _Sent, target: Target) -> NDArray[Any]:
        """Wait for that step, and download what it gives."""

    def _arranged(self, results: NDArray[Any]) -> NDArray[Any]:
        """The host's share of the work, which need not hold up the device."""
        return results

    def _take_upload(self) -> Upload:
        try:
            return self._free_uploads.pop()
        except IndexError:
            return Upload(self.executor.queue)

    def _submit(self, pictures: Sequence[Picture], settings: Settings, when: When) -> _Sent:
        sent = _Sent(pictures, settings, self._take_upload(), self._free_uploads)
        send_pictures(sent.upload, pictures, self.executor.graph.input.shape, settings, when)
        return sent

    def _run(self, sent: _Sent, meanwhile: Callable[[], None] | None = None) -> NDArray[Any]:
        """`meanwhile` is called while the device works."""
        executor, upload, batch = self.executor, sent.upload, len(sent.pictures)
        with executor.queue.lock:
            target, network = executor.bind(batch)
            if (batch, upload) not in self._resize:
                x = target.views[executor.graph.input]
                launch = resize_launch(upload.buffer, x, sent.settings.preprocess, target)
                self._resize[batch, upload] = Plan(executor.queue, [launch])
            try:
                self._resize[batch, upload].run()
                network.run()
                self._start(sent, target)
                executor.queue.flush()
                if meanwhile:
                    meanwhile()
                return self._collect(sent, target)
            except ChainGaveUpError:
                executor.unchain()
                return self._run(sent)
            except BaseException:  # the upload must not be reused while the device reads it
                with suppress(CldarknetError):  # a lost device would hide the first error
                    executor.queue.finish()
                raise


class BoxPipeline(Pipeline):
    """Decodes the heads, and gives what NMS keeps: by picture, then best first."""

    def __init__(
        self,
        graph: Graph,
        device: Device,
        options: Options = DEFAULTS,
        twin: Pipeline | None = None,
    ) -> None:
        self.head, heads = graph.head, [op for op in graph.operations if isinstance(op, Head)]
        self._decoder = DenseDecoder(graph.head) if graph.head else HeadDecoder(heads)
        super().__init__(replace(graph, outputs=self._decoder.tensors), device, options, twin)
        self._boxes = BoxFinder(self.executor.target, self._decoder)
        self.masks = MaskMaker(self.executor.target)

    def merge(
        self, candidates: Candidates, size: tuple[int, int], settings: Settings
    ) -> Candidates:
        """NMS on the candidates from the host of one picture of this size."""
        upload = self._take_upload()
        stage_thresholds(upload, size, settings)
        upload.send()
        with self.executor.queue.lock:
            kept = self._boxes.merge(candidates, upload.buffer)
        self._free_uploads.append(upload)
        return in_order(kept)

    def _start(self, sent: _Sent, target: Target) -> None:
        self._boxes.start(target, sent.upload.buffer)

    def _arranged(self, results: Candidates) -> Candidates:
        return in_order(results)

    def _collect(self, sent: _Sent, target: Target) -> Candidates:
        try:
            return self._completed(self._boxes.collect(target, sent.upload.buffer), sent, target)
        except TooManyBoxesError:
            if len(sent.pictures) == 1:
                raise
        # A very low threshold gave the batch more candidates than the device can list.
        half = len(sent.pictures) // 2
        first = self.run(sent.pictures[:half], sent.settings)
        second = self.run(sent.pictures[half:], sent.settings)
        second["picture"] += half
        return np.concatenate((first, second))

    def _completed(self, kept: Candidates, sent: _Sent, target: Target) -> Candidates:
        """The wanted classes' boxes, no more than the model gives, with keypoints or masks."""
        classes, most = sent.settings.classes, sent.settings.most_boxes or len(kept)
        if classes is None and len(kept) <= most and not self._decoder.extras:
            return kept
        rows = np.arange(len(kept))
        if classes is not None:
            rows = rows[_is_among(classes, self._decoder.classes)[kept["class_id"]]]
        if len(rows) > most:
            rows = rows[order_of(kept[rows])]
            pictures = kept["picture"][rows]
            rows = rows[np.arange(len(rows)) - pictures.searchsorted(pictures) < most]
        if self.head and self.head.keypoints:
            points = np.empty((max(len(kept), 1), self.head.keypoints, 3), np.float32)
            return with_field(kept[rows], "keypoints", self._boxes.extras.read(points)[rows])
        if self.head and self.head.prototypes:
            sizes = [picture.size for picture in sent.pictures]
            geometry = sizes, self.executor.graph.input.shape, sent.settings.preprocess
            sources = target.views[self.head.prototypes], self._boxes.extras, rows
            return self.masks.add_logits(
                kept[rows], *sources, *geometry, self.head.boxes == "anchors"
            )
        return kept[rows]


class ScorePipeline(Pipeline):
    """Gives the score of every class, in a row for each picture."""

    def __init__(self, graph: Graph, device: Device, options: Options = DEFAULTS) -> None:
        super().__init__(graph, device, options)
        self._output, self._scores = self.executor.graph.outputs[0], Buffer(self.executor.queue)
        self._plans: dict[int, Plan] = {}

    def _start(self, sent: _Sent, target: Target) -> None:
        if (batch := len(sent.pictures)) not in self._plans:
            self._scores.reserve(4 * batch * self._output.shape.size)
            launch = to_planes(target.views[self._output], self._scores, target)
            self._plans[batch] = Plan(target.queue, [launch])
        self._plans[batch].run()

    def _collect(self, sent: _Sent, target: Target) -> Floats:
        scores = np.empty((len(sent.pictures), self._output.shape.size), np.float32)
        self._scores.read(scores)
        self.executor.check_chains()
        if np.isfinite(scores).all():
            return scores
        if self.executor.dtype is DType.FP16:
            raise HalfOverflowError("the network's values are")
        raise CldarknetError("the scores are not finite. Do the weights belong to this cfg?")


@lru_cache(16)
def _is_among(wanted: tuple[int, ...], classes: int) -> NDArray[np.bool_]:
    return np.isin(np.arange(classes), wanted)
