"""The options with which `detect` and `serve` choose a detector, and the loading of it."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any

import click

from cldarknet.base.errors import CldarknetError
from cldarknet.cli import console, options
from cldarknet.cli.arguments import OTHER_FRAMEWORKS, Arguments, note_missing_names, sort_arguments
from cldarknet.formats.classes import class_ids
from cldarknet.runtime.selection import DeviceSpec, select_device
from cldarknet.tasks.box_predictor import BoxPredictor
from cldarknet.tasks.detector import Detector

_OPTIONS = options.all_of(
    options.model,
    click.option("--cfg", metavar="FILE", help="A Darknet cfg."),
    click.option("--weights", metavar="FILE", help="Its weights."),
    click.option("--names", metavar="FILE", help="Class names: one to a line, or a data.yaml."),
    click.option(
        "--thresh",
        type=options.FRACTION,
        metavar="X",
        help="Keep scores above this.  [default: the model's, usually 0.25]",
    ),
    click.option(
        "--nms",
        type=options.FRACTION,
        metavar="X",
        help="The overlap that drops a box; 0: none.  [default: the model's, often 0.45 or 0.7]",
    ),
    options.size,
    click.option("--letterbox/--stretch", default=None, help="Keep proportions, or not."),
    click.option(
        "--classes", metavar="NAME,...", multiple=True, help="Report only these, by name or number."
    ),
    click.option("--tile", is_flag=True, help="Also look piece by piece, for small objects."),
    options.precision,
    click.option("--batch", type=click.IntRange(1), metavar="N", help="Pictures at a time."),
)


@dataclass(frozen=True, kw_only=True)
class DetectorOptions:
    thresh: float | None
    nms: float | None
    size: tuple[int, int] | None
    letterbox: bool | None
    classes: tuple[str, ...]
    tile: bool
    precision: str
    batch: int | None

    def load(self, given: Arguments, device: DeviceSpec) -> tuple[Detector, str]:
        """The detector, and a sentence about its input."""
        chosen = select_device(device)  # before a download that might be for nothing
        loaded = given.load("detect", self.size, self.letterbox)
        detector = Detector(loaded, device=chosen, precision=self.precision)
        note_missing_names(loaded)
        if given.is_default and given.names is None:
            known = f"{len(detector.names)} classes: {', '.join(detector.names)}"
            console.note(f"The built-in model knows {known}. --model yolox-tiny knows 80.", "dim")
        mode = "letterboxed" if detector.letterbox else "stretched"
        bound = "at most " if loaded.graph_for and detector.letterbox else ""
        return detector, "Pictures are {} to {}{}x{}.".format(mode, bound, *detector.size)

    def predictor(self, detector: Detector, track: bool = False) -> BoxPredictor:
        try:
            classes = class_ids(self.classes or None, detector.names)
        except CldarknetError as error:
            raise click.UsageError(str(error)) from None
        return detector.predictor(self.thresh, self.nms, self.batch, self.tile, track, classes)


def detector_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets its sorted `positional` arguments as `given`, and the rest as `wanted`."""

    @wraps(command)
    def gathered(positional: tuple[str, ...], **values: Any) -> None:
        files = {kind: values.pop(kind) for kind in ("model", "cfg", "weights", "names")}
        given = sort_arguments(positional, **files)
        _check_complete(given)
        own = {field.name: values.pop(field.name) for field in fields(DetectorOptions)}
        command(given=given, wanted=DetectorOptions(**own), **values)

    return _OPTIONS(gathered)


def _check_complete(given: Arguments) -> None:
    if given.lacks_a_file and str(given.weights).lower().endswith(OTHER_FRAMEWORKS):
        raise click.UsageError(
            f"{given.weights} is another framework's model. Export it to ONNX, and give the "
            ".onnx file."
        )
    if given.lacks_a_file:
        missing = "--cfg" if given.cfg is None else "--weights"
        problem = f"a cfg and its weights go together, but {missing} is missing."
        raise click.UsageError(f"{problem} A file with an unusual suffix needs that option.")
