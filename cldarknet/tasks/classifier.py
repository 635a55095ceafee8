"""The classifier that users call."""

from collections.abc import Iterable

from cldarknet.base.arguments import check_count, check_precision
from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.media.images.reader import AnyImage
from cldarknet.models.darknet.architecture import Architecture, Size
from cldarknet.network.executor import Options
from cldarknet.results.classifications import Classifications
from cldarknet.runtime.device import Device
from cldarknet.runtime.selection import DeviceSpec, select_device
from cldarknet.tasks.class_predictor import ClassPredictor, Scorer
from cldarknet.tasks.detector import Names, as_picture, as_pictures, check_channels, class_labels


class Classifier:
    """Tells what the centre of a picture shows, with a classifier's cfg and its weights.

    Threads may share it. `names` is a file or a list; without it, the classes are numbered.
    """

    def __init__(
        self,
        *,
        cfg: StrPath,
        weights: StrPath,
        names: Names = None,
        device: DeviceSpec = None,
        precision: str = "fp32",
        size: Size = None,
    ) -> None:
        check_precision(precision)
        architecture = Architecture(cfg, size)
        self._names = class_labels(names, count_outputs(architecture), cfg)
        graph = architecture.load(weights)
        self._scorer = Scorer(graph, select_device(device), Options(precision=precision))

    @property
    def names(self) -> list[str]:
        """The label of each class."""
        return list(self._names)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height that pictures are resized and cropped to."""
        shape = self._scorer.executor.graph.input.shape
        return shape.width, shape.height

    @property
    def device(self) -> Device:
        return self._scorer.executor.queue.device

    def __call__(self, image: AnyImage, top: int = 5, *, bgr: bool = False) -> Classifications:
        """The `top` classes of a file, a PIL image, or a uint8 HWC array: RGB, or BGR."""
        (best,) = class_predictor(self, top, None).run([as_picture(image, bgr)])
        return best

    def batch(
        self, images: Iterable[AnyImage], top: int = 5, batch: int = 32, *, bgr: bool = False
    ) -> list[Classifications]:
        """Classify pictures of any sizes, `batch` at a time or as many as the device holds."""
        results = class_predictor(self, top, batch).run(as_pictures(images, bgr, "classifier"))
        return list(results)


def class_predictor(classifier: Classifier, top: int, batch: int | None) -> ClassPredictor:
    batch = None if batch is None else check_count("batch", batch)
    return classifier._scorer.predictor(classifier._names, check_count("top", top), batch)


def count_outputs(architecture: Architecture) -> int:
    """The number of classes, once it is sure that the network can classify pictures."""
    if architecture.heads:
        raise CldarknetError(
            f"{architecture.cfg} is a detector, not a classifier. "
            "`cldarknet detect` and cldarknet.Detector run it."
        )
    check_channels(architecture)
    if (output := architecture.layers[-1].output).size != output.channels:
        raise CldarknetError(
            f"{architecture.cfg} ends in a map of {output}, not in one score for each class. "
            "cldarknet.Network runs such networks."
        )
    return output.size
