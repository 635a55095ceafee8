"""`cldarknet detect`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from cldarknet.base.display import tracked
from cldarknet.base.errors import did_you_mean
from cldarknet.cli import console, options
from cldarknet.cli.arguments import OTHER_FRAMEWORKS, Arguments, note_missing_names, sort_arguments
from cldarknet.cli.run.options import job_options, run_job
from cldarknet.formats.classes import meaning
from cldarknet.runtime.selection import DeviceSpec, select_device
from cldarknet.stream.predictor import Predictor
from cldarknet.tasks.detector import Detector


@click.command()
@click.argument("positional", metavar="[MODEL | CFG WEIGHTS] [NAMES] SOURCE...", nargs=-1)
@options.model
@click.option("--cfg", metavar="FILE", help="A Darknet cfg.")
@click.option("--weights", metavar="FILE", help="Its weights.")
@click.option("--names", metavar="FILE", help="Class names: one to a line, or a data.yaml.")
@click.option(
    "--thresh",
    type=options.FRACTION,
    metavar="X",
    help="Keep scores above this.  [default: the model's, usually 0.25]",
)
@click.option(
    "--nms",
    type=options.FRACTION,
    metavar="X",
    help="The overlap that drops a box; 0: none.  [default: the model's, often 0.45 or 0.7]",
)
@options.size
@click.option("--letterbox/--stretch", default=None, help="Keep proportions, or not.")
@click.option(
    "--classes", metavar="NAME,...", multiple=True, help="Report only these, by name or number."
)
@click.option("--tile", is_flag=True, help="Also look piece by piece, for small objects.")
@options.precision
@click.option("--batch", type=click.IntRange(1), metavar="N", help="Pictures at a time.")
@job_options
def detect(
    positional: tuple[str, ...],
    model: str | None,
    cfg: str | None,
    weights: str | None,
    names: str | None,
    thresh: float | None,
    nms: float | None,
    size: tuple[int, int] | None,
    letterbox: bool | None,
    classes: tuple[str, ...],
    tile: bool,
    precision: str,
    batch: int | None,
    **shared: Any,
) -> None:
    """Find objects in pictures and video, print them, and save copies with the boxes drawn.

    MODEL is an .onnx file, or a name from `cldarknet models`. A SOURCE is a picture, a video, a
    folder, a glob, a .txt list, a camera's number or a stream's address. Model files and sources
    may come in any order. Cameras and live streams are saved only with --output.
    """
    given = sort_arguments(positional, model=model, cfg=cfg, weights=weights, names=names)
    _check_complete(given)

    def prepare(device: DeviceSpec, track: bool) -> tuple[Predictor[Any], str]:
        chosen = select_device(device)  # before a download that might be for nothing
        loaded = given.load("detect", size, letterbox)
        detector = Detector(loaded, device=chosen, precision=precision)
        note_missing_names(loaded)
        if given.is_default and given.names is None:
            known = f"{len(detector.names)} classes: {', '.join(detector.names)}"
            console.note(f"The built-in model knows {known}. --model yolox-tiny knows 80.", "dim")
        predictor = detector.predictor(thresh, nms, batch, tile, track)
        predictor = replace(
            predictor, follow_tiles=lambda tiles: tracked(tiles, "Tiles", len(tiles))
        )
        if classes:
            predictor = replace(predictor, classes=_class_ids(",".join(classes), detector.names))
        mode = "letterboxed" if detector.letterbox else "stretched"
        bound = "at most " if loaded.graph_for and detector.letterbox else ""
        return predictor, "Pictures are {} to {}{}x{}.".format(mode, bound, *detector.size)

    run_job(given.sources, prepare, **shared)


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
    given.check_sources()


def _class_ids(classes: str, names: Sequence[str]) -> list[int]:
    ids = []
    for word in filter(None, map(str.strip, classes.split(","))):
        by_name = [number for number, name in enumerate(names) if meaning(name) == meaning(word)]
        # A model may have both `a` and `A`, or `sofa` and `couch`.
        by_name = [number for number in by_name if names[number] == word] or by_name
        by_number = [number for number in range(len(names)) if str(number) == word]
        if not by_name and not by_number:
            is_numbered, guess = names[0] == "0", did_you_mean(word.lower(), names)
            hint = " Give --names to use names." if is_numbered else guess
            raise click.UsageError(f"the model has no class {word!r}.{hint}")
        ids += by_name or by_number
    if not ids:
        raise click.UsageError("--classes names no class.")
    return ids
