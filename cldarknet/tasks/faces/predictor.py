"""The Predictor of a cascade. Each picture in flight has a Scanner to itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cldarknet.kernels.cascade.program import CascadeProgram
from cldarknet.kernels.cascade.pyramid import Scales
from cldarknet.kernels.cascade.scanner import Scanner
from cldarknet.media.images.reader import Picture
from cldarknet.results.detections import Detections
from cldarknet.stream.predictor import Predictor
from cldarknet.tasks.faces.grouping import Groups, group_hits

_EVEN_ODDS = 4  # hits; the fewest that OpenCV's default keeps


@dataclass(frozen=True, kw_only=True)
class CascadePredictor(Predictor[Detections]):
    code: CascadeProgram
    idle: list[Scanner]  # shared by a detector's predictors
    scales: Scales
    min_neighbors: int

    @property
    def needs_rgb(self) -> bool:
        return True

    def submit(self, group: Sequence[Picture], ahead: bool) -> Callable[[], list[Detections]]:
        """This starts the search too, so the device goes on while the host groups earlier hits."""
        started = [(self._start(picture), picture) for picture in group]
        return lambda: [self._detections(self._finish(*each), each[1]) for each in started]

    def find(self, picture: Picture) -> Groups:
        return self._finish(self._start(picture), picture)

    def _start(self, picture: Picture) -> Scanner:
        try:
            scanner = self.idle.pop()
        except IndexError:
            scanner = Scanner(self.code)
        scanner.start(picture, self.scales, links=self.min_neighbors > 0)
        return scanner

    def _finish(self, scanner: Scanner, picture: Picture) -> Groups:
        hits = scanner.hits()
        self.idle.append(scanner)
        groups = group_hits(hits, self.min_neighbors)
        room = picture.pixels.shape[1::-1] - groups.xywh[:, :2]
        groups.xywh[:, 2:] = np.minimum(groups.xywh[:, 2:], room)
        return groups

    def _detections(self, groups: Groups, picture: Picture) -> Detections:
        corners, sizes, counts = groups.xywh[:, :2], groups.xywh[:, 2:], groups.counts
        return Detections(
            np.concatenate((corners, corners + sizes), axis=1, dtype=np.float32),
            (counts / (counts + _EVEN_ODDS)).astype(np.float32),
            np.zeros(len(counts), np.int32),
            [self.names[0]] * len(counts),
            size=picture.size,
            origin=picture.origin,
        )
