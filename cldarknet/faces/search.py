"""The Search of a cascade. Each picture in flight has a Scanner to itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cldarknet.detect.detections import Detections
from cldarknet.detect.search import Search
from cldarknet.faces.grouping import group_hits
from cldarknet.kernels.cascades import CascadeProgram
from cldarknet.kernels.pictures import Picture
from cldarknet.kernels.pyramid import Scales
from cldarknet.kernels.scanner import Scanner

_EVEN_ODDS = 4  # hits; the fewest that OpenCV's default keeps


@dataclass(frozen=True, kw_only=True)
class CascadeSearch(Search):
    code: CascadeProgram
    idle: list[Scanner]  # shared by a detector's searches
    label: str
    scales: Scales
    min_neighbors: int

    def send(self, group: Sequence[Picture], ahead: bool) -> Callable[[], list[Detections]]:
        """This starts the search too, so the device goes on while the host groups earlier hits."""
        started = [(self._start(picture), picture) for picture in group]
        return lambda: [self._finish(*each) for each in started]

    def _start(self, picture: Picture) -> Scanner:
        try:
            scanner = self.idle.pop()
        except IndexError:
            scanner = Scanner(self.code)
        scanner.start(picture, self.scales, links=self.min_neighbors > 0)
        return scanner

    def _finish(self, scanner: Scanner, picture: Picture) -> Detections:
        hits = scanner.hits()
        self.idle.append(scanner)
        xywh, counts = group_hits(hits, self.min_neighbors)
        corners = np.minimum(xywh[:, :2] + xywh[:, 2:], picture.pixels.shape[1::-1])
        return Detections(
            np.concatenate((xywh[:, :2], corners), axis=1, dtype=np.float32),
            (counts / (counts + _EVEN_ODDS)).astype(np.float32),
            np.zeros(len(counts), np.int32),
            [self.label] * len(counts),
        )
