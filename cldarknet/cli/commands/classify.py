"""`cldarknet classify`."""

from typing import Any

import click

from cldarknet.cli import options
from cldarknet.cli.arguments import note_missing_names, sort_arguments
from cldarknet.cli.run.options import frame_options, run_job
from cldarknet.runtime.selection import DeviceSpec
from cldarknet.stream.predictor import Predictor
from cldarknet.tasks.classifier import Classifier


@click.command()
@click.argument("positional", metavar="(MODEL | CFG WEIGHTS) [NAMES] SOURCE...", nargs=-1)
@click.option("--model", metavar="FILE", help="A classifier's .onnx file.")
@click.option("--cfg", metavar="FILE", help="A Darknet classifier's cfg.")
@click.option("--weights", metavar="FILE", help="Its weights.")
@click.option("--names", metavar="FILE", help="Class names, one to a line.")
@click.option("--top", type=click.IntRange(1), metavar="N", default=5, help="Classes to report.")
@options.size
@options.devices
@options.precision
@click.option("--batch", type=click.IntRange(1), metavar="N", help="Pictures at a time.")
@frame_options
@options.json_file
@options.force
def classify(
    positional: tuple[str, ...],
    model: str | None,
    cfg: str | None,
    weights: str | None,
    names: str | None,
    top: int,
    size: tuple[int, int] | None,
    precision: str,
    batch: int | None,
    **shared: Any,
) -> None:
    """Print the likeliest classes of each picture or frame.

    MODEL is an .onnx file. A SOURCE is anything that `detect` takes, such as a picture, a video or
    a camera's number.
    """
    given = sort_arguments(positional, model=model, cfg=cfg, weights=weights, names=names)
    if given.is_default or given.lacks_a_file:
        raise click.UsageError(
            "give a classifier's cfg and its weights, or its .onnx file. A file with an unusual "
            "suffix needs --cfg or --weights."
        )
    given.check_sources()

    def prepare(chosen: DeviceSpec, track: bool) -> tuple[Predictor[Any], str]:
        loaded = given.load("classify", size)
        classifier = Classifier(loaded, device=chosen, precision=precision)
        note_missing_names(loaded)
        sentence = "Pictures are resized and cropped to {}x{}.".format(*classifier.size)
        return classifier.predictor(top, batch), sentence

    run_job(given.sources, prepare, "Classifying", **shared)
