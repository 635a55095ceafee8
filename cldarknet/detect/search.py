"""A detector with its thresholds fixed, in two steps that can overlap: sending and finishing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from cldarknet.detect import tiles
from cldarknet.detect.detections import Detections
from cldarknet.detect.pipeline import Pipeline
from cldarknet.kernels.boxes import Candidates
from cldarknet.kernels.pictures import Picture, Settings

_Item = TypeVar("_Item")

_UPLOAD_BYTES = 256 * 2**20  # a batch of very large photos ends early


@dataclass(frozen=True)
class Search:
    pipeline: Pipeline
    names: Sequence[str]
    settings: Settings
    batch: int
    tile: bool = False
    track_above: float | None = None  # with tracking, the settings let weaker scores through too
    classes: Sequence[int] | None = None

    def groups(
        self, items: Iterable[_Item], picture_of: Callable[[_Item], Picture]
    ) -> Iterator[list[_Item]]:
        """Cut `items` into batches that can be sent."""
        room = min(_UPLOAD_BYTES, self.pipeline.executor.queue.max_buffer // 2)
        group: list[_Item] = []
        size = 0
        for item in items:
            if group and size + picture_of(item).pixels.size > room:
                yield group
                group, size = [], 0
            group.append(item)
            size += picture_of(item).pixels.size
            if len(group) == self.batch:
                yield group
                group, size = [], 0
        if group:
            yield group

    def send(self, group: Sequence[Picture], ahead: bool) -> Callable[[], list[Detections]]:
        """Upload a batch, and return the call that detects in it. See Pipeline.send."""
        if self.tile:
            return lambda: [self._detections(picture, self._tiled(picture)) for picture in group]
        finish = self.pipeline.send(group, self.settings, ahead)
        return lambda: list(map(self._detections, group, finish()))

    def run(self, pictures: Iterable[Picture]) -> list[Detections]:
        if self.tile:
            return [self._detections(picture, self._tiled(picture)) for picture in pictures]
        return self._each(pictures, self._detections)

    def _each(
        self, pictures: Iterable[Picture], convert: Callable[[Picture, Candidates], _Item]
    ) -> list[_Item]:
        results: list[_Item] = []
        groups = self.groups(pictures, lambda picture: picture)
        self.pipeline.each(groups, self.settings, lambda *both: results.extend(map(convert, *both)))
        return results

    def _tiled(self, picture: Picture) -> Candidates:
        shape = self.pipeline.executor.graph.input.shape
        regions = tiles.cover(picture.pixels, (shape.width, shape.height))
        pieces = (replace(picture, pixels=region.of(picture.pixels)) for region in regions)
        found = self._each(pieces, lambda _, kept: kept)
        return self.pipeline.merge(tiles.gather(regions, found), self.settings.overlap_threshold)

    def _detections(self, picture: Picture, kept: Candidates) -> Detections:
        if self.classes is not None:
            kept = kept[np.isin(kept["class_id"], self.classes)]
        height, width, _ = picture.pixels.shape
        xywh, class_ids = kept["xywh"], kept["class_id"].copy()
        centres, halves = xywh[:, :2], np.abs(xywh[:, 2:]) / 2
        corners = np.concatenate((centres - halves, centres + halves), axis=1)
        np.minimum(np.maximum(corners, 0, out=corners), 1, out=corners)  # clip() takes 10 us more
        corners *= np.array([width, height, width, height], np.float32)
        labels = [self.names[class_id] for class_id in class_ids.tolist()]
        return Detections(corners, kept["score"].copy(), class_ids, labels)
