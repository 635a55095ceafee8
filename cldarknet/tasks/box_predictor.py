"""The Predictor of a detector: batches through its pipeline, whole or tile by tile."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cldarknet.graph.model import Model
from cldarknet.kernels.detect.boxes import (
    Candidates,
    by_picture,
    half_axes,
    picture_slices,
    upright,
)
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.kernels.detect.placement import least_input
from cldarknet.media.images.reader import Picture
from cldarknet.network.executor import Options
from cldarknet.results.detections import Detections
from cldarknet.results.masks import Masks
from cldarknet.runtime.device import Device
from cldarknet.stream.predictor import Predictor
from cldarknet.tasks import tiles
from cldarknet.tasks.pipeline import BoxPipeline

_Item = TypeVar("_Item")
_SIZE_OF = attrgetter("size")

# As arrays, which NumPy takes several times faster than Python's numbers.
_CENTRES, _SIZES = np.array([[0, 1, 0, 1], [2, 3, 2, 3]])  # of xywh, for each of xyxy
_HALVES = np.array([-0.5, -0.5, 0.5, 0.5], np.float32)
_INSIDE = np.array(0, np.float32), np.array(1, np.float32)
_ANYWHERE = np.array(-1e6, np.float32), np.array(1e6, np.float32)  # untrained boxes are infinite
_SIGNS = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]], np.float32)  # of each corner's half axes


class Pipelines:
    """A model's pipeline. One that takes any size has another for each shape of picture."""

    def __init__(self, model: Model, device: Device, options: Options) -> None:
        self.model, self._options = model, options
        self.full = BoxPipeline(model.graph, device, options)
        self._by_input, self._lock = {model.input: self.full}, threading.Lock()

    def of(self, picture: Picture) -> BoxPipeline:
        model = self.model
        if model.graph_for is None:
            return self.full
        shape = least_input(picture.size, model.input, model.size_step, model.preprocess)
        with self._lock:
            if shape not in self._by_input:
                graph = model.graph_for(shape)
                self._by_input[shape] = BoxPipeline(
                    graph, self.full.device, self._options, self.full
                )
            return self._by_input[shape]


@dataclass(frozen=True, kw_only=True)
class BoxPredictor(Predictor[Detections]):
    pipelines: Pipelines
    settings: Settings  # with tracking, they let weaker scores through too
    tile: bool = False
    merges_tiles_at: float | None = None  # an overlap, for a model that needs no NMS within a tile
    clips: bool = True  # boxes to their picture
    follow_tiles: Callable[[Sequence[tiles.Region]], Iterable[tiles.Region]] = iter  # for progress

    @property
    def needs_rgb(self) -> bool:
        return self.tile

    @property
    def label_keys(self) -> dict[str, object]:
        model = self.pipelines.model
        if model.task == "pose" and (head := model.graph.head):
            return {"task": model.task, "kpt_shape": [head.keypoints, 3]}
        return {} if model.task == "detect" else {"task": model.task}

    def submit(self, group: Sequence[Picture], ahead: bool) -> Callable[[], list[Detections]]:
        if self.tile:
            return lambda: self.run(group)
        runs = [(pipeline, list(run)) for pipeline, run in groupby(group, self.pipelines.of)]
        sent = [(run, pipeline.submit(run, self.settings, ahead)) for pipeline, run in runs]
        return lambda: [found for run, finish in sent for found in self._detections(run, finish())]

    def one(self, picture: Picture) -> Detections:
        if self.tile:
            return self._detections([picture], self._tiled(picture))[0]
        kept = self.pipelines.of(picture).run([picture], self.settings)
        return self._detections([picture], kept)[0]

    def run(self, pictures: Iterable[Picture]) -> list[Detections]:
        return [*map(self.one, pictures)] if self.tile else self.each(pictures, self._detections)

    def each(
        self,
        pictures: Iterable[Picture],
        split: Callable[[Sequence[Picture], Candidates], list[_Item]],
    ) -> list[_Item]:
        """`split` turns a batch's boxes into an item for each of its pictures."""
        results: list[_Item] = []
        for pipeline, run in groupby(pictures, self.pipelines.of):
            groups = self.groups(run, lambda picture: picture)
            pipeline.each(groups, self.settings, lambda *batch: results.extend(split(*batch)))
        return results

    def _tiled(self, picture: Picture) -> Candidates:
        regions = tiles.cover(picture.pixels, self.pipelines.full.size)
        pieces = (
            Picture(region.of(picture.pixels), picture.is_bgr)
            for region in self.follow_tiles(regions)
        )
        found = self.each(pieces, lambda group, kept: by_picture(kept, len(group)))
        size, settings = (regions[-1].width, regions[-1].height), self.settings
        if self.merges_tiles_at is not None:
            settings = replace(settings, overlap_threshold=self.merges_tiles_at)
        return self.pipelines.full.merge(tiles.gather(regions, found), size, settings)

    def _detections(self, group: Sequence[Picture], kept: Candidates) -> list[Detections]:
        """The whole batch at once: picture by picture, this took longer than a fast GPU's work."""
        sizes, head = _sides(*map(_SIZE_OF, group)), self.pipelines.full.head
        if len(group) > 1:
            sizes = sizes.take(kept["picture"], axis=0)
        xywh = upright(kept, sizes[:, :2]) if head and head.is_oriented else kept["xywh"]
        xyxy = np.abs(xywh.take(_SIZES, axis=1))
        xyxy *= _HALVES
        xyxy += xywh.take(_CENTRES, axis=1)
        low, high = _INSIDE if self.clips else _ANYWHERE
        np.minimum(np.maximum(xyxy, low, out=xyxy), high, out=xyxy)
        xyxy *= sizes
        scores, class_ids = kept["score"].copy(), kept["class_id"].copy()
        labels = list(map(self.names.__getitem__, class_ids.tolist()))
        has_shapes, results = head and (head.prototypes or head.keypoints or head.is_oriented), []
        for number, own in enumerate(picture_slices(kept, len(group))):
            picture = group[number]
            found = Detections(
                xyxy[own],
                scores[own],
                class_ids[own],
                labels[own],
                size=picture.size,
                origin=picture.origin,
            )
            results.append(
                replace(found, **self._shapes(kept[own], picture)) if has_shapes else found
            )
        return results

    def _shapes(self, kept: Candidates, picture: Picture) -> dict[str, Any]:
        """What the model finds besides boxes, in pixels."""
        pipeline, (width, height) = self.pipelines.full, picture.size
        head, size = pipeline.head, np.array([width, height], np.float32)
        if head and head.prototypes:
            return {"masks": Masks((width, height), list(kept["mask"]), pipeline.masks.patches)}
        if head and head.keypoints:
            return {"keypoints": kept["keypoints"].clip(0, 1) * np.append(size, np.float32(1))}
        return {"corners": kept["xywh"][:, None, :2] * size + _SIGNS @ half_axes(kept, size)}


@lru_cache(16)
def _sides(*sizes: tuple[int, int]) -> NDArray[np.float32]:
    """[picture][width, height, width, height]"""
    return np.array([size * 2 for size in sizes], np.float32)
