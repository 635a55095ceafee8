"""The Predictor of a classifier."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.graph.operations import Graph
from cldarknet.graph.tensors import DType, Floats
from cldarknet.kernels.detect.pictures import Settings, resize_launch, stage_pictures
from cldarknet.kernels.ops.rearrange import to_planes
from cldarknet.kernels.target import HalfOverflowError
from cldarknet.media.images.reader import Picture
from cldarknet.network.executor import DEFAULTS, Executor, Options
from cldarknet.results.classifications import Classifications
from cldarknet.runtime.device import Device
from cldarknet.runtime.queue import Buffer, Plan
from cldarknet.runtime.transfers import Upload
from cldarknet.stream.predictor import Predictor

_CENTRE = Settings(letterbox=False, score_threshold=0, overlap_threshold=0, crop=True)


class Scorer:
    """From 8-bit pictures to the score of every class, for the centre of each."""

    def __init__(self, graph: Graph, device: Device, options: Options = DEFAULTS) -> None:
        self.executor = Executor(graph, device, options)
        self._upload, self._planes = Upload(self.executor.queue), Buffer(self.executor.queue)
        self._plans: dict[int, Sequence[Plan]] = {}

    def scores(self, pictures: Sequence[Picture]) -> Floats:
        executor, graph = self.executor, self.executor.graph
        scores = np.empty((len(pictures), graph.outputs[0].shape.size), np.float32)
        with executor.queue.lock:
            stage_pictures(self._upload, pictures, graph.input.shape, _CENTRE)
            self._upload.send()
            self._planes.reserve(scores.nbytes)
            for plan in self._bind(len(pictures)):
                plan.run()
            self._planes.read(scores)
        if np.isfinite(scores).all():
            return scores
        if executor.dtype is DType.FP16:
            raise HalfOverflowError("the network's values are")
        raise CldarknetError("the scores are not finite. Do the weights belong to this cfg?")

    def _bind(self, batch: int) -> Sequence[Plan]:
        if batch not in self._plans:
            graph, queue = self.executor.graph, self.executor.queue
            target, network = self.executor.bind(batch)
            before = resize_launch(self._upload.buffer, target.views[graph.input], target)
            after = to_planes(target.views[graph.outputs[0]], self._planes, target)
            self._plans[batch] = Plan(queue, [before]), network, Plan(queue, [after])
        return self._plans[batch]

    def predictor(
        self, names: Sequence[str], top: int, batch: int | None = None
    ) -> "ClassPredictor":
        executor = self.executor
        batch = min(batch or executor.target.profile.batch, executor.max_batch)
        device = executor.queue.device
        return ClassPredictor(device=device, batch=batch, scorer=self, names=names, top=top)


@dataclass(frozen=True, kw_only=True)
class ClassPredictor(Predictor[Classifications]):
    scorer: Scorer
    top: int

    def submit(self, group: Sequence[Picture], ahead: bool) -> Callable[[], list[Classifications]]:
        return lambda: list(map(self._best, self.scorer.scores(group)))

    def run(self, pictures: Iterable[Picture]) -> Iterator[Classifications]:
        for group in self.groups(pictures, lambda picture: picture):
            yield from self.submit(group, ahead=False)()

    def _best(self, scores: Floats) -> Classifications:
        ids = np.argsort(-scores, kind="stable")[: self.top].astype(np.int32)
        return Classifications(ids, scores[ids], [self.names[k] for k in ids.tolist()])
