"""The Predictor of a detector: batches through its pipeline, whole or tile by tile."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from cldarknet.kernels.detect.boxes import Candidates, by_picture, picture_slices
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.media.images.reader import Picture
from cldarknet.results.detections import Detections
from cldarknet.stream.predictor import Predictor
from cldarknet.tasks import tiles
from cldarknet.tasks.pipeline import BoxPipeline

_Item = TypeVar("_Item")

_FARTHEST = 1e6  # pictures away: an untrained network gives infinite boxes


@dataclass(frozen=True, kw_only=True)
class BoxPredictor(Predictor[Detections]):
    pipeline: BoxPipeline
    settings: Settings  # with tracking, they let weaker scores through too
    tile: bool = False
    classes: Sequence[int] | None = None
    clips: bool = True  # boxes to their picture
    follow_tiles: Callable[[Sequence[tiles.Region]], Iterable[tiles.Region]] = iter  # for progress

    def submit(self, group: Sequence[Picture], ahead: bool) -> Callable[[], list[Detections]]:
        if self.tile:
            return lambda: self.run(group)
        finish = self.pipeline.submit(group, self.settings, ahead)
        return lambda: self._detections(group, finish())

    def run(self, pictures: Iterable[Picture]) -> list[Detections]:
        if self.tile:
            return [self._detections([picture], self._tiled(picture))[0] for picture in pictures]
        return self.each(pictures, self._detections)

    def each(
        self,
        pictures: Iterable[Picture],
        split: Callable[[Sequence[Picture], Candidates], list[_Item]],
    ) -> list[_Item]:
        """`split` turns a batch's boxes into an item for each of its pictures."""
        results: list[_Item] = []
        groups = self.groups(pictures, lambda picture: picture)
        self.pipeline.each(groups, self.settings, lambda *batch: results.extend(split(*batch)))
        return results

    def _tiled(self, picture: Picture) -> Candidates:
        regions = tiles.cover(picture.pixels, self.pipeline.size)
        pieces = (
            replace(picture, pixels=region.of(picture.pixels))
            for region in self.follow_tiles(regions)
        )
        found = self.each(pieces, lambda group, kept: by_picture(kept, len(group)))
        return self.pipeline.merge(tiles.gather(regions, found), self.settings.overlap_threshold)

    def _detections(self, group: Sequence[Picture], kept: Candidates) -> list[Detections]:
        """The whole batch at once: picture by picture, this took longer than a fast GPU's work."""
        if self.classes is not None:
            kept = kept[np.isin(kept["class_id"], self.classes)]
        sizes = np.array([picture.pixels.shape[1::-1] * 2 for picture in group], np.float32)
        xywh, scores, class_ids = kept["xywh"], kept["score"].copy(), kept["class_id"].copy()
        centres, halves = xywh[:, :2], np.abs(xywh[:, 2:]) / 2
        corners = np.concatenate((centres - halves, centres + halves), axis=1)
        low, high = (0, 1) if self.clips else (-_FARTHEST, _FARTHEST)
        xyxy = np.minimum(np.maximum(corners, low), high) * sizes.take(kept["picture"], axis=0)
        labels = [self.names[class_id] for class_id in class_ids.tolist()]
        return [
            Detections(xyxy[own], scores[own], class_ids[own], labels[own])
            for own in picture_slices(kept, len(group))
        ]
