"""The classifier that users call, and its Predictor."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cldarknet import models
from cldarknet.base.arguments import Size, check_count, check_precision
from cldarknet.base.errors import StrPath
from cldarknet.formats.classes import Classes, class_ids
from cldarknet.graph.model import Model
from cldarknet.graph.tensors import Floats
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.media.images.origin import as_picture
from cldarknet.media.images.reader import AnyImage, Picture
from cldarknet.network.executor import Options
from cldarknet.results.classifications import Classifications
from cldarknet.runtime.selection import DeviceSpec, select_device
from cldarknet.stream.predictor import Predictor
from cldarknet.tasks.detector import ModelRunner, as_pictures
from cldarknet.tasks.pipeline import Pipeline, ScorePipeline


@dataclass(frozen=True, kw_only=True)
class ClassPredictor(Predictor[Classifications]):
    pipeline: Pipeline
    settings: Settings
    top: int
    classes: tuple[int, ...] | None = None

    @property
    def needs_rgb(self) -> bool:
        """Pillow's filter reads each pixel four times, and a CPU would convert it as often."""
        is_antialiased = self.settings.preprocess.interpolation == "pillow"
        is_serial = self.pipeline.executor.target.profile.is_serial
        return (is_antialiased and is_serial) or self.settings.cuts_on_host

    def submit(self, group: Sequence[Picture], ahead: bool) -> Callable[[], list[Classifications]]:
        finish = self.pipeline.submit(group, self.settings, ahead)
        return lambda: list(map(self._best, finish(), group))

    def run(self, pictures: Iterable[Picture]) -> Iterator[Classifications]:
        for group in self.groups(pictures, lambda picture: picture):
            yield from map(self._best, self.pipeline.run(group, self.settings), group)

    def _best(self, scores: Floats, picture: Picture) -> Classifications:
        order = np.argsort(-scores, kind="stable")
        if self.classes is not None:
            order = order[np.isin(order, self.classes)]
        ids = order[: self.top].astype(np.int32)
        labels = [self.names[k] for k in ids.tolist()]
        return Classifications(ids, scores[ids], labels, size=picture.size, origin=picture.origin)


class Classifier(ModelRunner):
    """Tells what the centre of a picture shows, with an ONNX file or a cfg and its weights.

    Threads may share it. `names` is a file or a list; without it, the classes are numbered.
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
        size: Size = None,
    ) -> None:
        check_precision(precision)
        if not isinstance(model, Model):
            model = models.load(model, cfg, weights, names, task="classify", size=size)
        self._names, self._settings = model.labels, Settings(model.preprocess)
        chosen = select_device(device)
        self._pipeline = ScorePipeline(model.graph, chosen, Options(precision=precision))

    def __call__(
        self, image: AnyImage, top: int = 5, *, classes: Classes = None, bgr: bool = False
    ) -> Classifications:
        """The `top` classes of a picture, among `classes` if those are given."""
        (best,) = self.predictor(top, None, classes).run([as_picture(image, bgr)])
        return best

    def batch(
        self,
        images: Iterable[AnyImage],
        top: int = 5,
        batch: int = 32,
        *,
        classes: Classes = None,
        bgr: bool = False,
    ) -> list[Classifications]:
        """Classify pictures of any sizes, `batch` at a time or as many as the device holds."""
        pictures = as_pictures(images, bgr, "classifier")
        return list(self.predictor(top, batch, classes).run(pictures))

    def predictor(
        self, top: int, batch: int | None = None, classes: Classes = None
    ) -> ClassPredictor:
        """This classifier with its settings fixed, as the loop over frames takes it."""
        return ClassPredictor(
            device=self._pipeline.device,
            batch=self._pipeline.batch_size(batch),
            pipeline=self._pipeline,
            names=self._names,
            settings=self._settings,
            top=check_count("top", top),
            classes=class_ids(classes, self._names),
        )
