"""The detector that users call."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence

import numpy as np

from cldarknet import models
from cldarknet.analytics.tracker import Areas, Shapes
from cldarknet.analytics.tracking import WEAKEST
from cldarknet.base.arguments import Size, check_number, check_precision
from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.formats.classes import Classes, class_ids, listed_classes
from cldarknet.graph.model import Model, Postprocess, Task
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.media.discovery import AnySource
from cldarknet.media.images.origin import as_picture
from cldarknet.media.images.reader import AnyImage, Bytes, Picture
from cldarknet.network.executor import Options
from cldarknet.results.detections import Detections, Frame
from cldarknet.runtime.device import Device
from cldarknet.runtime.selection import DeviceSpec, select_device
from cldarknet.stream.loop import Selection, frames_of
from cldarknet.stream.zoning import Zoning
from cldarknet.tasks.box_predictor import BoxPredictor, Pipelines
from cldarknet.tasks.pipeline import Pipeline


class ModelRunner:
    """What a Detector and a Classifier have in common."""

    _names: list[str]
    _pipeline: Pipeline

    @property
    def names(self) -> list[str]:
        """The label of each class."""
        return list(self._names)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height that pictures are resized to and, for a classifier, cropped to."""
        return self._pipeline.size

    @property
    def device(self) -> Device:
        return self._pipeline.device

    @property
    def device_memory(self) -> int:
        """The bytes that it holds on its device. They grow with the batch."""
        return self._pipeline.executor.queue.allocated


class Detector(ModelRunner):
    """Finds objects with the built-in model, a named one, an ONNX file, or a cfg and weights.

    Threads may share it. `weights` can replace a named model's own. `names` is a file or a list;
    without it, a cfg's classes are numbered. `letterbox` and `size` replace what the cfg says.
    A Model has all of these already, and takes only `device` and `precision`.
    """

    def __init__(
        self,
        model: StrPath | Model | None = None,
        *,
        cfg: StrPath | None = None,
        weights: StrPath | None = None,
        names: models.Names = None,
        device: DeviceSpec = None,
        precision: str = "fp32",
        letterbox: bool | None = None,
        size: Size = None,
    ) -> None:
        check_precision(precision)
        chosen = select_device(device)  # before a long download that might be for nothing
        if not isinstance(model, Model):
            model = models.load(
                model, cfg, weights, names, task="detect", size=size, letterbox=letterbox
            )
        self._names, self._preprocess = model.labels, model.preprocess
        self._task, self._postprocess = model.task or "detect", model.postprocess
        self._pipelines = Pipelines(model, chosen, Options(precision=precision))
        self._pipeline = self._pipelines.full
        # The settings of the latest call, which the next is likely to repeat.
        self._latest: tuple[tuple[object, ...], BoxPredictor | None] = (None,) * 4, None

    @property
    def task(self) -> Task:
        """What it finds besides boxes: "detect" for nothing, or "segment", "pose" or "obb"."""
        return self._task

    @property
    def model(self) -> Model:
        return self._pipelines.model

    @property
    def letterbox(self) -> bool:
        """Whether pictures keep their proportions, on a grey canvas, or are stretched."""
        return self._preprocess.fit == "letterbox"

    def __call__(
        self,
        image: AnyImage,
        thresh: float | None = None,
        nms: float | None = None,
        *,
        classes: Classes = None,
        bgr: bool = False,
        tile: bool = False,
    ) -> Detections:
        """Detect in a file, its bytes, a PIL image, or a uint8 HWC array: RGB, or BGR with `bgr`.

        Scores must exceed `thresh`. Of two boxes of one class that overlap by more than `nms`,
        the weaker goes; 0 keeps all. Both default to what the model's makers use, which is 0.25
        and 0.45 for Darknet's. `classes` are the names or numbers of those to report. `tile` also
        looks at a large picture piece by piece.
        """
        classes = None if classes is None else listed_classes(classes)
        (old_thresh, old_nms, old_tile, old_classes), predictor = self._latest
        is_same = thresh is old_thresh and nms is old_nms and tile is old_tile
        if not (predictor and is_same and classes == old_classes):
            predictor = self.predictor(thresh, nms, None, tile, classes=classes)
            self._latest = (thresh, nms, tile, classes), predictor
        return predictor.one(as_picture(image, bgr))

    def batch(
        self,
        images: Iterable[AnyImage],
        thresh: float | None = None,
        nms: float | None = None,
        batch: int = 32,
        *,
        classes: Classes = None,
        bgr: bool = False,
        tile: bool = False,
    ) -> list[Detections]:
        """Detect in pictures of any sizes, `batch` at a time or as many as the device holds."""
        pictures = as_pictures(images, bgr, "detector")
        return self.predictor(thresh, nms, batch, tile, classes=classes).run(pictures)

    def stream(
        self,
        source: AnySource | Sequence[AnySource],
        thresh: float | None = None,
        nms: float | None = None,
        *,
        classes: Classes = None,
        track: bool = False,
        lines: Shapes = None,
        zones: Shapes | StrPath = None,
        ignore: Areas = None,
        stride: int = 1,
        max_frames: int | None = None,
        reconnect: float = 30.0,
        every: float | None = None,
        batch: int | None = None,
        tile: bool = False,
    ) -> Generator[Frame]:
        """Detect in a video, a camera, a stream or anything else that `cldarknet detect` takes.

        A file gives every `stride`-th frame, in order. A live source gives its newest frame each
        time, and may be away for `reconnect` seconds. Several live sources are watched together.
        `lines` and `zones` give each name its points, and turn tracking on. `zones` may be a file.
        """
        selection = Selection(stride, max_frames, reconnect, every)
        zoning = Zoning.of_arguments(lines, zones, ignore)
        track = track or zoning.counts
        predictor = self.predictor(thresh, nms, batch, tile, track, classes)
        return frames_of(source, predictor, selection, zoning)

    def predictor(
        self,
        thresh: float | None,
        nms: float | None,
        batch: int | None = None,
        tile: bool = False,
        track: bool = False,
        classes: Classes = None,
    ) -> BoxPredictor:
        """This detector with its settings fixed, as the loop over frames takes it."""
        usual = self._postprocess
        merges_tiles_at = Postprocess().nms if nms is None and not usual.nms else None
        thresh, nms = usual.thresh if thresh is None else thresh, usual.nms if nms is None else nms
        check_number("thresh", thresh, 0, 1)
        check_number("nms", nms, 0, 1)
        lowest = min(thresh, WEAKEST) if track else thresh
        return BoxPredictor(
            device=self._pipeline.device,
            batch=self._pipeline.batch_size(batch),
            track_above=thresh if track else None,
            pipelines=self._pipelines,
            names=self._names,
            settings=Settings(
                self._preprocess,
                score_threshold=float(lowest),
                overlap_threshold=float(nms) or math.inf,
                across_classes=usual.across_classes,
                margin=usual.margin,
                most_boxes=usual.most_boxes,
                classes=class_ids(classes, self._names),
            ),
            tile=tile,
            merges_tiles_at=merges_tiles_at,
        )


def as_pictures(images: Iterable[AnyImage], bgr: bool, caller: str) -> Iterator[Picture]:
    is_one_array = isinstance(images, np.ndarray) and images.ndim < 4
    is_one_file = isinstance(images, str | Bytes) or hasattr(images, "read")
    if is_one_array or is_one_file or not isinstance(images, Iterable):
        raise CldarknetError(f"batch() takes several pictures. For one, call the {caller}.")
    return (as_picture(image, bgr) for image in images)
