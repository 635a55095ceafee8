"""The detector that users call."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral, Real

import numpy as np
from PIL import Image

from cldarknet.detect import tiles
from cldarknet.detect.detections import Detections
from cldarknet.detect.pipeline import Pipeline
from cldarknet.errors import CldarknetError, StrPath
from cldarknet.formats.names import read_names
from cldarknet.kernels.boxes import Candidates
from cldarknet.kernels.pictures import Picture, Settings
from cldarknet.media.images import AnyImage, as_pixels
from cldarknet.models import find_model
from cldarknet.network.architecture import Architecture, Size
from cldarknet.network.arguments import check_precision
from cldarknet.runtime.device import Device
from cldarknet.runtime.devices import DeviceSpec, select_device


class Detector:
    """Finds objects with a published model, or with a cfg and its weights. Threads may share it.

    `names` is a file or a list; without it, a cfg's classes are labelled by number.
    `letterbox` and `size` replace what the cfg says.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        cfg: StrPath | None = None,
        weights: StrPath | None = None,
        names: StrPath | Sequence[str] | None = None,
        device: DeviceSpec = None,
        precision: str = "fp32",
        letterbox: bool | None = None,
        size: Size = None,
    ) -> None:
        check_precision(precision)
        if model is not None and cfg is None and weights is None:
            published = find_model(model)
            architecture = Architecture(published.cfg, size)
            names = published.names if names is None else names
        elif model is None and cfg is not None and weights is not None:
            architecture = Architecture(cfg, size)
        else:
            raise CldarknetError(
                'give a model\'s name, as in Detector("yolov4-tiny"), or both cfg= and weights=.'
            )
        self._names = _class_names(names, count_classes(architecture), architecture.cfg)
        self._letterbox = architecture.letterbox if letterbox is None else letterbox
        chosen = select_device(device)  # before a long download that might be for nothing
        graph = architecture.load(published.fetch() if weights is None else weights)
        self._pipeline = Pipeline(graph, chosen)

    @property
    def names(self) -> list[str]:
        """The label of each class."""
        return list(self._names)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height that pictures are resized to."""
        shape = self._pipeline.executor.graph.input.shape
        return shape.width, shape.height

    @property
    def letterbox(self) -> bool:
        """Whether pictures keep their proportions, on a grey canvas, or are stretched."""
        return self._letterbox

    @property
    def device(self) -> Device:
        return self._pipeline.executor.queue.device

    @property
    def device_memory(self) -> int:
        """The bytes that this detector holds on its device. They grow with the batch."""
        return self._pipeline.executor.queue.allocated

    def __call__(
        self,
        image: AnyImage,
        thresh: float = 0.25,
        nms: float = 0.45,
        *,
        bgr: bool = False,
        tile: bool = False,
    ) -> Detections:
        """Detect in a file, a PIL image, or a uint8 HWC array: RGB, or BGR with `bgr`.

        Scores must exceed `thresh`. Of two boxes of one class that overlap by more than `nms`,
        the weaker goes; 0 keeps all. `tile` also looks at a large picture piece by piece.
        """
        return self.batch([image], thresh, nms, self._pipeline.best_batch, bgr=bgr, tile=tile)[0]

    def batch(
        self,
        images: Iterable[AnyImage],
        thresh: float = 0.25,
        nms: float = 0.45,
        batch: int = 32,
        *,
        bgr: bool = False,
        tile: bool = False,
    ) -> list[Detections]:
        """Detect in pictures of any sizes, `batch` at a time or as many as the device holds."""
        _check_arguments(images, thresh, nms, batch)
        settings = Settings(self._letterbox, float(thresh), float(nms) or math.inf)
        pictures = (
            Picture(as_pixels(image), bgr and isinstance(image, np.ndarray)) for image in images
        )
        run = self._run_tiled if tile else self._pipeline.run
        return [self._detections(*result) for result in run(pictures, settings, batch)]

    def _run_tiled(
        self, pictures: Iterable[Picture], settings: Settings, batch: int
    ) -> Iterator[tuple[Picture, Candidates]]:
        for picture in pictures:
            regions = tiles.cover(picture.pixels, self.size)
            pieces = (replace(picture, pixels=region.of(picture.pixels)) for region in regions)
            found = [kept for _, kept in self._pipeline.run(pieces, settings, batch)]
            candidates = tiles.gather(regions, found)
            yield picture, self._pipeline.merge(candidates, settings.overlap_threshold)

    def _detections(self, picture: Picture, kept: Candidates) -> Detections:
        height, width, _ = picture.pixels.shape
        centres, halves = kept["xywh"][:, :2], np.abs(kept["xywh"][:, 2:]) / 2
        corners = np.concatenate((centres - halves, centres + halves), axis=1).clip(0, 1)
        xyxy = corners * np.array([width, height, width, height], np.float32)
        labels = [self._names[class_id] for class_id in kept["class_id"].tolist()]
        return Detections(xyxy, kept["score"].copy(), kept["class_id"].copy(), labels)


def count_classes(architecture: Architecture) -> int:
    """The number of classes, once it is sure that the network can detect in pictures."""
    if not architecture.heads:
        raise CldarknetError(
            f"{architecture.cfg} has no [yolo], [region] or [detection] layer, so it finds no "
            "boxes. cldarknet.Network runs such networks."
        )
    if (channels := architecture.input.channels) not in (1, 3):
        raise CldarknetError(
            f"{architecture.cfg} has channels={channels}, but a picture gives 1 or 3. "
            "cldarknet.Network takes any input."
        )
    first, *others = architecture.heads
    for head in others:
        if head.classes != first.classes:
            earlier = f"the head on line {first.section.line} has {first.classes}"
            raise head.section.error(f"classes={head.classes}, but {earlier}.", "classes")
    return first.classes


def _class_names(names: StrPath | Sequence[str] | None, classes: int, cfg: StrPath) -> list[str]:
    if names is None:
        return [str(number) for number in range(classes)]
    if isinstance(names, str | os.PathLike):
        source, labels = str(names), read_names(names)
    else:
        source, labels = "the list", [str(name) for name in names]
    if len(labels) != classes:
        raise CldarknetError(f"{source} has {len(labels)} names, but {cfg} has {classes} classes.")
    return labels


def _check_arguments(images: object, thresh: object, nms: object, batch: object) -> None:
    is_one_array = isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] <= 4
    if is_one_array or isinstance(images, str | os.PathLike | Image.Image):
        raise CldarknetError("batch() takes several pictures. For one, call the detector itself.")
    for name, value in (("thresh", thresh), ("nms", nms)):
        if not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise CldarknetError(f"{name} is a number from 0 to 1, not {value!r}.")
    if not (isinstance(batch, Integral) and int(batch) > 0):
        raise CldarknetError(f"batch is a whole number above 0, not {batch!r}.")
