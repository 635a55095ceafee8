"""The detector that users call."""

import math
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence

import numpy as np

from cldarknet.analytics.tracking import WEAKEST
from cldarknet.base.arguments import check_count, check_number, check_precision
from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.formats.classes import numbered, one_for_each
from cldarknet.formats.names import read_names
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.media.images.reader import AnyImage, Picture, as_pixels
from cldarknet.models.catalogue import BUILT_IN, find_model
from cldarknet.models.darknet.architecture import Architecture, Size
from cldarknet.network.executor import Options
from cldarknet.results.detections import Detections
from cldarknet.results.frame import Frame
from cldarknet.runtime.device import Device
from cldarknet.runtime.selection import DeviceSpec, select_device
from cldarknet.stream.loop import Selection, frames_of
from cldarknet.tasks.box_predictor import BoxPredictor
from cldarknet.tasks.pipeline import Pipeline

Names = StrPath | Sequence[str] | Mapping[int, str] | None


class Detector:
    """Finds objects with the built-in model, a named one, or a cfg and its weights.

    Threads may share it. `weights` can replace a named model's own. `names` is a file or a list;
    without it, a cfg's classes are numbered. `letterbox` and `size` replace what the cfg says.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        cfg: StrPath | None = None,
        weights: StrPath | None = None,
        names: Names = None,
        device: DeviceSpec = None,
        precision: str = "fp32",
        letterbox: bool | None = None,
        size: Size = None,
    ) -> None:
        check_precision(precision)
        if model is None and cfg is None and weights is None:
            model = BUILT_IN.name
        if model is not None and cfg is None:
            named = find_model(model)
            architecture = Architecture(named.cfg, size)
            names = named.names if names is None else names
        elif model is None and cfg is not None and weights is not None:
            architecture = Architecture(cfg, size)
        else:
            raise CldarknetError(
                'give a model\'s name, as in Detector("yolov4-tiny"), or both cfg= and weights=.'
            )
        self._names = class_labels(names, count_classes(architecture), model or architecture.cfg)
        self._letterbox = architecture.letterbox if letterbox is None else bool(letterbox)
        chosen = select_device(device)  # before a long download that might be for nothing
        graph = architecture.load(named.fetch() if weights is None else weights)
        self._pipeline = Pipeline(graph, chosen, Options(precision=precision))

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
        return box_predictor(self, thresh, nms, None, tile).run([as_picture(image, bgr)])[0]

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
        pictures = as_pictures(images, bgr, "detector")
        return box_predictor(self, thresh, nms, batch, tile).run(pictures)

    def stream(
        self,
        source: StrPath | int | Sequence[StrPath | int],
        thresh: float = 0.25,
        nms: float = 0.45,
        *,
        track: bool = False,
        stride: int = 1,
        max_frames: int | None = None,
        reconnect: float = 30.0,
        batch: int | None = None,
        tile: bool = False,
    ) -> Generator[Frame]:
        """Detect in a video, a camera, a stream or anything else that `cldarknet detect` takes.

        A file gives every `stride`-th frame, in order. A live source gives its newest frame each
        time, and may be away for `reconnect` seconds. Several live sources are watched together.
        """
        selection = Selection(stride, max_frames, reconnect)
        predictor = box_predictor(self, thresh, nms, batch, tile, track)
        return frames_of(source, predictor, selection)


def box_predictor(
    detector: Detector,
    thresh: float,
    nms: float,
    batch: int | None,
    tile: bool,
    track: bool = False,
) -> BoxPredictor:
    check_number("thresh", thresh, 0, 1)
    check_number("nms", nms, 0, 1)
    executor = detector._pipeline.executor
    batch = executor.target.profile.batch if batch is None else check_count("batch", batch)
    lowest = min(thresh, WEAKEST) if track else thresh
    settings = Settings(detector.letterbox, float(lowest), float(nms) or math.inf)
    return BoxPredictor(
        device=detector.device,
        batch=min(batch, executor.max_batch),
        track_above=thresh if track else None,
        pipeline=detector._pipeline,
        names=detector._names,
        settings=settings,
        tile=tile,
    )


def as_picture(image: AnyImage, bgr: bool) -> Picture:
    return Picture(as_pixels(image), bgr and isinstance(image, np.ndarray))


def as_pictures(images: Iterable[AnyImage], bgr: bool, caller: str) -> Iterator[Picture]:
    is_one_array = isinstance(images, np.ndarray) and images.ndim < 4
    if is_one_array or isinstance(images, str) or not isinstance(images, Iterable):
        raise CldarknetError(f"batch() takes several pictures. For one, call the {caller}.")
    return (as_picture(image, bgr) for image in images)


def check_channels(architecture: Architecture) -> None:
    if (channels := architecture.input.channels) not in (1, 3):
        raise CldarknetError(
            f"{architecture.cfg} has channels={channels}, but a picture gives 1 or 3. "
            "cldarknet.Network takes any input."
        )


def count_classes(architecture: Architecture) -> int:
    """The number of classes, once it is sure that the network can detect in pictures."""
    if not architecture.heads:
        raise CldarknetError(
            f"{architecture.cfg} has no [yolo], [region] or [detection] layer, so it finds no "
            "boxes. `cldarknet classify` runs classifiers, and cldarknet.Network any network."
        )
    check_channels(architecture)
    first, *others = architecture.heads
    for head in others:
        if head.classes != first.classes:
            earlier = f"the head on line {first.section.line} has {first.classes}"
            raise head.section.error(f"classes={head.classes}, but {earlier}.", "classes")
    return first.classes


def class_labels(names: Names, classes: int, cfg: StrPath) -> list[str]:
    if names is None:
        return numbered(classes)
    if isinstance(names, str | os.PathLike):
        source, labels = str(names), read_names(names)
    elif isinstance(names, Mapping) and set(names) == set(range(len(names))):
        source, labels = "the mapping", [str(names[number]) for number in range(len(names))]
    elif isinstance(names, Sequence | np.ndarray):
        source, labels = "the list", [str(name) for name in names]
    else:
        raise CldarknetError("names is a file, a list, or a mapping from every class's number.")
    return one_for_each(labels, classes, source, cfg)
