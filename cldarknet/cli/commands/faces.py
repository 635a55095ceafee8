"""`cldarknet faces`."""

from typing import Any

import click

from cldarknet.cli import options
from cldarknet.cli.arguments import cascade_and_sources
from cldarknet.cli.run.options import job_options, run_job
from cldarknet.runtime.selection import DeviceSpec
from cldarknet.stream.predictor import Predictor
from cldarknet.tasks.faces.detector import LEAST_SCALE_FACTOR, FaceDetector


@click.command()
@click.argument("positional", metavar="SOURCE...", nargs=-1)
@click.option(
    "--cascade",
    metavar="XML|NAME",
    help="One of OpenCV's cascade files, or a name such as eye.  [default: frontal faces]",
)
@click.option(
    "--scale-factor",
    type=options.FloatRange(LEAST_SCALE_FACTOR, 1000),
    default=1.1,
    help="From one size to the next. Lower finds more, slowly.",
)
@click.option(
    "--min-neighbors",
    type=click.IntRange(0),
    default=3,
    help="A box needs more hits than this; 0 gives every hit.",
)
@click.option("--min-size", metavar="N|WxH", callback=options.parse_size, help="The smallest box.")
@click.option("--max-size", metavar="N|WxH", callback=options.parse_size, help="The largest box.")
@job_options
def faces(
    positional: tuple[str, ...],
    cascade: str | None,
    scale_factor: float,
    min_neighbors: int,
    min_size: tuple[int, int] | None,
    max_size: tuple[int, int] | None,
    **shared: Any,
) -> None:
    """Find faces with a Viola-Jones cascade, as OpenCV does, and mark or blur them.

    A SOURCE is anything that `detect` takes, such as a picture, a video or a camera's number.
    """
    cascade, sources = cascade_and_sources(positional, cascade)

    def prepare(device: DeviceSpec, track: bool) -> tuple[Predictor[Any], str]:
        detector = FaceDetector(cascade, device=device)
        predictor = detector.predictor(scale_factor, min_neighbors, min_size, max_size, track)
        return predictor, "The cascade's window is {}x{}.".format(*detector.size)

    run_job(sources, prepare, **shared)
