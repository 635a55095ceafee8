"""The Predictor of a classifier."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cldarknet.graph.tensors import Floats
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.media.images.reader import Picture
from cldarknet.results.classifications import Classifications
from cldarknet.stream.predictor import Predictor
from cldarknet.tasks.pipeline import ScorePipeline


@dataclass(frozen=True, kw_only=True)
class ClassPredictor(Predictor[Classifications]):
    pipeline: ScorePipeline
    settings: Settings
    top: int

    def submit(self, group: Sequence[Picture], ahead: bool) -> Callable[[], list[Classifications]]:
        finish = self.pipeline.submit(group, self.settings, ahead)
        return lambda: list(map(self._best, finish()))

    def run(self, pictures: Iterable[Picture]) -> Iterator[Classifications]:
        for group in self.groups(pictures, lambda picture: picture):
            yield from self.submit(group, ahead=False)()

    def _best(self, scores: Floats) -> Classifications:
        ids = np.argsort(-scores, kind="stable")[: self.top].astype(np.int32)
        return Classifications(ids, scores[ids], [self.names[k] for k in ids.tolist()])
